"""How time and memory grow: with the images of ImageNet-C, with very many small ones, and with a second worker.

The builds are whole commands, start-up included.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measuring import linked_source, photographs, print_table, timed_build
from turns import in_turns, ratio


def print_sizes(photos: list[Path], images: int, scratch: Path) -> None:
    """ImageNet-C is computed, encoded and hashed, but not stored."""
    timed_build("imagenet", "--source", linked_source(photos, 1, scratch))  # compiles
    source = linked_source(photos, images, scratch)
    runs = {f"ImageNet-C, {images:,} images": timed_build("imagenet", "--source", source, "--manifest-only")}
    for suite, count, shape in (("cifar10", images // 5, (32, 32, 3)), ("mnist", images, (28, 28))):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        np.save(folder / "images.npy", np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8))
        np.save(folder / "labels.npy", np.arange(count) % 10)
        timed_build(suite, "--source", folder, "--limit", 2)  # compiles
        runs[f"{suite}, {count:,} images of noise"] = timed_build(suite, "--source", folder)
    print_table(
        ["build", "seconds", "main process, MB", "worker, MB", "shards, MB"],
        [[name, f"{run.seconds:.1f}", *(f"{size:,.0f}" for size in run[1:])] for name, run in runs.items()],
    )


def print_workers(source: Path) -> None:
    def seconds(workers: int, _turn: int) -> float:
        return timed_build("imagenet", "--source", source, "--workers", workers).seconds

    timings = in_turns({"one": partial(seconds, 1), "two": partial(seconds, 2)}, 3)
    print(f"On 200 images, two workers are {ratio(timings['one'], timings['two'])} as fast as one.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder with JPEG photographs, repeated under new names")
    parser.add_argument("--images", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_sizes(options.photos, options.images, Path(scratch))
        print_workers(linked_source(options.photos, 200, Path(scratch)))


if __name__ == "__main__":
    main()

"""MNIST-C and CIFAR-10-C at full size, and how time and memory grow with the number of samples."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measuring import print_table, timed_build


def repeated(folder: Path, count: int, scratch: Path) -> Path:
    """`count` samples from the images.npy and labels.npy in `folder`."""
    for name in ("images.npy", "labels.npy"):
        array = np.load(folder / name)
        np.save(scratch / name, array[np.arange(count) % len(array)])
    return scratch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="a folder with MNIST's test set")
    parser.add_argument("cifar", type=Path, help="a folder with some CIFAR-10 images.npy and labels.npy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        timed_build("mnist", "--source", options.mnist, "--limit", 2)  # compiles
        runs = {"MNIST-C, test set": timed_build("mnist", "--source", options.mnist)}
        runs["CIFAR-10-C, 10,000 images"] = timed_build("cifar10", "--source", repeated(options.cifar, 10_000, scratch))
        for count in (1000, 10_000, 100_000, 500_000):
            np.save(scratch / "images.npy", np.random.default_rng(0).integers(0, 256, (count, 28, 28), np.uint8))
            np.save(scratch / "labels.npy", np.arange(count) % 10)
            runs[f"{count:,} samples of 28×28, 5 variants"] = timed_build(
                "mnist", "--source", scratch, "--corruptions", "shot_noise,rotate,stripe,motion_blur"
            )
    print_table(
        ["build", "seconds", "main process, MB", "worker, MB", "shards, MB"],
        [[name, f"{run.seconds:.1f}", *(f"{size:,.0f}" for size in run[1:])] for name, run in runs.items()],
    )


if __name__ == "__main__":
    main()

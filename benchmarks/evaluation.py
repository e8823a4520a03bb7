"""`eval --suite` against `build` followed by `eval`: speed, and memory at two sizes. It takes under 3 minutes.

The model costs almost nothing, so the figures are those of build-c itself.

Usage: evaluation.py [PHOTOGRAPHS] [--images N] [--workers N]
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import loky
import psutil
from PIL import Image

VARIANTS = 76  # the benchmark's, and clean
MODEL = "def model(batch): return batch.reshape(len(batch), -1)[:, :1000]\n"
PICTURES = ("*.jpg", "*.jpeg", "*.JPEG")


class Run(NamedTuple):
    seconds: float
    main_megabytes: float
    worker_megabytes: float


def timed(folder: Path, *arguments: object) -> Run:
    """The whole command, start-up included."""
    main = worker = 0
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        command = [sys.executable, "-m", "build_c", *map(str, arguments)]
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
        while process.returncode is None:
            with suppress(psutil.Error):
                main = max(main, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children(True))])
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.1)
    if process.returncode:
        sys.exit((folder / "log").read_text())
    return Run(time.perf_counter() - started, main / 1e6, worker / 1e6)


def write_source(folder: Path, photographs: Path | None, count: int) -> None:
    """The photographs over and over, under keys of their own; by default one at ImageNet's usual size."""
    if photographs:
        files = sorted({path for pattern in PICTURES for path in photographs.rglob(pattern)})
    else:
        files = [folder / "photograph.jpg"]
        with Image.open(distribution("scikit-image").locate_file("skimage/data/coffee.png")) as image:
            image.convert("RGB").resize((500, 375)).save(files[0], quality=95)
    if not files:
        sys.exit(f"{photographs} holds no JPEG file.")
    (folder / "val/n01440764").mkdir(parents=True)
    for number, file in zip(range(count), itertools.cycle(files)):
        shutil.copy(file, folder / f"val/n01440764/{number}.JPEG")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", nargs="?", type=Path)
    parser.add_argument("--images", type=int, default=30, help="the smaller size; the larger is ten times this")
    parser.add_argument("--workers", type=int, default=loky.cpu_count())
    options = parser.parse_args()
    cores = min(options.workers, loky.cpu_count())
    print("| images | way | seconds | images/s on each core | main MB | worker MB | stored MB |")
    print("|--:|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_source(folder, options.photographs, 10 * options.images)
        (folder / "model.py").write_text(MODEL)
        source = "--source", "val", "--corruptions", "benchmark", "--workers", options.workers
        model = "--model", "model.py:model"
        timed(folder, "imagenet", *source, "--limit", 1, "--out", "compiling")
        for images in (options.images, 10 * options.images):
            build = timed(folder, "imagenet", *source, "--limit", images, "--out", f"built{images}")
            stored = timed(folder, "eval", f"built{images}", *model, "--out", f"built{images}.csv")
            both = Run(build.seconds + stored.seconds, *map(max, build[1:], stored[1:]))
            suite = ("--suite", "imagenet", "--limit", images)
            computed = timed(folder, "eval", *suite, *source, *model, "--out", f"computed{images}.csv")
            for way, run, prefix in (("build, then eval", both, "built"), ("eval --suite", computed, "computed")):
                kept = (folder / f"{prefix}{images}{ending}" for ending in ("", ".predictions"))
                size = sum(path.stat().st_size for each in kept for path in each.rglob("*")) / 1e6
                cells = run.seconds, images * VARIANTS / run.seconds / cores, *run[1:], size
                print(f"| {images} | {way} | {' | '.join(f'{cell:,.1f}' for cell in cells)} |", flush=True)
    print(f"\nAt {images} images, eval --suite is {both.seconds / computed.seconds:.2f} times as fast.")


if __name__ == "__main__":
    main()

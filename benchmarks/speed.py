"""build-c against imagecorruptions-imaug 1.1.5, in one run, on real photographs. Run nothing beside it."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from kernel_timer import NAMES
from measuring import ONE_THREAD, linked_source, photographs, print_table, timed_build
from PIL import Image

import build_c
from build_c.builders.storage.encoding import encode_jpeg
from build_c.recipes.preparation import centre_of_256

HERE = Path(__file__).parent
PEER = "imagecorruptions-imaug==1.1.5"
REPEATS = 3  # the sides take turns, and each keeps its best time
BUILD_REPEATS = 5
BUILT = 200  # images in a timed build
TOTAL = "all 95 variants"


class Case(NamedTuple):
    """Both libraries get the same `images`. Ours goes through them `rounds` times, because it is over so soon."""

    recipe: str
    size: tuple[int, int]
    images: int
    rounds: int

    def __str__(self) -> str:
        return f"`{self.recipe}`, {self.size[0]}×{self.size[1]}"


CASES = {
    "224": Case("imagenet", (224, 224), 8, 15),
    "32": Case("imagenet", (32, 32), 60, 15),
    "640": Case("imagecorruptions", (640, 480), 2, 10),
}
PARTS = (*CASES, "build", "start-up", "workers")
Seconds = dict[str, float]


@cache
def peer_python() -> Path:
    """The peer brings OpenCV and much else, so it gets an environment of its own."""
    python = HERE / ".peer" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(HERE / ".peer", with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--quiet", "--quiet", PEER], check=True)
    return python


def prepared(path: Path, size: tuple[int, int] = (224, 224)) -> np.ndarray:
    with Image.open(path) as image:
        colour = image.convert("RGB")
    return np.asarray(centre_of_256(colour, 224) if size == (224, 224) else colour.resize(size))


def kernel_seconds(python: Path | str, library: str, images: Path, rounds: int) -> Seconds:
    command = [python, HERE / "kernel_timer.py", library, images, str(rounds)]
    seconds = json.loads(subprocess.run(command, env=ONE_THREAD, check=True, stdout=subprocess.PIPE).stdout)
    return seconds | {TOTAL: sum(seconds.values())}


def saved_images(case: Case, photos: list[Path], scratch: Path) -> Path:
    np.save(images := scratch / "images.npy", [prepared(path, case.size) for path in photos[: case.images]])
    return images


def compare_kernels(case: Case, photos: list[Path], scratch: Path) -> tuple[Seconds, Seconds]:
    """Our seconds per image, and the peer's."""
    images = saved_images(case, photos, scratch)
    sides = (sys.executable, case.recipe, images, case.rounds), (peer_python(), "peer", images, 1)
    turns = [[kernel_seconds(*side) for side in sides] for _ in range(REPEATS)]
    ours, theirs = (min(runs, key=lambda run: run[TOTAL]) for runs in zip(*turns, strict=True))
    return ours, theirs


def cells(ours: float, theirs: float) -> list[str]:
    return [f"{ours * 1e3:.2f}", f"{theirs * 1e3:.1f}", f"{theirs / ours:.1f}×"]


def storage_seconds(photos: list[Path]) -> float:
    """What the peer needs besides its kernels: the same preparation, and 96 JPEGs an image."""
    seconds = 0.0
    for path in photos:
        image = prepared(path)
        variants = [build_c.corrupt(image, name, level) for name in NAMES for level in range(1, 6)]
        encode_jpeg(image)  # compiles
        started = time.perf_counter()
        for pixels in (prepared(path), *variants):
            encode_jpeg(pixels)
        seconds += time.perf_counter() - started
    return seconds / len(photos)


def build_seconds(source: Path, workers: int = 1, **environment: str) -> float:
    return timed_build("imagenet", "--source", source, "--workers", workers, **environment).seconds


def compare_builds(single: Path, some: Path, photos: list[Path], scratch: Path) -> tuple[float, float]:
    """Our seconds per image, and the peer's. A build of one image stands for the start-up."""
    images = saved_images(CASES["224"], photos, scratch)
    turns = [
        (build_seconds(single), build_seconds(some), kernel_seconds(peer_python(), "peer", images, 1)[TOTAL])
        for _ in range(BUILD_REPEATS)
    ]
    start_up, whole, peer = map(min, zip(*turns, strict=True))
    return (whole - start_up) / (BUILT - 1), peer + storage_seconds(photos[:12])


def first_sample_seconds(photos: list[Path], scratch: Path) -> float:
    """A new Python process, to the first sample of a variant of ImageNet-C's size."""
    (folder := scratch / "load").mkdir()
    files = [folder / f"{number}.jpg" for number in range(len(photos[:50]))]
    for file, path in zip(files, photos, strict=False):
        file.write_bytes(encode_jpeg(prepared(path)))
    packed = build_c.build("imagenet-sketch", source=linked_source(files, 50_000, folder), out=folder / "out")
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"import build_c; build_c.load({str(packed)!r}, 'clean')[0]"], check=True)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def print_start_up(single: Path, photos: list[Path], scratch: Path) -> None:
    cold, *warm = (build_seconds(single, NUMBA_CACHE_DIR=str(scratch / "cache")) for _ in range(1 + REPEATS))
    print_table(
        ["waiting", "seconds"],
        [
            ["a build of one image, kernels cached", f"{min(warm):.1f}"],
            ["compilation, once", f"{cold - min(warm):.0f}"],
            ["the first sample from `load`, of 50,000", f"{first_sample_seconds(photos, scratch):.1f}"],
        ],
    )


def print_workers(single: Path, some: Path) -> None:
    """Two separate one-worker builds at once show what the machine's second core can give."""
    ratios = []
    for _ in range(REPEATS):
        start_up, one, two = build_seconds(single), build_seconds(some), build_seconds(some, 2)
        with ThreadPoolExecutor(2) as pool:
            side_by_side = max(pool.map(build_seconds, [some, some]))
        ratios.append(((one - start_up) / (two - start_up), one / two, 2 * one / side_by_side))
    names = "two workers, after start-up", "two workers, the whole command", "two separate builds at once"
    print_table(
        [f"over one worker, {BUILT} images", "median", "lowest", "highest"],
        [
            [name, *(f"{summary(turns):.2f}×" for summary in (statistics.median, min, max))]
            for name, turns in zip(names, zip(*ratios, strict=True), strict=True)
        ],
    )


def run(parts: set[str], photos: list[Path], scratch: Path) -> None:
    single, some = (linked_source(photos, count, scratch) for count in (1, BUILT))
    build_seconds(single)  # compiles
    kernels = {case: compare_kernels(case, photos, scratch) for part, case in CASES.items() if part in parts}
    if kernels:
        print_table(
            ["five severities, ms per image", *(cell for case in kernels for cell in (case, "peer", "ratio"))],
            [
                [name, *(cell for ours, theirs in kernels.values() for cell in cells(ours[name], theirs[name]))]
                for name in (*NAMES, TOTAL)
            ],
        )
    rows = [[f"kernels, {case}", *cells(ours[TOTAL], theirs[TOTAL])] for case, (ours, theirs) in kernels.items()]
    if "build" in parts:
        rows.append(["whole build, after start-up", *cells(*compare_builds(single, some, photos, scratch))])
    if rows:
        print_table(["one thread, ms per image", "build-c", "peer", "ratio"], rows)
    if "start-up" in parts:
        print_start_up(single, photos, scratch)
    if "workers" in parts:
        print_workers(single, some)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder with JPEG photographs, such as ImageNet's")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="the numbers are kernels, by width")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(set(options.parts), options.photos, Path(scratch))


if __name__ == "__main__":
    main()

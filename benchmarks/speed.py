"""build-c against imagecorruptions-imaug 1.1.5, in one run, on real photographs. Run nothing beside it."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from measuring import ONE_THREAD, print_table, timed_build
from PIL import Image

import build_c
from build_c.builders.encoding import encode_jpeg
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.preparation import centre_of_256

NAMES = [each.name for each in IMAGENET.corruptions if len(each.severities) == 5]
HERE = Path(__file__).parent
PEER = "imagecorruptions-imaug==1.1.5"
# Width and height; then the images that both libraries get, and the rounds of ours, which is over sooner.
SIZES = {(224, 224): (12, 10), (32, 32): (100, 5), (640, 480): (2, 5)}
REPEATS = 3  # the sides take turns, and each keeps its best time
SCALING_TURNS = 9  # a second core's worth varies from minute to minute on a shared machine


def peer_python() -> Path:
    """The peer has the import name of a package that build-c needs, so it gets an environment of its own."""
    python = HERE / ".peer" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(HERE / ".peer", with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--quiet", "--quiet", PEER], check=True)
    return python


def prepared(path: Path, size: tuple[int, int] = (224, 224)) -> np.ndarray:
    with Image.open(path) as image:
        colour = image.convert("RGB")
    return np.asarray(centre_of_256(colour, 224) if size == (224, 224) else colour.resize(size))


def kernel_seconds(python: Path | str, library: str, images: Path, rounds: int) -> dict[str, float]:
    command = [python, HERE / "kernel_timer.py", library, images, str(rounds)]
    return json.loads(subprocess.run(command, env=ONE_THREAD, check=True, stdout=subprocess.PIPE).stdout)


def compare_kernels(photos: list[Path], scratch: Path) -> float:
    """Returns the peer's seconds per image at 224×224."""
    peer, header = peer_python(), ["five severities, ms per image"]
    rows: dict[str, list[object]] = {name: [name] for name in (*NAMES, "all 95 variants")}
    totals = {}
    for size, (count, rounds) in SIZES.items():
        np.save(images := scratch / "images.npy", [prepared(path, size) for path in photos[:count]])
        sides = (sys.executable, "ours", images, rounds), (peer, "peer", images, 1)
        turns = [[kernel_seconds(*side) for side in sides] for _ in range(REPEATS)]
        ours, theirs = (min(runs, key=lambda run: sum(run.values())) for runs in zip(*turns, strict=True))
        for seconds in (ours, theirs):
            seconds["all 95 variants"] = sum(seconds.values())
        header += f"{size[0]}×{size[1]}: ours", "peer", "ratio"
        for name, row in rows.items():
            row += f"{ours[name] * 1e3:.2f}", f"{theirs[name] * 1e3:.1f}", f"{theirs[name] / ours[name]:.1f}×"
        totals[size] = theirs["all 95 variants"]
    print_table(header, list(rows.values()))
    return totals[224, 224]


def storage_seconds(photos: list[Path]) -> float:
    """What the peer needs besides its kernels: the same preparation, and 96 JPEGs an image."""
    seconds = 0.0
    for path in photos:
        image = prepared(path)
        variants = [build_c.corrupt(image, name, level) for name in NAMES for level in range(1, 6)]
        started = time.perf_counter()
        for pixels in (prepared(path), *variants):
            encode_jpeg(pixels)
        seconds += time.perf_counter() - started
    return seconds / len(photos)


def linked_source(photos: list[Path], count: int, scratch: Path) -> Path:
    """`count` images in one class folder, the photographs repeated as often as it takes."""
    folder = scratch / str(count) / "n01440764"
    folder.mkdir(parents=True)
    for number, path in zip(range(count), itertools.cycle(photos)):
        (folder / f"{number}{path.suffix}").symlink_to(path.absolute())
    return folder.parent


def side_by_side(source: Path, cache: dict[str, str]) -> float:
    """Two separate one-worker builds at once, which shows what the machine's second core can give."""
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda _: timed_build("imagenet", "--source", source, "--workers", 1, **cache), range(2))
        return max(run.seconds for run in runs)


def compare_workers(single: Path, some: Path, cache: dict[str, str]) -> None:
    ratios = []
    for _ in range(SCALING_TURNS):
        start_up, one, two = (
            timed_build("imagenet", "--source", source, "--workers", count, **cache).seconds
            for source, count in ((single, 1), (some, 1), (some, 2))
        )
        ratios.append(((one - start_up) / (two - start_up), one / two, 2 * one / side_by_side(some, cache)))
    names = "two workers, after start-up", "two workers, the whole command", "two separate builds at once"
    print_table(
        ["over one worker, 200 images", "median", "lowest", "highest"],
        [
            [name, *(f"{summary(turns):.2f}×" for summary in (statistics.median, min, max))]
            for name, turns in zip(names, zip(*ratios, strict=True), strict=True)
        ],
    )


def compare_builds(photos: list[Path], peer_kernels: float, scratch: Path) -> None:
    single, some, many = (linked_source(photos, count, scratch) for count in (1, 200, 2000))
    cache = {"NUMBA_CACHE_DIR": str(scratch / "cache")}
    cold = timed_build("imagenet", "--source", single, **cache)
    turns = [
        [timed_build("imagenet", "--source", source, "--workers", 1, **cache) for source in (single, some)]
        for _ in range(REPEATS)
    ]
    warm, one = map(min, zip(*turns, strict=True))
    two = timed_build("imagenet", "--source", some, "--workers", 2, **cache)
    large = timed_build("imagenet", "--source", many, "--workers", 2, **cache)
    peer = peer_kernels + storage_seconds(photos[:12])
    work_of_one = one.seconds - warm.seconds
    print_table(
        ["whole build, 96 variants", "measured"],
        [
            ["one worker, per image, after start-up", f"{work_of_one / 199 * 1e3:.0f} ms"],
            ["the peer, per image", f"{peer * 1e3:.0f} ms"],
            ["ratio", f"{peer / (work_of_one / 199):.1f}×"],
            ["ratio, with our start-up spread over 200 images", f"{peer / (one.seconds / 200):.1f}×"],
            ["start-up: a build of one image, kernels cached", f"{warm.seconds:.1f} s"],
            ["compilation in the first run", f"{cold.seconds - warm.seconds:.0f} s"],
            ["memory per worker, 200 images", f"{two.worker_megabytes:.0f} MB"],
            ["memory per worker, 2,000 images", f"{large.worker_megabytes:.0f} MB"],
            ["2,000 images, two workers", f"{large.seconds:.0f} s, {large.stored_megabytes / 1e3:.1f} GB"],
            ["projected for 50,000, two workers", f"{large.seconds * 25 / 60:.0f} min"],
            ["projected for 50,000, the peer on one core", f"{peer * 50_000 / 3600:.0f} h"],
        ],
    )
    compare_workers(single, some, cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs, such as ImageNet's")
    parser.add_argument("--kernels-only", action="store_true")
    options = parser.parse_args()
    photos = sorted(path for path in options.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"{options.photos} holds no JPEG file")
    with tempfile.TemporaryDirectory() as scratch:
        peer_kernels = compare_kernels(photos, Path(scratch))
        if not options.kernels_only:
            compare_builds(photos, peer_kernels, Path(scratch))


if __name__ == "__main__":
    main()

"""`eval` with a model that costs nothing. Each run is a whole command, on one core unless stated.

stored MNIST COMMIT    all of MNIST-C, as that commit builds it, against that commit
suite PHOTOS COMMIT    `eval --suite imagenet`, against that commit
protocols PHOTOS       the same under each protocol, against no protocol
processes PHOTOS       with two workers: the main process's share of the time, and the memory
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from measuring import ONE_THREAD, linked_source, photographs, print_table
from turns import ROOT, checked_out, in_turns, ratio

MODEL = f"{Path(__file__).with_name('free_model.py').resolve()}:model"
WAYS = {"no protocol": ("--severities", 5), **{each: ("--protocol", each) for each in ("continual", "mixed")}}


class Run(NamedTuple):
    """`seconds` is of the whole command. The next three count from the model's first batch."""

    seconds: float
    seconds_an_image: float
    main_seconds: float
    worker_seconds: float
    main_megabytes: float
    worker_megabytes: float


def timed(*arguments: object, tree: Path = ROOT, cores: int = 1) -> Run:
    folder, main, worker = Path(tempfile.mkdtemp()), 0, 0
    command = [sys.executable, "-m", "build_c", "eval", "--model", MODEL, *map(str, arguments)]
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        process = psutil.Popen(command, cwd=folder, env=ONE_THREAD | {"PYTHONPATH": str(tree)}, stdout=log, stderr=log)
        process.cpu_affinity(process.cpu_affinity()[:cores])
        while process.returncode is None:
            with suppress(psutil.Error):
                main = max(main, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children(True))])
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.1)
        seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit((folder / "log").read_text())
    use = json.loads((folder / "use.json").read_text())
    shutil.rmtree(folder)
    return Run(seconds, **use, main_megabytes=main / 1e6, worker_megabytes=worker / 1e6)


def timed_suite(source: Path, images: int, *options: object, tree: Path = ROOT, workers: int = 1) -> Run:
    """With as many cores as workers."""
    suite = "--suite", "imagenet", "--source", source, "--limit", images, "--corruptions", "benchmark"
    return timed(*suite, "--workers", workers, *options, tree=tree, cores=workers)


def compare(sides: dict[str, partial[Run]], turns: int) -> None:
    """Each side's speed against the first one's."""
    runs = in_turns({name: lambda _, side=side: side() for name, side in sides.items()}, turns)
    first, rows = next(iter(runs.values())), []
    for name, own in runs.items():
        rate = statistics.median(1 / run.seconds_an_image for run in own)
        feeding = ratio([run.seconds_an_image for run in first], [run.seconds_an_image for run in own])
        whole = ratio([run.seconds for run in first], [run.seconds for run in own])
        rows.append([name, f"{statistics.median(run.seconds for run in own):.1f}", whole, f"{rate:,.0f}", feeding])
    print_table(["one core", "whole command, s", "ratio", "images/s to the model", "ratio"], rows)


def stored(options: argparse.Namespace, scratch: Path) -> None:
    earlier, dataset = checked_out(options.commit, scratch), scratch / "mnist-c"
    build = [sys.executable, "-m", "build_c", "mnist", "--source", options.source.resolve(), "--out", dataset]
    subprocess.run(build, cwd=scratch, env=ONE_THREAD | {"PYTHONPATH": str(earlier)}, check=True, capture_output=True)
    compare({options.commit: partial(timed, dataset, tree=earlier), "now": partial(timed, dataset)}, options.turns)


def suite(options: argparse.Namespace, scratch: Path) -> None:
    source = linked_source(photographs(options.source), options.images, scratch)
    trees = {options.commit: checked_out(options.commit, scratch), "now": ROOT}
    for tree in trees.values():
        timed_suite(source, 2, tree=tree, workers=2)  # it compiles
    sides = {name: partial(timed_suite, source, options.images, tree=tree) for name, tree in trees.items()}
    compare(sides, options.turns)


def protocols(options: argparse.Namespace, scratch: Path) -> None:
    source = linked_source(photographs(options.source), options.images, scratch)
    timed_suite(source, 2, workers=2)  # it compiles
    compare({way: partial(timed_suite, source, options.images, *flags) for way, flags in WAYS.items()}, options.turns)


def processes(options: argparse.Namespace, scratch: Path) -> None:
    sizes, rows = (options.images, 5 * options.images), []
    source = linked_source(photographs(options.source), sizes[1], scratch)
    timed_suite(source, 2, workers=2)  # it compiles
    for way, flags in WAYS.items():
        small, large = (timed_suite(source, images, *flags, workers=2) for images in sizes)
        own, workers = large.main_seconds - small.main_seconds, large.worker_seconds - small.worker_seconds
        memory = (f"{a:.0f}, {b:.0f}" for a, b in zip(small[-2:], large[-2:], strict=True))
        rows.append([way, *memory, f"{own / (own + workers):.1%}"])
    header = f"at {sizes[0]:,} and {sizes[1]:,} images"
    print_table([header, "main process, MB", "a worker, MB", "main process's share of a further image's time"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (stored, suite, protocols, processes)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("source", type=Path, help="a folder with MNIST's test set, or with JPEG photographs")
    parser.add_argument("commit", nargs="?", default="HEAD", help="the earlier commit")
    parser.add_argument("--images", type=int, default=128, help="the number of photographs")
    parser.add_argument("--turns", type=int, default=3, help="at least 2")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[options.part](options, Path(scratch))


if __name__ == "__main__":
    main()

"""`eval --suite` with a model that costs nothing: against an earlier commit, by process, and under protocols.

Usage: evaluation.py PHOTOGRAPHS [--against COMMIT] [--images N] [--turns N]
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


class Run(NamedTuple):
    """`seconds` is of the whole command. The next three count from the model's first batch."""

    seconds: float
    seconds_an_image: float
    main_seconds: float
    worker_seconds: float
    main_megabytes: float
    worker_megabytes: float


def timed(source: Path, images: int, *options: object, tree: Path = ROOT, workers: int = 1) -> Run:
    """With as many cores as workers."""
    folder, main, worker = Path(tempfile.mkdtemp(dir=source.parent)), 0, 0
    arguments = "--source", source, "--limit", images, "--corruptions", "benchmark", "--workers", workers, *options
    command = [sys.executable, "-m", "build_c", "eval", "--suite", "imagenet", "--model", MODEL, *map(str, arguments)]
    with (folder / "log").open("w") as log:
        started = time.perf_counter()
        process = psutil.Popen(command, cwd=folder, env=ONE_THREAD | {"PYTHONPATH": str(tree)}, stdout=log, stderr=log)
        process.cpu_affinity(process.cpu_affinity()[:workers])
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


def compare(sides: dict[str, partial[Run]], turns: int) -> None:
    """Each side's speed against the first one's."""
    runs = in_turns({name: lambda _, side=side: side() for name, side in sides.items()}, turns)
    first, rows = next(iter(runs.values())), []
    for name, own in runs.items():
        rate = statistics.median(1 / run.seconds_an_image for run in own)
        feeding = ratio([run.seconds_an_image for run in first], [run.seconds_an_image for run in own])
        rows.append(
            [name, f"{rate:,.0f}", feeding, ratio([run.seconds for run in first], [run.seconds for run in own])]
        )
    print_table(["one core", "images/s to the model", "that, against the first row", "whole command"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=photographs)
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--images", type=int, default=128)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    images, turns = options.images, options.turns
    with tempfile.TemporaryDirectory() as name:
        run = partial(timed, linked_source(options.photographs, 10 * images, Path(name)))
        run(2)  # it compiles
        if options.against:
            run(2, tree=(earlier := checked_out(options.against, Path(name))))
            compare({options.against: partial(run, images, tree=earlier), "now": partial(run, images)}, turns)

        small, large = (run(count, workers=2) for count in (images, 10 * images))
        own, workers = large.main_seconds - small.main_seconds, large.worker_seconds - small.worker_seconds
        whole = large.main_seconds / (large.main_seconds + large.worker_seconds)
        print(
            f"The main process takes {whole:.1%} of the processor time at {10 * images:,} images, and "
            f"{own / (own + workers):.1%} for each further image: it can keep {workers / own:.0f} workers busy.\n"
        )

        ways = {"no protocol": ("--severities", 5), **{each: ("--protocol", each) for each in ("continual", "mixed")}}
        compare({way: partial(run, 2 * images, *flags) for way, flags in ways.items()}, turns)
        rows = []
        for way, flags in ways.items():
            small, large = (run(count, *flags, workers=2) for count in (images, 10 * images))
            rows.append([way, *(f"{a:.0f}, {b:.0f}" for a, b in zip(small[-2:], large[-2:], strict=True))])
        print_table([f"MB at {images:,} and {10 * images:,} images", "main process", "a worker"], rows)


if __name__ == "__main__":
    main()

"""build-c against imagecorruptions-imaug and against an earlier commit, on one core. Run nothing beside it.

The sides take short turns on the same photographs. A ratio is the median of the turns' own, with their middle half.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import ONE_THREAD, linked_source, photographs, print_table, timed_build
from PIL import Image
from timer import NAMES
from turns import ROOT, checked_out, in_turns, ratio, require_within, stay_on_one_core

from build_c.recipes.preprocessing import resize_256_and_crop

HERE = Path(__file__).resolve().parent
PEER = "imagecorruptions-imaug==1.1.5"
KERNELS, BUILD = "all 95 variants", "whole build"
START_UP_TURNS = 2


class Case(NamedTuple):
    """In a turn the peer corrupts one image once. We do so `rounds` times, and build `built` images with `suite`."""

    recipe: str
    size: tuple[int, int]
    turns: int
    rounds: int
    suite: str = ""
    built: int = 0

    def __str__(self) -> str:
        return f"`{self.recipe}`, {self.size[0]}×{self.size[1]}"


CASES = {
    "224": Case("imagenet", (224, 224), turns=13, rounds=8, suite="imagenet", built=24),
    "640": Case("imagecorruptions", (640, 480), turns=7, rounds=8, suite="folder", built=2),
    "32": Case("imagenet", (32, 32), turns=13, rounds=20),
}
PARTS = (*CASES, "start-up")
Seconds = dict[str, float]  # for one image, by corruption, and for KERNELS and BUILD


class Side(NamedTuple):
    process: subprocess.Popen[str]
    log: Path
    is_peer: bool

    def ask(self, job: str, **arguments: object) -> Any:
        print(json.dumps([job, arguments], default=str), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit(self.log.read_text()))


@contextmanager
def started(python: Path | str, tree: Path | None, log: Path) -> Iterator[Side]:
    """The build-c in `tree`, or else the peer."""
    command = [python, HERE / "timer.py", "build_c" if tree else "peer"]
    environment, pipe = ONE_THREAD | {"PYTHONPATH": str(tree or "")}, subprocess.PIPE
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True) as process,
    ):
        yield Side(process, log, is_peer=tree is None)


def peer_python() -> Path:
    """The peer brings OpenCV and much else, so it gets an environment of its own."""
    python = HERE / ".peer" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(HERE / ".peer", with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--quiet", "--quiet", PEER], check=True)
    return python


class Inputs(NamedTuple):
    """An image for the kernels; and sources of it alone, and of it with `Case.built` others."""

    image: Path
    single: Path
    several: Path


def inputs(case: Case, photos: list[Path], scratch: Path) -> Inputs:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    files = photos[: case.built + 1]
    if case.suite != "imagenet":  # which resizes for itself
        files = [folder / f"{number}.jpg" for number in range(len(files))]
        for file, photo in zip(files, photos, strict=False):
            Image.open(photo).convert("RGB").resize(case.size).save(file, quality=95)
    image = Image.open(files[0]).convert("RGB")
    np.save(folder / "image.npy", resize_256_and_crop(image, 224) if case.suite == "imagenet" else image)
    return Inputs(folder / "image.npy", linked_source(files, 1, folder), linked_source(files, case.built + 1, folder))


def take_turn(sides: dict[str, Side], case: Case, given: Inputs, turn: int) -> dict[str, Seconds]:
    """Our two sides change places after every round, since the machine's speed drifts within a second."""

    def kernels(side: Side, number: int) -> Seconds:
        seconds = side.ask("kernels", image=given.image, recipe=case.recipe, key=f"{turn}/{number}")
        return seconds | {KERNELS: sum(seconds.values())}

    ours = {name: side for name, side in sides.items() if not side.is_peer}
    rounds = in_turns({name: partial(kernels, side) for name, side in ours.items()}, case.rounds)
    found = {name: {row: statistics.mean(each[row] for each in own) for row in own[0]} for name, own in rounds.items()}
    found |= {name: kernels(side, 0) for name, side in sides.items() if side.is_peer}
    if case.suite:  # the build of one image stands for what any build takes
        options = {"suite": case.suite, "recipe": case.recipe} if case.suite == "folder" else {"suite": case.suite}
        for name in sorted(ours, reverse=bool(turn % 2)):
            start_up, whole = (
                ours[name].ask("build", **options, source=each) for each in (given.single, given.several)
            )
            found[name][BUILD] = (whole - start_up) / case.built
    return found


def compare(case: Case, sides: dict[str, Side], photos: list[Path], scratch: Path) -> dict[str, dict[str, list[float]]]:
    """Each side's seconds for each row, turn by turn."""
    given = [inputs(case, np.roll(photos, -7 * turn).tolist(), scratch) for turn in range(case.turns)]
    take_turn(sides, case, given[0], -1)  # compiles, and fills tables
    turns = [take_turn(sides, case, each, turn) for turn, each in enumerate(given)]
    rows = {name: {row: [turn[name][row] for turn in turns] for row in turns[0][name]} for name in sides}
    for name, side in rows.items():
        if BUILD in side:
            require_within(f"the build ({name}, {case})", side[BUILD], "its kernels", side[KERNELS])
    return rows


def cells(sides: dict[str, dict[str, list[float]]], row: str) -> list[str]:
    """The peer has no build: ours is compared with its kernels alone."""
    ours, *others = (side.get(row, side[KERNELS]) for side in sides.values())
    compared = [cell for other in others for cell in (f"{statistics.median(other) * 1e3:.2f}", ratio(other, ours))]
    return [f"{statistics.median(ours) * 1e3:.2f}", *compared]


def print_start_up(trees: dict[str, Path], single: Path, scratch: Path) -> None:
    def first_and_second(tree: Path, _turn: int) -> list[float]:
        environment = {"PYTHONPATH": str(tree), "NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
        return [timed_build("imagenet", "--source", single, "--workers", 1, **environment).seconds for _ in range(2)]

    timings = in_turns({name: partial(first_and_second, tree) for name, tree in trees.items()}, START_UP_TURNS)
    rows = []
    for number, run in enumerate(("the first run, which compiles", "a later run")):
        ours, earlier = ([turn[number] for turn in side] for side in timings.values())
        rows.append([run, f"{statistics.median(ours):.1f}", f"{statistics.median(earlier):.1f}", ratio(earlier, ours)])
    print_table(["a build of one image, seconds", *trees, "ratio"], rows)


def run(options: argparse.Namespace, scratch: Path) -> None:
    trees = {"now": ROOT, options.commit: checked_out(options.commit, scratch)}
    with ExitStack() as stack:
        sides = {
            name: stack.enter_context(started(sys.executable, tree, scratch / f"{number}.log"))
            for number, (name, tree) in enumerate(trees.items())
        }
        sides["peer"] = stack.enter_context(started(options.peer or peer_python(), None, scratch / "peer.log"))
        cases = [case for part, case in CASES.items() if part in options.parts]
        timings = {case: compare(case, sides, options.photos, scratch) for case in cases}
    columns, summary = ["now", options.commit, "ratio", "peer's kernels", "ratio"], []
    for case, rows in timings.items():
        print_table([f"{case}: five severities, ms", *columns], [[name, *cells(rows, name)] for name in NAMES])
        summary.append([f"kernels, {case}", *cells(rows, KERNELS)])
        if case.suite:
            summary.append([f"{BUILD}, {case}", *cells(rows, BUILD)])
    if summary:
        print_table([f"{KERNELS}, ms per image", *columns], summary)
    if "start-up" in options.parts:
        print_start_up(trees, linked_source(options.photos, 1, scratch), scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder with JPEG photographs, such as ImageNet's")
    parser.add_argument("commit", help="the earlier commit")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="the numbers are widths of images")
    parser.add_argument("--peer", type=Path, help=f"a Python that has {PEER}; without it, one is made in .peer")
    stay_on_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        run(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()

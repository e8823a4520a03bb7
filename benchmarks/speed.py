"""Kernels and whole builds, against an earlier commit and two other libraries, on one core. Run nothing beside it.

The sides take short turns on the same photographs. A ratio is the median of the turns' own, with their middle half.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import ONE_THREAD, linked_source, photographs, print_table
from peers import FOLDER, PEERS, peer_python
from PIL import Image
from timer import NAMES
from turns import ROOT, checked_out, in_turns, ratio, require_within, stay_on_one_core

from build_c.recipes.preprocessing import resize_256_and_crop

HERE = Path(__file__).resolve().parent
KERNELS, BUILD = "kernels", "whole build"
_LEAST_PHOTOGRAPHS = 50


class Case(NamedTuple):
    """In a turn we corrupt one image `rounds` times, and build `built` others. Peers take the first `peer_turns`."""

    title: str
    recipe: str
    turns: int
    peer_turns: int
    rounds: int
    built: int


CASES = {
    "224": Case("224×224", "imagenet", turns=61, peer_turns=7, rounds=6, built=32),
    "coco": Case("COCO's own sizes", "imagecorruptions", turns=7, peer_turns=4, rounds=4, built=11),
}
Seconds = dict[str, float]  # for one image, by corruption, and for BUILD
Options = dict[str, object]


class Side(NamedTuple):
    process: subprocess.Popen[str]
    log: Path

    def ask(self, job: str, **arguments: object) -> Any:
        print(json.dumps([job, arguments], default=str), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit(self.log.read_text()))


@contextmanager
def started(python: Path | str, tree: Path | None, log: Path, peer: str = "imagecorruptions") -> Iterator[Side]:
    """The build-c in `tree`, or else the peer."""
    command = [python, HERE / "timer.py", "build_c" if tree else peer]
    environment, pipe = ONE_THREAD | {"PYTHONPATH": str(tree or "")}, subprocess.PIPE
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True) as process,
    ):
        yield Side(process, log)


class Inputs(NamedTuple):
    """A turn's image for the kernels; and the options to build it alone, and with `built` others."""

    image: Path
    single: Options
    several: Options
    built: int

    def build_seconds(self, side: Side, **options: object) -> float:
        """For each further image. The build of the first alone stands for what any build takes, and is subtracted."""
        start_up, whole = (side.ask("build", **each, **options) for each in (self.single, self.several))
        return (whole - start_up) / self.built


def imagenet_inputs(folder: Path, case: Case, scratch: Path) -> Iterator[Inputs]:
    """The inputs of a turn that warms up, and of each timed turn."""
    for turn in range(case.turns + 1):
        photos, image = np.roll(photographs(str(folder)), -7 * turn).tolist(), scratch / f"imagenet-{turn}.npy"
        np.save(image, resize_256_and_crop(Image.open(photos[0]).convert("RGB"), 224))
        sources = (linked_source(photos, count, scratch) for count in (1, case.built + 1))
        yield Inputs(image, *({"suite": "imagenet", "source": source} for source in sources), case.built)


def coco_inputs(folder: Path, case: Case, scratch: Path) -> Iterator[Inputs]:
    """Each turn takes the next photographs, since a size that was just seen is faster."""
    source, count = coco_source(folder), case.built + 1
    photos = photographs(str(source["source"]))
    if len(photos) < _LEAST_PHOTOGRAPHS:
        sys.exit(f"{source['source']} needs at least {_LEAST_PHOTOGRAPHS} photographs.")
    for turn in range(case.turns + 1):
        own, image = sorted(np.roll(photos, -count * turn)[:count]), scratch / f"coco-{turn}.npy"
        np.save(image, Image.open(own[0]).convert("RGB"))
        single, several = scratch / f"{turn}-single.txt", scratch / f"{turn}-several.txt"
        single.write_text(own[0].name)
        several.write_text("\n".join(photo.name for photo in own))
        yield Inputs(image, *({"suite": "coco", "subset": each, **source} for each in (single, several)), case.built)


def coco_source(folder: Path) -> Options:
    root = folder.absolute()
    return {"source": root / "val2017", "annotations": root / "annotations/instances_val2017.json"}


def take_turn(ours: dict[str, Side], peers: dict[str, Side], case: Case, given: Inputs) -> dict[str, Seconds]:
    """Our two sides change places after every round, since the machine's speed drifts within a second."""

    def kernels(side: Side, number: int) -> Seconds:
        return side.ask("kernels", image=given.image, recipe=case.recipe, key=f"{given.image.stem}/{number}")

    rounds = in_turns({name: partial(kernels, side) for name, side in ours.items()}, case.rounds)
    found = {name: {row: statistics.mean(each[row] for each in own) for row in own[0]} for name, own in rounds.items()}
    for name, side in ours.items():
        found[name][BUILD] = given.build_seconds(side, format="jpeg")
    return found | {name: kernels(side, 0) for name, side in peers.items()}


def compare(ours: dict[str, Side], peers: dict[str, Side], case: Case, given: list[Inputs]) -> dict[str, list[Seconds]]:
    """Each side's seconds, turn by turn."""
    for side in ours.values():  # compiles, and fills tables
        side.ask("build", **given[0].single, format="jpeg")
        side.ask("kernels", image=given[0].image, recipe=case.recipe, key="")
    turns = []
    for turn, each in enumerate(given[1:]):
        in_order = dict(reversed(ours.items())) if turn % 2 else ours
        turns.append(take_turn(in_order, peers if turn < case.peer_turns else {}, case, each))
    sides = {name: [turn[name] for turn in turns if name in turn] for name in ours | peers}
    for name in ours:
        builds, kernels = totals(sides[name], [BUILD]), totals(sides[name], NAMES)
        require_within(f"the build ({name}, {case.title})", builds, "its kernels", kernels)
    return sides


def totals(turns: list[Seconds], rows: list[str] | tuple[str, ...]) -> list[float]:
    return [sum(turn[row] for row in rows) for turn in turns]


def cells(sides: dict[str, list[Seconds]], row: str) -> list[str]:
    """A peer has no build, so ours is compared with its kernels. What it lacks is left out of our kernels."""
    ours, *others = sides.values()
    wanted = list(NAMES) if row == KERNELS else [row]
    found = [f"{statistics.median(totals(ours, wanted)) * 1e3:.2f}"]
    for other in others:
        shared = [name for name in wanted if name in other[0]]
        if not shared and row != BUILD:
            found += ["", ""]
            continue
        theirs = totals(other, shared or list(other[0]))
        found += [f"{statistics.median(theirs) * 1e3:.2f}", ratio(theirs, totals(ours[: len(other)], shared or wanted))]
    return found


def run(options: argparse.Namespace, scratch: Path) -> None:
    trees = {"now": ROOT, options.commit: checked_out(options.commit, scratch)}
    given = {
        "224": imagenet_inputs(options.photos, CASES["224"], scratch),
        "coco": coco_inputs(options.coco, CASES["coco"], scratch),
    }
    columns = ["now", *(column for name in (options.commit, *options.peers) for column in (name, "ratio"))]
    summary = []
    with ExitStack() as stack:
        ours = {
            name: stack.enter_context(started(sys.executable, tree, scratch / f"{number}.log"))
            for number, (name, tree) in enumerate(trees.items())
        }
        peers = {
            name: stack.enter_context(started(peer_python(name, options.environments), None, scratch / name, name))
            for name in options.peers
        }
        np.save(scratch / "noise.npy", np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
        for peer in peers.values():  # imports and compiles
            peer.ask("kernels", image=scratch / "noise.npy", recipe="", key="")
        for part in options.parts:
            case = CASES[part]
            sides = compare(ours, peers, case, list(given[part]))
            print_table([f"{case.title}: five severities, ms", *columns], [[row, *cells(sides, row)] for row in NAMES])
            summary += [[f"{row}, {case.title}", *cells(sides, row)] for row in (KERNELS, BUILD)]
    print_table(["all 95 variants, ms per image", *columns], summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG photographs, such as ImageNet's")
    parser.add_argument("coco", type=Path, help="a folder with COCO's val2017 and annotations")
    parser.add_argument("commit", help="the earlier commit, or a folder that holds it")
    parser.add_argument("--parts", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--environments", type=Path, default=FOLDER, help="where the peers are installed")
    stay_on_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        run(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()

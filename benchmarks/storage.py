"""The time and size of a lossless COCO-C, against an earlier commit on one core. Run nothing beside it.

The sides take short turns on the same photographs. A ratio is the median of the turns' own, with their middle half.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measuring import print_table, timed_build
from speed import CASES, Side, coco_inputs, coco_source, started
from turns import ROOT, checked_out, in_turns, ratio, stay_on_one_core

PARTS = ("time", "size")
CASE = CASES["coco"]._replace(turns=5, built=6)


def print_times(trees: dict[str, Path], coco: Path, scratch: Path) -> None:
    warm_up, *given = coco_inputs(coco, CASE, scratch)

    def seconds(side: Side, turn: int) -> float:
        return given[turn].build_seconds(side, format="png")

    with ExitStack() as stack:
        sides = {
            name: stack.enter_context(started(sys.executable, tree, scratch / f"{number}.log"))
            for number, (name, tree) in enumerate(trees.items())
        }
        for side in sides.values():  # compiles, and fills tables
            side.ask("build", **warm_up.single, format="png")
        ours, earlier = in_turns({name: partial(seconds, side) for name, side in sides.items()}, CASE.turns).values()
    medians = (f"{statistics.median(side) * 1e3:.0f}" for side in (ours, earlier))
    print_table(["all 95 variants, ms per image", *trees, "ratio"], [["whole build", *medians, ratio(earlier, ours)]])


def print_sizes(trees: dict[str, Path], coco: Path) -> None:
    flags = [f"--{name}={value}" for name, value in coco_source(coco).items()]
    ours, earlier = (
        timed_build("coco", *flags, "--format=png", "--workers=1", "--limit=50", PYTHONPATH=str(tree))
        for tree in trees.values()
    )
    rows = [
        [name, f"{now:,.1f}", f"{before:,.1f}", f"{now / before:.1%}"]
        for name, now, before in [
            ("shards, MB", ours.stored_megabytes, earlier.stored_megabytes),
            ("the command, seconds, once", ours.seconds, earlier.seconds),
        ]
    ]
    print_table(["50 photographs", *trees, "fraction"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with COCO's val2017 and annotations")
    parser.add_argument("commit", help="the earlier commit, or a folder that holds it")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    stay_on_one_core()
    with tempfile.TemporaryDirectory() as folder:
        trees = {"now": ROOT, options.commit: checked_out(options.commit, Path(folder))}
        if "time" in options.parts:
            print_times(trees, options.coco, Path(folder))
        if "size" in options.parts:
            print_sizes(trees, options.coco)


if __name__ == "__main__":
    main()

"""COCO-C at COCO's own sizes, as JPEG and as PNG, against an earlier commit on one core. Run nothing beside it.

The sides take short turns on the same photographs. A ratio is the median of the turns' own, with their middle half.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from measuring import photographs, print_table, timed_build
from speed import Side, started
from turns import ROOT, checked_out, in_turns, ratio, stay_on_one_core

FORMATS = ("jpeg", "png")
PARTS = (*FORMATS, "size")
TURNS, BUILT = 7, 4  # a turn builds so many photographs, and every turn has others


def seconds_per_image(side: Side, options: dict[str, object], subsets: list[list[Path]], turn: int) -> float:
    """The build of the first photograph alone stands for what any build takes, and is subtracted."""
    start_up, whole = (side.ask("build", suite="coco", subset=subset, **options) for subset in subsets[turn])
    return (whole - start_up) / BUILT


def write_subsets(photos: list[Path], scratch: Path) -> list[list[Path]]:
    """For each turn, a list of one photograph, and a list of it and `BUILT` others."""
    subsets = [[scratch / f"{turn}-{count}.txt" for count in (1, BUILT + 1)] for turn in range(TURNS)]
    for turn, (single, several) in enumerate(subsets):
        names = [photo.name for photo in photos[turn * (BUILT + 1) :][: BUILT + 1]]
        single.write_text(names[0])
        several.write_text("\n".join(names))
    return subsets


def print_times(
    trees: dict[str, Path], formats: list[str], source: dict[str, object], subsets: list[list[Path]], scratch: Path
) -> None:
    rows = []
    with ExitStack() as stack:
        sides = [stack.enter_context(started(sys.executable, trees[name], scratch / f"{name}.log")) for name in trees]
        for name in formats:
            timers = [partial(seconds_per_image, side, source | {"format": name}, subsets) for side in sides]
            for side in sides:  # compiles, and fills tables
                side.ask("build", suite="coco", subset=subsets[0][0], format=name, **source)
            ours, earlier = in_turns(dict(zip(trees, timers, strict=True)), TURNS).values()
            medians = (f"{statistics.median(side) * 1e3:.0f}" for side in (ours, earlier))
            rows.append([name.upper(), *medians, ratio(earlier, ours)])
    print_table(["whole build, all 95 variants, ms per image", *trees, "ratio"], rows)


def print_sizes(trees: dict[str, Path], source: dict[str, object]) -> None:
    flags = [f"--{name}={value}" for name, value in source.items()]
    ours, earlier = (
        timed_build("coco", *flags, "--format=png", "--workers=1", PYTHONPATH=str(tree)) for tree in trees.values()
    )
    rows = [
        [name, f"{now:,.1f}", f"{before:,.1f}", f"{now / before:.1%}"]
        for name, now, before in [
            ("shards, MB", ours.stored_megabytes, earlier.stored_megabytes),
            ("the command, seconds, once", ours.seconds, earlier.seconds),
        ]
    ]
    print_table(["all the photographs as PNG", *trees, "fraction"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help=f"a folder with at least {TURNS * (BUILT + 1)} of COCO's photographs")
    parser.add_argument("annotations", type=Path, help="their instance annotations")
    parser.add_argument("commit", help="the earlier commit")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    source = {"source": Path(options.photos).absolute(), "annotations": options.annotations.absolute()}
    stay_on_one_core()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        trees = {"now": ROOT, options.commit: checked_out(options.commit, scratch)}
        if formats := [name for name in FORMATS if name in options.parts]:
            print_times(trees, formats, source, write_subsets(photographs(options.photos), scratch), scratch)
        if "size" in options.parts:
            print_sizes(trees, source)


if __name__ == "__main__":
    main()

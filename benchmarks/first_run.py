"""`build-c demo` on two cores against an earlier commit: with an empty cache of kernels, and then with a full one.

Each is the whole command. Python's own modules are compiled beforehand, as pip does.
"""

import argparse
import compileall
import statistics
import tempfile
from functools import partial
from pathlib import Path

import psutil
from measuring import print_table, timed_build
from turns import ROOT, checked_out, in_turns, ratio


def first_and_second(tree: Path, _turn: int) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return [timed_build("demo", PYTHONPATH=str(tree), NUMBA_CACHE_DIR=cache).seconds for _ in range(2)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the earlier commit")
    parser.add_argument("--turns", type=int, default=3, help="at least 2")
    options = parser.parse_args()
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[:2])
    with tempfile.TemporaryDirectory() as scratch:
        trees = {"now": ROOT, options.commit: checked_out(options.commit, Path(scratch))}
        for tree in trees.values():
            compileall.compile_dir(tree / "build_c", quiet=1)
        timings = in_turns({name: partial(first_and_second, tree) for name, tree in trees.items()}, options.turns)
    rows = []
    for number, run in enumerate(("the first run, which compiles", "a later run")):
        ours, earlier = ([turn[number] for turn in side] for side in timings.values())
        rows.append([run, f"{statistics.median(ours):.1f}", f"{statistics.median(earlier):.1f}", ratio(earlier, ours)])
    print_table(["`demo`, seconds", *trees, "ratio"], rows)


if __name__ == "__main__":
    main()

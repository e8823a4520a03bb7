"""Comparing sides on a machine whose speed drifts: they take short turns, and each turn gives a ratio of its own."""

import os
import shutil
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
_FROST = "build_c/corruptions/frost"  # git does not hold the photographs

Timing = TypeVar("Timing")


def checked_out(commit: str, scratch: Path) -> Path:
    """A commit's files. A process with this folder as its PYTHONPATH, started outside the project, runs that code.

    `commit` may also be a folder that holds them already, which keeps its compiled kernels from one run to the next.
    """
    if Path(commit, "build_c").is_dir():
        return Path(commit).absolute()
    tree, archive = scratch / "earlier", scratch / "earlier.tar"
    if subprocess.run(["git", "archive", "--output", archive, commit, "build_c"], cwd=ROOT, check=False).returncode:
        sys.exit(f"Cannot check out {commit}.")
    with tarfile.open(archive) as files:
        files.extractall(tree, filter="data")
    shutil.copytree(ROOT / _FROST, tree / _FROST)
    return tree


def stay_on_one_core() -> None:
    """For this process and those it starts. The cores of a shared machine differ in speed, for minutes at a time."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def in_turns(sides: Mapping[str, Callable[[int], Timing]], turns: int) -> dict[str, list[Timing]]:
    """What each side returns when called with each turn's number. Every other turn runs them in reverse order."""
    timings: dict[str, list[Timing]] = {name: [] for name in sides}
    for turn in range(turns):
        for name in reversed(list(sides)) if turn % 2 else sides:
            timings[name].append(sides[name](turn))
    return timings


def ratio(slower: Sequence[float], faster: Sequence[float]) -> str:
    """The median of the turns' ratios, and the range that holds the middle half of them."""
    low, median, high = statistics.quantiles([a / b for a, b in zip(slower, faster, strict=True)], method="inclusive")
    decimals = 2 if median < 10 else 1
    return f"{median:.{decimals}f}× ({low:.{decimals}f}–{high:.{decimals}f})"


def require_within(whole_name: str, whole: Sequence[float], parts_name: str, parts: Sequence[float]) -> None:
    """Stop before a table is printed whose figures contradict each other."""
    if statistics.median(parts) > statistics.median(whole):
        sys.exit(
            f"No table: {parts_name} took {statistics.median(parts):.3g} s, and {whole_name}, which includes that, "
            f"only {statistics.median(whole):.3g} s. The machine's speed changed; run it again with nothing beside it."
        )

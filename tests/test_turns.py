"""The benchmarks' arithmetic. Nothing is timed."""

import runpy
from operator import itemgetter
from pathlib import Path

import pytest

TURNS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/turns.py"))  # some libraries install a `benchmarks`
in_turns, ratio, require_within = itemgetter("in_turns", "ratio", "require_within")(TURNS)


def test_the_sides_take_turns_in_changing_order():
    calls = []
    timings = in_turns({name: lambda turn, name=name: calls.append(name) or turn for name in "ab"}, 3)
    assert (calls, timings) == (list("abbaab"), {"a": [0, 1, 2], "b": [0, 1, 2]})


def test_a_machine_that_drifts_between_turns_leaves_the_ratio_alone():
    assert ratio([2, 4, 8, 90, 6], [1, 2, 4, 3, 3]) == "2.00× (2.00–2.00)"


def test_parts_that_exceed_their_whole_give_no_table():
    require_within("the build", [3, 3, 1], "its kernels", [2, 2, 2])
    with pytest.raises(SystemExit, match="No table: its kernels took 2 s"):
        require_within("the build", [1, 1, 3], "its kernels", [2, 2, 2])

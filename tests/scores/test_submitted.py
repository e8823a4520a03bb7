"""Predictions that name a class or give its index."""

from pathlib import Path

import pytest

from build_c.errors import UsageError
from tests.evaluation.painted import paint


@pytest.fixture
def score(cli):
    def error_of(classes, predictions, *flags):
        paint("set", [0, 1, 2], {"clean/0": [0, 0, 0]}, classes=classes)
        rows = (f"'0000{index},{cell}\n" for index, cell in enumerate(predictions.split()))
        Path("p.csv").write_text("key,prediction\n" + "".join(rows))
        return cli.json("score", "p.csv", "--dataset", "set", *flags)["clean_error"]

    return error_of


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (("1", "2", "3"), "1 2 3"),
        (("001", "002", "003"), "1 2 3"),
        (("1", "2", "3"), "1.0 2.0 3.0"),
        (("0", "10", "2", "1"), "0 10 2"),
    ],
)
def test_where_name_and_index_disagree_a_flag_decides(score, classes, names):
    for cells, meaning in ((names, "names"), ("0 1 2", "indices")):
        if classes[0] != "0" or meaning == "indices":
            with pytest.raises(UsageError, match="--predictions names or --predictions indices"):
                score(classes, cells)
        assert score(classes, cells, "--predictions", meaning) == 0


@pytest.mark.parametrize(
    ("classes", "cells"),
    [(("0", "1", "2"), "0 1 2"), (("10", "20", "30"), "10 20 30"), (("'em", "em", "Cat"), "'em em cat")],
)
def test_one_reading_needs_no_flag(score, classes, cells):
    assert score(classes, cells) == 0


def test_numbers_are_not_read_both_ways_in_one_file(score):
    with pytest.raises(UsageError, match="10 can only be a name, and 1 only an index"):
        score(("10", "20", "30"), "10 1 2")

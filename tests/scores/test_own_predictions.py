"""`score --dataset` on a user's own per-sample predictions."""

from pathlib import Path

import pytest

import build_c
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import refusal

LABELS = [0, 1, 2, 3, 4]
PREDICTIONS = {"clean/0": [0, 1, 2, 3, 9], "fog/1": [0, 1, 9, 9, 9], "fog/2": [0, 9, 2, 9, 9]}
ROWS = [
    f"{name.replace('/', ',')},{index},{prediction}\n"
    for name, predictions in PREDICTIONS.items()
    for index, prediction in enumerate(predictions)
]


def submit(rows):
    paint("inc", LABELS, PREDICTIONS)
    Path("p.csv").write_text("corruption,severity,key,prediction\n" + "".join(rows))


def test_they_score_like_evals():
    submit(row.replace(",9\n", ",class9\n").replace(",3,", ",x/00003.png,") for row in reversed(ROWS))
    theirs, ours = build_c.score("p.csv", dataset="inc"), build_c.evaluate(MODEL, "inc")
    assert {key for key in ours if theirs[key] != ours[key]} == {"model", "outputs"}
    assert "--dataset" in refusal("score", "p.csv")


def test_a_part_of_the_samples_is_not_the_whole_set():
    submit(ROWS[::5])
    score = build_c.score("p.csv", dataset="inc")
    assert (score["samples"], score["mean_error"]) == (1, 0)
    assert "1 samples" in score["reasons"][-1]


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ("", "00004 in fog/2"),
        ("fog,2,3,1", "3 in fog/2"),
        ("fog,2,77,1", "'77'"),
        ("fog,2,4,10", "'10'"),
        ("snow,2,4,1", "snow/2"),
    ],
)
def test_a_bad_row_is_refused_with_its_cause(row, named):
    submit([*ROWS[:-1], row])
    assert named in refusal("score", "p.csv", "--dataset", "inc")


def test_a_class_outside_the_subset_is_refused():
    paint("r", [2], {"clean/0": [2]}, suite="imagenet-r", recipe=None, subset=(2, 7))
    Path("p.csv").write_text("key,prediction\n00000,0\n")
    assert "class 0" in refusal("score", "p.csv", "--dataset", "r")


def clean_error(classes, cells, **options):
    paint("set", [0, 1, 2], {"clean/0": [0, 0, 0]}, classes=tuple(classes.split()))
    rows = (f"'0000{index},{cell}\n" for index, cell in enumerate(cells.split()))
    Path("p.csv").write_text("key,prediction\n" + "".join(rows))
    return build_c.score("p.csv", dataset="set", **options)["clean_error"]


@pytest.mark.parametrize(
    ("classes", "cells", "meaning"),
    [
        ("1 2 3", "1 2 3", "names"),
        ("1 2 3", "0 1 2", "indices"),
        ("001 002 003", "1.0 2.0 3.0", "names"),
        ("0 10 2 1", "0 1 2", "indices"),
    ],
)
def test_where_name_and_index_disagree_an_option_decides(classes, cells, meaning):
    with pytest.raises(ValueError, match=f"predictions='{meaning}'"):
        clean_error(classes, cells)
    assert clean_error(classes, cells, predictions=meaning) == 0


@pytest.mark.parametrize(
    ("classes", "cells"), [("0 1 2", "0 1 2"), ("10 20 30", "10 20 30"), ("'em em Cat", "'em em cat")]
)
def test_one_possible_reading_needs_no_option(classes, cells):
    assert clean_error(classes, cells) == 0


def test_numbers_are_not_read_both_ways_in_one_file():
    with pytest.raises(ValueError, match="predictions="):
        clean_error("10 20 30", "10 1 2")

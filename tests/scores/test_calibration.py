"""Calibration."""

from pathlib import Path

import numpy as np
import pytest

from tests.scores.recorded import logits_for, predicted, score_json

LABELS = np.arange(500) % 10


def noisy(seed, signal):
    return 2 * np.random.default_rng(seed).normal(size=(len(LABELS), 10)) + signal * logits_for(LABELS)


@pytest.mark.torch
def test_calibration_agrees_with_torchmetrics():
    torch = pytest.importorskip("torch")
    from torch.nn import functional
    from torchmetrics.functional.classification import multiclass_calibration_error

    def expected(scores):
        scores, labels = torch.tensor(scores), torch.tensor(LABELS)
        stated = scores.softmax(1)
        return {
            "ece": 100 * multiclass_calibration_error(stated, labels, 10, n_bins=15).item(),
            "nll": functional.cross_entropy(scores, labels).item(),
            "brier": 10 * functional.mse_loss(stated, functional.one_hot(labels).double()).item(),
        }

    logits = {"clean/0": noisy(0, 2), "fog/1": noisy(1, 0.3), "snow/1": noisy(2, 1)}
    found = score_json(predicted("r.csv", logits, LABELS))["calibration"]
    assert found["clean"] == pytest.approx(expected(logits["clean/0"]), rel=1e-5)
    assert found["corruptions"]["fog"] == pytest.approx(expected(logits["fog/1"]), rel=1e-5)


def test_corrupted_is_the_mean_of_the_counted_variants_and_not_of_their_pool():
    # Always 75% sure: right every time in the fog, half the time in snow, and never in the spatter.
    sure = np.log([[0.75, 0.25], [0.25, 0.75]])
    logits = {"fog/1": sure[[0, 0]], "snow/1": sure[[0, 1]], "spatter/1": sure[[1, 1]]}
    score = score_json(predicted("r.csv", logits, [0, 0]))
    found = score["calibration"]
    nll = -(3 * np.log(0.75) + np.log(0.25)) / 4
    assert found["corrupted"] == pytest.approx({"ece": 25, "nll": nll, "brier": (3 * 0.125 + 1.125) / 4})
    assert (found["clean"], found["corruptions"]["spatter"]["ece"]) == (None, pytest.approx(75))
    assert score["outputs"] == "logits"


def test_predictions_without_probabilities_keep_every_other_value():
    logits = {"clean/0": noisy(0, 2), "fog/1": noisy(1, 1)}
    new = score_json(predicted("new.csv", logits, LABELS))
    old = score_json(predicted("old.csv", logits, LABELS, calibrated=False))
    assert (old["calibration"], old["intervals"]) == (None, new["intervals"])
    assert [note for note in old["notes"] if "calibration" in note]
    assert not new["notes"]

    Path("old.predictions/fog.1.parquet").replace("new.predictions/fog.1.parquet")
    mixed = score_json("new.csv")
    assert mixed["calibration"] == {"clean": new["calibration"]["clean"], "corrupted": None, "corruptions": {}}
    assert "fog/1" in mixed["notes"][0]


def test_an_infinite_nll_is_left_out_and_named():
    score = score_json(predicted("r.csv", {"clean/0": np.array([[0, -np.inf], [0, 1]])}, [1, 1]))
    assert score["calibration"]["clean"]["nll"] is None
    assert score["calibration"]["clean"]["brier"] > 1
    assert "NLL" in score["notes"][0]

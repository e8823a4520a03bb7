"""Calibration, and the classes that lose most."""

from pathlib import Path

import numpy as np
import pytest

from build_c.manifests.dataset import open_dataset
from build_c.scores.figures.classes import ClassLoss, losing_classes
from build_c.scores.loading import score_file
from build_c.scores.records.predictions import PredictionStore
from tests.evaluation.painted import paint
from tests.scores.recorded import answering, predicted

LABELS = np.arange(500) % 10


def noisy(seed, signal):
    return 2 * np.random.default_rng(seed).normal(size=(len(LABELS), 10)) + signal * answering(LABELS)


@pytest.mark.torch
def test_calibration_agrees_with_torchmetrics(cli):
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
    found = cli.json("score", predicted("r.csv", logits, LABELS))["calibration"]
    assert found["clean"] == pytest.approx(expected(logits["clean/0"]), rel=1e-5)
    assert found["corruptions"]["fog"] == pytest.approx(expected(logits["fog/1"]), rel=1e-5)


def test_corrupted_is_the_mean_of_the_counted_variants_and_not_of_their_pool(cli):
    # Always 75% sure: right every time in the fog, half the time in snow, and never in the spatter.
    sure = np.log([[0.75, 0.25], [0.25, 0.75]])
    logits = {"fog/1": sure[[0, 0]], "snow/1": sure[[0, 1]], "spatter/1": sure[[1, 1]]}
    score = cli.json("score", predicted("r.csv", logits, [0, 0]))
    found = score["calibration"]
    nll = -(3 * np.log(0.75) + np.log(0.25)) / 4
    assert found["corrupted"] == pytest.approx({"ece": 25, "nll": nll, "brier": (3 * 0.125 + 1.125) / 4})
    assert (found["clean"], found["corruptions"]["spatter"]["ece"]) == (None, pytest.approx(75))
    assert score["outputs"] == "logits"
    pooled = score_file(Path("r.csv")).calibration.corrupted
    assert (np.flatnonzero(pooled.samples).tolist(), pooled.right[11] / pooled.samples[11]) == ([11], 0.75)


def test_predictions_without_probabilities_keep_every_other_figure(cli):
    logits = {"clean/0": noisy(0, 2), "fog/1": noisy(1, 1)}
    new = cli.json("score", predicted("new.csv", logits, LABELS))
    old = cli.json("score", predicted("old.csv", logits, LABELS, calibrated=False))
    assert (old["calibration"], old["intervals"]) == (None, new["intervals"])
    assert [note for note in old["notes"] if "no calibration" in note]
    assert not new["notes"]

    Path("old.predictions/fog.1.parquet").replace("new.predictions/fog.1.parquet")
    mixed = cli.json("score", "new.csv")
    assert mixed["calibration"] == {"clean": new["calibration"]["clean"], "corrupted": None, "corruptions": {}}
    assert "no calibration for fog/1" in mixed["notes"][0]


def test_an_infinite_nll_is_left_out_and_named(cli):
    score = cli.json("score", predicted("r.csv", {"clean/0": np.array([[0, -np.inf], [0, 1]])}, [1, 1]))
    assert score["calibration"]["clean"]["nll"] is None
    assert score["calibration"]["clean"]["brier"] > 1
    assert "NLL is infinite" in score["notes"][0]


def test_the_classes_that_lose_most_and_what_they_are_taken_for(cli):
    labels = [0, 0, 1, 1, 2, 2]
    answers = {"clean/0": [0, 0, 1, 1, 0, 0], "fog/1": [0, 1, 5, 5, 0, 0], "snow/1": [0, 0, 5, 2, 0, 0]}
    manifest = open_dataset(Path(paint("set", labels, answers))).manifest
    logits = {name: answering(each) for name, each in answers.items()}
    path = Path(predicted("r.csv", logits, labels, digest=f"sha256:{manifest.digest}"))
    assert [each.name for each in losing_classes(score_file(path))] == ["class 1", "class 0"]
    PredictionStore.beside(path).describe(manifest)
    assert losing_classes(score_file(path)) == [
        ClassLoss("class1", 2, 0, 100, [("class5", 75), ("class2", 25)]),
        ClassLoss("class0", 2, 0, 25, [("class1", 25)]),
    ]

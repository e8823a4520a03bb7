"""A classifier's outputs: their forms, their ranking and their calibration."""

from collections import namedtuple
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from build_c import BuildCError, evaluate
from tests.evaluation.painted import nearest, paint

CALIBRATION = ["confidence", "nll", "brier"]


def predictions(scores, labels, **options):
    """Return the predictions and the score of a model that gives these rows of scores."""
    classes = tuple(f"class{index}" for index in range(options.pop("classes", scores.shape[-1])))
    images = {"clean/0": list(range(len(scores)))}
    dataset = paint("inc", list(labels), images, shard_size=99, classes=classes, subset=options.pop("subset", None))
    score = evaluate(lambda batch: scores[batch[:, 0, 0, 0]], dataset, out="results.csv", **options)
    return pq.read_table("results.predictions/clean.0.parquet").to_pydict(), score


def score_of(model, **options):
    return evaluate(model, paint("inc", [0, 1, 2], {"clean/0": [0, 1, 2]}, shard_size=3), **options)


@pytest.mark.parametrize(
    "form",
    [
        lambda scores: (scores, np.zeros((len(scores), 512))),
        lambda scores: [np.zeros((len(scores), 512)), scores, None],
        lambda scores: {"aux": -scores, "logits": scores},
        lambda scores: {"loss": 0.5, "y": scores},
        lambda scores: namedtuple("Outputs", "aux_logits logits")(-scores, scores),
        lambda scores: scores[..., None, None],
        lambda scores: tuple(scores.tolist()),
    ],
)
def test_scores_are_found_in_the_usual_forms_of_output(form):
    score = score_of(lambda batch: form(nearest(batch)))
    assert (score["clean_error"], score["doubts"]) == (0, [])


def test_of_several_that_fit_the_first_is_taken_only_if_the_checks_are_skipped():
    def model(batch):
        return nearest(batch), -nearest(batch)

    with pytest.raises(ValueError, match="2 arrays"):
        score_of(model)
    assert score_of(model, skip_checks=True)["clean_error"] == 0


@pytest.mark.parametrize("form", [lambda logits: logits, lambda logits: 1 / (1 + np.exp(-logits[:, None]))])
def test_two_classes_need_only_one_logit_or_probability(form):
    logits = np.array([-3, 0.25, 2, -0.25])
    columns, score = predictions(form(logits), [0, 1, 1, 0], classes=2)
    assert score["clean_error"] == 0
    np.testing.assert_allclose(columns["confidence"], 1 / (1 + np.exp(-np.abs(logits))), rtol=1e-6)


def test_one_score_that_was_misread_as_a_probability_stops_the_run():
    with pytest.raises(ValueError, match="sigmoid"):
        predictions(np.array([0.25, -3]), [1, 0], classes=2, batch_size=1)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda scores: (scores.T, "x"), r"\(3, 10\).*\(10, 3\)"),
        (lambda scores: [[1], [1, 2]], "a list of 2"),
        (lambda scores: None, "None"),
        (lambda scores: np.pad(scores, ((0, 0), (1, 0))), "11 .* 10 classes"),
        (lambda scores: np.where(scores, scores, np.inf), "infinity"),
        (lambda scores: scores * 1j, "complex"),
    ],
)
def test_a_refusal_says_what_came_and_what_is_taken(form, message):
    with pytest.raises(BuildCError, match=message):
        score_of(lambda batch: form(nearest(batch)), out="results.csv")
    assert list(Path().iterdir()) == [Path("inc")]


@pytest.mark.parametrize("subset", [None, (0, 7, 999)])
def test_of_1001_scores_the_first_is_the_background(subset):
    scores = np.eye(1001)[[1, 1000]] + np.eye(1001)[0] * 2
    assert predictions(scores, [0, 999], classes=1000, subset=subset)[0]["prediction"] == [0, 999]


@pytest.mark.parametrize(("dtype", "offset"), [(bool, 0), (np.int64, 2**40), (np.float16, 0), (np.float64, 1e12)])
def test_the_top_5_are_those_of_a_stable_sort(dtype, offset):
    scores = (np.random.default_rng(0).integers(9, size=(20, 12)) + offset).astype(dtype)
    expected = np.argsort(-scores.astype(float), axis=1, kind="stable")[:, None, :5]
    assert predictions(scores, [0] * 20)[0]["top5"] == expected.tolist()


def test_a_model_may_change_its_batch_and_reuse_its_buffer():
    buffer = np.zeros((1, 10))

    def model(batch):
        buffer[:] = nearest(batch)
        batch[:] = 0
        return buffer

    assert evaluate(model, paint("inc", [1, 2, 3], {"clean/0": [1, 2, 3]}), batch_size=1)["clean_error"] == 0


@pytest.mark.torch
@pytest.mark.parametrize("subset", [None, (1, 4, 5, 8)])
@pytest.mark.parametrize("outputs", ["logits", "probabilities"])
def test_calibration_agrees_with_torchmetrics(outputs, subset):
    torch, metrics = pytest.importorskip("torch"), pytest.importorskip("torchmetrics.functional.classification")
    torch.manual_seed(0)
    competing, logits = list(subset or range(10)), torch.randn(60, 10) * 3
    probabilities = logits[:, competing].softmax(dim=1)
    true = torch.multinomial(probabilities.sqrt(), 1)[:, 0]
    scores = logits if outputs == "logits" else logits.softmax(dim=1)
    _, score = predictions(scores.numpy(), np.array(competing)[true], subset=subset)
    expected = {
        "ece": 100 * metrics.multiclass_calibration_error(probabilities, true, len(competing), n_bins=15).item(),
        "nll": torch.nn.functional.cross_entropy(logits[:, competing], true).item(),
        "brier": (probabilities - torch.eye(len(competing))[true]).square().sum(dim=1).mean().item(),
    }
    assert score["calibration"]["clean"] == pytest.approx(expected, rel=1e-5)
    assert outputs in str(score)


@pytest.mark.parametrize("rounding", [lambda each: np.round(each * 256) / 256, lambda each: np.round(each, 2)])
def test_a_rounded_softmax_has_the_calibration_of_the_exact_one(rounding):
    logits = np.random.default_rng(0).normal(0, 1, (60, 1000)) + 8 * np.eye(60, 1000)
    exact = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert rounding(exact).sum(axis=1).mean() < 0.8
    ece = predictions(rounding(exact), range(60))[1]["calibration"]["clean"]["ece"]
    assert ece == pytest.approx(100 - 100 * exact.max(axis=1).mean(), abs=0.1)


@pytest.mark.parametrize(
    "scores",
    [
        [[0.9, 0.8, 0.1], [0.2, 0.3, 0.1]],  # sigmoids
        [[0.3, -0.1, 0.2], [0.1, 0.2, 0.1]],  # cosines
        [[7, 2, 1], [1, 9, 0]],  # votes
        [[70.5, 20, 9.5], [10, 89.5, 0.5]],  # percent
        [[200.5, 50, 4.5], [10, 244.5, 0.5]],  # out of 255
        np.array([[90, -100, -118], [-128, 127, -128]], np.int8),  # quantised
        [[0.7, 0.2, 0.1], [-3, 4, 1]],  # probabilities, and then logits
    ],
)
def test_scores_that_are_neither_logits_nor_probabilities_have_no_calibration(scores):
    columns, score = predictions(np.array(scores), [0, 1], batch_size=1)
    assert [columns[name] for name in CALIBRATION] == [[None] * 2] * 3
    assert (score["clean_error"], score["calibration"], score["doubts"]) == (0, None, [])


def test_one_hot_scores_have_no_calibration():
    columns, score = predictions(np.eye(3), [0, 1, 1])
    assert [columns[name] for name in CALIBRATION] == [[None] * 3] * 3
    assert score["calibration"] is None


def test_a_saturated_output_among_others_keeps_its_numbers():
    columns, _ = predictions(np.array([[0.25, 0.75], [1, 0], [1, 0]]), [0, 0, 1], batch_size=1)
    expected = [[0.75, 1, 1], [np.log(4), 0, np.inf], [1.125, 0, 2]]
    np.testing.assert_allclose([columns[name] for name in CALIBRATION], expected, rtol=1e-6)


def test_several_right_classes_count_as_one_and_no_label_has_no_calibration():
    extras = [{"labels": [0, 1]}, {"labels": []}]
    dataset = paint("inc", [0, 0], {"clean/0": [0, 1]}, extras=extras, classes=("a", "b", "c"), recipe=None)
    evaluate(lambda batch: np.log([[0.1, 0.2, 0.7]] * len(batch)), dataset, out="results.csv")
    labelled, unlabelled = pq.read_table("results.predictions", columns=CALIBRATION).to_pylist()
    assert list(labelled.values()) == pytest.approx([0.7, -np.log(0.3), 2 * 0.7**2])
    assert list(unlabelled.values()) == [None] * 3

"""A classifier's answers: their forms, their ranking and their calibration, and the code that gives them."""

from collections import namedtuple
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from build_c.api.evaluating import evaluate
from build_c.errors import BuildCError
from build_c.evaluation.evaluators.calibration import Outputs, calibration_columns
from tests.evaluation.painted import nearest, paint

pytestmark = pytest.mark.usefixtures("cli")
CALIBRATION = ["confidence", "nll", "brier"]


def predictions(scores, labels, **options):
    """Of a model that gives these rows of scores."""
    classes = tuple(f"class{index}" for index in range(options.pop("classes", scores.shape[1])))
    answers = {"clean/0": list(range(len(scores)))}
    dataset = paint("inc", list(labels), answers, shard_size=99, classes=classes, subset=options.pop("subset", None))
    score = evaluate(lambda batch: scores[batch[:, 0, 0, 0]], dataset, out="results.csv", **options)
    return pq.read_table("results.predictions/clean.0.parquet").to_pydict(), score


def score_of(model):
    return evaluate(model, paint("inc", [0, 1, 2], {"clean/0": [0, 1, 2]}, shard_size=3))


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
def test_scores_are_found_in_the_usual_forms_of_answer(form):
    score = score_of(lambda batch: form(nearest(batch)))
    assert (score["clean_error"], score["doubts"]) == (0, [])


def test_of_several_that_fit_the_first_is_taken_with_a_doubt():
    score = score_of(lambda batch: (nearest(batch), -nearest(batch)))
    assert score["clean_error"] == 0
    assert "2 arrays that could be its scores" in score["doubts"][0]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda scores: (scores.T, "x"), r"shape \(3, 10\), alone .* a tuple of 2 \(the shape \(10, 3\); a str"),
        (lambda scores: [[1], [1, 2]], "a list of 2"),
        (lambda scores: None, "None"),
        (lambda scores: np.pad(scores, ((0, 0), (1, 0))), "gives 11 class scores, but inc has 10"),
        (lambda scores: np.where(scores, scores, np.inf), "infinity"),
        (lambda scores: scores * 1j, "complex"),
    ],
)
def test_a_refusal_says_what_came_and_what_is_taken(form, message):
    with pytest.raises(BuildCError, match=message):
        score_of(lambda batch: form(nearest(batch)))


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


def test_one_hot_answers_have_no_calibration():
    columns, score = predictions(np.eye(3), [0, 1, 1])
    assert [columns[name] for name in CALIBRATION] == [[None] * 3] * 3
    assert score["calibration"] is None


def test_a_saturated_answer_among_others_keeps_its_numbers():
    columns, _ = predictions(np.array([[0.25, 0.75], [1, 0], [1, 0]]), [0, 0, 1], batch_size=1)
    expected = [[0.75, 1, 1], [np.log(4), 0, np.inf], [1.125, 0, 2]]
    np.testing.assert_allclose([columns[name] for name in CALIBRATION], expected, rtol=1e-6)


def test_several_right_classes_count_as_one_and_no_label_has_no_numbers():
    logits, right = np.log([[0.1, 0.2, 0.7]] * 2), (np.array([0, 0]), np.array([0, 1]))
    columns = calibration_columns(logits, Outputs.LOGITS, *right)
    expected = [[0.7, np.nan], [-np.log(0.3), np.nan], [2 * 0.7**2, np.nan]]
    np.testing.assert_allclose([columns[name] for name in CALIBRATION], expected, rtol=1e-6)


CODE = """\
import sys
from tests.evaluation.painted import nearest
def build(pretrained=True):
    print("built")
    return nearest
def optional(weights=None): return nearest if not weights else None
def needs(classes): return nearest
def forgets(): pass
def leaves(batch): sys.exit()
"""


def test_a_function_that_builds_a_model_is_called_once(capsys):
    Path("mine.py").write_text(CODE)
    assert score_of("mine.py:build")["clean_error"] == 0
    assert "".join(capsys.readouterr()).count("built") == 1


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("optional", "", "if it builds a model, name the model itself"),
        ("needs", "", "builds a model, and answers no batch"),
        ("forgets", "", "returns no model but NoneType"),
        ("leaves", "", r"failed on a batch .* called exit\(None\)"),
        ("build", "sys.exit(0)", r"Cannot load mine.py:build: it called exit\(0\)"),
    ],
)
def test_code_that_is_no_model_or_exits_is_named(name, more, message):
    Path("mine.py").write_text(CODE + more)
    with pytest.raises(BuildCError, match=message):
        score_of(f"mine.py:{name}")

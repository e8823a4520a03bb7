"""The metrics, and adding one."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import build_c
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import METRICS, Metric, compute_metrics
from build_c.scores.tasks import CLASSIFICATION, ClassTarget, classification_rows
from build_c.variants import Variant
from tests.catalogue import entries
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import logits_for, predicted, refusal
from tests.support import run

SEQUENCES = {"suite": "imagenet-p", "recipe": "imagenet-p"}


@pytest.fixture
def add_metric():
    before = list(METRICS)
    yield METRICS.append
    METRICS[:] = before


def balanced_accuracy(rows):
    return np.mean([rows.correct[rows.labels == label].mean() for label in np.unique(rows.labels)])


def test_a_new_metric_is_one_declaration_and_covers_earlier_results(add_metric):
    paint("set", [0, 0, 0, 1], {"clean/0": [0, 0, 0, 1], "fog/1": [0, 0, 0, 0]})
    build_c.evaluate(MODEL, "set", out="earlier.csv", name="earlier")
    add_metric(Metric("balanced_accuracy", "classification", balanced_accuracy))
    build_c.evaluate(MODEL, "set", out="later.csv", name="later")
    assert "balanced_accuracy" in Path("later.csv").read_text()

    both = build_c.score(["earlier.csv", "later.csv"], table="t.md", report="r.html")
    for score in both["models"].values():
        assert (score["clean_balanced_accuracy"], score["mean_balanced_accuracy"], score["mean_error"]) == (100, 50, 25)
        assert score["corruptions"]["fog"]["balanced_accuracy"] == 50
    assert "balanced_accuracy" in set(both.to_pandas()["metric"])
    for text in (run("score", "earlier.csv").out, Path("t.md").read_text("utf-8"), Path("r.html").read_text("utf-8")):
        assert "mean balanced accuracy" in text


def test_a_metric_per_sample_has_intervals_pairing_a_unit_and_a_direction(add_metric):
    def offset(rows):
        return rows["prediction"] - rows.labels

    add_metric(Metric("offset", "classification", offset, higher_is_better=False, is_fraction=False))
    files = [predicted(f"{n}.csv", {"fog/1": logits_for([n, 0, 4, 0])}, [2] * 4, model=f"m{n}") for n in (0, 8)]
    low, high = build_c.score(files, table="t.md")["models"].values()
    assert (low["mean_offset"], high["mean_offset"]) == (-1, 1)
    assert low["intervals"]["mean_offset"] == pytest.approx(stats.norm.interval(0.95, -1, stats.sem([-2, -2, 2, -2])))
    assert high["against_first"]["mean_offset"]["difference"] == 2
    assert "**-1.0**" in Path("t.md").read_text("utf-8")
    add_metric(Metric("undeclared_unit", "classification", offset))
    assert "is_fraction" in run("score", *files, status=1).err


def test_intervals_treat_an_image_as_one_draw():
    predictions = {"clean/0": [0, 0, 0, 0, 1], "fog/1": [0, 0, 1, 1, 1], "fog/2": [0, 1, 0, 1, 1]}
    logits = {name: logits_for(each) for name, each in predictions.items()}
    intervals = build_c.score(predicted("r.csv", logits, [0] * 5))["intervals"]
    wilson = stats.binomtest(1, 5).proportion_ci(method="wilson")
    assert intervals["clean_error"] == pytest.approx(100 * np.array(wilson))
    assert intervals["mean_error"] == pytest.approx(stats.norm.interval(0.95, 60, stats.sem([0, 50, 50, 100, 100])))


def test_noise_pairs_with_the_first_frame_and_the_rest_with_their_neighbour():
    frames = [0] * 21 + [1] * 10
    images = {"clean/0": [0], "shot_noise/1": [frames], "shot_noise/2": [[0] * 31], "tilt/1": [frames]}
    score = build_c.evaluate(MODEL, paint("p", None, images, **SEQUENCES), out="r.csv")
    # Prediction 0 ranks the classes 0 1 2 3 4 and prediction 1 ranks them 1 0 2 3 4: a distance of 2.
    noise, tilt = score["corruptions"]["shot_noise"], score["corruptions"]["tilt"]
    assert (noise["flip_probability"], noise["top5_distance"]) == pytest.approx((100 * 10 / 30, 20 / 30))
    assert (tilt["flip_probability"], tilt["top5_distance"]) == pytest.approx((100 / 30, 2 / 30))
    harder = build_c.score("r.csv", difficulty=2)
    assert harder["counted"] == ["shot_noise/2", "tilt/1"]
    assert harder["flip_probability"] == pytest.approx((0 + 100 * 2 / 29) / 2)
    assert "--pm-k" in refusal("score", "r.csv", "--pm-k", 2)
    assert "--difficulty" in refusal("score", "r.csv", "--difficulty", 4)


def test_top5_distance_follows_its_definition_on_full_rankings():
    rng, tilt = np.random.default_rng(0), Variant("tilt", 1)
    rankings = np.array([[rng.permutation(9) for _ in range(31)] for _ in range(3)], np.int32)
    expected = [
        sum(abs(i - min(list(b).index(a[i - 1]) + 1, 6)) for i in range(1, 6))
        for frames in rankings
        for a, b in pairwise(frames)
    ]
    table = classification_rows(tilt, list("abc"), [ClassTarget()] * 3, rankings[:, :, :5])
    values = compute_metrics(CLASSIFICATION, tilt, table, RunMetadata(**SEQUENCES))
    assert values["top5_distance"] == pytest.approx(np.mean(expected))


def test_mfr_and_mt5d_count_the_ten_benchmark_sequences():
    counted = {name: entry for name, entry in entries("imagenet-p").items() if entry.group == "benchmark"}
    images = {f"{name}/1": [[0] * (entry.frames - 1) + [1]] for name, entry in counted.items()}
    paint("p", [0], {"clean/0": [0], **images, "shear/1": [[0, 9] * 15 + [0]]}, **SEQUENCES)
    assert build_c.evaluate(MODEL, "p", out="r.csv")["mfr"] is None
    rows = "".join(f"{name},1,0.1,0.5\n" for name in counted)
    Path("ref.csv").write_text("perturbation,severity,flip_probability,top5_distance\n" + rows)
    score, flips = build_c.score("r.csv", reference="ref.csv"), (9 / 30 + 1 / 40) / 10
    assert (score["mfr"], score["mt5d"]) == pytest.approx((100 * flips / 0.1, 100 * 2 * flips / 0.5))
    assert (score["mce"], score["metric"]) == (None, "stability")


def test_pm_k_needs_every_frame_near_the_anchor_to_be_correct():
    # (prediction, [(anchor, offset)]); 1 and 2 are both correct. Clip a is all correct, b is wrong 3 frames from
    # its anchor, c is wrong 11 frames from it, and d is wrong at the anchor.
    frames = [
        (1, [("a", 0)]), (2, [("a", -1), ("b", 5)]), (2, [("b", 0)]), (9, [("b", 3), ("c", -11)]),
        (1, [("c", 0)]), (9, [("d", 0)]), (1, [("d", 1)]),
    ]  # fmt: skip
    extras = [{"labels": [1, 2], "anchors": [{"key": k, "offset": o} for k, o in near]} for _, near in frames]
    images = {"clean/0": [prediction for prediction, _ in frames]}
    paint("v", [1] * 7, images, extras=extras, suite="ytbb-robust", recipe=None)
    score = build_c.evaluate(MODEL, "v", out="r.csv")
    assert (score["accuracy"], score["pm_k"], score["pm_k_accuracy"]) == (75, 10, 50)
    assert [build_c.score("r.csv", pm_k=k)["pm_k_accuracy"] for k in (0, 3, 11)] == [75, 50, 25]
    assert all(words in run("score", "r.csv").out for words in ("pm-10 accuracy", "testbed"))

"""Comparing each model with the first."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from build_c.scores.intervals import estimate_difference
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import benchmark, logits_for, predicted, printed, record, score_json
from tests.support import run

SAMPLES = 400
LABELS = np.zeros(SAMPLES, int)


def wrong(rng, harder=0.0, variants=76, samples=SAMPLES, difficulty=None):
    """Mistakes by variant and image. An image that is hard is so in all its variants."""
    difficulty = rng.uniform(0, 0.8, samples) if difficulty is None else difficulty
    return rng.random((variants, samples)) < difficulty + harder


def model(name, mistakes, variants=None, **more):
    logits = {key: logits_for(row.astype(int)) for key, row in zip(variants or benchmark(), mistakes, strict=False)}
    return predicted(f"{name}.csv", logits, LABELS[: mistakes.shape[1]], model=name, **more)


def against_first(*files):
    first, *_, last = score_json(*files)["models"].values()
    assert "against_first" not in first
    return last["against_first"]


def test_the_difference_is_paired_by_source_image():
    rng = np.random.default_rng(0)
    difficulty = rng.uniform(0, 0.8, SAMPLES)
    first, second = (wrong(rng, harder, difficulty=difficulty) for harder in (0, 0.02))
    one, other = score_json(model("a", first), model("b", second))["models"].values()
    found = other["against_first"]

    expected = stats.ttest_rel(100 * second[1:].mean(axis=0), 100 * first[1:].mean(axis=0)).confidence_interval()
    assert found["difference"] == pytest.approx(other["mean_error"] - one["mean_error"])
    assert found["interval"] == pytest.approx(expected, abs=0.02)
    assert (found["model"], found["could_be_chance"], found["reason"]) == ("a", False, None)
    assert other["intervals"]["mean_error"][0] < one["intervals"]["mean_error"][1]  # which unpaired would not show
    assert found["mce"]["difference"] == pytest.approx(other["mce"] - one["mce"])
    assert 0 < found["mce"]["interval"][0] < found["mce"]["difference"]
    fog, fogs = found["corruptions"]["fog"], [each["corruptions"]["fog"] for each in (one, other)]
    assert fog["difference"] == pytest.approx(fogs[1]["error"] - fogs[0]["error"])
    assert fog["ce"]["difference"] == pytest.approx(fogs[1]["ce"] - fogs[0]["ce"])


@pytest.mark.parametrize(("samples", "variants"), [(500, 15), (200, 1), (50, 15)])
def test_the_interval_covers_the_true_difference_95_times_in_100(samples, variants):
    rng, covered = np.random.default_rng(1), 0
    for _ in range(2000):
        shared = rng.uniform(0, 0.4, samples)
        first, second = (
            wrong(rng, harder, variants, samples, shared + rng.uniform(0, 0.4, samples)).mean(axis=0)
            for harder in (0, 0.05)
        )
        low, high = estimate_difference(second, first, 100).interval
        covered += low <= 5 <= high
    assert 0.935 < covered / 2000 < 0.975


@pytest.mark.parametrize(("differing", "samples", "chance"), [(0, 20, True), (4, 1000, True), (8, 1000, False)])
def test_a_handful_of_images_is_no_proof(differing, samples, chance):
    assert estimate_difference((np.arange(samples) < differing) * 1.0, np.zeros(samples), 100).could_be_chance == chance


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"digest": "sha256:cd34"}, "other pixels"),
        ({"keys": list("wxyz")}, "other samples"),
        ({"digest": "unfinished:77"}, "unfinished"),
    ],
)
def test_other_images_are_not_paired(other, reason):
    mistakes = np.eye(4, dtype=bool)[:2]
    found = against_first(model("a", mistakes), model("b", mistakes, **other))
    assert (found["difference"], found["interval"], found["corruptions"]) == (None, None, {})
    assert reason in found["reason"]
    assert reason in printed("a.csv", "b.csv")


def test_a_packed_set_has_the_difference_in_error_and_in_accuracy():
    packed = {"suite": "imagenet-v2", "recipe": "packed"}
    files = model("a", np.zeros((1, 4), bool), **packed), model("b", np.eye(4, dtype=bool)[:1], **packed)
    found = against_first(*files)
    assert (found["difference"], found["accuracy"]["difference"], found["could_be_chance"]) == (25, -25, True)


def test_a_bare_table_is_not_paired():
    Path("bare.csv").write_text("corruption,severity,error\nfog,1,30\n")
    assert "names no dataset" in against_first(record("a.csv", {"fog/1": 0.5}), "bare.csv")["reason"]


@pytest.mark.parametrize(("fog", "paired"), [([1, 2, 3, 4], True), ([1, 2, 3, 5], False)])
@pytest.mark.parametrize("protocol", [(), ("--protocol", "mixed", "--corruptions", "fog", "--severities", "1")])
def test_datasets_that_differ_only_in_variants_and_shards_pair_where_they_meet(fog, paired, protocol):
    paint("one", [0] * 4, {"clean/0": [0] * 4, "fog/1": [1, 2, 3, 4]}, shard_size=2)
    paint("other", [0] * 4, {"clean/0": [0] * 4, "fog/1": fog, "snow/1": [0] * 4}, shard_size=3)
    run("eval", "one", "--model", MODEL, "--out", "a.csv", *protocol)
    run("eval", "other", "--model", MODEL, "--out", "b.csv")
    found = against_first("a.csv", "b.csv")
    assert list(found["corruptions"]) == (["fog"] if paired else [])
    if paired and protocol:
        assert (found["difference"], found["reason"]) == (0, None)
    else:
        assert ("different variants" if paired else "other pixels") in found["reason"]


def test_without_a_value_per_image_there_is_a_difference_but_no_interval():
    detectors = [record(f"{ap}.csv", benchmark(ap), "ap", model=f"net{ap}") for ap in (0.2, 0.25)]
    found = against_first(*detectors)
    assert (found["difference"], found["interval"], found["could_be_chance"]) == (pytest.approx(5), None, None)
    assert "AP" in found["reason"]

    files = model("a", np.zeros((2, 4), bool)), model("b", np.ones((2, 4), bool))
    shutil.rmtree("a.predictions")
    found = against_first(*files)
    assert (found["difference"], found["interval"]) == (100, None)
    assert "predictions" in found["reason"]


def test_no_interval_of_ce_goes_below_zero():
    score = score_json(model("a", np.eye(20, dtype=bool)[:2], ["clean/0", "fog/1"]))
    assert score["corruptions"]["fog"]["intervals"]["ce"][0] == score["intervals"]["indicative_mce"][0] == 0
    assert score["intervals"]["indicative_relative_mce"][0] < 0

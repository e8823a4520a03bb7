"""The scores of a protocol's run."""

from pathlib import Path

import pytest

import build_c
from tests.catalogue import BENCHMARK
from tests.scores.recorded import SEQUENCE, logits_for, predicted, printed, record, refusal, score_json, steps

LABELS = [0] * 10


def with_mistakes(count):
    return logits_for([1] * count + [0] * (10 - count))


def adapted(names, mistakes, rounds=1, name="tent", batches=None, **metadata):
    logits = dict(zip(steps(names, rounds), map(with_mistakes, mistakes), strict=True))
    metadata = SEQUENCE | {"rounds": rounds, "model": name} | metadata
    return predicted(f"{name}.csv", logits, LABELS, batches=batches, **metadata)


def test_steps_keep_their_order_and_the_mean_is_never_mce():
    names = [f"{name}/5" for name in reversed(BENCHMARK)]
    score = score_json(adapted(names, [2] * 14 + [5]))
    assert [f"{step['corruption']}/{step['severity']}" for step in score["steps"]] == names
    assert (score["protocol"], score["sequence_digest"], score["standard"]) == ("continual", "5e9", True)
    assert (score["steps"][-1]["error"], score["mean_error"]) == pytest.approx((50, 22))
    assert (score["mce"], score["indicative_mce"], score["reference"]) == (None, None, None)
    assert "mean_error_at_5" not in score
    assert "order" in score["notes"][0]
    assert "--reference" in refusal("score", "tent.csv", "--reference", record("ref.csv", dict.fromkeys(names, 0.5)))


def test_a_variant_counts_as_often_as_it_is_shown():
    levels, mistakes = (1, 2, 3, 4, 5, 4, 3, 2, 1), [0, 1, 2, 3, 9, 5, 4, 3, 0]
    score = score_json(adapted([f"fog/{level}" for level in levels], mistakes, protocol="gradual"))
    assert (score["mean_error"], score["mean_error_at_5"]) == pytest.approx((30, 90))
    fog = score["corruptions"]["fog"]
    assert (fog["error"], fog["severities"]["4"]["error"]) == pytest.approx((30, 40))


def test_rounds_and_clean_steps():
    score = score_json(adapted(["fog/5", "clean/0"], [2, 0, 6, 2], rounds=2))
    assert [step["round"] for step in score["steps"]] == [1, 1, 2, 2]
    assert [each["mean_error"] for each in score["by_round"]] == pytest.approx([20, 60])
    assert (score["rounds"], score["mean_error"], score["clean_error"]) == pytest.approx((2, 40, 10))
    rows = build_c.score("tent.csv").to_pandas()
    assert rows[["step", "round", "corruption", "counted"]].iloc[2].to_list() == [3, 2, "fog", True]
    assert rows["value"].to_list() == pytest.approx([20, 0, 60, 20])


def test_an_unfinished_or_cut_sequence_says_so():
    score = score_json(adapted(["fog/5"], [1], sequence_digest=""))
    assert (score["sequence_digest"], score["mean_error"]) == (None, pytest.approx(10))
    assert "unfinished" in score["reasons"][-1]

    path = Path(adapted(["fog/5", "snow/5", "frost/5"], [1, 2, 3]))
    header, first, _, third = path.read_text().splitlines()
    path.write_text("\n".join([header, third, first]))  # as after sorting in a spreadsheet
    score = score_json(path)
    assert [step["corruption"] for step in score["steps"]] == ["fog", "frost"]
    assert "steps missing: 2" in score["reasons"]


def test_a_frozen_model_is_compared_on_the_protocols_steps():
    logits = {"clean/0": with_mistakes(0), "fog/1": with_mistakes(1), "fog/5": with_mistakes(8)}
    files = predicted("frozen.csv", logits, LABELS, model="frozen"), adapted(["fog/5"], [5, 1], rounds=2)
    frozen, tent = build_c.score(files)["models"].values()
    assert (frozen["mean_error"], tent["against_first"]["difference"]) == pytest.approx((45, 30 - 80))

    mixed = adapted(["fog/5"], [5, 5], rounds=2, name="mixed", protocol="mixed", sequence_digest="a7")
    other = score_json("tent.csv", mixed)["models"]["mixed"]
    assert other["against_first"]["difference"] == pytest.approx(20)
    assert any("protocol mixed, and tent under continual" in note for note in other["notes"])
    assert not any("other batches" in note for note in other["notes"])


def test_batches_are_no_larger_than_their_step():
    assert "batches of 10)" in printed(adapted(["fog/5"], [1], batch_size=64))

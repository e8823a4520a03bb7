"""The scores of a protocol's run."""

from pathlib import Path

import numpy as np
import pytest

from build_c.errors import UsageError
from build_c.scores.loading import Reading, score_file, score_files
from tests.catalogue import BENCHMARK
from tests.scores.recorded import SEQUENCE, answering, predicted, record, steps

LABELS = [0] * 10


def with_mistakes(count):
    return answering([1] * count + [0] * (10 - count))


def run(names, mistakes, rounds=1, name="tent", batches=None, **origin):
    logits = dict(zip(steps(names, rounds), map(with_mistakes, mistakes), strict=True))
    origin = SEQUENCE | {"rounds": rounds, "model": name} | origin
    return predicted(f"{name}.csv", logits, LABELS, batches=batches, **origin)


def test_steps_keep_their_order_and_the_mean_is_never_mce(cli):
    names = [f"{name}/5" for name in reversed(BENCHMARK)]
    score = cli.json("score", run(names, [2] * 14 + [5]))
    assert [f"{step['corruption']}/{step['severity']}" for step in score["steps"]] == names
    assert (score["protocol"], score["sequence_digest"], score["standard"]) == ("continual", "5e9", True)
    assert (score["steps"][-1]["error"], score["mean_error"]) == pytest.approx((50, 22))
    assert (score["mce"], score["indicative_mce"], score["reference"]) == (None, None, None)
    assert "mean_error_at_5" not in score
    assert "another order than the papers'" in score["notes"][0]
    with pytest.raises(UsageError, match="under a protocol has no score against a reference"):
        cli("score", "tent.csv", "--reference", record("ref.csv", dict.fromkeys(names, 0.5)))


def test_a_variant_counts_as_often_as_it_is_shown(cli):
    levels, mistakes = (1, 2, 3, 4, 5, 4, 3, 2, 1), [0, 1, 2, 3, 9, 5, 4, 3, 0]
    score = cli.json("score", run([f"fog/{level}" for level in levels], mistakes, protocol="gradual"))
    assert (score["mean_error"], score["mean_error_at_5"]) == pytest.approx((30, 90))
    fog = score["corruptions"]["fog"]
    assert (fog["error"], fog["severities"]["4"]["error"]) == pytest.approx((30, 40))


def test_rounds_and_clean_steps(cli):
    score = cli.json("score", run(["fog/5", "clean/0"], [2, 0, 6, 2], rounds=2))
    assert [step["round"] for step in score["steps"]] == [1, 1, 2, 2]
    assert [each["mean_error"] for each in score["by_round"]] == pytest.approx([20, 60])
    assert (score["rounds"], score["mean_error"], score["clean_error"]) == pytest.approx((2, 40, 10))


def test_the_course_follows_the_batches(cli):
    course = score_file(Path(run(["fog/5", "snow/5"], [1, 9]))).course
    assert (course.seen.tolist(), course.values.tolist()) == ([4, 8, 10, 14, 18, 20], [25, 0, 0, 100, 100, 50])
    assert (list(course.ends.values()), course.interleaved) == ([10, 20], False)

    shuffled = dict.fromkeys(steps(["fog/5", "snow/5"]), np.arange(10) // 2)
    course = score_file(Path(run(["fog/5", "snow/5"], [1, 9], batches=shuffled))).course
    assert (course.values.tolist(), course.interleaved) == ([75, 50, 50, 50, 25], True)


def test_an_unfinished_or_cut_sequence_says_so(cli):
    score = cli.json("score", run(["fog/5"], [1], sequence_digest=""))
    assert (score["sequence_digest"], score["mean_error"]) == (None, pytest.approx(10))
    assert "unfinished" in score["reasons"][-1]

    path = Path(run(["fog/5", "snow/5", "frost/5"], [1, 2, 3]))
    header, first, _, third = path.read_text().splitlines()
    path.write_text("\n".join([header, third, first]))  # as after sorting in a spreadsheet
    score = cli.json("score", path)
    assert [step["corruption"] for step in score["steps"]] == ["fog", "frost"]
    assert "steps missing: 2" in score["reasons"]


def test_a_frozen_model_is_compared_on_the_protocols_steps(cli):
    logits = {"clean/0": with_mistakes(0), "fog/1": with_mistakes(1), "fog/5": with_mistakes(8)}
    files = predicted("frozen.csv", logits, LABELS, model="frozen"), run(["fog/5"], [5, 1], rounds=2)
    frozen, tent = score_files(list(map(Path, files)), Reading()).values()
    assert (frozen.headline.key, frozen.as_sequence.headline.key) == ("indicative_mce", "mean_error")
    assert frozen.as_sequence.course.values.tolist() == [100, 100, 0] * 2
    assert tent.against_first.totals["mean_error"].value == pytest.approx(30 - 80)

    mixed = run(["fog/5"], [5, 5], rounds=2, name="mixed", protocol="mixed", sequence_digest="a7")
    other = cli.json("score", "tent.csv", mixed)["models"]["mixed"]
    assert other["against_first"]["difference"] == pytest.approx(20)
    assert any("other batches than tent" in note for note in other["notes"])

"""`eval` on still images, and `score` on per-sample data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

import build_c
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.resume.claim import claimed
from build_c.manifests.dataset import open_dataset
from tests.catalogue import BENCHMARK
from tests.evaluation import painted
from tests.evaluation.painted import MODEL, paint

LABELS = [0, 1, 2, 3, 4]
ANSWERS = {"clean/0": [0, 1, 2, 3, 9], "fog/1": [0, 1, 2, 9, 9], "fog/2": [0, 9, 9, 9, 9]}
PROBED = 4  # at the end, the first batch twice more
EVAL = ("eval", "inc", "--model", MODEL)


@pytest.fixture(autouse=True)
def dataset(cli):
    painted.batches.clear()
    return paint("inc", LABELS, ANSWERS)


def images_run():
    count = sum(map(len, painted.batches))
    painted.batches.clear()
    return count


def test_results_record_the_digest_and_every_prediction(cli):
    cli(*EVAL)
    score = cli.json("score", "results.csv")
    assert (score["clean_error"], score["mean_error"]) == pytest.approx((20, 60))
    assert score["digest"] == open_dataset("inc").manifest.digest
    stored = pq.read_table("results.predictions").to_pydict()
    assert stored["prediction"] == [answer for answers in ANSWERS.values() for answer in answers]
    assert stored["key"][:2] == ["00000", "00001"]
    assert stored["top5"][2] == [[2, 1, 3, 0, 4]]
    assert sorted(path.name for path in Path().iterdir()) == ["inc", "results.csv", "results.predictions"]


def test_intervals_treat_an_image_as_one_draw(cli):
    cli(*EVAL)
    intervals = cli.json("score", "results.csv")["intervals"]
    assert intervals["clean_error"] == pytest.approx(
        100 * np.array(stats.binomtest(1, 5).proportion_ci(method="wilson"))
    )
    assert intervals["mean_error"] == pytest.approx(stats.norm.interval(0.95, 60, stats.sem([0, 50, 50, 100, 100])))


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        ({}, None),
        ({"format": "png"}, "lossless"),
        ({"partial": True}, "not the whole"),
        ({"suite": "folder"}, "folder build"),
        ({"recipe": "inception"}, "standard reference"),
    ],
)
def test_only_the_standard_build_has_mce(cli, build, reason):
    answers = {f"{name}/{level}": [9] for name in BENCHMARK for level in range(1, 6)}
    cli("eval", paint("whole", [0], {"clean/0": [0]} | answers, **build), "--model", MODEL)
    score = cli.json("score", "results.csv")
    assert score["mean_error"] == 100
    if reason:
        assert (score["mce"], score["relative_mce"]) == (None, None)
        assert reason in " ".join(score["reasons"] + score["notes"])
    else:
        assert score["mce"] > 100


def test_an_interrupted_run_resumes_at_its_shard(cli, monkeypatch):
    nearest = painted.nearest

    def crash_later(batch):
        if len(painted.batches) == 4:
            raise RuntimeError("out of memory")
        return nearest(batch)

    monkeypatch.setattr(painted, "nearest", crash_later)
    with pytest.raises(BuildCError, match="RuntimeError: out of memory"):
        cli(*EVAL)
    assert images_run() == 7
    assert cli.json("score", "results.csv")["mean_error"] is None
    monkeypatch.setattr(painted, "nearest", nearest)
    cli(*EVAL)
    assert images_run() == 7 + 8 + PROBED  # the earlier ones are rechecked
    cli(*EVAL)
    assert images_run() == 15
    cli(*EVAL, "--out", "straight.csv")
    assert Path("results.csv").read_text() == Path("straight.csv").read_text()
    assert pq.read_table("results.predictions") == pq.read_table("straight.predictions")


def test_a_spreadsheets_copy_still_scores_and_resumes(cli):
    cli(*EVAL, "--severities", 1)
    before, path = cli.json("score", "results.csv"), Path("results.csv")
    resaved = path.read_text().replace(",", ";").replace(";0.8;", ";80,00%;").replace(";0.6;", ";60,00%;")
    path.write_text("My run\n\n" + resaved, encoding="utf-16", newline="\r\n")
    assert cli.json("score", path) == before
    images_run()
    cli(*EVAL)
    assert images_run() == 10 + 5 + PROBED
    assert cli.json("score", path)["mean_error"] == pytest.approx(60)


def test_damaged_predictions_lose_the_intervals_until_they_are_redone(cli):
    cli(*EVAL)
    Path("results.predictions/fog.1.parquet").write_bytes(b"PAR1")
    score = cli.json("score", "results.csv")
    assert (score["mean_error"], score["intervals"]) == (pytest.approx(60), {})
    images_run()
    cli(*EVAL)
    assert images_run() == 10 + 5 + PROBED
    assert cli.json("score", "results.csv")["intervals"]


def test_another_run_never_overwrites_results(cli):
    cli(*EVAL)
    before = Path("results.csv").read_bytes()
    Path("two.txt").write_text("class0\nclass1\n")
    with pytest.raises(UsageError, match="another model"):
        cli("eval", "inc", "--model", MODEL.replace("nearest", "always_zero"))
    with pytest.raises(UsageError, match="another dataset"):
        cli("eval", paint("other", LABELS, {"clean/0": LABELS}), "--model", MODEL)
    with pytest.raises(UsageError, match="other --classes"):
        cli(*EVAL, "--classes", "two.txt")
    with pytest.raises(UsageError, match="cannot be resumed"):
        cli(*EVAL, "--out", "two.txt")
    shutil.rmtree("results.predictions")
    with pytest.raises(UsageError, match="lacks fog/2"):
        cli(*EVAL, "--severities", 1)
    assert Path("results.csv").read_bytes() == before


def test_a_function_that_was_edited_does_not_resume(cli):
    Path("mine.py").write_text("from tests.evaluation.painted import nearest as run")
    cli("eval", "inc", "--model", "mine.py:run", "--severities", 1)
    before = Path("results.csv").read_bytes()
    Path("mine.py").write_text(
        "from tests.evaluation.painted import nearest\nrun = lambda batch: nearest(batch // 9 * 9)"
    )
    with pytest.raises(UsageError, match=r"mine\.py:run now answers otherwise in clean/0"):
        cli("eval", "inc", "--model", "mine.py:run")
    Path("mine.py").write_text("from tests.evaluation.painted import nearest\nrun = lambda batch: nearest(batch) / 2")
    with pytest.raises(UsageError, match="now answers otherwise"):  # the same ranks, but another calibration
        cli("eval", "inc", "--model", "mine.py:run")
    assert Path("results.csv").read_bytes() == before
    # As on another device, rounding now decides between the classes that tie.
    Path("mine.py").write_text(
        "from tests.evaluation.painted import *\nrun = lambda b: nearest(b) + np.arange(10) / 1e4"
    )
    cli("eval", "inc", "--model", "mine.py:run")
    assert cli.json("score", "results.csv")["mean_error"] == pytest.approx(60)


def test_an_edit_that_shows_in_one_variant_is_noticed_in_a_finished_run(cli):
    answers = {"clean/0": LABELS} | {f"{name}/1": [7 if name == "snow" else 9] * 5 for name in BENCHMARK}
    run = "eval", paint("many", LABELS, answers), "--model", "mine.py:run"
    Path("mine.py").write_text("from tests.evaluation.painted import nearest as run")
    cli(*run)
    Path("mine.py").write_text("from tests.evaluation.painted import *\nrun = lambda b: nearest(b * (b != 7))")
    with pytest.raises(UsageError, match="now answers otherwise in snow/1"):
        cli(*run)


def test_results_with_and_without_the_ending_do_not_share_their_predictions(cli):
    with claimed(Path("a.csv")), pytest.raises(BuildCError, match="in use by another eval"):
        cli(*EVAL, "--out", "a")
    cli(*EVAL, "--out", "a.csv")
    with pytest.raises(UsageError, match=r"belongs to a\.csv"):
        cli(*EVAL, "--out", "a")
    assert cli.json("score", "a.csv")["intervals"]


def test_an_unknown_option_is_told_of_evals_own():
    with pytest.raises(UsageError, match="did you mean 'batch_size'"):
        build_c.evaluate(MODEL, suite="imagenet", batchsize=3)


def test_a_variant_that_the_first_release_left_unfinished_resumes(cli):
    cli(*EVAL)
    whole, fog = pq.read_table("results.predictions"), Path("results.predictions/fog.2.parquet")
    stamp = {"model": MODEL, "weights": "", "digest": f"sha256:{open_dataset('inc').manifest.digest}", "classes": "all"}
    begun = pq.read_table(fog).slice(0, 4).replace_schema_metadata({"build_c": json.dumps(stamp | {"shards_left": 1})})
    pq.write_table(begun, fog)
    images_run()
    cli(*EVAL)
    assert images_run() == 14 + 1 + 2
    assert pq.read_table("results.predictions") == whole


def test_a_dataset_of_an_unknown_suite_and_recipe_is_evaluated(cli):
    answers = {"clean/0": LABELS, "rain/1": [0] * 5, "hail/1": [1] * 5}
    later = paint("later", LABELS, answers, suite="weather", recipe="storms")
    cli("eval", later, "--model", MODEL, "--corruptions", "rain")
    assert pq.read_table("results.predictions")["prediction"].to_pylist() == [*LABELS, 0, 0, 0, 0, 0]


def test_per_class_takes_the_same_sample_however_the_shards_are_cut(cli):
    labels, keys = [0, 1] * 6 + [2], []
    for size in (2, 13):
        paint(f"cut{size}", labels, {"clean/0": labels, "fog/1": labels}, shard_size=size)
        cli("eval", f"cut{size}", "--model", MODEL, "--per-class", 2, "--out", f"{size}.csv")
        predictions = pq.read_table(f"{size}.predictions").to_pydict()
        assert sorted(predictions["prediction"][:5]) == [0, 0, 1, 1, 2]
        keys += [predictions["key"][:5], predictions["key"][5:]]
    assert keys == [keys[0]] * 4
    assert keys[0][:4] != ["00000", "00001", "00002", "00003"]
    with pytest.raises(UsageError, match=r"another --per-class \(2\)"):
        cli("eval", "cut2", "--model", MODEL, "--out", "2.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--seed 1", "--seed is for images that are computed"),
        ("--source val --limit 3", "--limit is decided by the manifest"),
        ("--suite imagenet", "either a dataset"),
        ("--device cpu", "is a function, which chooses its own device"),
        ("--attacks all", "a function of uint8 images has no gradient"),
        ("--attacks pgd.linf.eps3", "did you mean 'pgd.linf.eps2'"),
        ("--metric miou", "inc has no masks"),
        ("--ignore-label 0", "has no use where a classifier"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(cli, options, message):
    with pytest.raises(UsageError, match=message):
        cli(*EVAL, *options.split())
    assert not list(Path().glob("*results*"))


def test_deleting_the_results_starts_afresh(cli):
    cli(*EVAL)
    Path("results.csv").unlink()
    cli(*EVAL)
    assert images_run() == 2 * (15 + PROBED)
    assert Path("results.predictions.old1").is_dir()


def test_a_damaged_shard_is_never_scored(cli):
    shard = Path("inc/data/fog/2/00001.tar")
    shard.write_bytes(shard.read_bytes()[:-1] + b"x")
    with pytest.raises(BuildCError, match=r"00001\.tar is changed"):
        cli(*EVAL)
    assert cli.json("score", "results.csv")["counted"] == ["fog/1"]


def test_images_reach_the_model_as_stored(cli):
    sizes = [(6, 8), (6, 8), (6, 8), (9, 5)]
    images = [np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8) for size in sizes]
    cli("eval", paint("own", LABELS, {"clean/0": images}, shard_size=9), "--model", MODEL, "--batch-size", 2)
    assert [batch.shape for batch in painted.batches[:3]] == [(2, 6, 8, 3), (1, 6, 8, 3), (1, 9, 5, 3)]
    assert np.array_equal(painted.batches[2][0], images[-1])
    grey = paint("grey", LABELS, {"clean/0": [np.zeros((4, 4), np.uint8)]}, suite="mnist", recipe="mnist")
    cli("eval", grey, "--model", MODEL, "--out", "g.csv")
    assert painted.batches[-1].shape == (1, 4, 4, 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("np.zeros((len(batch), 1000))", "1,000 class scores, but inc has 10 classes"),
        ("np.zeros(len(batch))", "one row of class scores per image"),
        ("np.full((len(batch), 10), np.nan)", "NaN"),
    ],
)
def test_a_model_that_does_not_fit_writes_nothing(cli, tmp_path, body, message):
    Path(f"{tmp_path.name}.py").write_text(f"import numpy as np\ndef run(batch): return {body}")
    with pytest.raises(BuildCError, match=message):
        cli("eval", "inc", "--model", f"{tmp_path.name}:run")
    assert not list(Path().glob("*results*"))


def test_a_missing_function_or_missing_labels_are_named(cli):
    with pytest.raises(UsageError, match="no attribute 'nearestt'"):
        cli("eval", "inc", "--model", MODEL + "t")
    with pytest.raises(UsageError, match="no class labels"):
        cli("eval", paint("bare", None, ANSWERS), "--model", MODEL)


def submit(lines=slice(None), change=lambda text: text):
    rows = [f"{name.replace('/', ',')},{i},{answer}\n" for name in ANSWERS for i, answer in enumerate(ANSWERS[name])]
    Path("p.csv").write_text(change("corruption,severity,key,prediction\n" + "".join(rows[lines])))


def test_anyones_predictions_score_like_evals(cli):
    cli(*EVAL)
    submit(slice(None, None, -1), lambda text: text.replace(",9\n", ",class9\n").replace(",3,", ",x/00003.png,"))
    theirs, ours = cli.json("score", "p.csv", "--dataset", "inc"), cli.json("score", "results.csv")
    assert {key for key in ours if theirs[key] != ours[key]} == {"model", "calibration", "outputs", "notes"}
    submit(slice(0, None, 5))
    assert "not the whole" in cli.json("score", "p.csv", "--dataset", "inc")["reasons"][-1]
    with pytest.raises(UsageError, match="give --dataset"):
        cli("score", "p.csv")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("", "no prediction for 00004 in fog/2"),
        ("fog,2,3,1", "3 in fog/2 is a duplicate"),
        ("fog,2,77,1", "'77' is not one sample"),
        ("fog,2,4,10", "nor an index below 10"),
        ("snow,2,4,1", "has no snow/2"),
    ],
)
def test_bad_predictions_are_refused_with_their_cause(cli, row, message):
    submit(slice(-1), lambda text: text + row)
    with pytest.raises(UsageError, match=message):
        cli("score", "p.csv", "--dataset", "inc")

"""Running `eval` again without a protocol: it resumes, it may add variants, and it never mixes two runs."""

import errno
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from tests.conftest import BUILT_OPTIONS
from tests.evaluation import painted
from tests.evaluation.painted import MODEL, Hashing, paint
from tests.support import photo, run
from tests.test_stored_release import CASES, STORED

LABELS = [0, 1, 2, 3, 4]
IMAGES = {"clean/0": [0, 1, 2, 3, 9], "fog/1": [0, 1, 2, 9, 9], "fog/2": [0, 9, 9, 9, 9]}
EVAL = ("eval", "inc", "--model", MODEL)
REPEATED = 4  # two batches of two test whether the model is frozen
KILLED = """\
import os, signal
from build_c.evaluation import frozen
from tests.evaluation.painted import Hashing
frozen.CHECKPOINT_SECONDS = 0
def model(batch, hashing=Hashing()):
    if hashing.images >= 48:
        os.kill(os.getpid(), signal.SIGKILL)
    return hashing(batch)
"""


@pytest.fixture(autouse=True)
def dataset():
    painted.batches.clear()
    return paint("inc", LABELS, IMAGES)


@pytest.fixture(scope="module")
def straight(built, tmp_path_factory):
    """The score and the predictions of a run that was never stopped."""
    out = tmp_path_factory.mktemp("straight") / "straight.csv"
    return build_c.evaluate(Hashing(), built, out=out), pq.read_table(out.with_suffix(".predictions"))


@pytest.fixture
def computed(photos):
    return {"suite": "imagenet", "source": photos, "out": "results.csv", "workers": 1} | BUILT_OPTIONS


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder


def images_seen():
    count = sum(map(len, painted.batches))
    painted.batches.clear()
    return count


def crash_after(batches):
    def model(batch):
        if len(painted.batches) == batches:
            raise RuntimeError("out of memory")
        return painted.nearest(batch)

    with pytest.raises(build_c.BuildCError, match="out of memory"):
        build_c.evaluate(model, "inc", name=MODEL, out="results.csv")
    return images_seen()


def assert_same_as_a_straight_run():
    run(*EVAL, "--out", "straight.csv")
    assert Path("results.csv").read_text() == Path("straight.csv").read_text()
    assert pq.read_table("results.predictions") == pq.read_table("straight.predictions")
    assert not Path("results.predictions/.checkpoints").exists()


def test_a_stopped_run_resumes_at_its_shard():
    assert crash_after(5) == 7 + 2
    run(*EVAL)
    assert images_seen() == 4 + 8 + REPEATED  # a batch of each earlier variant checks the model
    run(*EVAL)
    assert images_seen() == 6
    assert_same_as_a_straight_run()


def test_a_damaged_checkpoint_is_made_again():
    crash_after(6)
    for file in Path("results.predictions/.checkpoints").glob("*.0"):
        file.write_bytes(file.read_bytes()[:-20])
    run(*EVAL)
    assert images_seen() == 4 + 8 + REPEATED
    assert_same_as_a_straight_run()


def test_damaged_predictions_are_made_again():
    run(*EVAL)
    Path("results.predictions/fog.1.parquet").write_bytes(b"PAR1")
    images_seen()
    run(*EVAL)
    assert images_seen() == 6 + 5 + REPEATED
    assert_same_as_a_straight_run()


def test_a_spreadsheets_copy_is_left_alone_until_variants_are_added():
    run(*EVAL, "--severities", 1)
    path = Path("results.csv")
    resaved = path.read_text().replace(",", ";").replace(";0.8;", ";80,00%;").replace(";0.6;", ";60,00%;")
    path.write_text("My run\n\n" + resaved, encoding="utf-16", newline="\r\n")
    before = path.read_bytes()
    run(*EVAL, "--severities", 1)
    assert path.read_bytes() == before
    run(*EVAL)
    assert_same_as_a_straight_run()


@pytest.mark.parametrize("is_finished", [True, False])
def test_another_run_never_overwrites_results(is_finished):
    run(*EVAL) if is_finished else crash_after(2)
    before = Path("results.csv").read_bytes()
    Path("two.txt").write_text("class0\nclass1\n")
    refusals = {
        "always_zero": ("eval", "inc", "--model", MODEL.replace("nearest", "always_zero")),
        "predicts differently": ("eval", "inc", "--model", MODEL.replace("nearest", "always_zero"), "--name", MODEL),
        "dataset": ("eval", paint("other", LABELS, {"clean/0": LABELS}), "--model", MODEL),
        "--classes": (*EVAL, "--classes", "two.txt"),
        "--per-class": (*EVAL, "--per-class", 1),
        "--protocol": (*EVAL, "--protocol", "continual", "--severities", 1),
        "two.txt": (*EVAL, "--out", "two.txt"),
    }
    for named, command in refusals.items():
        assert named in run(*command, status=2).err
    assert Path("results.csv").read_bytes() == before


def test_results_do_not_lose_a_row_whose_predictions_are_gone():
    run(*EVAL)
    shutil.rmtree("results.predictions")
    assert "fog/2" in run(*EVAL, "--severities", 1, status=2).err


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ("nearest(batch * (batch != 7))", 2),  # shows in one variant only
        ("nearest(batch) / 2", 2),  # the same ranking, but another calibration
        ("nearest(batch) * 1.001", 2),  # the weights have moved a little
        ("nearest(batch) + np.arange(10) / 1e6", 0),  # as on another device, rounding decides the ties
    ],
)
def test_an_edited_function_resumes_only_if_it_predicts_the_same(edit, status):
    dataset = paint("many", LABELS, {"clean/0": LABELS, "fog/1": [9] * 5, "snow/1": [7] * 5, "frost/1": [9] * 5})
    for body, expected in (("nearest(batch)", 0), (edit, status)):
        Path("mine.py").write_text(f"from tests.evaluation.painted import *\nrun = lambda batch: {body}")
        run("eval", dataset, "--model", "mine.py:run", status=expected)


@pytest.mark.parametrize("protocol", [None, "per-shift"])
def test_a_function_in_bfloat16_resumes_within_its_own_precision(protocol):
    weights = np.random.default_rng(0).normal(0, 3, (10, 10))

    def on_a_gpu(device, scale=1.0):
        def model(batch):  # its rounding depends on the device and the batch size
            noise = np.random.default_rng([device, len(batch)]).normal(1, 2**-8, weights.shape)
            logits = np.float32(weights * noise * scale)[batch[:, 0, 0, 0]]
            return (logits.view(np.uint32) & 0xFFFF0000).view(np.float32)

        return model

    options = {"dataset": "inc", "out": "results.csv", "protocol": protocol, "severities": "1-2"}
    assert build_c.evaluate(on_a_gpu(0), **options) == build_c.evaluate(on_a_gpu(1), **options)
    with pytest.raises(ValueError, match="another model"):
        build_c.evaluate(on_a_gpu(0, 1.1), **options)


def test_results_with_and_without_the_extension_do_not_share_their_predictions():
    def model(batch):
        if not painted.batches:
            assert "in use" in run(*EVAL, "--out", "a", status=1).err
        return painted.nearest(batch)

    build_c.evaluate(model, "inc", out="a.csv")
    assert "a.csv" in run(*EVAL, "--out", "a", status=2).err


def test_deleting_the_results_starts_afresh_and_keeps_the_old_predictions():
    run(*EVAL)
    Path("results.csv").unlink()
    run(*EVAL)
    assert images_seen() == 2 * (15 + REPEATED)
    assert pq.read_table("results.predictions.old1") == pq.read_table("results.predictions")


def test_a_killed_run_resumes_inside_its_shards_and_its_temporary_folder_goes(computed, straight, temporary):
    Path("killed.py").write_text(KILLED)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in computed.items()]
    command = "eval", *flags, "--model", "killed.py:model", "--name", "Hashing", "--batch-size", 4
    run(*command, status=-signal.SIGKILL, env={"PYTHONPATH": str(Path(__file__).parents[2])})
    assert list(temporary.iterdir())
    model = Hashing()
    assert build_c.evaluate(model, batch_size=4, **computed) == straight[0]
    assert pq.read_table("results.predictions") == straight[1]
    assert model.images == 20 + 20 + 8  # five reference batches, the rest, and a batch twice more
    assert not list(temporary.iterdir())


def test_a_full_temporary_folder_is_named(computed, temporary, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("build_c.readers.batch_queue.open", full, raising=False)
    with pytest.raises(build_c.BuildCError, match=f"{temporary.name} .*TMPDIR"):
        build_c.evaluate(Hashing(), **computed)


def test_results_that_are_open_in_excel_lose_no_work(monkeypatch):
    def replace(source, target, original=Path.replace):
        if target.name == "results.csv" and target.exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        return original(source, target)

    with monkeypatch.context() as windows:
        windows.setattr(Path, "replace", replace)
        assert "results.csv" in run(*EVAL, status=1).err
    assert pq.read_table("results.predictions").num_rows == 15
    run(*EVAL)
    assert_same_as_a_straight_run()


def test_a_computed_run_grows_like_a_build_and_refuses_other_options(computed, straight):
    assert build_c.evaluate(Hashing(), **computed | {"corruptions": "contrast"})["digest"] != straight[0]["digest"]
    assert build_c.evaluate(Hashing(), **computed) == straight[0]
    with pytest.raises(ValueError, match="seed"):
        build_c.evaluate(Hashing(), **computed, seed=1)
    with pytest.raises(ValueError, match="imagenet-p"):
        build_c.evaluate(Hashing(), **computed | {"suite": "imagenet-p", "corruptions": "tilt", "severities": 1})
    shutil.rmtree("results.predictions/.computed")
    with pytest.raises(ValueError, match=r"\.computed"):
        build_c.evaluate(Hashing(), **computed)


def test_predictions_on_other_pixels_are_never_counted(built, photos, computed, straight):
    source, name = shutil.copytree(photos, "val"), f"{straight[1]['key'][0].as_py()}.JPEG"
    Image.fromarray(photo(48, 64, 99)).save(Path(source, name))
    with pytest.raises(build_c.BuildCError, match="source"):
        build_c.evaluate(Hashing(), built, source=source, workers=1, out="manifest.csv")
    assert not list(Path().glob("manifest.predictions/*.parquet"))

    computed |= {"source": source, "batch_size": 4}
    with pytest.raises(build_c.BuildCError, match="AssertionError"):
        build_c.evaluate(Hashing(most=8), **computed)
    shutil.copy(photos / name, Path(source, name))
    shutil.rmtree("results.predictions/.computed", ignore_errors=True)  # as if no block had ended
    assert build_c.evaluate(Hashing(), **computed) == straight[0]
    assert pq.read_table("results.predictions") == straight[1]


@pytest.mark.parametrize(("name", "more"), [("logits", ["--severities", "2,3,5"]), ("per-shift", []), ("bgr", [])])
def test_finished_results_of_an_earlier_release_are_kept_and_can_grow(name, more, tmp_path, monkeypatch):
    monkeypatch.chdir(STORED)
    stored = f"release-0.3.0/results/{name}"
    out = shutil.copy(f"{stored}.csv", tmp_path)
    predictions = shutil.copytree(f"{stored}.predictions", tmp_path / f"{name}.predictions")
    before = {file: file.stat().st_mtime_ns for file in predictions.glob("*.parquet")}
    run("eval", *CASES["evaluations"][f"{stored}.json"].split(), *more, "--out", out, "--workers", 1)
    assert {file: file.stat().st_mtime_ns for file in before} == before
    if more:
        score = run("score", out, "--json").json
        assert len(score["counted"]) == 6
        assert score["intervals"]
    else:
        assert Path(out).read_bytes() == Path(f"{stored}.csv").read_bytes()

"""`eval` on stored and computed images: what the model sees, and what is written."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from build_c.evaluation.tasks.registry import TASKS
from build_c.evaluation.tasks.task import Task
from build_c.scores.metrics import METRICS, Metric
from build_c.scores.tasks import SAMPLE_COLUMNS, SCHEMAS
from tests.conftest import BUILT_OPTIONS
from tests.evaluation import painted
from tests.evaluation.painted import MODEL, Hashing, paint
from tests.support import run, write_photos

LABELS = [0, 1, 2, 3, 4]
IMAGES = {"clean/0": [0, 1, 2, 3, 9], "fog/1": [0, 1, 2, 9, 9], "fog/2": [0, 9, 9, 9, 9]}
EVAL = ("eval", "inc", "--model", MODEL)
LIGHT_MODEL = """\
import sys
import numpy as np
print("loading")
def first(batch):
    assert not {"numba", "torch"} & set(sys.modules)
    assert batch.dtype == np.uint8 and batch.shape[1:] == (224, 224, 3)
    return np.tile(-np.arange(1000), (len(batch), 1))
"""


@pytest.fixture(autouse=True)
def dataset():
    painted.batches.clear()
    return paint("inc", LABELS, IMAGES)


def test_results_record_the_digest_and_every_prediction():
    run(*EVAL)
    score = run("score", "results.csv", "--json").json
    assert (score["clean_error"], score["mean_error"]) == pytest.approx((20, 60))
    assert score["digest"] == build_c.verify("inc").digest
    stored = pq.read_table("results.predictions").to_pydict()
    assert stored["prediction"] == [value for values in IMAGES.values() for value in values]
    assert stored["key"][:2] == ["00000", "00001"]
    assert stored["top5"][2] == [[2, 1, 3, 0, 4]]
    assert sorted(path.name for path in Path().iterdir()) == ["inc", "results.csv", "results.predictions"]


def test_a_function_in_the_current_folder_runs_without_numba_or_torch(built):
    Path("mine.py").write_text(LIGHT_MODEL)
    assert run("eval", built, "--model", "mine:first", env={}).out == ""
    assert pq.read_table("results.predictions")["prediction"].to_pylist() == [0] * 60


def test_stored_and_computed_images_give_the_same_predictions_and_digest(built, photos):
    score = build_c.evaluate(Hashing(), built, out="stored.csv")
    Path("imagenet-c").mkdir()
    manifest = shutil.copy(built / "manifest.json", "imagenet-c")
    assert build_c.evaluate(Hashing(), manifest, source=photos, workers=1, out="manifest.csv") == score
    assert (
        build_c.evaluate(Hashing(), suite="imagenet", source=photos, out="suite.csv", workers=2, **BUILT_OPTIONS)
        == score
    )
    predictions = pq.read_table("stored.predictions")
    assert len(set(predictions["prediction"].to_pylist())) > 50
    assert pq.read_table("manifest.predictions") == pq.read_table("suite.predictions") == predictions
    assert not list(Path().glob("*.predictions/**/*.tar"))


def test_a_manifest_only_build_that_skipped_an_image_is_evaluated():
    Path(write_photos("val", 3), "n01440764", "ILSVRC2012_val_00000009.JPEG").write_bytes(b"\xff\xd8 cut")
    options = {"source": "val", "corruptions": "contrast", "severities": 1, "workers": 1}
    folder = build_c.build("imagenet", manifest_only=True, skip_bad=True, shard_size=1, **options)
    score = build_c.evaluate(Hashing(), suite="imagenet", skip_bad=True, shard_size=1, per_class=1, **options)
    assert score["samples"] == 3
    assert score["digest"] in (folder / "manifest.json").read_text()
    assert build_c.evaluate(Hashing(), folder, per_class=1, **options) == score


def test_a_dataset_of_an_unknown_suite_and_recipe_is_evaluated():
    later = paint("later", LABELS, {"clean/0": LABELS, "rain/1": [0] * 5, "hail/1": [1] * 5}, suite="sky", recipe="sky")
    run("eval", later, "--model", MODEL, "--corruptions", "rain")
    assert pq.read_table("results.predictions")["prediction"].to_pylist() == [*LABELS, 0, 0, 0, 0, 0]


def test_per_class_takes_the_same_sample_however_the_shards_are_cut():
    labels, keys = [0, 1] * 6 + [2], []
    for size in (2, 13):
        paint(f"cut{size}", labels, {"clean/0": labels, "fog/1": labels}, shard_size=size)
        run("eval", f"cut{size}", "--model", MODEL, "--per-class", 2, "--out", f"{size}.csv")
        predictions = pq.read_table(f"{size}.predictions").to_pydict()
        assert sorted(predictions["prediction"][:5]) == [0, 0, 1, 1, 2]
        keys += [predictions["key"][:5], predictions["key"][5:]]
    assert keys == [keys[0]] * 4
    assert keys[0][:4] != ["00000", "00001", "00002", "00003"]


def test_images_reach_the_model_as_stored():
    sizes = [(6, 8), (6, 8), (6, 8), (9, 5)]
    images = [np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8) for size in sizes]
    run("eval", paint("own", LABELS, {"clean/0": images}, shard_size=9), "--model", MODEL, "--batch-size", 2)
    assert [batch.shape for batch in painted.batches[1:4]] == [(2, 6, 8, 3), (1, 6, 8, 3), (1, 9, 5, 3)]
    assert np.array_equal(painted.batches[3][0], images[-1])
    grey = paint("grey", LABELS, {"clean/0": [np.zeros((4, 4), np.uint8)]}, suite="mnist", recipe="mnist")
    run("eval", grey, "--model", MODEL, "--out", "g.csv")
    assert painted.batches[-1].shape == (1, 4, 4, 1)


def test_a_damaged_shard_is_never_scored():
    shard = Path("inc/data/fog/2/00001.tar")
    shard.write_bytes(shard.read_bytes()[:-1] + b"x")
    assert "00001.tar" in run(*EVAL, status=1).err
    assert run("score", "results.csv", "--json").json["counted"] == ["fog/1"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--seed 1", "--seed"),
        ("--source val --limit 3", "--limit"),
        ("--suite imagenet", "--suite"),
        ("--device cpu", "--device"),
        ("--normalize imagenet", "--normalize"),
        ("--normalize cifar", "imagenet or none"),
        ("--mode train", "--protocol"),
        ("--attacks all", "--attacks"),
        ("--attacks pgd.linf.eps3", "pgd.linf.eps2"),
        ("--metric miou", "masks"),
        ("--ignore-label 0", "--ignore-label"),
        ("--prompts prompts.txt", "--prompts"),
        ("--rounds 2", "--protocol"),
        ("--out inc", "--out"),
    ],
)
def test_an_option_that_cannot_apply_is_refused_and_nothing_is_written(options, named):
    assert named in run(*EVAL, *options.split(), status=2).err
    assert list(Path().iterdir()) == [Path("inc")]


def test_a_dataset_without_labels_is_refused():
    assert "labels" in run("eval", paint("bare", None, IMAGES), "--model", MODEL, status=2).err


@pytest.mark.parametrize(("suite", "border"), [("imagenet-v2", 0), ("objectnet", 2)])
def test_packed_images_get_the_standard_crop(suite, border):
    photo = np.random.default_rng(0).integers(0, 255, (60, 91, 3), np.uint8)
    stored = np.pad(photo, ((border, border), (border, border), (0, 0)), constant_values=255)
    run("eval", paint("set", [0], {"clean/0": [stored]}, suite=suite, recipe=None), "--model", MODEL)
    resized = np.asarray(Image.fromarray(photo).resize((388, 256), Image.Resampling.BILINEAR))
    assert np.array_equal(painted.batches[-1][0], resized[16:240, 82:306])


@pytest.mark.parametrize("columns", [slice(None), [2, 7]])
def test_only_the_classes_of_a_subset_can_be_predicted(columns):
    paint("r", [2, 7, 7, 2], {"clean/0": [0, 9, 5, 6]}, suite="imagenet-r", recipe=None, subset=(2, 7))
    assert build_c.evaluate(lambda batch: painted.nearest(batch)[:, columns], "r")["accuracy"] == pytest.approx(75)


@pytest.mark.parametrize("classes", ["r", "r.txt"])
def test_classes_takes_its_subset_from_a_packed_set_or_a_list(classes):
    paint("r", [2], {"clean/0": [2]}, suite="imagenet-r", recipe=None, subset=(2, 7))
    Path("r.txt").write_text("wnid\nclass7 seven, sieben\nclass2 two, zwei\n")
    score = build_c.evaluate(MODEL, paint("val", [0, 1, 2, 7, 7], {"clean/0": [0, 1, 3, 6, 2]}), classes=classes)
    assert (score["clean_error"], score["samples"]) == (pytest.approx(100 / 3), 3)


class Regression(Task):
    """The model returns a number, which should be the label."""

    name = "regression"

    @staticmethod
    def missing_targets(info):
        return None

    def predict(self, images):
        outputs = np.array(self.model.predict(images[:, 0]))
        return lambda: outputs

    def rows(self, samples, outputs):
        return pa.table({"distance": np.abs(outputs - [sample.label for sample in samples])})

    def matches(self, earlier, samples, outputs):
        return earlier["distance"] == self.rows(samples, outputs)["distance"]


@pytest.mark.parametrize("protocol", [None, "per-shift"])
def test_a_new_task_is_run_resumed_and_scored(protocol, monkeypatch, request):
    monkeypatch.setitem(TASKS, "regression", Regression)
    monkeypatch.setitem(SCHEMAS, "regression", pa.schema(SAMPLE_COLUMNS | {"distance": pa.float64()}))
    METRICS.append(Metric("closeness", "regression", lambda rows: 1 - rows["distance"] / 10))
    request.addfinalizer(METRICS.pop)
    options = {"metric": "closeness", "protocol": protocol, "severities": 1, "out": "results.csv"}
    for _ in range(2):
        score = build_c.evaluate(lambda batch: batch.mean(axis=(1, 2, 3)), "inc", **options)
        assert score["mean_closeness"] == pytest.approx(78)

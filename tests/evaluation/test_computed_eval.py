"""`eval --suite` and `eval MANIFEST --source`, against the stored dataset."""

import hashlib
import shutil
import signal
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from build_c.api.evaluating import evaluate
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import open_dataset
from build_c.manifests.manifest import read_manifest
from tests.conftest import BUILT_OPTIONS
from tests.support import photo, run_cli, write_photos

OPTIONS = BUILT_OPTIONS | {"workers": 1}
KILLED = """\
import os, signal
from build_c.evaluation.resume import progress
from tests.evaluation.test_computed_eval import Hashing
progress._CHECKPOINT_SECONDS = 0
def model(batch, hashing=Hashing()):
    if hashing.images >= 16:
        os.kill(os.getpid(), signal.SIGKILL)
    return hashing(batch)
"""


class Hashing:
    """Any pixel decides all of its answer. It fails once it has seen `most` images."""

    def __init__(self, most=None):
        self.images, self.most = 0, most

    def __call__(self, batch):
        assert self.images != self.most
        self.images += len(batch)
        return [np.frombuffer(hashlib.shake_128(image.tobytes()).digest(2000), np.uint16) for image in batch]


@pytest.fixture(scope="module")
def stored(built, tmp_path_factory):
    out = tmp_path_factory.mktemp("stored") / "stored.csv"
    return evaluate(Hashing(), built, out=out), pq.read_table(out.with_suffix(".predictions"))


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_stored_and_computed_images_give_the_same_predictions_and_digest(built, photos, stored):
    score, predictions = stored
    assert len(set(predictions["prediction"].to_pylist())) > 50
    assert score["digest"] == open_dataset(built).manifest.digest
    Path("imagenet-c").mkdir()
    manifest = shutil.copy(built / "manifest.json", "imagenet-c")
    assert evaluate(Hashing(), manifest, source=photos, workers=1, out="manifest.csv") == score
    assert evaluate(Hashing(), suite="imagenet", source=photos, out="suite.csv", **OPTIONS | {"workers": 2}) == score
    assert pq.read_table("manifest.predictions") == pq.read_table("suite.predictions") == predictions
    assert not list(Path().rglob("*.tar"))


def test_a_killed_run_resumes_inside_its_shards(photos, stored):
    Path("killed.py").write_text(KILLED)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
    done = run_cli(
        *("eval", "--suite", "imagenet", "--source", photos, *flags),
        *("--model", "killed.py:model", "--name", "Hashing", "--batch-size", 4),
        env={"PYTHONPATH": str(Path(__file__).parents[2])},
    )
    assert done.returncode == -signal.SIGKILL, done.stderr
    model = Hashing()
    assert evaluate(model, suite="imagenet", source=photos, out="results.csv", **OPTIONS) == stored[0]
    assert pq.read_table("results.predictions") == stored[1]
    assert model.images == 12 + 48 + 50  # the killed run's are rechecked, and a batch is probed twice


def test_a_run_grows_like_a_build_and_refuses_other_options(photos, stored):
    run = {"suite": "imagenet", "source": photos, "out": "results.csv"} | OPTIONS
    assert evaluate(Hashing(), **run | {"corruptions": "contrast"})["digest"] != stored[0]["digest"]
    assert evaluate(Hashing(), **run) == stored[0]
    with pytest.raises(UsageError, match="seed"):
        evaluate(Hashing(), **run, seed=1)
    with pytest.raises(UsageError, match="begun with imagenet under the recipe imagenet"):
        evaluate(Hashing(), **run | {"suite": "imagenet-p", "corruptions": "tilt", "severities": 1})
    with pytest.raises(UsageError, match="now answers otherwise"):
        evaluate(lambda batch: Hashing()(batch + 1), **run, name="Hashing")
    shutil.rmtree("results.predictions/.computed")
    with pytest.raises(UsageError, match="the record of the source"):
        evaluate(Hashing(), **run)


def test_predictions_on_other_pixels_are_never_counted(built, photos, stored):
    source, key = shutil.copytree(photos, "val"), stored[1]["key"][0].as_py()
    Image.fromarray(photo(48, 64, 99)).save(Path(source, f"{key}.JPEG"))
    run = {"source": source, "workers": 1, "out": "results.csv"}
    with pytest.raises(BuildCError, match="different source"):
        evaluate(Hashing(), built, **run)
    assert not list(Path().glob("*results*"))

    run |= {"suite": "imagenet", "batch_size": 4} | OPTIONS
    with pytest.raises(BuildCError, match="AssertionError"):
        evaluate(Hashing(most=12), **run)
    shutil.copy(photos / f"{key}.JPEG", Path(source, f"{key}.JPEG"))
    shutil.rmtree("results.predictions/.computed")  # as if no task had ended
    assert evaluate(Hashing(), **run) == stored[0]
    assert pq.read_table("results.predictions") == stored[1]


def test_a_manifest_only_build_that_skipped_an_image_is_evaluated():
    import build_c

    Path(write_photos("val", 3), "n01440764", "ILSVRC2012_val_00000009.JPEG").write_bytes(b"\xff\xd8 cut")
    run = {"source": "val", "corruptions": "contrast", "severities": 1, "workers": 1}
    folder = build_c.build("imagenet", manifest_only=True, skip_bad=True, shard_size=1, **run)
    score = evaluate(Hashing(), suite="imagenet", skip_bad=True, shard_size=1, per_class=1, **run)
    assert (score["samples"], score["digest"]) == (3, read_manifest(folder / "manifest.json").digest)
    assert evaluate(Hashing(), folder, per_class=1, **run) == score

"""What earlier releases stored still rebuilds, scores the same and opens. See stored/README.md."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

import build_c
from tests.support import run, shard_bytes

STORED = Path(__file__).parent / "stored"
CASES = tomllib.loads((STORED / "cases.toml").read_text("utf-8"))


@pytest.fixture(autouse=True)
def _in_the_stored_folder(_isolated, monkeypatch):
    monkeypatch.chdir(STORED)


def reproduce(manifest, options, out, status=0):
    return run("reproduce", manifest, *options.split(), "--out", out, "--workers", 1, status=status)


def assert_same_dataset(folder, manifest):
    path = Path(manifest, "manifest.json") if Path(manifest).is_dir() else Path(manifest)
    stored, verified = json.loads(path.read_bytes()), build_c.verify(folder)
    assert verified.ok, verified.problems
    assert (verified.digest, verified.shards) == (stored["digest"], len(stored["shards"]))


def values_by_path(value, path=""):
    """Flatten a JSON report. Sentences may be reworded, so they are left out; but every doubt must remain."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {inner: each for name, item in items for inner, each in values_by_path(item, f"{path}/{name}").items()}
    if isinstance(value, str) and " " in value:
        return {path: "a doubt"} if "/doubts/" in path else {}
    return {path: value}


def assert_same_report(report, stored):
    """A later release may add keys."""
    expected, found = values_by_path(json.loads(Path(stored).read_bytes())), values_by_path(report)
    for path, value in expected.items():
        close = pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value
        assert found[path] == close, path


@pytest.mark.parametrize("manifest", CASES["manifests"])
def test_a_manifest_is_rebuilt(manifest, tmp_path):
    reproduce(manifest, CASES["manifests"][manifest], tmp_path)
    assert_same_dataset(tmp_path, manifest)


@pytest.mark.parametrize("manifest", CASES["misread"])
def test_a_misread_source_is_explained(manifest, tmp_path):
    stopped = reproduce(manifest, CASES["misread"][manifest], tmp_path, status=None)
    assert stopped.status != 0
    assert "now reads" in stopped.err


@pytest.mark.parametrize("stored", CASES["reports"])
def test_results_give_the_same_report(stored):
    assert_same_report(run(*CASES["reports"][stored].split(), "--json").json, stored)


@pytest.mark.parametrize("stored", CASES["evaluations"])
def test_a_new_evaluation_gives_the_same_score(stored, tmp_path):
    results = tmp_path / "results.csv"
    run("eval", *CASES["evaluations"][stored].split(), "--out", results, "--workers", 1)
    assert_same_report(run("score", results, "--json").json, stored)


@pytest.mark.parametrize("dataset", CASES["datasets"])
def test_a_dataset_opens_whole(dataset):
    assert build_c.verify(dataset).ok
    case, samples = CASES["datasets"][dataset], {}
    for key, image, label, extras in build_c.load(dataset, *case["variant"], extras=True):
        samples[key] = {"label": label, "shape": list(image.shape)}
        samples[key] |= {name: list(extra.shape) for name, extra in extras.items()}
    assert samples == case["samples"]


def test_a_partial_copy_is_rebuilt_and_completed(tmp_path):
    copy, source = "release-0.1.0/partial-copy", "--source release-0.1.0/sources/folder"
    with pytest.raises(ValueError, match="gaussian_noise"):
        build_c.load(copy, "gaussian_noise", 3)
    reproduce(copy, f"{source} --corruptions contrast", tmp_path / "again")
    assert shard_bytes(tmp_path / "again") == shard_bytes(copy)

    completed = shutil.copytree(copy, tmp_path / "completed")
    reproduce(copy, source, completed)
    assert_same_dataset(completed, "release-0.1.0/manifests/folder.json")


def test_the_demo_keeps_its_digest(tmp_path):
    assert_same_dataset(build_c.build("demo", out=tmp_path, workers=1), "release-0.1.0/manifests/demo.json")


@pytest.mark.parametrize(("name", "setting"), [("transparent", "background"), ("masks-imagenet", "recipe")])
def test_a_dataset_of_an_old_default_is_not_continued_with_the_new_one(name, setting, tmp_path):
    manifest = f"release-0.3.0/manifests/{name}.json"
    reproduce(manifest, f"{CASES['manifests'][manifest]} --corruptions clean", tmp_path)
    assert setting in run("folder", *CASES["manifests"][manifest].split(), "--out", tmp_path, status=2).err

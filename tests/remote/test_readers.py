"""Pushed and pulled datasets, as the other commands and other libraries read them."""

import datasets
import pytest
from PIL import Image

import build_c
from build_c import pull, push
from tests.remote.folders import digest_of, files_in, shards_of
from tests.support import photo, run


@pytest.fixture(autouse=True)
def _datasets_stays_on_loopback(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_ENDPOINT", hub.endpoint)
    monkeypatch.setattr(
        datasets.config, "HUB_DATASETS_URL", hub.endpoint + "/datasets/{repo_id}/resolve/{revision}/{path}"
    )
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "USE_PARQUET_EXPORT", False)  # asks another host
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)  # so does this


def test_a_partial_copy_is_a_dataset_and_so_is_what_it_grows_into(built, published, tmp_path):
    part = tmp_path / "part"
    pulled = run("pull", "org/set", "--out", part, "--corruptions", "contrast", "--severities", 3, "--json")
    assert pulled.json["variants"] == ["clean/0", "contrast/3"]
    run("verify", part)
    info = run("info", part, "--json").out
    assert digest_of(built) in info
    assert "gaussian_noise" not in info
    run("export", part, "--out", tmp_path / "files", "--partial")
    assert len([path for path in files_in(tmp_path / "files") if path.startswith("contrast/3/")]) == 12
    keys = [key for key, _, _ in build_c.load(built, "clean")]
    assert [key for key, _, _ in build_c.load(part, "contrast")] == keys
    assert list(datasets.load_dataset(str(part), "contrast")) == ["severity_3"]

    pull("org/set", out=part, corruptions="contrast", severities="1")
    splits = datasets.load_dataset(str(part), "contrast")
    assert {name: list(split["__key__"]) for name, split in splits.items()} == {
        "severity_1": keys,
        "severity_3": keys,
    }


def test_a_manifest_only_repository_is_reproduced(built, photos, tmp_path):
    run("push", built, "org/set", "--manifest-only", "--public")
    run("reproduce", "org/set", "--source", photos, "--out", tmp_path / "again", "--workers", 1)
    assert shards_of(files_in(tmp_path / "again")) == shards_of(files_in(built))
    assert digest_of(tmp_path / "again") == digest_of(built)


@pytest.mark.parametrize(
    ("suite", "corruption", "severity", "shape"),
    [
        ("imagenet", "contrast:2+gaussian_noise:4", 1, (224, 224, 3)),
        ("imagenet-p", "gaussian_noise", 1, (31, 224, 224, 3)),
        ("imagenet-sketch", None, None, (48, 64, 3)),
    ],
)
def test_composites_sequences_and_packed_sets_travel(tmp_path, suite, corruption, severity, shape):
    (tmp_path / "source/n01440764").mkdir(parents=True)
    Image.fromarray(photo(48, 64)).save(tmp_path / "source/n01440764/one.JPEG", "JPEG")
    options = {"corruptions": corruption, "severities": severity, "workers": 1}
    made = build_c.build(suite, source=tmp_path / "source", out=tmp_path / "made", **options)
    push(made, "org/set")
    pull("org/set", out=tmp_path / "pulled", corruptions=corruption)
    assert files_in(tmp_path / "pulled") == files_in(made)
    [(key, image, label)] = build_c.load("org/set", corruption or "clean", severity)
    assert (key, image.shape, label) == ("n01440764/one", shape, 0)

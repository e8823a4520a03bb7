"""Parquet copies on the Hub and on a cluster. `tests/remote` has those of a tree."""

from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

import build_c
from tests.copies.making import NOISE, corrupt, digest, encoded, read, write
from tests.hub_standin import StandInHub

FEATURES = datasets.Features({"image": datasets.Image(), "answer": datasets.Value("string")})
CARD = b"""---
configs:
- config_name: default
  data_files: [{split: val, path: val/*}, {split: train, path: train/*}]
---
"""


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with StandInHub() as stand_in:
        stand_in.connect(monkeypatch, tmp_path / "home")
        url = stand_in.endpoint + "/datasets/{repo_id}/resolve/{revision}/{path}"
        monkeypatch.setattr(datasets.config, "HF_ENDPOINT", stand_in.endpoint)
        monkeypatch.setattr(datasets.config, "HUB_DATASETS_URL", url)
        for name in ("HF_HUB_OFFLINE", "USE_PARQUET_EXPORT", "HF_UPDATE_DOWNLOAD_COUNTS"):  # two ask other hosts
            monkeypatch.setattr(datasets.config, name, False)
        yield stand_in


def table(name="a.png"):
    rows = [{"image": {"bytes": encoded(number % 2), "path": name}, "answer": str(number)} for number in range(3)]
    pq.write_table(pa.Table.from_pylist(rows, FEATURES.arrow_schema), "rows.parquet")
    return Path("rows.parquet").read_bytes()


def test_from_the_hub_to_the_hub(hub):
    hub.seed("org/source", {"README.md": CARD, "val/0.parquet": table(), "train/0.parquet": table()})
    corrupt("hf://datasets/org/source", "hf://datasets/org/set", split="validation")
    assert not [path for _, path in hub.requests if "train/0" in path]
    loaded = datasets.load_dataset("org/set", "gaussian_noise_3", split="val", cache_dir="cache")
    assert (loaded.features, list(loaded["answer"])) == (FEATURES, ["0", "1", "2"])

    local = corrupt("hf://datasets/org/source", split="validation")
    assert loaded.data["image"].to_pylist() == pq.read_table(local / "data" / NOISE / "val")["image"].to_pylist()
    build_c.pull("org/set", out="pulled")
    assert read("pulled/data") == read(local / "data")
    assert build_c.verify("org/set").digest == digest(local)


def test_a_part_of_a_pushed_copy_is_pulled_and_loads():
    write("source", {"test.parquet": table(), "answers.txt": "0 1 2"})
    build_c.push(corrupt("source", corruptions="gaussian_noise:3,contrast:1"), "org/set")
    build_c.pull("org/set", out="pulled", corruptions="contrast")
    assert build_c.verify("pulled").ok
    assert Path("pulled/data/contrast/1/answers.txt").samefile("pulled/data/clean/0/answers.txt")
    assert datasets.get_dataset_config_names(str(Path("pulled").absolute())) == ["clean", "contrast_1"]


def test_a_column_of_imagenets_images_has_its_terms():
    table("ILSVRC2012_val_00000293_n01440764.JPEG")
    with pytest.raises(ValueError, match="accept_imagenet_terms"):
        build_c.push(corrupt("rows.parquet"), "org/set", public=True)
    with pytest.raises(ValueError, match="accept_imagenet_terms"):
        corrupt("rows.parquet", "hf://datasets/org/set", public=True)


def test_a_cluster_gives_the_same_files():
    table()
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        out = corrupt("rows.parquet", "on-cluster", scheduler=cluster.scheduler_address, workers=None)
    assert read(out) == read(corrupt("rows.parquet"))

"""Datasets and manifests as a release stored them. Add a folder for a new version; never rewrite one."""

from pathlib import Path

import pytest

import build_c
from build_c.builders.build import reproduce
from build_c.manifests.manifest import read_manifest
from tests.support import run_cli, shard_bytes

STORED = Path(__file__).parent / "stored"
SOURCE = STORED / "source"
DATASET = STORED / "version-1/dataset"


def test_a_dataset_opens_whole():
    assert build_c.verify(DATASET).problems == ()
    samples = {key: (image.shape, label) for key, image, label in build_c.load(DATASET, "fog+motion_blur", 2)}
    assert samples == {"n04266014/astronaut": ((64, 64, 3), 812), "n07920052/coffee": ((64, 64, 3), 967)}


def test_a_dataset_is_rebuilt_to_the_same_bytes(tmp_path):
    done = run_cli("reproduce", DATASET, "--source", SOURCE, "--out", tmp_path, "--workers", 1)
    assert done.returncode == 0, done.stderr
    assert shard_bytes(tmp_path) == shard_bytes(DATASET)


@pytest.mark.parametrize("name", ["imagenet", "imagenet-299", "imagenet-p", "folder", "cifar", "mnist", "packed"])
def test_a_manifest_is_rebuilt(name, tmp_path):
    manifest = read_manifest(STORED / f"version-1/{name}.json")
    rebuilt = build_c.verify(reproduce(manifest, source=SOURCE, out=tmp_path, workers=1))
    assert (rebuilt.problems, rebuilt.digest, rebuilt.shards) == ((), manifest.digest, len(manifest.shards))

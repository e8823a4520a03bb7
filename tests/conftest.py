import importlib
import os
import shutil
import sys

import hypothesis
import pytest

import build_c
from tests.support import write_photos

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"  # or `datasets` reports each load to its makers
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

BUILT_OPTIONS = {"corruptions": "contrast,gaussian_noise", "severities": "1,3", "shard_size": 5}


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Every test starts in its own empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("BUILD_C_SOURCE", raising=False)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """The source of `built`. Copy it before changing it."""
    return write_photos(tmp_path_factory.mktemp("photos"), 12)


@pytest.fixture(scope="session")
def built(photos, tmp_path_factory):
    """A small ImageNet-C. Copy it before changing it."""
    out = tmp_path_factory.mktemp("built") / "imagenet-c"
    return build_c.build("imagenet", source=photos, out=out, workers=1, **BUILT_OPTIONS)


@pytest.fixture
def cv2():
    return importlib.import_module("cv2")  # only those who use it wait for it


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")

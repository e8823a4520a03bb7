"""The shards depend on the source, the settings and nothing else."""

import multiprocessing
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import build_c
from tests.support import photo, shard_bytes

SUITES = {
    "imagenet": {"limit": 3},
    "imagenet-p": {"limit": 1, "severities": 1},
    "folder": {"recipe": "mnist", "corruptions": "benchmark,saturate,frost,line,elastic_transform"},
}
NUMPY_VECTOR_CODE = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
ENVIRONMENTS = {
    "no vector code": {
        "NUMBA_CPU_NAME": "generic",
        "JSIMD_FORCENONE": "1",
        "NPY_DISABLE_CPU_FEATURES": NUMPY_VECTOR_CODE,
    },
    "another locale and time zone": {"LC_ALL": "C", "PYTHONUTF8": "0", "TZ": "Asia/Kathmandu", "PYTHONHASHSEED": "7"},
    "dirty memory": {"MALLOC_PERTURB_": "1"},
}


def build_elsewhere(calls, environment=None, method="spawn"):
    program = (
        f"import build_c, multiprocessing; multiprocessing.set_start_method({method!r})\n"
        f"for call in {calls!a}: build_c.build(**call)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    assert "reference" not in result.stderr  # the self-check passed


@pytest.fixture(scope="module")
def source(photos, tmp_path_factory):
    folder = shutil.copytree(photos, tmp_path_factory.mktemp("source") / "photos")
    shutil.copy(next(folder.rglob("*.JPEG")), folder / "n01440764" / "café 猫.JPEG")
    return folder


@pytest.fixture(scope="module")
def references(source, tmp_path_factory):
    return {
        suite: build_c.build(suite, source=source, out=tmp_path_factory.mktemp(suite), workers=1, **options)
        for suite, options in SUITES.items()
    }


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_environments(name, source, references, tmp_path):
    calls = [
        {"suite": suite, "source": str(source), "out": str(tmp_path / suite), "workers": 1, **options}
        for suite, options in SUITES.items()
    ]
    build_elsewhere(calls, ENVIRONMENTS[name])
    for suite, reference in references.items():
        assert (tmp_path / suite / "manifest.json").read_text("utf-8") == (reference / "manifest.json").read_text(
            "utf-8"
        )


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_start_methods_workers_locations_and_subsets(method, many_photos, tmp_path):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"{method} is not available here")
    moved = shutil.copytree(many_photos, tmp_path / "some other/place")
    reference = build_c.build(source=many_photos, out=tmp_path / "one", corruptions="weather", severities=2, workers=1)
    call = {"source": str(moved), "out": str(tmp_path / "three"), "corruptions": "fog,snow", "severities": "2,4"}
    build_elsewhere([call | {"workers": 3}], method=method)
    ours, theirs = shard_bytes(tmp_path / "three"), shard_bytes(reference)
    assert sum(content == theirs.get(path) for path, content in ours.items()) == 3 * 2


def test_without_the_jit(tmp_path):
    """Plain NumPy also checks every index, which the compiled kernels do not."""
    (tmp_path / "source").mkdir()
    for size in ((1, 1), (2, 9), (19, 23)):
        Image.fromarray(photo(*size)).save(tmp_path / f"source/{size}.png")
    calls = {
        "own": {"suite": "folder", "severities": "1,5"},
        "mnist": {"suite": "folder", "limit": 1, **SUITES["folder"]},
    }
    calls = {name: call | {"source": str(tmp_path / "source"), "workers": 1} for name, call in calls.items()}
    build_elsewhere([call | {"out": str(tmp_path / name)} for name, call in calls.items()], {"NUMBA_DISABLE_JIT": "1"})
    for name, call in calls.items():
        assert shard_bytes(tmp_path / name) == shard_bytes(build_c.build(**call, out=tmp_path / f"compiled-{name}"))

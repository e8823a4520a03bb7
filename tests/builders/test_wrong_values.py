"""NumPy's integers are integers, and every wrong value is a `ValueError`."""

import numpy as np
import pytest

import build_c
from tests.conftest import BUILT_OPTIONS

WRONG = [1.5, object(), b"x", [None], {"a": 1}, -1]
NUMBERS = ["seed", "limit", "shard_size", "workers", "resolution", "severities"]
OTHERS = ["suite", "source", "out", "corruptions", "format", "subset", "scheduler", "labels", "split", "recipe"]
OTHERS += ["plugin", "title", "license", "author", "description", "masks", "styles"]


def test_numpys_integers(photos, built, tmp_path):
    numbers = {"severities": np.array([1, 3]), "shard_size": np.int32(5), "seed": np.uint8(0), "workers": np.int64(1)}
    out = build_c.build(source=photos, out=tmp_path / "a", resolution=np.int64(224), **BUILT_OPTIONS | numbers)
    assert build_c.verify(out).digest == build_c.verify(built).digest
    out = build_c.build(source=photos, out=tmp_path / "b", corruptions="fog", severities=np.int8(2), limit=np.int64(2))
    assert len(build_c.load(out, "fog", np.int64(2), rank=np.int8(0), world_size=np.int8(2))) == 1


@pytest.mark.parametrize("name", NUMBERS + OTHERS)
def test_build(name, photos, tmp_path):
    for value in [*WRONG, "x" if name in NUMBERS else 3]:
        if (name, value) != ("author", {"a": 1}):  # any iterable of names will do
            with pytest.raises(ValueError, match=r"\w"):
                build_c.build(**{"source": photos, "out": tmp_path / "out", "corruptions": "contrast", name: value})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["dir_or_repo", "corruption", "severity", "rank", "world_size", "revision", "transform"]
)
def test_load(name, built):
    for value in WRONG:
        with pytest.raises(ValueError, match=r"\w"):
            build_c.load(**{"dir_or_repo": built, "corruption": "contrast", "severity": 1, name: value})


@pytest.mark.parametrize("name", ["image", "name", "severity", "recipe", "seed"])
def test_corrupt_and_verify(name):
    for value in [10.5, *WRONG[1:]]:  # 1.5 is a severity
        with pytest.raises(ValueError, match=r"\w"):
            build_c.corrupt(**{"image": np.zeros((2, 2), np.uint8), "name": "fog", "severity": 1, name: value})
        with pytest.raises(ValueError, match="must be a path"):
            build_c.verify(value)

"""`build_c.robustbench`, against RobustBench's own loaders on files laid out as the releases are."""

import importlib
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from types import ModuleType
from unittest.mock import MagicMock

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c import robustbench
from build_c.errors import UsageError
from build_c.sources import robustbench as robustbench_subset
from build_c.sources.classes import class_names

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def theirs(torch):
    """Its data module alone: the model zoo pins old libraries, and the loaders use none of it."""
    try:
        folder = Path(distribution("robustbench").locate_file("robustbench"))
    except PackageNotFoundError:
        pytest.skip("robustbench is not installed")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("robustbench", "robustbench.model_zoo"):
            patch.setitem(sys.modules, name, package := ModuleType(name))
            package.__path__, package.model_dicts = [str(folder.parent.joinpath(*name.split(".")))], {}
        patch.setitem(sys.modules, "pkg_resources", MagicMock(resource_filename=lambda _, name: str(folder / name)))
        patch.setitem(sys.modules, "timm", MagicMock())
        yield importlib.import_module("robustbench.data"), folder


def assert_same(torch, ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("loader", "release"), [("load_cifar10c", "CIFAR-10-C"), ("load_cifar100c", "CIFAR-100-C")])
def test_cifar_is_as_theirs(torch, theirs, tmp_path, loader, release):
    random, names = np.random.default_rng(0), ["fog", "snow", "contrast"]
    (tmp_path / release).mkdir()
    np.save(tmp_path / release / "labels.npy", np.tile(random.integers(0, 10, 10_000, np.uint8), 5))
    for name in names:
        np.save(tmp_path / release / f"{name}.npy", random.integers(0, 256, (50_000, 3, 2, 3), np.uint8))
    assert theirs[0].CORRUPTIONS == robustbench.CORRUPTIONS
    for arguments in ((100, 5, tmp_path, False, names), (7, 2, str(tmp_path), True, names, None)):
        found = []
        for module in (robustbench, theirs[0]):
            np.random.seed(1)
            found.append(getattr(module, loader)(*arguments))
        assert_same(torch, *found)
    images, _ = getattr(robustbench, loader)(severity=5, data_dir=tmp_path, corruptions=["fog"], prepr="none")
    assert len(images) == 10_000  # as in the copy of Marsden et al.


def test_imagenet_is_as_theirs(torch, theirs, tmp_path):
    folder = tmp_path / "ImageNet-C/fog/3"
    for name in class_names("imagenet"):
        (folder / name).mkdir(parents=True)
    for number, name in enumerate((theirs[1] / "helper_files/imagenet_test_image_ids.txt").read_text().split()):
        Image.new("RGB", (3, 2), (number % 256, number // 20, 7)).save(folder / name, "JPEG")
    for arguments in (
        (40, 3, tmp_path, False, ["fog"]),
        (9, 3, tmp_path, True, ["fog"], theirs[0].PREPROCESSINGS["Res224"]),
    ):
        found = []
        for module in (robustbench, theirs[0]):
            torch.manual_seed(1)
            found.append(module.load_imagenetc(*arguments))
        assert_same(torch, *found)
    for name, function in theirs[0].PREPROCESSINGS.items():  # CoTTA's copy takes their names
        by_name = robustbench.load_imagenetc(1, 3, tmp_path, False, ["fog"], name or "none")
        assert_same(torch, by_name, robustbench.load_imagenetc(1, 3, tmp_path, False, ["fog"], function))


def test_a_built_dataset_and_a_source_give_the_same(torch, built, photos, monkeypatch):
    monkeypatch.setattr(robustbench_subset, "validation_numbers", lambda: (7, 2, 11))
    monkeypatch.setattr(robustbench_subset, "_places", robustbench_subset._places.__wrapped__)
    images, labels = robustbench.load_imagenetc(3, 3, built, corruptions=["contrast"])
    stored = {int(key[-8:]): (image, label) for key, image, label in build_c.load(built, "contrast", 3)}
    assert labels.tolist() == [stored[number][1] for number in (7, 2, 11)]
    assert np.array_equal((images[1] * 255).round().permute(1, 2, 0), stored[2][0])
    with pytest.warns(build_c.BuildCWarning, match="rebuild"):
        assert_same(torch, robustbench.load_imagenetc(3, 3, corruptions=["contrast"], source=photos), (images, labels))


def test_cifar_from_a_source_is_in_the_test_sets_order(torch, tmp_path):
    images = np.arange(6, dtype=np.uint8).repeat(32 * 32 * 3).reshape(6, 32, 32, 3) * 40
    np.savez(source := tmp_path / "test.npz", images=images, labels=np.arange(6))
    found, labels = robustbench.load_cifar10c(7, 1, corruptions=["contrast", "pixelate"], source=source)
    assert labels.tolist() == [0, 1, 2, 3, 0, 1, 2]
    assert found.mean((1, 2, 3)).mul(255).tolist() == pytest.approx((labels * 40).tolist(), abs=1.5)
    with pytest.raises(UsageError, match="image 6"):
        robustbench.load_cifar10c(7, corruptions=["contrast"], source=source)
    with pytest.raises(UsageError, match=r"CIFAR-10-C.*source="):
        robustbench.load_cifar10c(7, data_dir=tmp_path)

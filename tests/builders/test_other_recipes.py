"""A suite under another recipe than its own."""

import json
import shlex

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.cards.commands import build_commands
from build_c.errors import UsageError
from build_c.manifests.dataset import open_dataset
from tests.support import photo, run, write_photos

CIFAR = np.stack([photo(32, 32, number) for number in range(3)])


def write_arrays(folder):
    folder.mkdir()
    np.save(folder / "x.npy", CIFAR)
    np.save(folder / "y.npy", [3, 8, 0])
    return folder


@pytest.mark.parametrize(
    ("suite", "recipe", "options", "out", "title", "shape"),
    [
        ("imagenet", "imagenet-c-bar", {}, "imagenet-c-bar", "ImageNet-C-bar", (224, 224, 3)),
        ("cifar10", "cifar-c-bar", {}, "cifar10-c-bar", "CIFAR-10-C-bar", (32, 32, 3)),
        ("cifar100", "cifar-c-bar", {}, "cifar100-c-bar", "CIFAR-100-C-bar", (32, 32, 3)),
        ("folder", "cifar-c-bar", {}, "folder-c", "Corrupted images", (32, 32, 3)),
        ("folder", "imagenet-c-bar", {"keep_size": True}, "folder-c", "Corrupted images", (48, 64, 3)),
    ],
)
def test_c_bar_has_its_own_folder_title_citation_and_command(suite, recipe, options, out, title, shape, tmp_path):
    source = write_arrays(tmp_path / "SOURCE") if suite.startswith("cifar") else write_photos("SOURCE", 3)
    built = build_c.build(
        suite, source=source, recipe=recipe, corruptions="checkerboard_cutout:2", workers=1, **options
    )
    dataset, card = open_dataset(built), (built / "README.md").read_text()
    assert (built.name, dataset.manifest.about.title) == (out, title)
    assert "mintun2021" in card
    assert "hendrycks2019" not in card
    assert {image.shape for _, image, _ in build_c.load(built, "checkerboard_cutout")} == {shape}
    (command,) = build_commands(dataset)
    run(*shlex.split(command)[1:], "--workers", 1)
    assert build_c.verify("rebuilt") == build_c.verify(built)


def test_cifar_c_bar_is_exported_as_its_generator_writes_it(tmp_path):
    options = {"recipe": "cifar-c-bar", "corruptions": "circular_motion_blur", "workers": 1}
    build_c.export(build_c.build("cifar10", source=write_arrays(tmp_path / "in"), **options), out="out", partial=True)
    expected = [build_c.corrupt(x, "circular_motion_blur", s, recipe="cifar-c-bar") for s in range(1, 6) for x in CIFAR]
    assert np.array_equal(np.load(tmp_path / "out/circular_motion_blur.npy"), expected)


@pytest.mark.parametrize(
    ("suite", "options", "message"),
    [
        ("cifar10", {"recipe": "imagenet-c-bar"}, "cifar-c-bar"),
        ("imagenet", {"recipe": "imagenet-c-bar", "resolution": 64}, "`resolution`"),
        ("imagenet", {"corruptions": "sparkles"}, "imagenet-c-bar"),
        ("mnist", {"recipe": "cifar-c-bar"}, "`recipe`"),
    ],
)
def test_a_recipe_of_other_images_is_refused(suite, options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        build_c.build(suite, source=tmp_path, out=tmp_path / "out", **options)


@pytest.mark.parametrize("name", ["frost", "snow", "jpeg_compression"])
def test_the_bgr_recipe_is_the_default_one_on_reversed_channels(name):
    image = photo(40, 56)
    on_bgr = build_c.corrupt(image, name, 3, recipe="imagecorruptions-bgr", key="")
    on_reversed = build_c.corrupt(image[..., ::-1], name, 3, recipe="imagecorruptions", key="")
    assert np.array_equal(on_bgr, on_reversed[..., ::-1])
    assert not np.array_equal(on_bgr, build_c.corrupt(image, name, 3, recipe="imagecorruptions", key=""))


def test_coco_is_stored_without_loss(tmp_path):
    image, listed = photo(30, 40), {"id": 5, "file_name": "5.png", "width": 40, "height": 30}
    Image.fromarray(image).save("5.png")
    (tmp_path / "coco.json").write_text(json.dumps({"categories": [], "images": [listed], "annotations": []}))
    options = {"source": tmp_path, "annotations": "coco.json"}
    built = build_c.build("coco", out="out", corruptions="gaussian_noise:1", workers=1, **options)
    expected = build_c.corrupt(image, "gaussian_noise", 1, recipe="imagecorruptions", key="5")
    for samples in (build_c.load(built, "gaussian_noise", 1), build_c.generate("coco", "gaussian_noise", 1, **options)):
        assert np.array_equal(samples[0][1], expected)

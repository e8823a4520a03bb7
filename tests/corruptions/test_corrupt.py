import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.errors import BuildCError, UsageError
from build_c.recipes import assets
from build_c.recipes.registry import get_recipe
from tests.catalogue import IMAGE_RECIPES, entries
from tests.support import photo

SHAPES = [(1, 1, 3), (1, 1), (1, 9, 3), (9, 1, 1), (2, 2, 3), (3, 5), (8, 8, 3), (17, 33, 3), (70, 21), (2, 700, 3)]


@pytest.mark.parametrize("recipe", IMAGE_RECIPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_size_and_layout(recipe, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    strided = np.asfortranarray(image[::-1])[::-1]
    strided.flags.writeable = False
    for name, entry in entries(recipe).items():
        for severity in entry.severities if name != "pessimal_noise" else ():
            out = build_c.corrupt(image, name, severity, recipe=recipe)
            assert (out.shape, out.dtype) == ((*shape[:2], 3) if get_recipe(recipe).colour else shape, np.uint8)
            assert not np.shares_memory(out, image)
            assert np.array_equal(out, build_c.corrupt(strided, name, severity, recipe=recipe)), (name, severity)
    assert np.array_equal(image, strided)


@pytest.mark.parametrize("name", entries("imagenet"))
def test_twelve_megapixels_are_corrupted_to_the_last_corner(name):
    image = np.tile(photo(200, 200), (15, 20, 1))
    out = build_c.corrupt(image, name, 1)
    assert out.shape == (3000, 4000, 3)
    corner = np.s_[-600:, -600:]
    assert 0 < np.abs(out[corner] - image[corner].astype(float)).mean() < 100


def test_a_pil_image_comes_back_as_one():
    for mode in ("RGB", "L"):
        picture = Image.fromarray(photo(20, 30)).convert(mode)
        out = build_c.corrupt(picture, "snow", 2)
        assert (out.mode, out.size) == (mode, (30, 20))
        assert np.array_equal(out, build_c.corrupt(np.array(picture), "snow", 2))


def test_without_a_key_the_pixels_are_the_key():
    first, second = np.full((2, 64, 64, 3), 128, np.uint8)
    second[0, 0, 0] = 127

    def correlation(**key):
        return np.corrcoef([build_c.corrupt(each, "gaussian_noise", 3, **key).ravel() for each in (first, second)])[
            0, 1
        ]

    assert abs(correlation()) < 0.05
    assert correlation(key="") > 0.99


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_floats_and_batches_come_back_as_they_came(dtype):
    def converted(images):
        return np.stack(images) if dtype == np.uint8 else (np.stack(images) / 255).astype(dtype)

    images = [photo(20, 30, number) for number in range(3)]
    for keys in (None, "abc"):
        expected = [build_c.corrupt(each, "snow", 2, key=keys and keys[n]) for n, each in enumerate(images)]
        out = build_c.corrupt(converted(images), "snow", 2, key=keys and list(keys))
        np.testing.assert_array_equal(out, converted(expected), strict=True)
    assert np.array_equal(build_c.corrupt(images, "snow", 2, key=["a", "b", "c"]), expected)


def test_imagecorruptions_repeats_grey_into_rgb():
    grey = photo(20, 30)[..., 0]
    for name in ("frost", "gaussian_noise"):
        ours = build_c.corrupt(grey, name, 2, recipe="imagecorruptions")
        assert np.array_equal(ours, build_c.corrupt(np.dstack([grey] * 3), name, 2, recipe="imagecorruptions"))


def test_the_clean_variant_is_a_copy():
    image = photo(4, 4).copy()
    out = build_c.corrupt(image, "clean", 1)
    assert np.array_equal(out, image)
    assert not np.shares_memory(out, image)


def test_a_composite_is_its_parts_in_order_with_their_own_random_numbers():
    image = photo(40, 50)

    def apply(pixels, name, severity):
        return build_c.corrupt(pixels, name, severity, seed=3, key="k")

    assert np.array_equal(apply(image, "fog+motion_blur", 3), apply(apply(image, "fog", 3), "motion_blur", 3))
    assert np.array_equal(apply(image, "fog:2+motion_blur:4", 1), apply(apply(image, "fog", 2), "motion_blur", 4))
    assert np.array_equal(apply(image, "greyscale+snow", 5), apply(apply(image, "greyscale", 1), "snow", 5))
    assert not np.array_equal(apply(image, "fog+motion_blur", 3), apply(image, "motion_blur+fog", 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((4, 4, 3), np.uint16)}, "uint16"),
        ({"image": np.full((4, 4, 3), -0.5)}, "between 0 and 1"),
        ({"image": np.full((4, 4, 3), 200.0)}, "between 0 and 1"),
        ({"image": np.full((4, 4, 3), np.nan)}, "between 0 and 1"),
        ({"image": np.zeros((2, 4, 4, 3), np.uint8), "key": ["one"]}, "1 keys"),
        ({"image": np.zeros((4, 4, 4), np.uint8)}, "4 channels"),
        ({"image": np.zeros((3, 8, 8), np.uint8)}, "must have shape"),
        ({"image": np.zeros((0, 8), np.uint8)}, "must have shape"),
        ({"image": np.zeros((1, 20_000), np.uint8)}, "over the limit"),
        ({"image": Image.new("RGBA", (4, 4))}, "convert"),
        ({"image": [[1]]}, "got int"),
        ({"name": "gausian_noise"}, "did you mean 'gaussian_noise'"),
        ({"name": "fog+snw"}, "did you mean 'snow'"),
        ({"name": "fog:6+snow"}, "no severity '6'"),
        ({"severity": -1}, "0 to 10"),
        ({"severity": float("nan")}, "0 to 10"),
        ({"recipe": "cifar10"}, "did you mean 'cifar'"),
        ({"seed": -1}, "seed"),
        ({"severity": "1"}, "a number"),
        ({"name": ["fog"]}, "must be text"),
    ],
)
def test_a_wrong_call_says_what_to_do(change, message):
    with pytest.raises(UsageError, match=message):
        build_c.corrupt(**{"image": np.zeros((4, 4, 3), np.uint8), "name": "fog", "severity": 1, **change})


def test_a_noise_matrix_with_another_hash_is_refused_unread(tmp_path):
    (tmp_path / "matrix").write_bytes(b"cos\nmkdir\n(V" + bytes(tmp_path / "unpickled") + b"\ntR.")
    with pytest.raises(UsageError, match="SHA-256"):
        assets.load_noise_matrix(tmp_path / "matrix")
    assert not (tmp_path / "unpickled").exists()


def test_the_noise_matrix_is_downloaded_checked_and_kept(tmp_path, monkeypatch, served):
    content = bytes(153) + np.arange(196 * 196, dtype="<f4").tobytes() + b"rest of the pickle"
    monkeypatch.delenv("BUILD_C_NOISE_MATRIX", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setattr(assets, "MATRIX_URL", f"{served.address}/matrix")
    monkeypatch.setattr(assets, "MATRIX_SHA256", assets.hashlib.sha256(content).hexdigest())
    (served.folder / "matrix").write_bytes(content[:-1])
    with pytest.raises(BuildCError, match="noise_matrix"):
        assets.load_noise_matrix()
    (served.folder / "matrix").write_bytes(content)
    assert np.frombuffer(assets.load_noise_matrix().value, "<f4").tolist() == list(range(196 * 196))
    (served.folder / "matrix").unlink()
    assert assets.load_noise_matrix().value == content[153:-18]

"""C-bar where its goldens do not reach: its arithmetic, other sizes, grey images and another processor."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import ndimage
from skimage.draw import line_aa

import build_c
from build_c.corruptions.c_bar import layers, noise, overlays
from build_c.corruptions.c_bar.simd_math import atan2, cosine, power, sine
from build_c.corruptions.simd import load16, store
from build_c.corruptions.stream import Stream
from tests.catalogue import entries
from tests.corruptions.answers import KNOWN_ANSWERS
from tests.support import photo

RECIPES = ("imagenet-c-bar", "cifar-c-bar")
RECIPE_OF = {name: recipe for recipe in RECIPES for name in entries(recipe)}


def corrupted(image, name, severity=5):
    return build_c.corrupt(image, name, severity, recipe=RECIPE_OF[name], key="")


@numba.njit
def evaluate(x, down, exponent, out):
    for i in range(0, len(x), 16):
        vector = load16(x, i)
        store(out[0], i, sine(vector))
        store(out[1], i, cosine(vector))
        store(out[2], i, atan2(vector, down))
        store(out[3], i, power(vector * vector, exponent))


@pytest.mark.parametrize(("down", "exponent"), [(-30.0, -0.9), (-0.1, 0.13), (0.0, 1.4), (7.0, 2.6)])
def test_the_arithmetic_is_accurate(down, exponent):
    x, out = np.linspace(-40, 40, 160_000, dtype=np.float32), np.empty((4, 160_000), np.float32)
    evaluate(x, down, exponent, out)
    x = x.astype(float)
    angles = np.sin(2 * np.pi * x), np.cos(2 * np.pi * x), np.arctan2(x, down) / (2 * np.pi)
    assert np.allclose(out[:3], angles, rtol=0, atol=2e-6)
    assert np.allclose(out[3], (x * x) ** exponent, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("shape", "whole"), [((3, 70), (32, 96)), ((150, 64), (160, 64)), ((299, 430), (320, 448))], ids=str
)
@pytest.mark.parametrize("blue", [False, True])
def test_a_field_is_the_corner_of_numpys_transform(shape, whole, blue):
    (ours,) = layers.new_layers(1, *shape)
    deviation = noise.fill_with_noise(np.empty((*shape, 1), np.uint8), Stream(0, "", 1, ""), ours, blue=blue)
    left = np.pi * (1 + Stream(0, "", 1, "").uniform((whole[0], whole[1] // 2)).astype(float))
    down, along = (np.linspace(-0.5, 0.5, size, endpoint=False) * np.sqrt(np.prod(shape)) for size in whole)
    distance = np.hypot(down[:, None], along)
    spectrum = (distance if blue else 1 / (distance**2 + 1)) * np.exp(1j * np.hstack([left, left[::-1, ::-1]]))
    field = np.fft.ifft2(np.fft.ifftshift(spectrum)).real
    assert np.allclose(ours[:, : shape[1]] / deviation, field[: shape[0], : shape[1]] / field.std(), atol=1e-4)


def test_lines_are_scikit_images():
    for ends in [(5, 5, 5, 5), *np.random.default_rng(0).integers(-30, 60, (500, 4)).tolist()]:
        ours, expected = np.zeros((24, 40, 1), np.uint8), np.zeros((24, 40))
        overlays._draw_line(ours, *ends, 1, np.zeros((24, 40), np.int32))
        rows, columns, shares = line_aa(*ends)
        inside = (rows >= 0) & (rows < 24) & (columns >= 0) & (columns < 40)
        expected[rows[inside], columns[inside]] = 128 * shares[inside]
        assert np.allclose(ours[..., 0] + 0.5, expected, atol=0.501), ends


def test_a_wide_image_spins_as_scipy_rotates_it():
    image, shares = photo(22, 52)[..., 0], np.linspace(-1, 1, 21)
    turned = [ndimage.rotate(image.astype(float), 1.5 * 6 * share, reshape=False) for share in shares]
    expected = np.average(turned, axis=0, weights=np.exp(-2 * shares**2)).clip(0, 255)
    assert np.allclose(corrupted(image, "circular_motion_blur") + 0.5, expected, atol=0.51)


@pytest.mark.parametrize("name", RECIPE_OF)
def test_grey_is_treated_as_red(name):
    image = photo(45, 70)
    assert np.array_equal(corrupted(image[..., 0], name), corrupted(image, name)[..., 0])


@pytest.mark.parametrize("name", RECIPE_OF)
@pytest.mark.parametrize("shape", [(16_384, 40), (40, 16_384)], ids=str)
def test_a_strip_is_corrupted_to_its_end_in_little_memory(name, shape):
    strip = np.random.default_rng(0).integers(0, 250, (*shape, 3), np.uint8)
    corrupted(strip[:8, :8], name)  # compiles
    tracemalloc.start()
    try:
        out = corrupted(strip, name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * np.prod(shape)  # what a build allows a worker
    assert not np.array_equal(out[-shape[0] // 2 :, -shape[1] // 2 :], strip[-shape[0] // 2 :, -shape[1] // 2 :])


def test_caustics_are_as_strong_in_a_large_image():
    small, large = (corrupted(np.full((n, n), 128, np.uint8), "caustic_refraction").std() for n in (224, 896))
    assert small < large < 1.5 * small


def test_a_processor_without_vector_instructions_gives_the_known_bytes():
    program = (
        "import json; from tests.corruptions.answers import NAMED_RECIPES, digests\n"
        f"print(json.dumps([digests(NAMED_RECIPES[name]) for name in {RECIPES}]))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=Path(__file__).parents[2])
    assert json.loads(printed) == [json.loads(KNOWN_ANSWERS.read_bytes())[name] for name in RECIPES]

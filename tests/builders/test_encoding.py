import io
import itertools

import numpy as np
import pytest
from PIL import Image

from build_c.builders.encoding import encode_jpeg, encode_png
from tests.support import photo

SHAPES = [(1, 1), (1, 1, 3), (17, 33), (17, 33, 3), (520, 530, 3)]  # the last needs several of Pillow's buffers


def assert_as_pillow(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    before, decoded, after = np.full((3, *pixels.shape), 7, np.uint8)
    assert encode_jpeg(pixels) == encode_jpeg(pixels, decoded) == file.getvalue()
    assert np.array_equal(decoded, Image.open(file))
    assert np.all(np.equal([before, after], 7))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_jpeg_is_what_pillow_saves_and_reads(shape):
    for seed in range(2):  # the second has the first one's canvas
        pixels = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)[::-1]
        assert_as_pillow(pixels)


def extremes(side):
    """Every cosine at full strength, which gives the largest coefficients and the longest runs of zeros; and noise."""
    random = np.random.default_rng(side)
    waves = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(side) % 8 + 0.5) / 8)
    for down, across in itertools.product(waves, waves):
        wave = np.outer(down, across)[..., None] * random.choice([-1, 1], 3)
        yield from (np.uint8(127.5 + 127.5 * wave), np.uint8(255 * (wave > 0)))
    yield from (photo(side, side), photo(side, side)[::-1], *random.integers(0, 256, (20, side, side, 3), np.uint8))
    yield from 255 * random.integers(0, 2, (20, side, side, 3), np.uint8)
    for patch in (2, 4, 8, 16):  # pure colours, which the halved chroma drives furthest out of range
        colours = 255 * random.integers(0, 2, (5, side // patch, side // patch, 3), np.uint8)
        yield from colours.repeat(patch, 1).repeat(patch, 2)


@pytest.mark.parametrize("side", [16, 32, 48, 64, 224])
def test_the_own_encoder_gives_pillows_file_and_pixels(side):
    for pixels in extremes(side):
        assert_as_pillow(pixels)


@pytest.mark.parametrize("pixels", [photo(1, 1), photo(300, 211), photo(257, 254)[..., 0]], ids=lambda p: str(p.shape))
def test_a_png_holds_its_pixels(pixels):
    decoded = np.zeros_like(pixels)
    Image.open(io.BytesIO(encode_png(pixels))).verify()
    assert np.array_equal(Image.open(io.BytesIO(encode_png(pixels, decoded))), pixels)
    assert np.array_equal(decoded, pixels)

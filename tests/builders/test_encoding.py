import io
import itertools

import numpy as np
import pytest
from PIL import Image

from build_c.builders.storage.encoding import encode_jpeg
from tests.support import photo

SHAPES = [(1, 1), (1, 1, 3), (17, 33), (17, 33, 3), (520, 530, 3)]  # the last needs several of Pillow's buffers


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_jpeg_is_the_file_that_pillow_saves(shape):
    for seed in range(2):  # the second has the first one's canvas
        pixels = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)[::-1]
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
        assert encode_jpeg(pixels) == file.getvalue()


def extremes(side):
    """Every cosine at full strength, which gives the largest coefficients and the longest runs of zeros; and noise."""
    random = np.random.default_rng(side)
    waves = np.cos(np.pi * np.arange(8)[:, None] * (np.arange(side) % 8 + 0.5) / 8)
    for down, across in itertools.product(waves, waves):
        wave = np.outer(down, across)[..., None] * random.choice([-1, 1], 3)
        yield from (np.uint8(127.5 + 127.5 * wave), np.uint8(255 * (wave > 0)))
    yield from (photo(side, side), photo(side, side)[::-1], *random.integers(0, 256, (20, side, side, 3), np.uint8))
    yield from 255 * random.integers(0, 2, (20, side, side, 3), np.uint8)


@pytest.mark.parametrize("side", [16, 32, 48, 64, 224])
def test_the_own_encoder_writes_pillows_file(side):
    for pixels in extremes(side):
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
        assert encode_jpeg(pixels) == file.getvalue()

import io

import numpy as np
import pytest
from PIL import Image

from build_c.builders.encoding import encode_jpeg

SHAPES = [(1, 1), (1, 1, 3), (17, 33), (17, 33, 3), (520, 530, 3)]  # the last needs several of Pillow's buffers


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_jpeg_is_the_file_that_pillow_saves(shape):
    for seed in range(2):  # the second has the first one's canvas
        pixels = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)[::-1]
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
        assert encode_jpeg(pixels) == file.getvalue()

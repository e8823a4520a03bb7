import hashlib
import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from build_c.builders.encoding import encode_jpeg, encode_png
from tests.support import photo


def assert_as_pillow(pixels, quality=85):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    before, decoded, after = np.full((3, *pixels.shape), 7, np.uint8)
    assert encode_jpeg(pixels, quality=quality) == encode_jpeg(pixels, decoded, quality=quality) == file.getvalue()
    assert np.array_equal(decoded, Image.open(file))
    assert np.all(np.equal([before, after], 7))


SIDES = st.integers(1, 100)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(SIDES, SIDES, st.sampled_from([(), (3,)]), st.sampled_from([85, 95]) | SIDES, st.sampled_from([2, 40, 256]))
def test_jpeg_is_what_pillow_saves_and_reads(height, width, channels, quality, noise):
    random = np.random.default_rng([height, width, quality])
    pixels = photo(height, width) + random.integers(0, noise, (height, width, 3), np.uint8)
    assert_as_pillow(pixels[::-1] if channels else pixels[..., 1], quality)


@pytest.mark.parametrize("size", [(427, 640), (520, 531), (3, 9000), (9000, 3)], ids=str)
def test_a_large_jpeg_is_written_in_parts(size):
    for pixels in (photo(*size), photo(*size)[..., 0]):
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


@pytest.mark.parametrize("quality", [1, 50, 85, 95, 100])
def test_extreme_images_give_pillows_file_and_pixels(quality):
    for pixels in extremes(32):
        assert_as_pillow(pixels, quality)
        assert_as_pillow(pixels[..., 0], quality)


def png_samples(content):
    """Undo the filters as the standard says, since Pillow reads only 8 bits of a colour image. zlib checks the sums."""
    width, height, depth, colour = struct.unpack(">IIBB", content[16:26])
    step = {0: 1, 4: 2, 2: 3, 6: 4}[colour] * depth // 8
    rows = [[0] * (step + width * step)]
    for kind, *row in np.frombuffer(zlib.decompress(content[41:-16]), np.uint8).reshape(height, -1).tolist():
        rows.append(own := [0] * step)
        for value, above, corner in zip(row, rows[-2][step:], rows[-2], strict=False):
            left = own[-step]
            paeth = min(left, above, corner, key=lambda each: abs(left + above - corner - each))
            own.append((value + {0: 0, 3: (left + above) // 2, 4: paeth}[kind]) % 256)
    return np.array(rows, np.uint8)[1:, step:].copy().view(f">u{depth // 8}")


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_png_holds_any_kind_of_pixels(channels, dtype):
    smooth = np.add.outer(np.arange(31), np.arange(45))[..., None] * np.arange(1, channels + 1)
    pixels = (smooth * (1 if dtype is np.uint8 else 97)).astype(dtype)[::-1]
    content = encode_png(pixels)
    Image.open(io.BytesIO(content)).verify()
    assert len(content) < 0.6 * pixels.nbytes
    assert np.array_equal(png_samples(content).reshape(pixels.shape), pixels)


def png_cases():
    random = np.random.RandomState(0)  # its numbers stay the same in every NumPy
    yield from (photo(*size) for size in [(1, 1), (1, 900), (900, 1), (2, 40_000), (300, 211), (500, 403)])
    yield from (np.full((size, 333), 9, np.uint8) for size in range(1, 20))  # runs that end anywhere
    yield from (random.randint(0, high, (250, 300, 3), np.uint8) for high in (2, 40, 256))
    yield np.uint8(random.geometric(0.5, (400, 400)))  # the deepest tree
    yield np.uint8(np.clip(photo(200, 300) + random.normal(0, 9, (200, 300, 3)), 0, 255))
    yield photo(40, 50).repeat(9, 0).repeat(11, 1)
    unseen = np.zeros((300, 300), np.uint8)  # bytes that the sample misses, which get the longest codes
    unseen[1] = random.randint(0, 256, 300)
    yield unseen


def test_png_files_hold_their_pixels_and_never_change():
    digest = hashlib.sha256()
    for pixels in png_cases():
        decoded = np.zeros_like(pixels)
        content, raw = encode_png(pixels, decoded), encode_png(pixels, compress=False)
        assert all(np.array_equal(Image.open(io.BytesIO(each)), pixels) for each in (content, raw))
        assert zlib.decompress(content[41:-16])  # Pillow does not check the sum
        assert np.array_equal(decoded, pixels)
        assert len(content) <= len(raw)
        digest.update(content + raw)
    assert digest.hexdigest()[:16] == "638ad73ce80ee5c1"

"""Decoding an image file, and a stored sample."""

import io
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings
from build_c.manifests.shards import StoredSample
from build_c.manifests.stripping import with_less_metadata
from build_c.variants import Variant

MAX_PIXELS = 128_000_000


@cache
def raster_formats() -> tuple[str, ...]:
    """What a source or a shard may hold. Either may come from anyone, and Pillow hands EPS to an outside program."""
    formats = "JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000"
    has_avif = "AVIF" in Image.OPEN or find_spec("PIL.AvifImagePlugin")  # Pillow loads each reader when it is tried
    return (*formats, "AVIF") if has_avif else formats


def loaded_image(content: bytes) -> Image.Image:
    """Sound pixels are read even where Pillow refuses their metadata."""
    try:
        return _loaded_as_it_is(content)
    except (Image.DecompressionBombError, MemoryError):
        raise
    except Exception:  # decoders raise many kinds
        for less in with_less_metadata(content):
            with suppress(OSError, ValueError, SyntaxError):
                return _loaded_as_it_is(less)
        raise


def _loaded_as_it_is(content: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(content), formats=raster_formats())
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError(f"it has over {MAX_PIXELS // 10**6} million pixels")
    image.load()
    return image


def member_image(name: str, content: bytes) -> Image.Image:
    try:
        return loaded_image(content)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BuildCError(f"{name!r} cannot be decoded: {error}") from error


def is_picture(kind: str) -> bool:
    """Whether a member such as `mask.png` is an image file, by its name."""
    return kind.rpartition(".")[2].lower() in ("png", "jpg", "jpeg", "webp", "tif", "tiff", "bmp", "gif", "pgm", "ppm")


def sample_pixels(settings: Settings, variant: Variant, sample: StoredSample) -> NDArray[np.uint8]:
    """Height × width × 3, or height × width where a recipe stores grey. A sequence has its frames stacked first."""
    is_anyones_jpeg = settings.format == "jpeg" and not settings.kind.computed  # it may be a grey one among colour
    modes = ("RGB", "L") if settings.kind.has_corruptions and not is_anyones_jpeg else ("RGB",)
    frames = [_decode(sample, variant, member, modes) for member in settings.image_members(variant)]
    if len({frame.shape for frame in frames}) > 1:
        raise BuildCError(f"The frames of {sample.key!r} in {variant} differ in size.")
    return frames[0] if len(frames) == 1 else np.stack(frames)


def _decode(sample: StoredSample, variant: Variant, member: str, modes: tuple[str, ...]) -> NDArray[np.uint8]:
    name = f"{variant}/{sample.key}.{member}"
    if member not in sample.members:
        raise BuildCError(f"{name!r} is missing from its shard.")
    image = member_image(name, sample.members[member])
    return np.array(image if image.mode in modes else image.convert("RGB"))

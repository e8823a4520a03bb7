"""Decoding a stored sample."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.corruptions.variants import Variant
from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings
from build_c.manifests.shards import StoredSample

# A shard may come from anyone, so Pillow's other decoders (one of which runs Ghostscript) stay out of reach.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")


def sample_pixels(settings: Settings, variant: Variant, sample: StoredSample) -> NDArray[np.uint8]:
    """Height × width × 3, or height × width in the mnist recipe. A sequence has its frames stacked first."""
    mode = "L" if settings.recipe == "mnist" else "RGB"
    frames = [_decode(sample, member, mode) for member in settings.image_members(variant)]
    if len({frame.shape for frame in frames}) > 1:
        raise BuildCError(f"The frames of {sample.key!r} in {variant} differ in size.")
    return frames[0] if len(frames) == 1 else np.stack(frames)


def _decode(sample: StoredSample, member: str, mode: str) -> NDArray[np.uint8]:
    name = f"{sample.key}.{member}"
    if member not in sample.members:
        raise BuildCError(f"{name!r} is missing from its shard.")
    try:
        with Image.open(io.BytesIO(sample.members[member]), formats=_FORMATS) as image:
            return np.array(image if image.mode == mode else image.convert(mode))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BuildCError(f"{name!r} cannot be decoded: {error}") from error

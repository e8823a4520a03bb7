"""From a sample's members to what a model is shown."""

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from build_c.cropping import MAX_ASPECT, short_side_256_centre
from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings
from build_c.manifests.pixels import sample_pixels
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import Frames
from build_c.suites.catalogue import SUITES
from build_c.variants import Variant

LABEL_MEMBERS = ("cls", "json")


def members_hash(sample: StoredSample) -> int:
    """Tells whether a prediction was made from these bytes."""
    return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(sample.members, order="sorted"))


def frames_of(
    settings: Settings, variant: Variant, sample: StoredSample, decoded: NDArray[np.uint8] | None = None
) -> Frames:
    """`decoded` are the members' pixels, if they are known. Prepared images are never cropped again."""
    pixels = sample_pixels(settings, variant, sample) if decoded is None else decoded
    if not settings.kind.has_corruptions:
        pixels = _cropped(settings, sample.key, pixels)
    frames = pixels if len(settings.image_members(variant)) > 1 else pixels[None]
    return frames if frames.ndim == 4 else frames[..., None]


def _cropped(settings: Settings, key: str, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if (suite := SUITES.get(settings.suite)) and suite.border:
        pixels = pixels[suite.border : -suite.border, suite.border : -suite.border]
    short, long = sorted(pixels.shape[:2])
    if not short or long > MAX_ASPECT * short:
        raise BuildCError(f"{key!r} is too thin to resize: {short}×{long} pixels.")
    return np.array(short_side_256_centre(Image.fromarray(pixels), 224))

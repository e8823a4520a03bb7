"""The JPEG and PNG encoders.

An encoder can also fill `decoded`, a contiguous array of the pixels' shape, with what Pillow would read from the file.
"""

from collections.abc import Callable
from functools import partial

from build_c.builders.encoding.jpeg import encode_jpeg
from build_c.builders.encoding.png import encode_png, png_chunk
from build_c.manifests.manifest import RAW_PNG

__all__ = ["ENCODERS", "encode_jpeg", "encode_png", "png_chunk"]

ENCODERS: dict[str, Callable[..., bytes]] = {  # by `Settings.encoder`
    "jpeg": encode_jpeg,
    "png": encode_png,
    RAW_PNG: partial(encode_png, compress=False),
}

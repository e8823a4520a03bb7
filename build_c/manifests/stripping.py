"""An image file without its metadata, which Pillow may refuse although the pixels are sound."""

import struct
from collections.abc import Iterator

_PNG = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}  # APP0 and APP14 say how the colours are coded


def with_less_metadata(content: bytes) -> Iterator[bytes]:
    """First with its EXIF, which may turn it, and then without."""
    strip = _png if content.startswith(_PNG) else _jpeg if content.startswith(b"\xff\xd8") else None
    for keep_exif in (True, False):
        if strip and len(less := strip(content, keep_exif)) < len(content):
            yield (content := less)


def _png(content: bytes, keep_exif: bool) -> bytes:
    kept, at = [_PNG], len(_PNG)
    while at + 12 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, at)
        if not kind.isalpha() or at + size + 12 > len(content):
            break
        if kind in _PNG_PIXEL_CHUNKS or kind[:1].isupper() or (keep_exif and kind == b"eXIf"):
            kept.append(content[at : at + size + 12])
        at += size + 12
    return b"".join([*kept, content[at:]])


def _jpeg(content: bytes, keep_exif: bool) -> bytes:
    kept, at = [content[:2]], 2
    while at + 4 <= len(content) and content[at] == 0xFF and content[at + 1] not in (0xDA, 0xFF):  # up to the scan
        marker, size = struct.unpack_from(">xBH", content, at)
        segment = content[at : at + size + 2]
        unsound_header = marker in (0xE0, 0xEE) and size < 14
        if (marker not in _JPEG_METADATA and not unsound_header) or (keep_exif and segment[4:8] == b"Exif"):
            kept.append(segment)
        at += size + 2
    return b"".join([*kept, content[at:]])

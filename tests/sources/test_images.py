"""Decoding source images."""

import gzip
import io
import pickle
import struct
import subprocess
import sys
import tarfile
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from build_c.sources.images import decode
from build_c.sources.locations import DiskFile, UnreadableImage
from tests.sources.forms import DOT, encoded, turned, write
from tests.support import photo

PHOTO = Image.fromarray(photo(40, 60))


def decoded(content, tmp_path, upright=False):
    return np.asarray(
        decode(DiskFile(str(write(tmp_path, {"a.JPEG": content}) / "a.JPEG")), grey=False, upright=upright)
    )


@pytest.mark.parametrize(
    "form",
    [
        "RGB JPEG",
        "CMYK JPEG",
        "L JPEG",
        "P PNG",
        "RGBA PNG",
        "LA PNG",
        "1 PNG",
        "RGB WEBP",
        "P GIF",
        "RGB BMP",
    ],
)
def test_ordinary_files_are_what_pillow_makes_of_them(form, tmp_path):
    mode, kind = form.split()
    content = encoded(PHOTO.convert(mode), kind)
    assert np.array_equal(decoded(content, tmp_path), Image.open(io.BytesIO(content)).convert("RGB"))


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_16_bit_is_scaled(kind, tmp_path):
    content = encoded(np.array([[0, 257, 128 * 257, 65535]], np.uint16), kind)
    assert decoded(content, tmp_path)[0, :, 1].tolist() == [0, 1, 128, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_only_on_request(orientation, tmp_path):
    content = turned(PHOTO, orientation)
    stored = Image.open(io.BytesIO(content))
    assert np.array_equal(decoded(content, tmp_path), stored)
    assert np.array_equal(decoded(content, tmp_path, upright=True), ImageOps.exif_transpose(stored))


def with_chunk(kind, content, *, sound=True, at=33):
    png, checksum = encoded(PHOTO), zlib.crc32(kind + content) * sound
    return png[:at] + struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum) + png[at:]


def with_segment(marker, content):
    jpeg = encoded(PHOTO, "JPEG")
    return jpeg[:2] + struct.pack(">2BH", 0xFF, marker, len(content) + 2) + content + jpeg[2:]


LARGE = b"name\0\0" + zlib.compress(bytes(3_000_000))
BAD_METADATA = {
    "PNG EXIF": with_chunk(b"eXIf", b"not a TIFF header"),
    "PNG text": with_chunk(b"zTXt", LARGE),
    "PNG late text": with_chunk(b"zTXt", LARGE, at=-12),
    "PNG profile": with_chunk(b"iCCP", LARGE),
    "PNG checksum": with_chunk(b"tEXt", b"a\0b", sound=False),
    "PNG density": with_chunk(b"pHYs", b"\0"),
    "JPEG EXIF": with_segment(0xE1, b"Exif\0\0not a TIFF header"),
    "JPEG profile": with_segment(0xE2, b"ICC_PROFILE\0"),
    "JPEG JFIF": with_segment(0xE0, b"JFIF\0"),
    "JPEG Photoshop": with_segment(0xED, b"Photoshop 3.0\08BIM\4\4"),
    "WEBP EXIF": encoded(PHOTO, "WEBP", exif=b"Exif\0\0not a TIFF header"),
}


@pytest.mark.parametrize("name", BAD_METADATA)
def test_bad_metadata_does_not_damage_sound_pixels(name, tmp_path):
    expected = decoded(encoded(PHOTO, name.split()[0]), tmp_path)
    assert np.array_equal(decoded(BAD_METADATA[name], tmp_path, upright=True), expected)
    with pytest.raises(UnreadableImage, match="cut or damaged"):
        decoded(BAD_METADATA[name][: len(encoded(PHOTO, name.split()[0])) * 3 // 4], tmp_path)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty file"), (b"<html>", "not an image"), (encoded(PHOTO, "JPEG")[:-200], "cut or damaged")],
    ids=["empty", "text", "cut"],
)
def test_unreadable(content, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(UnreadableImage, match=r"a\.JPEG") as caught:
        decoded(content, tmp_path)
    assert pickle.loads(pickle.dumps(caught.value)).reason == reason


def png_claiming(side):
    header = b"IHDR" + struct.pack(">2I", side, side) + DOT[24:29]
    return DOT[:12] + header + struct.pack(">I", zlib.crc32(header)) + DOT[33:]


def tar_claiming(size, kind):
    member = tarfile.TarInfo("a.jpg")
    member.size, member.type = size, kind
    return gzip.compress(member.tobuf() + bytes(10_000))


CAPPED = """
import resource, sys, pathlib, psutil
from build_c.sources import images, reader, samples
from build_c.errors import BuildCError
from build_c.suites import SUITES
cap = psutil.Process().memory_info().vms + 100_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for source in sys.argv[2:]:
    try:
        options = samples.SourceOptions("folder", source)
        found = reader.read_source(SUITES["folder"].source, options, pathlib.Path(sys.argv[1]))
        images.decode(found.samples[0].image, grey=False, upright=True)
    except BuildCError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_past_a_limit_comes_a_refusal_within_100_mb(tmp_path):
    zipped = bytearray(write(tmp_path / "honest.zip", {"a.png": DOT}).read_bytes())
    struct.pack_into("<I", zipped, zipped.index(b"PK\x01\x02") + 24, 2_000_000_000)
    cases = {
        "large.png": (png_claiming(12_000), "128 million pixels"),
        "huge.png": (png_claiming(60_000), "128 million pixels"),
        "member.tar.gz": (tar_claiming(2_000_000_000, tarfile.REGTYPE), "limit of 1 GB"),
        "header.tar.gz": (tar_claiming(2_000_000_000, tarfile.XHDTYPE), "over 1 MB"),
        "member.zip": (bytes(zipped), "limit of 1 GB"),
        "images-idx3-ubyte": (b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 28, 28), "limit of 1 GB"),
    }
    write(tmp_path, {name: content for name, (content, _) in cases.items()})
    command = [sys.executable, "-c", CAPPED, tmp_path, *(tmp_path / name for name in cases)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, (name, (_, message)) in zip(lines, cases.items(), strict=True):
        assert name in line
        assert message in line

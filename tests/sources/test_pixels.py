"""Bit depth, transparency and bands in a user's own images."""

import io
import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import build_c
from tests.sources.forms import assert_stops, encoded, manifest_of, messages, npy, write
from tests.support import photo, run

RGB = photo(24, 32)
GREY = RGB[..., 1]
TWELVE_BITS = RGB.astype(np.uint16) * 16
ALPHA = np.tile(np.repeat(np.uint8([0, 128, 255, 255]), 8), (24, 1))


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def png(values):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))


def read(files, suite="folder", **options):
    """The clean images by key, stored without loss."""
    source = write(f"source-{hash(tuple(files.values()))}", files)
    return {key: image for key, image, _ in build_c.generate(suite, "clean", source=source, format="png", **options)}


def assert_reads(name, content, expected, **options):
    [image] = read({name: content}, **options).values()
    assert np.array_equal(image, np.broadcast_to(np.atleast_3d(expected), image.shape))


# Each writes 16-bit colour values, or only their green.
DEEP = {
    "grey.png": lambda values: png(values[..., 1]),
    "colour.png": png,
    "grey.tif": lambda values: tiff(values[..., 1], byteorder=">"),
    "grey-int32.tif": lambda values: tiff(values[..., 1].astype(np.int32), byteorder=">", compression="zlib"),
    "grey-turned.tif": lambda values: tiff(values[::-1, ::-1, 1], extratags=[(274, "H", 1, 3)]),
    "colour.tif": lambda values: tiff(values, compression="lzw"),
    "colour-planes.tif": lambda values: tiff(np.moveaxis(values, 2, 0), photometric="rgb", planarconfig="separate"),
    "colour.ppm": lambda values: b"P6 32 24 65535\n" + values.astype(">u2").tobytes(),
    "colour.jp2": lambda values: bytes(imagecodecs.jpeg2k_encode(values, reversible=True)),
    "colour.npy": lambda values: npy(values[None]),
}


@pytest.mark.parametrize("name", DEEP)
def test_twelve_bits_stop_for_a_range_and_sixteen_need_none(name):
    expected = GREY if "grey" in name else RGB
    assert_stops("folder", write("dark", {name: DEEP[name](TWELVE_BITS)}), naming="--range=0,4095")
    assert_reads(name, DEEP[name](TWELVE_BITS), expected, range=(0, 4095))
    assert_reads(name, DEEP[name](RGB.astype(np.uint16) * 257), expected)


@pytest.mark.parametrize(
    ("values", "value_range"),
    [
        (GREY.astype(np.float32), "0,255"),
        (GREY.astype(np.int16) * 8 - 1024, "-1024,1023"),
        (GREY.astype(np.uint16) * 16 + 32768, "32768-36863"),
        (GREY.astype(np.int32) * 1024, "0, 262143"),
        (GREY.astype(np.int16) * 128, "0,32767"),
        (np.where(GREY == 0, np.nan, GREY / 2550), "0,0.1"),
    ],
    ids=["floats", "negative", "offset", "wide", "15 bits", "nan"],
)
def test_other_values_stop_for_a_range(values, value_range):
    assert_stops("folder", write("source", {"a.tif": tiff(values)}), naming="a.tif --range")
    assert_reads("a.tif", tiff(values), GREY, range=value_range)


@pytest.mark.parametrize(("where", "value"), [(np.s_[0, 0], 60_000), (np.s_[:8], 65_535)], ids=["hot", "no data"])
def test_outliers_do_not_hide_twelve_bits(where, value):
    values = photo(48, 64)[..., 1].astype(np.uint16) * 16
    values[where] = value
    assert_stops("folder", write("source", {"a.png": png(values)}), naming="--range=0,4095")


@pytest.mark.parametrize(
    ("name", "content", "naming"),
    [
        ("a.npy", npy(GREY[None] // 16 * 1.0), "--range=0,15"),
        ("a.npy", npy(RGB), "shape"),
        ("a.tif", tiff(GREY.astype(np.complex64)), "complex"),
        ("a.jpg", bytes(imagecodecs.jpeg8_encode(TWELVE_BITS, bitspersample=12)), "bits"),
    ],
    ids=["4 bits", "one image", "complex", "12-bit JPEG"],
)
def test_other_pixels_are_named(name, content, naming):
    with pytest.raises(build_c.BuildCError, match=naming.replace("--range=", "range='")):
        read({name: content})


def test_floats_up_to_one_need_no_range():
    assert_reads("a.tif", tiff(np.float32(RGB / 255), photometric="rgb"), RGB)
    assert_reads("a.tif", tiff(1 - GREY / 255, photometric="miniswhite"), GREY)
    assert_reads("a.npy", npy(RGB[None] / 255), RGB)


def test_one_dark_image_is_no_reason_to_stop_but_one_bright_one_hides_nothing():
    dark, bright = png(TWELVE_BITS), png(TWELVE_BITS * 16)
    files = {"a.png": dark, "b.png": bright, "c.png": bright}
    assert np.array_equal(read(files)["a"], RGB // 16)
    assert manifest_of("folder", write("one-dark", files))["format_version"] == 1
    assert_stops("folder", write("one-bright", files | {"c.png": dark}), naming="--range")


def palette():
    image = Image.fromarray(ALPHA // 127, "P")
    image.putpalette([9, 9, 9] * 3)
    return encoded(image, transparency=bytes([0, 128, 255]))


STROKES = np.dstack([np.full((24, 32, 3), 9, np.uint8), ALPHA])
TRANSPARENT = {
    "rgba.png": encoded(STROKES),
    "la.png": encoded(STROKES[..., 2:]),
    "palette.png": palette(),
    "deep.png": png(STROKES.astype(np.uint16) * 257),
    "rgba.webp": encoded(STROKES, "WEBP", lossless=True),
    "rgba.tif": encoded(STROKES, "TIFF"),
}


@pytest.mark.parametrize("name", TRANSPARENT)
def test_transparent_images_are_laid_on_a_colour(name):
    options = {"range": "full"} if "deep" in name else {}
    for background, colour in (None, 255), ("Red", [255, 0, 0]), ((1, 2, 3), [1, 2, 3]):
        expected = np.rint(9 * (ALPHA[..., None] / 255) + np.multiply(colour, 1 - ALPHA[..., None] / 255))
        assert_reads(name, TRANSPARENT[name], expected, background=background, **options)


def test_the_background_is_counted_recorded_and_rebuilt_only_where_it_matters():
    opaque = {"a.png": encoded(np.dstack([RGB, np.full_like(GREY, 255)]))}
    assert "reading" not in manifest_of("folder", write("opaque", opaque))["settings"]
    source = write("source", opaque | {"b.png": encoded(STROKES), "c.png": png(TWELVE_BITS)})
    assert "1 transparent" in messages("folder", source, "--range", "0,4095")
    folder = build_c.build("folder", source=source, out="out", corruptions="clean", range="0,4095", workers=1)
    manifest = json.loads((folder / "manifest.json").read_bytes())
    assert manifest["settings"]["reading"] == {"range": "0,4095", "background": "#ffffff"}
    assert manifest["format_version"] == 4
    build_c.reproduce(folder, source=source, out="again", workers=1)
    with pytest.raises(ValueError, match="background"):
        build_c.build("folder", source=source, out="out", corruptions="clean", range="0,4095", background="black")


def test_white_strokes_stop_for_a_background():
    white = encoded(np.dstack([np.full_like(RGB, 255), ALPHA]))
    assert_stops("folder", write("source", {"a.png": white}), naming="a.png --background")
    assert_reads("a.png", white, ALPHA, background="black")


FOUR = np.dstack([RGB, GREY // 2 + 1])
BANDS = {
    "4 bands": tiff(FOUR, photometric="rgb", extrasamples=["unspecified"]),
    "4 bands --background": tiff(FOUR, photometric="rgb"),
    "13 bands": tiff(np.zeros((13, 8, 8), np.uint16), photometric="minisblack", planarconfig="separate"),
    "5 pages": tiff(np.zeros((5, 8, 8), np.uint8)),
}


@pytest.mark.parametrize("naming", BANDS)
def test_further_bands_stop(naming):
    assert_stops("folder", write("source", {"a.tif": BANDS[naming]}), naming=f"a.tif {naming}")


def test_further_bands_can_be_skipped_or_dropped():
    assert list(read({"a.tif": BANDS["4 bands"], "b.tif": tiff(RGB)}, skip_bad=True)) == ["b"]
    assert_reads("a.tif", BANDS["4 bands --background"], RGB, background="none")


def test_coco_and_preview_read_alike_and_a_standard_suite_as_its_generator():
    files = {"a.png": png(TWELVE_BITS), "b.png": encoded(STROKES)}
    entries = [{"id": name, "file_name": name, "width": 32, "height": 24} for name in files]
    annotations = write(".", {"boxes.json": {"images": entries}}) / "boxes.json"
    own, coco = read(files, range="0,4095"), read(files, "coco", annotations=annotations, range="0,4095")
    assert [np.array_equal(own[key], coco[key]) for key in "ab"] == [True, True]
    assert read({"n01440764/b.png": files["b.png"]}, "imagenet")["n01440764/b"].max() == 9

    write(".", files | {"plain/a.png": encoded(RGB)})
    assert "--range" in run("preview", "a.png", status=2).err
    deep = build_c.preview("a.png", out="deep.png", corruptions="contrast", range="0,4095")
    assert deep.read_bytes() == build_c.preview("plain/a.png", corruptions="contrast").read_bytes()


@pytest.mark.parametrize(
    "flag", ["--range=5", "--range=9,1", "--range=0,nan", "--background=sky", "--background=0,0,256"]
)
def test_a_wrong_value_is_refused(flag):
    assert flag.partition("=")[0] in run("folder", "--source", ".", flag, status=2).err

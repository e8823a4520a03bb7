"""An image keeps its format, size, mode and orientation."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import build_c
from tests.copies.making import NOISE, corrupt, decoded, encoded, noisy, read, write
from tests.support import photo, run


def copied(files, **options):
    out = corrupt(write("source", files), images="*", **options)
    assert build_c.verify(out).ok
    return read(out / "data" / NOISE)


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def test_lossless_formats_have_the_pixels_of_corrupt():
    formats = {"png": "PNG", "bmp": "BMP", "tif": "TIFF", "ppm": "PPM", "jp2": "JPEG2000", "webp": "WEBP"}
    files = {f"a.{extension}": encoded(1, format) for extension, format in formats.items()} | {"bare": encoded()}
    for name, content in copied(files).items():
        assert Image.open(io.BytesIO(content)).format == Image.open(io.BytesIO(files[name])).format
        assert np.array_equal(decoded(content), noisy(decoded(files[name])))


@pytest.mark.parametrize("quality", [None, 60])
def test_jpeg_is_written_at_the_quality(quality):
    source = encoded(0, "JPEG")
    Image.fromarray(noisy(decoded(source))).save(expected := io.BytesIO(), "JPEG", quality=quality or 95)
    assert copied({"named.png": source}, quality=quality) == {"named.png": expected.getvalue()}


def test_modes_and_alpha_are_kept():
    files = {"l.png": encoded(mode="L"), "l.jpg": encoded(0, "JPEG", "L"), "cmyk.jpg": encoded(0, "JPEG", "CMYK")}
    for name, mode in {"la.png": "LA", "rgba.png": "RGBA", "rgba.tif": "RGBA", "rgba.webp": "RGBA"}.items():
        image = Image.fromarray(np.dstack([photo(24, 32), photo(24, 32, 5)[..., 0]])).convert(mode)
        image.save(file := io.BytesIO(), Image.registered_extensions()[name[name.index(".") :]])
        files[name] = file.getvalue()
    copy = copied(files)
    for name, content in copy.items():
        before, after = Image.open(io.BytesIO(files[name])), Image.open(io.BytesIO(content))
        assert (after.mode, after.size) == (before.mode, before.size)
        assert "A" not in after.mode or after.getchannel("A").tobytes() == before.getchannel("A").tobytes()
    assert np.array_equal(decoded(copy["rgba.png"])[..., :3], noisy(photo(24, 32)))
    grey = decoded(files["l.png"]).astype(float)  # a mean of three noises would be weaker
    assert (decoded(copy["l.png"]) - grey).std() == pytest.approx(
        (noisy(decoded(files["l.png"]))[..., 0] - grey).std(), 0.1
    )


def test_every_corruption_keeps_grey_grey():
    out = corrupt(write("source", {"a.png": encoded(mode="L")}), images="*", corruptions="benchmark", severities=1)
    assert [Image.open(path).mode for path in out.glob("data/*/*/a.png")] == ["L"] * 16


def test_a_palette_is_widened_with_a_warning():
    files = {"p.png": encoded(mode="P"), "one.png": encoded(mode="1"), "l.png": encoded(mode="L")}
    files["l.gif"] = encoded(0, "GIF", "L")
    with pytest.warns(match="palette"):
        copy = copied(files)
    assert [Image.open(io.BytesIO(copy[name])).mode for name in ("p.png", "one.png")] == ["RGB", "L"]
    assert np.array_equal(Image.open(io.BytesIO(copy["l.gif"])).convert("L"), decoded(copy["l.png"]))
    assert np.array_equal(decoded(copy["p.png"]), noisy(np.asarray(Image.open("source/p.png").convert("RGB"))))


def test_exif_turns_the_copy_as_it_turns_the_source():
    files = {f"{turn}.tif": encoded(0, "TIFF", exif=turned(turn), dpi=(300, 300)) for turn in range(2, 9)}
    files |= {f"a.{format}": encoded(0, format, exif=turned(6), dpi=(300, 300)) for format in ("jpeg", "png", "webp")}
    for name, content in copied(files).items():
        before, after = (ImageOps.exif_transpose(Image.open(io.BytesIO(each))) for each in (files[name], content))
        assert (after.size, after.info.get("dpi")) == (before.size, before.info.get("dpi"))
        assert np.corrcoef(np.ravel(before), np.ravel(after))[0, 1] > 0.8


def test_deep_images_come_back_through_the_range():
    levels = photo(24, 32)
    values = levels.astype(np.uint16) * 16
    tifffile.imwrite(tiff := io.BytesIO(), values, extratags=[(33550, "d", 3, (10.0, 10.0, 0.0))])
    files = {"rgb.png": imagecodecs.png_encode(values), "grey.png": imagecodecs.png_encode(values[..., 0].copy())}
    files["geo.tif"] = tiff.getvalue()
    assert "--range" in run("corrupt", "--source", write("source", files), "--images", "*", status=2).err
    copy, expected = copied(files, range="0,4095"), np.rint(noisy(levels) * (4095 / 255))
    assert np.array_equal(imagecodecs.png_decode(copy["rgb.png"]), expected)
    assert (decoded(copy["grey.png"]).dtype, decoded(copy["grey.png"]).max()) == (np.uint16, 4095)
    with tifffile.TiffFile(io.BytesIO(copy["geo.tif"])) as tiff:
        assert np.array_equal(tiff.asarray(), expected)
        assert tiff.pages.first.tags[33550].value == (10, 10, 0)


def test_what_cannot_be_written_back_stops_the_build():
    frames = encoded(0, "GIF", save_all=True, append_images=[Image.new("RGB", (32, 24))])
    files = {"moving.gif": frames, "colour.gif": encoded(0, "GIF"), "scan.dcm": b"", "more.zip": b""}
    for name, content in files.items():
        write(name[:4], {name: content, "a.png": encoded()})
        assert name in run("corrupt", "--source", name[:4], "--images", "*", status=2).err

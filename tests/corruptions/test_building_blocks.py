"""Each building block against another library's version of it, on odd sizes."""

import io
import math
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import color, feature

from build_c.corruptions import (
    colour,
    edges,
    filters,
    imagecorruptions,
    imagenet_p,
    jpeg,
    mnist,
    portable,
    resampling,
    spatter,
    weather,
)
from build_c.corruptions.buffers import to_bytes
from build_c.corruptions.digital import pixelate
from build_c.recipes.preprocessing import resize_bilinear
from tests.catalogue import entries
from tests.corruptions.published import PublishedRng
from tests.support import photo


@pytest.fixture(params=[(37, 53, 3), (61, 19, 1), (5, 3, 3), (75, 131, 1)], ids=str)
def image(request):
    height, width, channels = request.param
    return photo(height, width)[..., :channels].copy()


@pytest.fixture(params=[(37, 53), (91, 45)], ids=str)
def grey(request):
    return photo(*request.param)[..., 1].copy()


def assert_within(ours, theirs, limit):
    assert np.abs(ours.astype(float) - np.reshape(theirs, ours.shape)).max() <= limit


def in_two_passes(picture, size, method):
    return picture.resize((size[0], picture.height), method).resize(size, method)


@pytest.mark.parametrize("sigma", [0.05, 0.7, 6])
def test_gaussian_filter(image, sigma):
    theirs = ndimage.gaussian_filter(image.astype(float), (sigma, sigma, 0), mode="nearest")
    assert_within(filters.gaussian_filter(image, sigma), theirs, 1e-3)


@pytest.mark.parametrize("shape", [(37, 53), (224, 224), (3, 301), (481, 639)])
@pytest.mark.parametrize("sigma", [2.44, 19.52, 170.8])
def test_the_elastic_field_moves_no_pixel_a_fiftieth_of_its_width_wrong(shape, sigma):
    field = np.random.default_rng(0).uniform(-1, 1, (*shape, 1)).astype(np.float32)
    theirs = ndimage.gaussian_filter(field.astype(float), (sigma, sigma, 0), mode="reflect", truncate=3)
    error = 488 * (filters.smooth_field(field, sigma) - theirs)
    assert np.sqrt(np.mean(error**2)) < (0.002 if shape == (224, 224) else 0.02)


@pytest.mark.parametrize(("radius", "alias_sigma"), [(0.3, 0.4), (3, 0.1), (8, 0.5), (10, 0.5)])
def test_disk_filter(image, radius, alias_sigma, cv2):
    steps = np.arange(-max(8, radius), max(8, radius) + 1)
    inside = (np.hypot(*np.meshgrid(steps, steps)) <= radius).astype(float)
    weights = cv2.GaussianBlur(inside / inside.sum(), (3, 3) if radius <= 8 else (5, 5), alias_sigma)
    assert_within(filters.disk_filter(image, radius, alias_sigma), cv2.filter2D(image.astype(float), -1, weights), 2e-3)


@pytest.mark.parametrize("degrees", [-120, -60, -44.3, 0, 17.9, 30])
def test_motion_filter(image, degrees):
    wand = pytest.importorskip("wand.image", reason="needs ImageMagick's library", exc_type=ImportError)
    rgb = np.broadcast_to(image, (*image.shape[:2], 3)).copy()
    with wand.Image.from_array(rgb) as theirs:
        theirs.motion_blur(10, 3, degrees)
        levels = np.reshape(theirs.export_pixels(channel_map="RGB", storage="short"), rgb.shape) // 257
    difference = filters.motion_filter(image, 10, 3, degrees) - levels[..., : image.shape[2]]
    assert np.abs(difference).max() <= 1
    assert np.mean(difference != 0) < 0.03


@pytest.mark.parametrize("factor", [1.01, 1.26, 2.5, 4.5])
def test_zoom(image, factor):
    theirs = image.astype(float)
    for axis, size in enumerate(image.shape[:2]):
        crop = math.ceil(size / factor)
        theirs = theirs.take(np.arange(crop) + (size - crop) // 2, axis)
        theirs = ndimage.zoom(theirs, np.where(np.arange(3) == axis, factor, 1), order=1, mode="nearest")
        theirs = theirs.take(np.arange(size) + (theirs.shape[axis] - size) // 2, axis)
    assert_within(resampling.zoom_mean(image, (factor,)), theirs, 1e-3)


@pytest.mark.parametrize(
    ("ours", "mode"), [(resampling.sample, "mirror"), (resampling.sample_zero_padded, "grid-constant")]
)
def test_sampling(image, ours, mode):
    positions = np.random.default_rng(0).uniform(-20, 90, (2, 23, 31)).astype(np.float32)
    planes = np.moveaxis(image, 2, 0).astype(float)
    theirs = np.dstack([ndimage.map_coordinates(plane, positions[::-1], order=1, mode=mode) for plane in planes])
    assert_within(ours(image, positions), theirs, 0.01)


@pytest.mark.parametrize("fraction", [0.95, 0.65, 0.6, 0.5, 0.3, 0.25, 0.2])
def test_pixelate_is_pillows(fraction):
    for side in range(1, 120):
        pixels = np.random.default_rng(side).integers(0, 256, (side, 121 - side, 3), np.uint8)
        picture = Image.fromarray(pixels)
        small = in_two_passes(picture, [max(1, int(n * fraction)) for n in picture.size], Image.Resampling.BOX)
        theirs = in_two_passes(small, picture.size, Image.Resampling.BOX)
        assert np.array_equal(pixelate(pixels, None, fraction=fraction), theirs)
        theirs = small.resize(picture.size, Image.Resampling.NEAREST)
        assert np.array_equal(imagecorruptions.pixelate(pixels, None, fraction=fraction), theirs)


def test_resizing_a_tall_image_goes_along_the_rows_first():
    picture = Image.fromarray(photo(500, 200))
    assert resize_bilinear(picture, 64, 64) == in_two_passes(picture, (64, 64), Image.Resampling.BILINEAR)


@pytest.mark.parametrize(("factor", "shift"), [(0.3, 0), (5, 0.1), (20, 0.2)])
def test_saturate_and_brightness(factor, shift):
    pixels = photo(37, 53)
    pixels[0, :3] = [(0, 0, 0), (90, 90, 90), (255, 255, 255)]
    for ours, gains, shifts in [
        (colour.saturate(pixels, None, factor=factor, shift=shift), (1, factor, 1), (0, shift, 0)),
        (colour.brightness(pixels, None, shift=shift), (1, 1, 1), (0, 0, shift)),
    ]:
        theirs = 255 * color.hsv2rgb(np.clip(color.rgb2hsv(pixels) * gains + shifts, 0, 1))
        assert_within(ours, theirs - 0.5, 0.501)


def test_greyscale():
    pixels = photo(37, 53)
    assert_within(colour.greyscale(pixels, None), np.repeat(pixels @ (0.299, 0.587, 0.114), 3), 0.501)


@pytest.mark.parametrize("scale", [0.2, 0.3, 3])
def test_rescaling_a_texture(scale, cv2):
    pixels = photo(61, 83)
    theirs = cv2.resize(pixels, None, fx=scale, fy=scale)
    assert_within(weather.rescaled_window(pixels, scale, 0, 0, *theirs.shape[:2]), theirs, 1)


@pytest.mark.parametrize("size", [(68, 92), (400, 135)])
def test_enlarging_a_texture(image, size, cv2):
    size = max(size[0], image.shape[0] + 9), max(size[1], image.shape[1] + 20)
    theirs = cv2.resize(image.astype(np.float32), size[::-1], interpolation=cv2.INTER_CUBIC).clip(0, 255)
    clamped = imagecorruptions.pad_for_cubic(image)
    assert_within(imagecorruptions.enlarged_window(clamped, size, 0, 0, *size), theirs, 0.51)
    assert_within(imagecorruptions.enlarged_window(clamped, size, 7, 31, 20, 9), theirs[7:27, 31:40], 0.51)


def test_a_zoom_that_keeps_the_corner_has_scipys_blank_edges():
    blank = Counter()
    for shape, factor in [
        ((36, 35), 1.2),
        ((70, 36), 1.2),
        ((87, 160), 2.5),
        ((87, 85), 3),
        ((50, 41), 1.01),
        ((2, 3), 4.5),
    ]:
        field = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
        crops = [(size, math.ceil(size / factor)) for size in field.shape]
        whole = ndimage.zoom(field[tuple(slice((n - c) // 2, (n - c) // 2 + c) for n, c in crops)], factor, order=1)
        for kept, theirs in (("all", whole), ("corner", whole[: shape[0], : shape[1]])):
            blank.update({(kept, "row"): not theirs[-1].any(), (kept, "column"): not theirs[:, -1].any()})
            assert_within(resampling.zoom_mean(field[..., None], (factor,), keep=kept), theirs, 1e-4)
    assert min(blank.values()) > 0


def test_a_motion_blur_within_the_image_drops_its_far_taps_and_their_weight():
    weights = np.exp(-(np.arange(41) ** 2) / (2 * 15**2))
    image = np.full((30, 6, 3), 200, np.uint8)
    for degrees, kept in ((0, 6), (90, 30)):
        ours = filters.motion_filter(image, 20, 15, degrees, within_image=True, bias=0.0)
        assert np.unique(ours).tolist() == [int(200 * weights[:kept].sum() / weights.sum())]


def test_canny_and_distances_are_opencvs(grey, cv2):
    (marks, layout), theirs = edges.opencv_canny(grey[..., None].copy(), 50, 150), cv2.Canny(grey, 50, 150)
    assert np.array_equal(layout.crop(marks) == edges.EDGE, theirs > 0)
    distances = np.minimum(cv2.distanceTransform(255 - theirs, cv2.DIST_L2, 5), 20)
    assert_within(edges.edge_distances(marks, layout) / edges.DISTANCE_UNIT, distances, 1e-3)


def test_the_shading_of_water_is_opencvs(grey, cv2):
    distances = np.minimum(cv2.distanceTransform(255 - cv2.Canny(grey, 50, 150), cv2.DIST_L2, 5), 20)
    # The nudge undoes OpenCV's float error, which would drop a mean of exactly 1 to 0.
    levels = cv2.equalizeHist((cv2.blur(distances, (3, 3)) + 1e-4).astype(np.uint8))
    theirs = cv2.blur(cv2.filter2D(levels, cv2.CV_8U, np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]])), (3, 3))
    assert_within(spatter.drop_shading(grey[..., None].copy()), theirs, 0)


def test_canny_is_scikit_images(grey):
    assert np.mean((edges.skimage_canny(grey[..., None].copy())[..., 0] > 0) != feature.canny(grey / 255)) < 0.002


@pytest.mark.parametrize("quality", [7, 25, 80])
def test_jpeg_of_a_grey_image_is_pillows(grey, quality):
    Image.fromarray(grey).save(file := io.BytesIO(), "JPEG", quality=quality)
    theirs = Image.open(file)
    assert list(theirs.quantization[0]) == jpeg.quantisation_tables(quality)[0].tolist()
    ours = jpeg.jpeg_compression(grey[..., None].copy(), None, quality=quality)[..., 0]
    assert np.abs(ours - np.asarray(theirs, float)).mean() < 0.2


def test_the_sequences_affine_map_is_pillows():
    big = photo(256, 341)
    sine, cosine = math.sin(math.radians(11)) / 0.7, math.cos(math.radians(11)) / 0.7
    x, y = 341 / 2 + 0.5, 256 / 2 + 0.5
    matrix = cosine, sine, x - cosine * x - sine * y, -sine, cosine, y + sine * x - cosine * y
    theirs = Image.fromarray(big).transform((341, 256), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    assert_within(imagenet_p.affine(big, angle=11, scale=0.7), imagenet_p.crop(np.array(theirs)), 1)


def test_pessimal_noise_is_the_published_formula():
    matrix = np.random.default_rng(0).normal(size=(196, 196)).astype("<f4")
    digit, norm = photo(28, 28)[..., :1].copy(), entries("mnist")["pessimal_noise"].arguments(1)["norm"]
    noise = np.random.RandomState(7).normal(size=196) @ matrix
    noise = np.tile((noise * norm / np.linalg.norm(noise)).reshape(14, 14), (2, 2))
    ours = mnist.pessimal_noise(digit, PublishedRng(7), norm=norm, matrix=matrix.tobytes())
    assert_within(ours, 255 * np.clip(digit[..., 0] / 255 + noise, 0, 1), 0.501)


def test_to_bytes_drops_the_fraction_unless_told_to_round():
    levels = np.array([-3, 0.9, 1.5, 254.99, 300], np.float32)
    assert to_bytes(levels).tolist() == [0, 0, 1, 254, 255]
    assert to_bytes(levels, True).tolist() == [0, 1, 2, 255, 255]


def test_portable_functions():
    x = np.linspace(-30, 30, 1001)
    assert np.allclose(portable.exp(x), np.exp(x), rtol=1e-13, atol=0)
    assert np.allclose(portable.log(np.exp(x)), x, rtol=0, atol=1e-13)
    assert np.allclose([portable.sin_cos(angle) for angle in x], np.c_[np.sin(x), np.cos(x)], rtol=0, atol=1e-13)
    assert np.allclose(portable.cosines_around(28), np.cos(np.arange(28) * np.pi / 14), rtol=0, atol=1e-13)

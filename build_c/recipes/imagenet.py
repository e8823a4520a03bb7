"""The recipes of Hendrycks and Dietterich (2019): ImageNet-C, its versions for three other sizes, and ImageNet-P."""

from dataclasses import replace

from build_c.recipes.levels import IMAGENET_SCALES
from build_c.recipes.parameters import FRACTION, Choice, FloatRange, IntRange, Parameter
from build_c.recipes.preprocessing import Preprocessing, crop_and_resize, resize_256, resize_256_and_crop
from build_c.recipes.recipe import BENCHMARK, EXTRA, ON_REQUEST, Corruption, Recipe
from build_c.recipes.stylize import STYLIZE

_CITATION = """@inproceedings{hendrycks2019robustness,
  title     = {Benchmarking Neural Network Robustness to Common Corruptions and Perturbations},
  author    = {Hendrycks, Dan and Dietterich, Thomas},
  booktitle = {International Conference on Learning Representations},
  year      = {2019}
}"""

_NOISE, _LEVEL, _SMOOTHING = FloatRange(0, 10), FloatRange(-2, 2), FloatRange(0, 64)
_PHOTONS = IntRange(1, 700)  # with more, exp(−photons) underflows
_STREAK_RADIUS, _STREAK_SIGMA = IntRange(0, 128), FloatRange(0.01, 128)

_PUBLISHED = (
    Corruption(
        "gaussian_noise",
        "noise:gaussian_noise",
        {"sigma": Parameter((0.08, 0.12, 0.18, 0.26, 0.38), _NOISE)},
        family="noise",
        grainy=True,
    ),
    Corruption(
        "shot_noise",
        "noise:shot_noise",
        {"photons": Parameter((60, 25, 12, 5, 3), _PHOTONS)},
        family="noise",
        grainy=True,
    ),
    Corruption(
        "impulse_noise",
        "noise:impulse_noise",
        {"amount": Parameter((0.03, 0.06, 0.09, 0.17, 0.27), FRACTION)},
        family="noise",
        grainy=True,
    ),
    Corruption(
        "defocus_blur",
        "blur:defocus_blur",
        {
            "radius": Parameter((3, 4, 6, 8, 10), FloatRange(0, 64)),
            "alias_sigma": Parameter((0.1, 0.5, 0.5, 0.5, 0.5), FloatRange(0.01, 10)),
        },
        family="blur",
    ),
    Corruption(
        "glass_blur",
        "blur:glass_blur",
        {
            "sigma": Parameter((0.7, 0.9, 1, 1.1, 1.5), _SMOOTHING),
            "reach": Parameter((1, 2, 2, 3, 4), IntRange(1, 64)),
            "passes": Parameter((2, 1, 3, 2, 2), IntRange(0, 10)),
        },
        family="blur",
    ),
    Corruption(
        "motion_blur",
        "blur:motion_blur",
        {
            "radius": Parameter((10, 15, 15, 15, 20), _STREAK_RADIUS),
            "sigma": Parameter((3, 5, 8, 12, 15), _STREAK_SIGMA),
        },
        family="blur",
    ),
    Corruption(
        "zoom_blur",
        "blur:zoom_blur",
        {
            "step": Parameter((0.01, 0.01, 0.02, 0.02, 0.03), FloatRange(0, 0.25)),
            "layers": Parameter((12, 16, 11, 13, 11), IntRange(2, 64)),
        },
        family="blur",
    ),
    Corruption(
        "snow",
        "weather:snow",
        {
            "mean": Parameter((0.1, 0.2, 0.55, 0.55, 0.55), _LEVEL),
            "sigma": Parameter((0.3, 0.3, 0.3, 0.3, 0.3), _NOISE),
            "zoom": Parameter((3, 2, 4, 4.5, 2.5), FloatRange(1, 16)),
            "threshold": Parameter((0.5, 0.5, 0.9, 0.85, 0.85), FloatRange(0, 2)),
            "blur_radius": Parameter((10, 12, 12, 12, 12), _STREAK_RADIUS),
            "blur_sigma": Parameter((4, 4, 8, 8, 12), _STREAK_SIGMA),
            "keep": Parameter((0.8, 0.7, 0.7, 0.65, 0.55), FRACTION),
        },
        family="weather",
    ),
    Corruption(
        "frost",
        "weather:frost",
        {
            "image_weight": Parameter((1, 0.8, 0.7, 0.65, 0.6), FloatRange(0, 2)),
            "frost_weight": Parameter((0.4, 0.6, 0.7, 0.7, 0.75), FloatRange(0, 2)),
            "texture_scale": Parameter(1, FloatRange(0.05, 1)),
        },
        family="weather",
    ),
    Corruption(
        "fog",
        "fog:fog",
        {
            "strength": Parameter((1.5, 2, 2.5, 2.5, 3), FloatRange(0.001, 100)),
            "decay": Parameter((2, 2, 1.7, 1.5, 1.4), FloatRange(1, 10)),
            "map_size": Parameter(256, Choice(tuple(2**k for k in range(1, 12)))),
        },
        family="weather",
    ),
    Corruption(
        "brightness",
        "colour:brightness",
        {"shift": Parameter((0.1, 0.2, 0.3, 0.4, 0.5), FloatRange(-1, 1))},
        family="weather",
    ),
    Corruption(
        "contrast",
        "colour:contrast",
        {"factor": Parameter((0.4, 0.3, 0.2, 0.1, 0.05), FloatRange(0, 10))},
        family="digital",
    ),
    Corruption(
        "elastic_transform",
        "digital:elastic_transform",
        {
            "alpha": Parameter((2, 2, 0.05, 0.07, 0.12), FloatRange(0, 10)),
            "sigma": Parameter((0.7, 0.08, 0.01, 0.01, 0.01), FRACTION),
            "jitter": Parameter((0.1, 0.2, 0.02, 0.02, 0.02), FRACTION),
            "unit": Parameter(244, IntRange(1, 1024)),
        },
        family="digital",
        moves_pixels=True,
    ),
    Corruption(
        "pixelate",
        "digital:pixelate",
        {"fraction": Parameter((0.6, 0.5, 0.4, 0.3, 0.25), FloatRange(0.01, 1))},
        family="digital",
    ),
    Corruption(
        "jpeg_compression",
        "jpeg:jpeg_compression",
        {"quality": Parameter((25, 18, 15, 10, 7), IntRange(1, 100))},
        family="digital",
    ),
    Corruption(
        "speckle_noise",
        "noise:speckle_noise",
        {"sigma": Parameter((0.15, 0.2, 0.35, 0.45, 0.6), _NOISE)},
        group=EXTRA,
        grainy=True,
    ),
    Corruption("gaussian_blur", "blur:gaussian_blur", {"sigma": Parameter((1, 2, 3, 4, 6), _SMOOTHING)}, group=EXTRA),
    Corruption(
        "spatter",
        "spatter:spatter",
        {
            "mean": Parameter((0.65, 0.65, 0.65, 0.65, 0.67), _LEVEL),
            "sigma": Parameter((0.3, 0.3, 0.3, 0.3, 0.4), _NOISE),
            "smooth": Parameter((4, 3, 2, 1, 1), _SMOOTHING),
            "threshold": Parameter((0.69, 0.68, 0.68, 0.65, 0.65), FloatRange(0, 2)),
            "strength": Parameter((0.6, 0.6, 0.5, 1.5, 1.5), FloatRange(0, 10)),
            "kind": Parameter(("water", "water", "water", "mud", "mud"), Choice(("water", "mud"))),
        },
        group=EXTRA,
    ),
    Corruption(
        "saturate",
        "colour:saturate",
        {
            "factor": Parameter((0.3, 0.1, 2, 5, 20), FloatRange(0, 100)),
            "shift": Parameter((0, 0, 0, 0.1, 0.2), FRACTION),
        },
        group=EXTRA,
    ),
)
_CORRUPTIONS = (
    *(replace(each, scale=IMAGENET_SCALES[each.name]) for each in _PUBLISHED),
    Corruption("greyscale", "colour:greyscale", group=ON_REQUEST, severities=(1,)),
)

# The base of ImageNet-C and of the recipes that are derived from it.
COMMON = Recipe("imagenet", _CORRUPTIONS, Preprocessing("imagenet", 224, resize_256_and_crop), "jpeg", _CITATION)
IMAGENET = replace(COMMON, corruptions=(*_CORRUPTIONS, STYLIZE))

# The versions for 299, 64 and 32 pixels list only the parameters that differ.
INCEPTION = COMMON.with_parameters(
    {
        "gaussian_noise": {"sigma": (0.09, 0.13, 0.19, 0.27, 0.4)},
        "shot_noise": {"photons": (50, 20, 10, 5, 3)},
        "impulse_noise": {"amount": (0.04, 0.07, 0.1, 0.18, 0.28)},
        "defocus_blur": {"radius": (4, 5, 7, 10, 12)},
        "glass_blur": {"sigma": (0.8, 1, 1.1, 1.2, 1.6), "reach": (1, 3, 2, 4, 5), "passes": (3, 1, 4, 2, 2)},
        "motion_blur": {"radius": (12, 17, 17, 17, 22), "sigma": (4, 6, 9, 13, 16)},
        "fog": {"decay": (2, 2, 1.8, 1.6, 1.5), "map_size": 512},
        "elastic_transform": {"unit": 360},
        "pixelate": {"fraction": (0.5, 0.4, 0.3, 0.25, 0.2)},
        "jpeg_compression": {"quality": (23, 16, 13, 8, 5)},
        "speckle_noise": {"sigma": (0.16, 0.21, 0.36, 0.46, 0.61)},
        "gaussian_blur": {"sigma": (1.5, 2.5, 3.5, 4.5, 6.5)},
        "spatter": {"smooth": (4, 3.5, 3, 1.2, 1.2), "strength": (0.9, 0.9, 0.8, 1.8, 1.8)},
    },
    name="inception",
    preprocessing=Preprocessing("inception", 299, crop_and_resize),
)
TINY = COMMON.with_parameters(
    {
        "gaussian_noise": {"sigma": (0.04, 0.08, 0.12, 0.15, 0.18)},
        "shot_noise": {"photons": (250, 100, 50, 30, 15)},
        "impulse_noise": {"amount": (0.01, 0.02, 0.05, 0.08, 0.14)},
        "defocus_blur": {"radius": (0.5, 1, 1.5, 2.5, 3), "alias_sigma": (0.6, 0.1, 0.1, 0.01, 0.1)},
        "glass_blur": {"sigma": (0.1, 0.5, 0.6, 0.7, 0.9), "reach": (1, 1, 1, 2, 2), "passes": (1, 1, 2, 1, 2)},
        "motion_blur": {"radius": (10, 10, 10, 10, 12), "sigma": (1, 1.5, 2, 2.5, 3)},
        "zoom_blur": {"step": (0.01, 0.01, 0.01, 0.01, 0.01), "layers": (7, 12, 16, 21, 26)},
        "snow": {
            "mean": (0.1, 0.1, 0.15, 0.25, 0.3),
            "sigma": (0.2, 0.2, 0.3, 0.3, 0.3),
            "zoom": (1, 1, 1.75, 2.25, 1.25),
            "threshold": (0.6, 0.5, 0.55, 0.6, 0.65),
            "blur_radius": (8, 10, 10, 12, 14),
            "blur_sigma": (3, 4, 4, 6, 12),
            "keep": (0.8, 0.8, 0.7, 0.65, 0.6),
        },
        "frost": {
            "image_weight": (1, 0.9, 0.8, 0.75, 0.7),
            "frost_weight": (0.3, 0.4, 0.45, 0.5, 0.55),
            "texture_scale": 0.3,
        },
        "fog": {"strength": (0.4, 0.7, 1, 1.5, 2), "decay": (3, 3, 2.5, 2, 1.75), "map_size": 64},
        "elastic_transform": {
            "alpha": (0, 0.05, 0.1, 0.1, 0.16),
            "sigma": (0, 0.3, 0.08, 0.03, 0.03),
            "jitter": (0.08, 0.06, 0.06, 0.03, 0.02),
            "unit": 64,
        },
        "pixelate": {"fraction": (0.9, 0.8, 0.7, 0.6, 0.5)},
        "jpeg_compression": {"quality": (65, 58, 50, 40, 25)},
        "speckle_noise": {"sigma": (0.15, 0.2, 0.25, 0.3, 0.35)},
        "gaussian_blur": {"sigma": (0.5, 0.75, 1, 1.25, 1.5)},
        "spatter": {
            "mean": (0.62, 0.65, 0.65, 0.65, 0.65),
            "sigma": (0.1, 0.1, 0.3, 0.1, 0.1),
            "smooth": (0.7, 0.8, 1, 0.7, 0.5),
            "threshold": (0.7, 0.7, 0.69, 0.68, 0.67),
            "strength": (0.6, 0.6, 0.6, 0.6, 0.6),
        },
        "saturate": {"factor": (0.3, 0.1, 2, 5, 30)},
    },
    name="tiny",
    preprocessing=Preprocessing("tiny", 64),
)
CIFAR = COMMON.with_parameters(
    {
        "gaussian_noise": {"sigma": (0.04, 0.06, 0.08, 0.09, 0.1)},
        "shot_noise": {"photons": (500, 250, 100, 75, 50)},
        "impulse_noise": {"amount": (0.01, 0.02, 0.03, 0.05, 0.07)},
        "defocus_blur": {"radius": (0.3, 0.4, 0.5, 1, 1.5), "alias_sigma": (0.4, 0.5, 0.6, 0.2, 0.1)},
        "glass_blur": {"sigma": (0.05, 0.25, 0.4, 0.25, 0.4), "reach": (1, 1, 1, 1, 1), "passes": (1, 1, 1, 2, 2)},
        "motion_blur": {"radius": (6, 6, 6, 8, 9), "sigma": (1, 1.5, 2, 2, 2.5)},
        "zoom_blur": {"step": (0.01, 0.01, 0.01, 0.01, 0.01), "layers": (7, 12, 16, 21, 26)},
        "snow": {
            "mean": (0.1, 0.1, 0.15, 0.25, 0.3),
            "sigma": (0.2, 0.2, 0.3, 0.3, 0.3),
            "zoom": (1, 1, 1.75, 2.25, 1.25),
            "threshold": (0.6, 0.5, 0.55, 0.6, 0.65),
            "blur_radius": (8, 10, 10, 12, 14),
            "blur_sigma": (3, 4, 4, 6, 12),
            "keep": (0.95, 0.9, 0.9, 0.85, 0.8),
        },
        "frost": {
            "image_weight": (1, 1, 0.9, 0.85, 0.75),
            "frost_weight": (0.2, 0.3, 0.4, 0.4, 0.45),
            "texture_scale": 0.2,
        },
        "fog": {"strength": (0.2, 0.5, 0.75, 1, 1.5), "decay": (3, 3, 2.5, 2, 1.75), "map_size": 32},
        "brightness": {"shift": (0.05, 0.1, 0.15, 0.2, 0.3)},
        "contrast": {"factor": (0.75, 0.5, 0.4, 0.3, 0.15)},
        "elastic_transform": {
            "alpha": (0, 0.05, 0.08, 0.1, 0.1),
            "sigma": (0, 0.2, 0.06, 0.04, 0.03),
            "jitter": (0.08, 0.07, 0.06, 0.05, 0.03),
            "unit": 32,
        },
        "pixelate": {"fraction": (0.95, 0.9, 0.85, 0.75, 0.65)},
        "jpeg_compression": {"quality": (80, 65, 58, 50, 40)},
        "speckle_noise": {"sigma": (0.06, 0.1, 0.12, 0.16, 0.2)},
        "gaussian_blur": {"sigma": (0.4, 0.6, 0.7, 0.8, 1)},
        "spatter": {
            "mean": (0.62, 0.65, 0.65, 0.65, 0.65),
            "sigma": (0.1, 0.1, 0.3, 0.1, 0.1),
            "smooth": (0.7, 0.8, 1, 0.7, 0.5),
            "threshold": (0.7, 0.7, 0.69, 0.69, 0.68),
            "strength": (0.5, 0.5, 0.5, 0.6, 0.6),
        },
        "saturate": {"factor": (0.3, 0.1, 1.5, 2, 2.5)},
    },
    name="cifar",
    preprocessing=Preprocessing("cifar", 32),
    storage="png",
)


def _sequence(name: str, group: str = BENCHMARK, frames: int = 31) -> Corruption:
    """Declare a sequence of ImageNet-P in which each frame is a small step from the frame before."""
    family = IMAGENET.by_name[name].family if name in IMAGENET.by_name else None
    return Corruption(name, f"imagenet_p:{name}", {}, group, family, severities=(1,), frames=frames)


def _noise_sequence(name: str, group: str = BENCHMARK) -> Corruption:
    """Declare a sequence of ImageNet-P with new noise in each frame. Its three difficulties are the severities."""
    return replace(_sequence(name, group), parameters={"difficulty": (1, 2, 3)}, severities=(1, 2, 3), fresh_noise=True)


IMAGENET_P = Recipe(
    "imagenet-p",
    (
        *map(_noise_sequence, ("gaussian_noise", "shot_noise")),
        *map(_sequence, ("motion_blur", "zoom_blur", "snow", "brightness")),
        _sequence("translate", frames=41),
        *map(_sequence, ("rotate", "tilt", "scale")),
        _noise_sequence("speckle_noise", EXTRA),
        *(_sequence(name, EXTRA) for name in ("gaussian_blur", "spatter", "shear")),
    ),
    Preprocessing("imagenet-p", 224, resize_256),
    "jpeg",
    _CITATION,
    clean="imagenet_p:crop",
    in_families=False,
    score_note="ImageNet-P was released as H.264 video, so published scores differ a little from those of a build.",
)

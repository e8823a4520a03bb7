"""ImageNet-C's recipe (Hendrycks and Dietterich 2019). Its relatives start from `COMMON`."""

from dataclasses import replace

from build_c.recipes import citations
from build_c.recipes.limits import SHARE, Between, OneOf, Parameter, Whole
from build_c.recipes.paintings import PAINTINGS
from build_c.recipes.preparation import Preparation, centre_of_256
from build_c.recipes.recipe import EXTRA, ON_REQUEST, Corruption, Recipe
from build_c.recipes.style_weights import STYLE_WEIGHTS

_NOISE, _LEVEL, _SMOOTHING = Between(0, 10), Between(-2, 2), Between(0, 64)
_PHOTONS = Whole(1, 700)  # beyond that, exp(−photons) underflows
_STREAK_RADIUS, _STREAK_SIGMA = Whole(0, 128), Between(0.01, 128)

_CORRUPTIONS = (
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
        {"amount": Parameter((0.03, 0.06, 0.09, 0.17, 0.27), SHARE)},
        family="noise",
        grainy=True,
    ),
    Corruption(
        "defocus_blur",
        "blur:defocus_blur",
        {
            "radius": Parameter((3, 4, 6, 8, 10), Between(0, 64)),
            "alias_sigma": Parameter((0.1, 0.5, 0.5, 0.5, 0.5), Between(0.01, 10)),
        },
        family="blur",
    ),
    Corruption(
        "glass_blur",
        "blur:glass_blur",
        {
            "sigma": Parameter((0.7, 0.9, 1, 1.1, 1.5), _SMOOTHING),
            "reach": Parameter((1, 2, 2, 3, 4), Whole(1, 64)),
            "passes": Parameter((2, 1, 3, 2, 2), Whole(0, 10)),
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
            "step": Parameter((0.01, 0.01, 0.02, 0.02, 0.03), Between(0, 0.25)),
            "layers": Parameter((12, 16, 11, 13, 11), Whole(2, 64)),
        },
        family="blur",
    ),
    Corruption(
        "snow",
        "weather:snow",
        {
            "mean": Parameter((0.1, 0.2, 0.55, 0.55, 0.55), _LEVEL),
            "sigma": Parameter((0.3, 0.3, 0.3, 0.3, 0.3), _NOISE),
            "zoom": Parameter((3, 2, 4, 4.5, 2.5), Between(1, 16)),
            "threshold": Parameter((0.5, 0.5, 0.9, 0.85, 0.85), Between(0, 2)),
            "blur_radius": Parameter((10, 12, 12, 12, 12), _STREAK_RADIUS),
            "blur_sigma": Parameter((4, 4, 8, 8, 12), _STREAK_SIGMA),
            "keep": Parameter((0.8, 0.7, 0.7, 0.65, 0.55), SHARE),
        },
        family="weather",
    ),
    Corruption(
        "frost",
        "weather:frost",
        {
            "image_weight": Parameter((1, 0.8, 0.7, 0.65, 0.6), Between(0, 2)),
            "frost_weight": Parameter((0.4, 0.6, 0.7, 0.7, 0.75), Between(0, 2)),
            "texture_scale": Parameter(1, Between(0.05, 1)),
        },
        family="weather",
    ),
    Corruption(
        "fog",
        "weather:fog",
        {
            "strength": Parameter((1.5, 2, 2.5, 2.5, 3), Between(0.001, 100)),
            "decay": Parameter((2, 2, 1.7, 1.5, 1.4), Between(1, 10)),
            "map_size": Parameter(256, OneOf(tuple(2**k for k in range(1, 12)))),
        },
        family="weather",
    ),
    Corruption(
        "brightness",
        "tones:brightness",
        {"shift": Parameter((0.1, 0.2, 0.3, 0.4, 0.5), Between(-1, 1))},
        family="weather",
    ),
    Corruption(
        "contrast",
        "tones:contrast",
        {"factor": Parameter((0.4, 0.3, 0.2, 0.1, 0.05), Between(0, 10))},
        family="digital",
    ),
    Corruption(
        "elastic_transform",
        "elastic:elastic_transform",
        {
            "alpha": Parameter((2, 2, 0.05, 0.07, 0.12), Between(0, 10)),
            "sigma": Parameter((0.7, 0.08, 0.01, 0.01, 0.01), SHARE),
            "jitter": Parameter((0.1, 0.2, 0.02, 0.02, 0.02), SHARE),
            "unit": Parameter(244, Whole(1, 1024)),
        },
        family="digital",
        moves_pixels=True,
    ),
    Corruption(
        "pixelate",
        "pixelate:pixelate",
        {"fraction": Parameter((0.6, 0.5, 0.4, 0.3, 0.25), Between(0.01, 1))},
        family="digital",
    ),
    Corruption(
        "jpeg_compression",
        "jpeg:jpeg_compression",
        {"quality": Parameter((25, 18, 15, 10, 7), Whole(1, 100))},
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
            "threshold": Parameter((0.69, 0.68, 0.68, 0.65, 0.65), Between(0, 2)),
            "strength": Parameter((0.6, 0.6, 0.5, 1.5, 1.5), Between(0, 10)),
            "kind": Parameter(("water", "water", "water", "mud", "mud"), OneOf(("water", "mud"))),
        },
        group=EXTRA,
    ),
    Corruption(
        "saturate",
        "tones:saturate",
        {"factor": Parameter((0.3, 0.1, 2, 5, 20), Between(0, 100)), "shift": Parameter((0, 0, 0, 0.1, 0.2), SHARE)},
        group=EXTRA,
    ),
    Corruption("greyscale", "tones:greyscale", group=ON_REQUEST, severities=(1,)),
)

COMMON = Recipe("imagenet", _CORRUPTIONS, Preparation("imagenet", 224, centre_of_256), "jpeg", citations.IMAGENET_C)
# Stylized ImageNet (Geirhos et al. 2019) prepares its images in the same way.
_STYLIZE = Corruption(
    "stylize",
    "stylize:stylize",
    group=ON_REQUEST,
    severities=(1,),
    needs=(STYLE_WEIGHTS, PAINTINGS),
    portable=False,
    lossless=True,
    own_paper=("Stylized ImageNet", citations.STYLIZED),
)
IMAGENET = replace(COMMON, corruptions=(*_CORRUPTIONS, _STYLIZE))

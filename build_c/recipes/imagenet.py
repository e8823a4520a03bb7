"""ImageNet-C's recipe (Hendrycks and Dietterich 2019). Its relatives start from `COMMON`."""

from dataclasses import replace

from build_c.recipes import citations
from build_c.recipes.limits import SHARE, Between, OneOf, Whole
from build_c.recipes.paintings import PAINTINGS
from build_c.recipes.preparation import Preparation, centre_of_256
from build_c.recipes.recipe import EXTRA, ON_REQUEST, Corruption, Recipe
from build_c.recipes.style_weights import STYLE_WEIGHTS

_NOISE, _LEVEL, _SMOOTHING = Between(0, 10), Between(-2, 2), Between(0, 64)
_STREAK_RADIUS, _STREAK_SIGMA = Whole(0, 128), Between(0.01, 128)

_CORRUPTIONS = (
    Corruption(
        "gaussian_noise",
        "noise:gaussian_noise",
        {"sigma": (0.08, 0.12, 0.18, 0.26, 0.38)},
        {"sigma": _NOISE},
        family="noise",
        grainy=True,
    ),
    Corruption(
        "shot_noise",
        "noise:shot_noise",
        {"photons": (60, 25, 12, 5, 3)},
        {"photons": Whole(1, 700)},  # beyond that, exp(−photons) underflows
        family="noise",
        grainy=True,
    ),
    Corruption(
        "impulse_noise",
        "noise:impulse_noise",
        {"amount": (0.03, 0.06, 0.09, 0.17, 0.27)},
        {"amount": SHARE},
        family="noise",
        grainy=True,
    ),
    Corruption(
        "defocus_blur",
        "blur:defocus_blur",
        {"radius": (3, 4, 6, 8, 10), "alias_sigma": (0.1, 0.5, 0.5, 0.5, 0.5)},
        {"radius": Between(0, 64), "alias_sigma": Between(0.01, 10)},
        family="blur",
    ),
    Corruption(
        "glass_blur",
        "blur:glass_blur",
        {"sigma": (0.7, 0.9, 1, 1.1, 1.5), "reach": (1, 2, 2, 3, 4), "passes": (2, 1, 3, 2, 2)},
        {"sigma": _SMOOTHING, "reach": Whole(1, 64), "passes": Whole(0, 10)},
        family="blur",
    ),
    Corruption(
        "motion_blur",
        "blur:motion_blur",
        {"radius": (10, 15, 15, 15, 20), "sigma": (3, 5, 8, 12, 15)},
        {"radius": _STREAK_RADIUS, "sigma": _STREAK_SIGMA},
        family="blur",
    ),
    Corruption(
        "zoom_blur",
        "blur:zoom_blur",
        {"step": (0.01, 0.01, 0.02, 0.02, 0.03), "layers": (12, 16, 11, 13, 11)},
        {"step": Between(0, 0.25), "layers": Whole(2, 64)},
        family="blur",
    ),
    Corruption(
        "snow",
        "weather:snow",
        {
            "mean": (0.1, 0.2, 0.55, 0.55, 0.55),
            "sigma": (0.3, 0.3, 0.3, 0.3, 0.3),
            "zoom": (3, 2, 4, 4.5, 2.5),
            "threshold": (0.5, 0.5, 0.9, 0.85, 0.85),
            "blur_radius": (10, 12, 12, 12, 12),
            "blur_sigma": (4, 4, 8, 8, 12),
            "keep": (0.8, 0.7, 0.7, 0.65, 0.55),
        },
        {
            "mean": _LEVEL,
            "sigma": _NOISE,
            "zoom": Between(1, 16),
            "threshold": Between(0, 2),
            "blur_radius": _STREAK_RADIUS,
            "blur_sigma": _STREAK_SIGMA,
            "keep": SHARE,
        },
        family="weather",
    ),
    Corruption(
        "frost",
        "weather:frost",
        {"image_weight": (1, 0.8, 0.7, 0.65, 0.6), "frost_weight": (0.4, 0.6, 0.7, 0.7, 0.75), "texture_scale": 1},
        {"image_weight": Between(0, 2), "frost_weight": Between(0, 2), "texture_scale": Between(0.05, 1)},
        family="weather",
    ),
    Corruption(
        "fog",
        "weather:fog",
        {"strength": (1.5, 2, 2.5, 2.5, 3), "decay": (2, 2, 1.7, 1.5, 1.4), "map_size": 256},
        {
            "strength": Between(0.001, 100),
            "decay": Between(1, 10),
            "map_size": OneOf(tuple(2**k for k in range(1, 12))),
        },
        family="weather",
    ),
    Corruption(
        "brightness",
        "tones:brightness",
        {"shift": (0.1, 0.2, 0.3, 0.4, 0.5)},
        {"shift": Between(-1, 1)},
        family="weather",
    ),
    Corruption(
        "contrast",
        "tones:contrast",
        {"factor": (0.4, 0.3, 0.2, 0.1, 0.05)},
        {"factor": Between(0, 10)},
        family="digital",
    ),
    Corruption(
        "elastic_transform",
        "elastic:elastic_transform",
        {
            "alpha": (2, 2, 0.05, 0.07, 0.12),
            "sigma": (0.7, 0.08, 0.01, 0.01, 0.01),
            "jitter": (0.1, 0.2, 0.02, 0.02, 0.02),
            "unit": 244,
        },
        {"alpha": Between(0, 10), "sigma": SHARE, "jitter": SHARE, "unit": Whole(1, 1024)},
        family="digital",
        moves_pixels=True,
    ),
    Corruption(
        "pixelate",
        "pixelate:pixelate",
        {"fraction": (0.6, 0.5, 0.4, 0.3, 0.25)},
        {"fraction": Between(0.01, 1)},
        family="digital",
    ),
    Corruption(
        "jpeg_compression",
        "jpeg:jpeg_compression",
        {"quality": (25, 18, 15, 10, 7)},
        {"quality": Whole(1, 100)},
        family="digital",
    ),
    Corruption(
        "speckle_noise",
        "noise:speckle_noise",
        {"sigma": (0.15, 0.2, 0.35, 0.45, 0.6)},
        {"sigma": _NOISE},
        group=EXTRA,
        grainy=True,
    ),
    Corruption("gaussian_blur", "blur:gaussian_blur", {"sigma": (1, 2, 3, 4, 6)}, {"sigma": _SMOOTHING}, group=EXTRA),
    Corruption(
        "spatter",
        "spatter:spatter",
        {
            "mean": (0.65, 0.65, 0.65, 0.65, 0.67),
            "sigma": (0.3, 0.3, 0.3, 0.3, 0.4),
            "smooth": (4, 3, 2, 1, 1),
            "threshold": (0.69, 0.68, 0.68, 0.65, 0.65),
            "strength": (0.6, 0.6, 0.5, 1.5, 1.5),
            "kind": ("water", "water", "water", "mud", "mud"),
        },
        {
            "mean": _LEVEL,
            "sigma": _NOISE,
            "smooth": _SMOOTHING,
            "threshold": Between(0, 2),
            "strength": Between(0, 10),
            "kind": OneOf(("water", "mud")),
        },
        group=EXTRA,
    ),
    Corruption(
        "saturate",
        "tones:saturate",
        {"factor": (0.3, 0.1, 2, 5, 20), "shift": (0, 0, 0, 0.1, 0.2)},
        {"factor": Between(0, 100), "shift": SHARE},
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

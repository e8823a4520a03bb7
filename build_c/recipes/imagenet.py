"""ImageNet-C's recipe (Hendrycks and Dietterich 2019). Its relatives inherit every corruption declared here."""

from build_c.recipes import citations
from build_c.recipes.preparation import Preparation, centre_of_256
from build_c.recipes.recipe import EXTRA, ON_REQUEST, Corruption, Recipe

_CORRUPTIONS = (
    Corruption(
        "gaussian_noise", "noise:gaussian_noise", {"sigma": (0.08, 0.12, 0.18, 0.26, 0.38)}, family="noise", grainy=True
    ),
    Corruption("shot_noise", "noise:shot_noise", {"photons": (60, 25, 12, 5, 3)}, family="noise", grainy=True),
    Corruption(
        "impulse_noise", "noise:impulse_noise", {"amount": (0.03, 0.06, 0.09, 0.17, 0.27)}, family="noise", grainy=True
    ),
    Corruption(
        "defocus_blur",
        "blur:defocus_blur",
        {"radius": (3, 4, 6, 8, 10), "alias_sigma": (0.1, 0.5, 0.5, 0.5, 0.5)},
        family="blur",
    ),
    Corruption(
        "glass_blur",
        "blur:glass_blur",
        {"sigma": (0.7, 0.9, 1, 1.1, 1.5), "reach": (1, 2, 2, 3, 4), "passes": (2, 1, 3, 2, 2)},
        family="blur",
    ),
    Corruption(
        "motion_blur", "blur:motion_blur", {"radius": (10, 15, 15, 15, 20), "sigma": (3, 5, 8, 12, 15)}, family="blur"
    ),
    Corruption(
        "zoom_blur",
        "blur:zoom_blur",
        {"step": (0.01, 0.01, 0.02, 0.02, 0.03), "layers": (12, 16, 11, 13, 11)},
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
        family="weather",
    ),
    Corruption(
        "frost",
        "weather:frost",
        {"image_weight": (1, 0.8, 0.7, 0.65, 0.6), "frost_weight": (0.4, 0.6, 0.7, 0.7, 0.75), "texture_scale": 1},
        family="weather",
    ),
    Corruption(
        "fog",
        "weather:fog",
        {"strength": (1.5, 2, 2.5, 2.5, 3), "decay": (2, 2, 1.7, 1.5, 1.4), "map_size": 256},
        family="weather",
    ),
    Corruption("brightness", "tones:brightness", {"shift": (0.1, 0.2, 0.3, 0.4, 0.5)}, family="weather"),
    Corruption("contrast", "tones:contrast", {"factor": (0.4, 0.3, 0.2, 0.1, 0.05)}, family="digital"),
    Corruption(
        "elastic_transform",
        "elastic:elastic_transform",
        {
            "alpha": (2, 2, 0.05, 0.07, 0.12),
            "sigma": (0.7, 0.08, 0.01, 0.01, 0.01),
            "jitter": (0.1, 0.2, 0.02, 0.02, 0.02),
            "unit": 244,
        },
        family="digital",
        moves_pixels=True,
    ),
    Corruption("pixelate", "pixelate:pixelate", {"fraction": (0.6, 0.5, 0.4, 0.3, 0.25)}, family="digital"),
    Corruption("jpeg_compression", "jpeg:jpeg_compression", {"quality": (25, 18, 15, 10, 7)}, family="digital"),
    Corruption(
        "speckle_noise", "noise:speckle_noise", {"sigma": (0.15, 0.2, 0.35, 0.45, 0.6)}, group=EXTRA, grainy=True
    ),
    Corruption("gaussian_blur", "blur:gaussian_blur", {"sigma": (1, 2, 3, 4, 6)}, group=EXTRA),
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
        group=EXTRA,
    ),
    Corruption(
        "saturate", "tones:saturate", {"factor": (0.3, 0.1, 2, 5, 20), "shift": (0, 0, 0, 0.1, 0.2)}, group=EXTRA
    ),
    Corruption("greyscale", "tones:greyscale", group=ON_REQUEST, severities=(1,)),
)

IMAGENET = Recipe("imagenet", _CORRUPTIONS, Preparation("imagenet", 224, centre_of_256), "jpeg", citations.IMAGENET_C)

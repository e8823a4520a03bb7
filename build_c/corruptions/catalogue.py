"""What each recipe offers: its corruptions, their families, severities and parameters."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from build_c.errors import unknown_name

SEVERITIES = (1, 2, 3, 4, 5)
MAX_SIDE = 16_384  # fog needs a square map that covers the image: 2 GB of memory at this size
SEQUENCE_RECIPE = "imagenet-p"
IMAGE_RECIPES = ("imagenet", "inception", "tiny", "cifar", "mnist")

FAMILIES = {
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "weather": ("snow", "frost", "fog", "brightness"),
    "digital": ("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
}
BENCHMARK = tuple(name for family in FAMILIES.values() for name in family)
EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "saturate")

# MNIST-C publishes each corruption at one severity; None marks those that have only one level.
_MNIST_BENCHMARK = {
    "shot_noise": 5, "impulse_noise": 4, "glass_blur": 1, "motion_blur": 1, "shear": 2, "scale": 3,
    "rotate": 2, "brightness": 5, "translate": 3, "stripe": None, "fog": 5, "spatter": 4,
    "dotted_line": None, "zigzag": None, "canny_edges": None,
}  # fmt: skip
_MNIST_EXTRA = {
    "gaussian_noise": 5, "speckle_noise": 5, "pessimal_noise": None, "gaussian_blur": 2, "defocus_blur": 1,
    "zoom_blur": 5, "frost": 5, "snow": 5, "contrast": 4, "saturate": 5, "jpeg_compression": 5,
    "pixelate": 3, "elastic_transform": 1, "quantize": 5, "line": None, "inverse": None,
}  # fmt: skip
_SEQUENCE_BENCHMARK = (
    "gaussian_noise", "shot_noise", "motion_blur", "zoom_blur", "snow",
    "brightness", "translate", "rotate", "tilt", "scale",
)  # fmt: skip
_SEQUENCE_EXTRA = ("speckle_noise", "gaussian_blur", "spatter", "shear")


@dataclass(frozen=True)
class Entry:
    """One corruption of a recipe. `group` is benchmark, extra or on request (outside `all`)."""

    group: str
    family: str | None
    severities: tuple[int, ...]
    default_severities: tuple[int, ...]


@cache
def entries(recipe: str) -> dict[str, Entry]:
    """A recipe's corruptions, in the order of the published tables."""
    found: dict[str, Entry] = {}

    def add(name: str, group: str, severities: tuple[int, ...], default: int | None = None) -> None:
        family = next((family for family, names in FAMILIES.items() if name in names), None)
        found[name] = Entry(group, family, severities, (default,) if default else severities)

    if recipe == "mnist":
        for group, published in (("benchmark", _MNIST_BENCHMARK), ("extra", _MNIST_EXTRA)):
            for name, severity in published.items():
                add(name, group, SEVERITIES if severity else (1,), severity)
    elif recipe == SEQUENCE_RECIPE:
        for group, names in (("benchmark", _SEQUENCE_BENCHMARK), ("extra", _SEQUENCE_EXTRA)):
            for name in names:
                add(name, group, (1, 2, 3) if name.endswith("_noise") else (1,))
    elif recipe in IMAGE_RECIPES:
        for name in BENCHMARK + EXTRA:
            add(name, "benchmark" if name in BENCHMARK else "extra", SEVERITIES)
        add("greyscale", "on request", (1,))
    else:
        raise unknown_name("recipe", recipe, (*IMAGE_RECIPES, SEQUENCE_RECIPE))
    return found


def frame_count(perturbation: str) -> int:
    """The length of an ImageNet-P sequence."""
    return 41 if perturbation == "translate" else 31


@cache
def _recipes() -> dict[str, dict[str, Any]]:
    recipes: dict[str, dict[str, Any]] = json.loads((files(__package__) / "recipes.json").read_bytes())
    return recipes


def parameters(recipe: str, name: str, severity: int) -> dict[str, Any]:
    """The named parameters of one corruption at one severity."""
    table = _recipes()[recipe].get(name, {})
    return {key: value[severity - 1] if isinstance(value, list) else value for key, value in table.items()}

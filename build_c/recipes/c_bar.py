"""ImageNet-C-bar and CIFAR-10-C-bar (Mintun, Kirillov and Xie 2021): ten corruptions each that ImageNet-C lacks.

The names keep their published spelling. Each severity is a `level` on the generator's scale of 0 to 10.
"""

from dataclasses import replace

from build_c.recipes.imagenet import CIFAR, IMAGENET
from build_c.recipes.levels import Scale
from build_c.recipes.parameters import FloatRange, IntRange, Parameter
from build_c.recipes.recipe import Corruption, Recipe

_CITATION = """@inproceedings{mintun2021interaction,
  title     = {On Interaction Between Augmentations and Corruptions in Natural Corruption Robustness},
  author    = {Mintun, Eric and Kirillov, Alexander and Xie, Saining},
  booktitle = {Advances in Neural Information Processing Systems},
  year      = {2021}
}"""

_CORRUPTIONS = (  # in the order of the paper's tables
    Corruption("blue_noise_sample", "c_bar.noise:blue_noise_sample", column="BSmpl", grainy=True),
    Corruption("plasma_noise", "c_bar.overlays:plasma_noise", column="Plsm"),
    Corruption("checkerboard_cutout", "c_bar.overlays:checkerboard_cutout", column="Ckbd"),
    Corruption("cocentric_sine_waves", "c_bar.overlays:cocentric_sine_waves", column="CSin", grainy=True),
    Corruption("single_frequency_greyscale", "c_bar.overlays:single_frequency_greyscale", column="SFrq", grainy=True),
    Corruption("brownish_noise", "c_bar.noise:brownish_noise", column="Brwn"),
    Corruption("perlin_noise", "c_bar.noise:perlin_noise", column="Prln"),
    Corruption("sparkles", "c_bar.overlays:sparkles", column="Sprk"),
    Corruption("inverse_sparkles", "c_bar.overlays:inverse_sparkles", column="ISprk"),
    Corruption("caustic_refraction", "c_bar.warps:caustic_refraction", column="Rfrac", moves_pixels=True),
    Corruption("circular_motion_blur", "c_bar.splines:circular_motion_blur", column="CBlur"),
    Corruption("lines", "c_bar.overlays:lines", column="Line"),
    Corruption(
        "pinch_and_twirl",
        "c_bar.warps:pinch_and_twirl",
        {"cells": Parameter(3, IntRange(1, 64))},
        column="P&T",
        moves_pixels=True,
    ),
    Corruption("ripple", "c_bar.warps:ripple", column="Rppl", moves_pixels=True),
    Corruption(
        "transverse_chromatic_abberation",
        "c_bar.splines:transverse_chromatic_abberation",
        column="TCA",
        moves_pixels=True,
    ),
)


def _recipe(name: str, base: Recipe, levels: dict[str, tuple[float, ...]]) -> Recipe:
    """Make a recipe from the corruptions in `levels`. It resizes and stores images as `base` does."""
    corruptions = tuple(
        replace(
            each,
            parameters={"level": Parameter(levels[each.name], FloatRange(0, 20)), **each.parameters},
            scale=Scale({"level": {0: 0, 10: 10}}),
        )
        for each in _CORRUPTIONS
        if each.name in levels
    )
    return Recipe(name, corruptions, base.preprocessing, base.storage, _CITATION, in_families=False, has_mce=False)


IMAGENET_C_BAR = _recipe(
    "imagenet-c-bar",
    IMAGENET,
    {
        "blue_noise_sample": (0.8, 1.6, 2.4, 4, 5.6),
        "plasma_noise": (4.75, 7, 8.5, 9.25, 10),
        "checkerboard_cutout": (2, 3, 4, 5, 6),
        "cocentric_sine_waves": (3, 5, 8, 9, 10),
        "single_frequency_greyscale": (1, 1.5, 2, 4.5, 5),
        "brownish_noise": (1, 2, 3, 4, 5),
        "perlin_noise": (4.6, 5.2, 5.8, 7.6, 8.8),
        "sparkles": (1, 2, 3, 5, 6),
        "inverse_sparkles": (1, 2, 4, 9, 10),
        "caustic_refraction": (2.35, 3.2, 4.9, 6.6, 9.15),
    },
)
CIFAR_C_BAR = _recipe(
    "cifar-c-bar",
    CIFAR,
    {
        "blue_noise_sample": (0.7, 1.4, 2.1, 3.5, 4.2),
        "checkerboard_cutout": (1, 2, 3, 4, 5),
        "brownish_noise": (2.5, 4, 5.5, 6.5, 7),
        "sparkles": (0.7, 3.5, 5.6, 6.3, 7),
        "inverse_sparkles": (1, 1.5, 2.5, 4.5, 5),
        "circular_motion_blur": (2.8, 3.6, 4.4, 5.2, 6),
        "lines": (0.5, 1, 1.5, 2, 2.5),
        "pinch_and_twirl": (5.5, 6, 6.5, 8.5, 10),
        "ripple": (5.5, 6, 6.5, 7.5, 8),
        "transverse_chromatic_abberation": (1, 2, 5, 9, 10),
    },
)

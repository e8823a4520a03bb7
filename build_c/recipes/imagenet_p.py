"""ImageNet-P's recipe (Hendrycks and Dietterich 2019): a sample is a sequence of slightly different frames."""

from dataclasses import replace

from build_c.recipes import citations
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.preparation import Preparation, to_short_side_256
from build_c.recipes.recipe import BENCHMARK, EXTRA, Corruption, Recipe


def _motion(name: str, group: str = BENCHMARK, frames: int = 31) -> Corruption:
    family = IMAGENET.by_name[name].family if name in IMAGENET.by_name else None
    return Corruption(name, f"sequences:{name}", {}, group, family, severities=(1,), frames=frames)


def _noise(name: str, group: str = BENCHMARK) -> Corruption:
    """Its three difficulties are severities."""
    return replace(_motion(name, group), parameters={"difficulty": (1, 2, 3)}, severities=(1, 2, 3), fresh_noise=True)


IMAGENET_P = Recipe(
    "imagenet-p",
    (
        *map(_noise, ("gaussian_noise", "shot_noise")),
        *map(_motion, ("motion_blur", "zoom_blur", "snow", "brightness")),
        _motion("translate", frames=41),
        *map(_motion, ("rotate", "tilt", "scale")),
        _noise("speckle_noise", EXTRA),
        *(_motion(name, EXTRA) for name in ("gaussian_blur", "spatter", "shear")),
    ),
    Preparation("imagenet-p", 224, to_short_side_256),
    "jpeg",
    citations.IMAGENET_C,
    clean="sequences:crop",
    in_families=False,
    score_note="ImageNet-P was released as H.264 video, so published figures differ a little from those of a build.",
)

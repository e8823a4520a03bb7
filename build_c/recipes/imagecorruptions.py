"""The recipe of COCO-C, Pascal-C and Cityscapes-C (Michaelis et al. 2019): `imagecorruptions` 1.1.2, at any size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from build_c.recipes import citations
from build_c.recipes.imagenet import COMMON
from build_c.recipes.limits import Between, Parameter
from build_c.recipes.recipe import Kernel, Pixels, Recipe, kernel_function


def _without(name: str, dropped: str) -> dict[str, Any]:
    return {key: value for key, value in COMMON.by_name[name].parameters.items() if key != dropped}


# How seven corruptions differ from ImageNet-C's.
_CHANGES: dict[str, dict[str, Any]] = {
    "motion_blur": {"kernel": "detection:motion_blur"},
    "zoom_blur": {"kernel": "detection:zoom_blur"},
    "snow": {"kernel": "detection:snow"},
    "frost": {"kernel": "detection:frost", "parameters": _without("frost", "texture_scale")},
    "fog": {"parameters": _without("fog", "map_size"), "fixed": {"map_size": 1}},
    "elastic_transform": {
        "kernel": "detection:elastic_transform",
        "parameters": {"alpha": Parameter((12.5, 16.25, 21.25, 25, 30), Between(0, 250))},
        "moves_pixels": False,
    },
    "pixelate": {"kernel": "detection:pixelate"},
}

IMAGECORRUPTIONS = Recipe(
    "imagecorruptions",
    tuple(replace(each, **_CHANGES.get(each.name, {})) for each in COMMON.corruptions),
    preparation=None,
    storage="png",
    citation=citations.COCO_C,
    colour=True,
)


@dataclass(frozen=True)
class _OnBGR:
    """A kernel that is handed blue, green and red. Its result is turned back into RGB."""

    kernel: Kernel

    def __call__(self, image: Pixels, draws: object, **arguments: Any) -> Pixels:
        return _reversed(kernel_function(self.kernel)(_reversed(image), draws, **arguments))


def _reversed(image: Pixels) -> Pixels:
    return np.dstack([image[..., channel] for channel in reversed(range(image.shape[2]))])


# mmdetection, which made the published COCO-C figures, hands the library BGR arrays.
IMAGECORRUPTIONS_BGR = replace(
    IMAGECORRUPTIONS,
    name="imagecorruptions-bgr",
    corruptions=tuple(replace(each, kernel=_OnBGR(each.kernel)) for each in IMAGECORRUPTIONS.corruptions),
    score_note="The images are RGB, but were corrupted as BGR arrays, like those of the published COCO-C figures.",
)

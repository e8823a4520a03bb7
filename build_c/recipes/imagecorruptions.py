"""The recipe of COCO-C, Pascal-C and Cityscapes-C (Michaelis et al. 2019): `imagecorruptions` 1.1.2, at any size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from build_c.recipes.imagenet import COMMON
from build_c.recipes.levels import Scale
from build_c.recipes.parameters import FloatRange, Parameter
from build_c.recipes.recipe import Kernel, Pixels, Recipe, kernel_function

_CITATION = """@article{michaelis2019winter,
  title   = {Benchmarking Robustness in Object Detection: Autonomous Driving when Winter is Coming},
  author  = {Michaelis, Claudio and Mitzkus, Benjamin and Geirhos, Robert and others},
  journal = {arXiv:1907.07484},
  year    = {2019}
}"""


def _without(name: str, dropped: str) -> dict[str, Any]:
    """Return the parameters of an ImageNet-C corruption, except one."""
    return {key: value for key, value in COMMON.by_name[name].parameters.items() if key != dropped}


# How seven corruptions differ from ImageNet-C's.
_CHANGES: dict[str, dict[str, Any]] = {
    "motion_blur": {"kernel": "imagecorruptions:motion_blur"},
    "zoom_blur": {"kernel": "imagecorruptions:zoom_blur"},
    "snow": {"kernel": "imagecorruptions:snow"},
    "frost": {"kernel": "imagecorruptions:frost", "parameters": _without("frost", "texture_scale")},
    "fog": {"parameters": _without("fog", "map_size"), "fixed": {"map_size": 1}},
    "elastic_transform": {
        "kernel": "imagecorruptions:elastic_transform",
        "parameters": {"alpha": Parameter((12.5, 16.25, 21.25, 25, 30), FloatRange(0, 250))},
        "scale": Scale({"alpha": {0: 0, 10: 250}}),
        "moves_pixels": False,
    },
    "pixelate": {"kernel": "imagecorruptions:pixelate"},
}

IMAGECORRUPTIONS = Recipe(
    "imagecorruptions",
    tuple(replace(each, **_CHANGES.get(each.name, {})) for each in COMMON.corruptions),
    preprocessing=None,
    storage="png",
    citation=_CITATION,
    colour=True,
)


@dataclass(frozen=True)
class _OnBGR:
    """Runs a kernel on the image in BGR order, and converts the result back to RGB."""

    kernel: Kernel

    def __call__(self, image: Pixels, rng: object, **arguments: Any) -> Pixels:
        return _reverse_channels(kernel_function(self.kernel)(_reverse_channels(image), rng, **arguments))


def _reverse_channels(image: Pixels) -> Pixels:
    return np.dstack([image[..., channel] for channel in reversed(range(image.shape[2]))])


# mmdetection, which produced the published COCO-C scores, passes BGR arrays to the library.
IMAGECORRUPTIONS_BGR = replace(
    IMAGECORRUPTIONS,
    name="imagecorruptions-bgr",
    corruptions=tuple(replace(each, kernel=_OnBGR(each.kernel)) for each in IMAGECORRUPTIONS.corruptions),
    score_note="The images are RGB, but were corrupted as BGR arrays, like those of the published COCO-C scores.",
)

"""MNIST-C's recipe (Mu and Gilmer 2019), which publishes each corruption at one severity."""

from dataclasses import replace
from typing import Any

from build_c.recipes.assets import NOISE_MATRIX
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.parameters import FloatRange, IntRange, Parameter
from build_c.recipes.preprocessing import Preprocessing
from build_c.recipes.recipe import BENCHMARK, EXTRA, Corruption, Recipe

_CITATION = """@article{mu2019mnistc,
  title   = {{MNIST-C}: A Robustness Benchmark for Computer Vision},
  author  = {Mu, Norman and Gilmer, Justin},
  journal = {arXiv:1906.02337},
  year    = {2019}
}"""

_ROUNDED = {"rounded": True}  # MNIST-C rounds its results where ImageNet-C truncates them


def _from_imagenet(name: str, group: str, published_at: int, **changes: Any) -> Corruption:
    return replace(IMAGENET.by_name[name], group=group, published_at=published_at, **changes)


_CORRUPTIONS = (
    _from_imagenet("shot_noise", BENCHMARK, 5, fixed=_ROUNDED),
    _from_imagenet("impulse_noise", BENCHMARK, 4),
    _from_imagenet("glass_blur", BENCHMARK, 1, fixed=_ROUNDED | {"as_mnist": True}),
    _from_imagenet("motion_blur", BENCHMARK, 1),
    Corruption(
        "shear",
        "mnist:shear",
        {"angle": Parameter((0.2, 0.4, 0.6, 0.8, 1), FloatRange(0, 3.15))},
        published_at=2,
        moves_pixels=True,
    ),
    Corruption(
        "scale",
        "mnist:scale",
        {"factor": Parameter((0.9, 0.8, 0.7, 0.6, 0.5), FloatRange(0.05, 20))},
        published_at=3,
        moves_pixels=True,
    ),
    Corruption(
        "rotate",
        "mnist:rotate",
        {"angle": Parameter((0.2, 0.4, 0.6, 0.8, 1), FloatRange(0, 3.15))},
        published_at=2,
        moves_pixels=True,
    ),
    _from_imagenet("brightness", BENCHMARK, 5, fixed=_ROUNDED),
    Corruption(
        "translate",
        "mnist:translate",
        {"pixels": Parameter((1, 2, 3, 4, 5), IntRange(0, 28))},
        published_at=3,
        moves_pixels=True,
    ),
    Corruption("stripe", "mnist:stripe", severities=(1,)),
    _from_imagenet("fog", BENCHMARK, 5, fixed=_ROUNDED),
    _from_imagenet("spatter", BENCHMARK, 4, fixed=_ROUNDED).with_parameters({"kind": "mud"}),
    Corruption("dotted_line", "mnist:dotted_line", severities=(1,)),
    Corruption("zigzag", "mnist:zigzag", severities=(1,)),
    Corruption("canny_edges", "mnist:canny_edges", severities=(1,)),
    _from_imagenet("gaussian_noise", EXTRA, 5, fixed=_ROUNDED),
    _from_imagenet("speckle_noise", EXTRA, 5, fixed=_ROUNDED),
    Corruption(
        "pessimal_noise",
        "mnist:pessimal_noise",
        {"norm": Parameter(2.6575, FloatRange(0, 100))},
        group=EXTRA,
        severities=(1,),
        assets=(NOISE_MATRIX,),
        grainy=True,
    ),
    _from_imagenet("gaussian_blur", EXTRA, 2, kernel="mnist:gaussian_blur"),
    _from_imagenet("defocus_blur", EXTRA, 1, fixed=_ROUNDED),
    _from_imagenet("zoom_blur", EXTRA, 5, fixed=_ROUNDED),
    _from_imagenet("frost", EXTRA, 5, fixed=_ROUNDED),
    _from_imagenet("snow", EXTRA, 5, fixed=_ROUNDED),
    _from_imagenet("contrast", EXTRA, 4, fixed=_ROUNDED),
    _from_imagenet("saturate", EXTRA, 5, kernel="mnist:saturate"),
    _from_imagenet("jpeg_compression", EXTRA, 5),
    _from_imagenet("pixelate", EXTRA, 3),
    _from_imagenet("elastic_transform", EXTRA, 1, fixed=_ROUNDED | {"as_mnist": True}).with_parameters({"unit": 28}),
    Corruption(
        "quantize", "mnist:quantize", {"bits": Parameter((5, 4, 3, 2, 1), IntRange(1, 8))}, group=EXTRA, published_at=5
    ),
    Corruption("line", "mnist:line", group=EXTRA, severities=(1,)),
    Corruption("inverse", "mnist:inverse", group=EXTRA, severities=(1,)),
)

MNIST = Recipe(
    "mnist",
    _CORRUPTIONS,
    Preprocessing("mnist", 28),
    "png",
    _CITATION,
    default=BENCHMARK,
    grey=True,
    in_families=False,
)

"""Every suite as a small declaration, which the one build path follows."""

from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

from build_c.builders import credits
from build_c.builders.packed import PACKED
from build_c.corruptions.catalogue import IMAGE_RECIPES, SEQUENCE_RECIPE
from build_c.errors import UsageError, unknown_name
from build_c.manifests.manifest import About


@dataclass(frozen=True)
class Suite:
    """`whole` is the size of the standard set by split (None where the suite has no choice of split).

    Every key of that set contains `key_mark`. By default a shard holds at most `largest_shard` samples.
    """

    name: str
    about: About
    out: str
    recipe: str | None
    resize: str | None
    format: Literal["jpeg", "png"] = "jpeg"
    whole: dict[str | None, int] = field(default_factory=dict)
    key_mark: str = ""
    largest_shard: int = 1000


def _from_imagenet(title: str) -> About:
    return About(title, credits.IMAGENET_TERMS, (credits.IMAGENET_C, credits.IMAGENET), from_imagenet=True)


def _cifar(classes: int) -> Suite:
    about = About(f"CIFAR-{classes}-C", credits.CIFAR_TERMS, (credits.IMAGENET_C, credits.CIFAR))
    whole: dict[str | None, int] = {"test": 10_000, "train": 50_000}
    return Suite(f"cifar{classes}", about, f"cifar{classes}-c", "cifar", "exactly-32", "png", whole)


_IMAGENET = Suite(
    "imagenet",
    _from_imagenet("ImageNet-C"),
    out="imagenet-c",
    recipe="imagenet",
    resize="imagenet",
    whole={None: 50_000},
    key_mark="ILSVRC2012_val_",
)
_DECLARED = (
    _IMAGENET,
    replace(
        _IMAGENET,
        name="demo",
        about=About("ImageNet-C demo", credits.DEMO_TERMS, (credits.IMAGENET_C,)),
        out="demo-c",
    ),
    replace(
        _IMAGENET,
        name="imagenet-p",
        about=_from_imagenet("ImageNet-P"),
        out="imagenet-p",
        recipe=SEQUENCE_RECIPE,
        resize=SEQUENCE_RECIPE,
        largest_shard=200,
    ),
    Suite(
        "tiny-imagenet",
        _from_imagenet("Tiny-ImageNet-C"),
        out="tiny-imagenet-c",
        recipe="tiny",
        resize="tiny",
        whole={"test": 10_000, "train": 100_000},
    ),
    _cifar(10),
    _cifar(100),
    Suite(
        "mnist",
        About("MNIST-C", credits.MNIST_TERMS, (credits.MNIST_C, credits.MNIST)),
        out="mnist-c",
        recipe="mnist",
        resize="exactly-28",
        format="png",
        whole={"test": 10_000, "train": 60_000},
    ),
    Suite(
        "folder",
        About("Corrupted images", credits.OWN_TERMS, (credits.IMAGENET_C,)),
        out="folder-c",
        recipe="imagenet",
        resize=None,
        largest_shard=250,
    ),
    Suite(
        "coco",
        About("COCO-C", credits.COCO_TERMS, (credits.IMAGENET_C, credits.COCO)),
        out="coco-c",
        recipe="imagenet",
        resize=None,
        largest_shard=250,
    ),
    *(
        Suite(
            name,
            packed.about,
            f"{name}-packed",
            None,
            None,
            packed.format,
            {None: packed.samples} if packed.samples else {},
        )
        for name, packed in PACKED.items()
    ),
)
SUITES = {suite.name: suite for suite in _DECLARED}
_RESOLUTIONS = {
    224: ("imagenet", "ImageNet-C"),
    299: ("inception", "ImageNet-C at 299"),
    64: ("tiny", "ImageNet-64-C"),
}


def find_suite(name: str, resolution: int | None = None, recipe: str | None = None) -> Suite:
    """A suite by name, at the resolution (`imagenet`) or with the recipe (`folder`) asked for."""
    if name.lower() not in SUITES:
        raise unknown_name("suite", name, SUITES)
    suite = SUITES[name.lower()]
    if resolution is not None:
        if suite.name != "imagenet" or resolution not in _RESOLUTIONS:
            raise UsageError(f"--resolution is 224, 299 or 64, for imagenet only; got {resolution}.")
        chosen, title = _RESOLUTIONS[resolution]
        suite = replace(suite, recipe=chosen, resize=chosen, about=_from_imagenet(title))
    if recipe is not None:
        if suite.name != "folder":
            raise UsageError(f"--recipe is for folder only; {suite.name} has its own.")
        if (chosen := recipe.lower()) not in IMAGE_RECIPES:
            raise unknown_name("recipe", recipe, IMAGE_RECIPES)
        citations = (credits.MNIST_C if chosen == "mnist" else credits.IMAGENET_C,)
        suite = replace(
            suite,
            recipe=chosen,
            resize=chosen,
            format="png" if chosen in ("cifar", "mnist") else "jpeg",
            about=msgspec.structs.replace(suite.about, citations=citations),
        )
    return suite

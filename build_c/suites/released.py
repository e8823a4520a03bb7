"""The published files of the benchmarks, which `pack` freezes as they are. Each follows the suite that rebuilds it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from build_c.errors import UsageError, one_of
from build_c.manifests import kinds
from build_c.recipes.c_bar import IMAGENET_C_BAR
from build_c.recipes.recipe import BENCHMARK, EXTRA
from build_c.sources.released.arrays import FolderRelease, StackedRelease
from build_c.sources.released.download import first_names, squashed
from build_c.sources.released.images import ImageRelease
from build_c.sources.rules import Release
from build_c.suites.corrupted import CIFAR10_SUITE, CIFAR100_SUITE, IMAGENET_SUITE, MNIST_SUITE, TINY_SUITE
from build_c.suites.suite import Suite
from build_c.variants import Variant

# As TensorFlow Datasets (SHA-256) and torch-uncertainty (MD5) list them.
_HASHES = {
    "imagenet-c": {
        "blur.tar": "md5:2d8e81fdd8e07fef67b9334fa635e45c",
        "digital.tar": "md5:89157860d7b10d5797849337ca2e5c03",
        "extra.tar": "md5:d492dfba5fc162d8ec2c3cd8ee672984",
        "noise.tar": "md5:e80562d7f6c3f8834afb1ecf27252745",
        "weather.tar": "md5:33ffea4db4d93fe4a428c40a6ce0c25d",
    },
    "tiny-imagenet-c": {"Tiny-ImageNet-C.tar": "md5:f9c9a9dbdc11469f0b850190f7ad8be1"},  # Zenodo's record 8206060
    "cifar10-c": {"CIFAR-10-C.tar": "sha256:c72763e101c723b7c507b96205f7e938912a5d587376173b825850cf3cb876a7"},
    "cifar100-c": {"CIFAR-100-C.tar": "sha256:30ee6543a1bfd049fa33834b7c1ada301e7064b7fbe8fc38340eb8b62ced4b33"},
    "mnist-c": {"mnist_c.zip": "sha256:af9ee8c6a815870c7fdde5af84c7bf8db0bcfa1f41056db83871037fba70e493"},
}
_CROPPED_ANEW = (
    "The released Tiny-ImageNet-C was cropped anew from ImageNet, so its images do not pair with Tiny ImageNet's. "
    "A clean figure is of other images of the same classes, and a figure relative to it includes that difference."
)


def _published(rebuilt: Suite) -> dict[Variant, None]:
    assert rebuilt.recipe
    corruptions = (each for each in rebuilt.recipe.corruptions if each.group in (BENCHMARK, EXTRA))
    return dict.fromkeys(Variant(each.name, severity) for each in corruptions for severity in each.default_severities)


def _released(rebuilt: Suite, release: Release, **changes: Any) -> Suite:
    """It is named as a rebuild's folder is, and has the test split alone."""
    options = ("clean", *rebuilt.source.options)  # those are for the clean images
    suite = replace(
        rebuilt,
        name=rebuilt.out,
        out=f"{rebuilt.out}-packed",
        kind=kinds.RELEASED,
        source=replace(rebuilt.source, release=release, options=options, default=None),
        whole={None: rebuilt.whole.get("test") or rebuilt.whole[None]},
        published_hashes=_HASHES.get(rebuilt.out, {}),
        relatives=(),
        other_recipes=(),
    )
    return replace(suite, **changes)


def _cifar(rebuilt: Suite) -> Suite:
    release = StackedRelease(_published(rebuilt), (32, 32, 3), rebuilt.source, rebuilt.name, f"{rebuilt.name}c")
    return _released(rebuilt, release)


def _c_bar(rebuilt: Suite) -> Suite:
    levels = {each.name: [each.at(s)["level"] for s in each.severities] for each in IMAGENET_C_BAR.corruptions}
    return _released(rebuilt, ImageRelease(_published(rebuilt), 224, rebuilt.source, levels=levels), reference=None)


RELEASED = (
    _released(IMAGENET_SUITE, ImageRelease(_published(IMAGENET_SUITE), 224, IMAGENET_SUITE.source)),
    _c_bar(IMAGENET_SUITE.with_recipe(IMAGENET_C_BAR)),
    _released(
        TINY_SUITE,
        ImageRelease(_published(TINY_SUITE), 64, TINY_SUITE.source, class_count=200, pairs_with_originals=False),
        score_note=_CROPPED_ANEW,
    ),
    _cifar(CIFAR10_SUITE),
    _cifar(CIFAR100_SUITE),
    _released(
        MNIST_SUITE,
        FolderRelease(_published(MNIST_SUITE), (28, 28), MNIST_SUITE.source, "mnist", "mnistc"),
        whole=MNIST_SUITE.whole,
    ),
)


def refuse_a_release(source: str | None) -> None:
    """Corrupting a release again would give data that looks right, and is not."""
    for name in first_names(Path(source).expanduser().absolute()) if source else ():
        if fitting := [each.name for each in RELEASED if each.source.release and each.source.release.recognises(name)]:
            named = [each for each in fitting if squashed(each) in squashed(name)]
            choice, *others = [max(named, key=len)] if named else fitting
            if_not = f" If it is {one_of(others)}, give that name." if others else ""
            raise UsageError(
                f"{source} holds images that are corrupted already, such as {name}. To freeze a released benchmark, "
                f"use `build-c pack --as {choice}`; to score a model on it in place, `build-c eval --suite {choice}`."
                f"{if_not}"
            )

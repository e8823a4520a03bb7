"""The published files of the benchmarks, which `pack` freezes as they are. Each follows the suite that rebuilds it."""

from dataclasses import replace
from pathlib import Path

from build_c.errors import UsageError
from build_c.manifests import kinds
from build_c.recipes.recipe import BENCHMARK, EXTRA
from build_c.sources.released.arrays import FolderRelease, StackedRelease
from build_c.sources.released.download import first_names, squashed
from build_c.sources.released.images import ImageRelease
from build_c.sources.rules import Release
from build_c.suites.corrupted import CIFAR10_SUITE, CIFAR100_SUITE, IMAGENET_SUITE, MNIST_SUITE, TINY_SUITE
from build_c.suites.suite import Suite
from build_c.variants import Variant


def _published(rebuilt: Suite) -> dict[Variant, None]:
    assert rebuilt.recipe
    corruptions = (each for each in rebuilt.recipe.corruptions if each.group in (BENCHMARK, EXTRA))
    return dict.fromkeys(Variant(each.name, severity) for each in corruptions for severity in each.default_severities)


def _released(rebuilt: Suite, release: Release, *, splits: bool = False) -> Suite:
    name, options = rebuilt.out, ("clean", *(each for each in rebuilt.source.options if each == "labels"))
    return replace(
        rebuilt,
        name=name,
        out=f"{name}-packed",
        source=replace(rebuilt.source, release=release, options=options, choices=(), default=None),
        whole=rebuilt.whole if splits else {None: rebuilt.whole.get("test") or rebuilt.whole[None]},
        relatives=(),
        kind=kinds.RELEASED,
    )


def _cifar(rebuilt: Suite) -> Suite:
    release = StackedRelease(_published(rebuilt), (32, 32, 3), rebuilt.source, rebuilt.name, f"{rebuilt.name}c")
    return _released(rebuilt, release)


RELEASED = (
    _released(IMAGENET_SUITE, ImageRelease(_published(IMAGENET_SUITE), 224, IMAGENET_SUITE.source)),
    _released(TINY_SUITE, ImageRelease(_published(TINY_SUITE), 64, TINY_SUITE.source, class_count=200)),
    _cifar(CIFAR10_SUITE),
    _cifar(CIFAR100_SUITE),
    _released(
        MNIST_SUITE,
        FolderRelease(_published(MNIST_SUITE), (28, 28), MNIST_SUITE.source, "mnist", "mnistc"),
        splits=True,
    ),
)


def refuse_a_release(source: str | None) -> None:
    """Corrupting a release again would give data that looks right, and is not."""
    for name in first_names(Path(source).expanduser().absolute()) if source else ():
        if fitting := [each.name for each in RELEASED if each.source.release and each.source.release.recognises(name)]:
            named = [each for each in fitting if squashed(each) in squashed(name)]
            choice = max(named, key=len) if named else "|".join(fitting)
            raise UsageError(
                f"{source} holds images that are corrupted already, such as {name}. To freeze a released benchmark, "
                f"use `build-c pack --as {choice}`; to score a model on it in place, `build-c eval --suite {choice}`."
            )

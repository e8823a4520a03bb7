"""The suites that `pack` freezes as they are: shifted test sets, and the released files of the -C benchmarks."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from build_c.errors import UsageError, one_of
from build_c.manifests.manifest import PACKED, RELEASED, About
from build_c.recipes.c_bar import IMAGENET_C_BAR
from build_c.recipes.recipe import BENCHMARK, EXTRA
from build_c.sources.imagenet import list_imagenet, list_imagenet_v2, list_some_classes
from build_c.sources.reader import Release, SourceRules
from build_c.sources.released.arrays import FolderRelease, StackedRelease
from build_c.sources.released.download import first_names, squashed
from build_c.sources.released.images import ImageRelease
from build_c.sources.testbed import list_objectnet, list_vid_robust, list_ytbb_robust
from build_c.suites import credits
from build_c.suites.computed import CIFAR10_SUITE, CIFAR100_SUITE, IMAGENET_SUITE, MNIST_SUITE, TINY_IMAGENET_SUITE
from build_c.suites.suite import Suite
from build_c.variants import Variant

_MERGED_CLASSES_NOTE = (
    "The ImageNet testbed also merges a model's 1,000 outputs into this set's classes for its clean accuracy. "
    "Here the clean accuracy needs the exact ImageNet class, so it can be lower than the testbed's."
)
_UNMAPPED_ANCHORS_NOTE = (
    "The testbed counts as errors the 78 of 2,169 anchors that no ImageNet class fits. "
    "They are left out here: multiply an accuracy by 2,091/2,169 to compare."
)
_CROPPED_AGAIN_NOTE = (
    "The released Tiny-ImageNet-C was cropped again from ImageNet, so its images do not pair with Tiny ImageNet's. "
    "The clean score is on other images of the same classes, and every score relative to it includes that difference."
)


def _packed(name: str, about: About, source: SourceRules, **fields: Any) -> Suite:
    source = replace(source, files_only=True)
    return Suite(name=name, about=about, out=f"{name}-packed", kind=PACKED, source=source, **fields)


PACKED_SUITES = (
    _packed(
        "imagenet-a",
        About("ImageNet-A", credits.OWNERS_TERMS, (credits.IMAGENET_A,), from_imagenet=False),
        SourceRules(partial(list_some_classes, class_list="imagenet-a")),
        standard_sizes={None: 7_500},
        under_imagenet_terms=True,
    ),
    _packed(
        "imagenet-r",
        About("ImageNet-R", credits.OWNERS_TERMS, (credits.IMAGENET_R,), from_imagenet=False),
        SourceRules(partial(list_some_classes, class_list="imagenet-r")),
        standard_sizes={None: 30_000},
        under_imagenet_terms=True,
    ),
    _packed(
        "imagenet-sketch",
        About("ImageNet-Sketch", credits.OWNERS_TERMS, (credits.IMAGENET_SKETCH,), from_imagenet=False),
        SourceRules(list_imagenet),
        standard_sizes={None: 50_889},
        under_imagenet_terms=True,
        export_format="imagenet",
    ),
    _packed(
        "imagenet-v2",
        About("ImageNetV2", credits.OWNERS_TERMS, (credits.IMAGENET_V2,), from_imagenet=False),
        SourceRules(list_imagenet_v2, choices=("edition",)),
        standard_sizes={None: 10_000},
        under_imagenet_terms=True,
        export_format="imagenet-v2",
        score_note="ImageNetV2 has three versions, whose scores differ by several points.",
    ),
    _packed(
        "stylized-imagenet",
        About("Stylized-ImageNet", credits.IMAGENET_DERIVED_TERMS, (credits.STYLIZED_IMAGENET,), from_imagenet=True),
        SourceRules(list_imagenet),
        standard_sizes={None: 50_000},
        format="png",
    ),
    _packed(
        "objectnet",
        About("ObjectNet", credits.OBJECTNET_TERMS, (credits.OBJECTNET,), from_imagenet=False),
        SourceRules(list_objectnet),
        standard_sizes={None: 18_574},
        format="png",
        border=2,
        score_note=_MERGED_CLASSES_NOTE,
    ),
    _packed(
        "imagenet-vid-robust",
        About("ImageNet-Vid-Robust", credits.IMAGENET_DERIVED_TERMS, (credits.VIDEO_SETS,), from_imagenet=True),
        SourceRules(list_vid_robust),
        export_format="imagenet",
        score_note=_MERGED_CLASSES_NOTE,
    ),
    _packed(
        "ytbb-robust",
        About("YTBB-Robust", credits.YOUTUBE_TERMS, (credits.VIDEO_SETS,), from_imagenet=False),
        SourceRules(list_ytbb_robust),
        score_note=f"{_MERGED_CLASSES_NOTE} {_UNMAPPED_ANCHORS_NOTE}",
    ),
)

# As TensorFlow Datasets (SHA-256) and torch-uncertainty (MD5) list them.
_PUBLISHED_HASHES = {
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


def _released(computed: Suite, release: Release, **changes: Any) -> Suite:
    """Derive the suite of a benchmark's released files from the suite that computes the same benchmark."""
    options = ("clean", *computed.source.options)  # the source options are for reading the clean images
    suite = replace(
        computed,
        name=computed.out,
        out=f"{computed.out}-packed",
        kind=RELEASED,
        source=replace(computed.source, release=release, options=options, default=None),
        standard_sizes={None: computed.standard_sizes.get("test") or computed.standard_sizes[None]},
        published_hashes=_PUBLISHED_HASHES.get(computed.out, {}),
        other_benchmarks=(),
        other_recipes=(),
    )
    return replace(suite, **changes)


def _published_variants(suite: Suite) -> dict[Variant, None]:
    assert suite.recipe
    corruptions = [each for each in suite.recipe.corruptions if each.group in (BENCHMARK, EXTRA)]
    return {Variant(each.name, severity): None for each in corruptions for severity in each.default_severities}


def _released_cifar(suite: Suite) -> Suite:
    release = StackedRelease(_published_variants(suite), (32, 32, 3), suite.source, suite.name, f"{suite.name}c")
    return _released(suite, release)


def _released_c_bar() -> Suite:
    suite = IMAGENET_SUITE.with_recipe(IMAGENET_C_BAR)
    levels = {
        corruption.name: [corruption.arguments(severity)["level"] for severity in corruption.severities]
        for corruption in IMAGENET_C_BAR.corruptions
    }
    return _released(suite, ImageRelease(_published_variants(suite), 224, suite.source, levels=levels), reference=None)


RELEASED_SUITES = (
    _released(IMAGENET_SUITE, ImageRelease(_published_variants(IMAGENET_SUITE), 224, IMAGENET_SUITE.source)),
    _released_c_bar(),
    _released(
        TINY_IMAGENET_SUITE,
        ImageRelease(
            _published_variants(TINY_IMAGENET_SUITE),
            64,
            TINY_IMAGENET_SUITE.source,
            class_count=200,
            pairs_with_originals=False,
        ),
        score_note=_CROPPED_AGAIN_NOTE,
    ),
    _released_cifar(CIFAR10_SUITE),
    _released_cifar(CIFAR100_SUITE),
    _released(
        MNIST_SUITE,
        FolderRelease(_published_variants(MNIST_SUITE), (28, 28), MNIST_SUITE.source, "mnist", "mnistc"),
        standard_sizes=MNIST_SUITE.standard_sizes,  # only this release has a training split
    ),
)


def refuse_released_source(source: str | None) -> None:
    """Refuse a source that holds a benchmark's released files. Corrupted twice, they would look right and be wrong."""
    if not source:
        return
    for path in first_names(Path(source).expanduser().absolute()):
        names = [each.name for each in RELEASED_SUITES if each.source.release and each.source.release.recognises(path)]
        if not names:
            continue
        if names_in_path := [name for name in names if squashed(name) in squashed(path)]:
            names = [max(names_in_path, key=len)]
        likeliest, *others = names
        raise UsageError(
            f"{source} holds images that are corrupted already, such as {path}. To freeze a released benchmark, use "
            f"`build-c pack --as {likeliest}`. To score a model on it in place, use `build-c eval --suite {likeliest}`."
            + (f" If it is {one_of(others)}, give that name." if others else "")
        )

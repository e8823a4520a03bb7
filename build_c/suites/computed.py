"""The suites whose corrupted images build-c computes."""

from dataclasses import replace
from functools import partial

from build_c.manifests.manifest import About
from build_c.recipes.c_bar import CIFAR_C_BAR, IMAGENET_C_BAR
from build_c.recipes.catalogue import RECIPES
from build_c.recipes.citations import COCO_C, IMAGENET_C, MNIST_C
from build_c.recipes.imagecorruptions import IMAGECORRUPTIONS, IMAGECORRUPTIONS_BGR
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.imagenet_p import IMAGENET_P
from build_c.recipes.mnist import MNIST
from build_c.recipes.other_sizes import CIFAR, INCEPTION, TINY
from build_c.recipes.preparation import Preparation, exactly
from build_c.sources.datasets.coco import coco_listing
from build_c.sources.datasets.demo import demo_images
from build_c.sources.datasets.indexed_sets import indexed_listing
from build_c.sources.datasets.own_images import own_listing
from build_c.sources.datasets.wordnet_sets import tiny_listing, wordnet_listing
from build_c.sources.formats.cifar import Batches, cifar_images
from build_c.sources.rules import SourceRules
from build_c.suites import credits
from build_c.suites.suite import Benchmark, Suite

_VALIDATION_FIRST = ("val", "test")  # the test images of the ImageNet family have no public labels


def _about_imagenet(title: str) -> About:
    return About(title, credits.IMAGENET_TERMS, (IMAGENET_C, credits.IMAGENET), from_imagenet=True)


def _cifar(classes: int, batches: Batches) -> Suite:
    name = f"cifar{classes}"
    return Suite(
        name=name,
        about=About(f"CIFAR-{classes}-C", credits.CIFAR_TERMS, (IMAGENET_C, credits.CIFAR), from_imagenet=False),
        out=f"{name}-c",
        help=f"Build CIFAR-{classes}-C.",
        source=SourceRules(
            partial(indexed_listing, class_list=name, reordered_on_hub=True),
            splits=("test", "val"),
            default=f"hf://datasets/uoft-cs/{name}",
            own_form=partial(cifar_images, batches),
        ),
        standard_sizes={"test": 10_000, "train": 50_000},
        recipe=CIFAR,
        preprocessing=Preparation("exactly-32", 32, exactly),
        other_benchmarks=(Benchmark(CIFAR_C_BAR, f"CIFAR-{classes}-C-bar", f"{name}-c-bar"),),
        format="png",
        export_format="cifar-c",
        adaptation_batch_size=200,
    )


IMAGENET_SUITE = Suite(
    name="imagenet",
    about=_about_imagenet("ImageNet-C"),
    out="imagenet-c",
    help="Build ImageNet-C.",
    source=SourceRules(
        wordnet_listing, splits=_VALIDATION_FIRST, options=("labels",), default="hf://datasets/ILSVRC/imagenet-1k"
    ),
    standard_sizes={None: 50_000},
    key_marker="ILSVRC2012_val_",
    recipe=IMAGENET,
    preprocessing=IMAGENET.preparation,
    other_benchmarks=(
        Benchmark(INCEPTION, "ImageNet-C at 299", "imagenet-c", resolution=299),
        Benchmark(TINY, "ImageNet-64-C", "imagenet-c", resolution=64),
        Benchmark(IMAGENET_C_BAR, "ImageNet-C-bar", "imagenet-c-bar"),
    ),
    follows_recipe=True,
    export_format="imagenet",
    reference="AlexNet",
)
DEMO_SUITE = replace(
    IMAGENET_SUITE,
    name="demo",
    about=About("ImageNet-C demo", credits.DEMO_TERMS, (IMAGENET_C,), from_imagenet=False),
    out="demo-c",
    help="Build ImageNet-C's corruptions on a few bundled photographs, offline.",
    source=SourceRules(wordnet_listing, bundled=demo_images),
    other_benchmarks=(),
    is_benchmark=False,
    reference=None,
)
IMAGENET_P_SUITE = replace(
    IMAGENET_SUITE,
    name="imagenet-p",
    about=_about_imagenet("ImageNet-P"),
    out="imagenet-p",
    help="Build ImageNet-P's perturbation sequences.",
    recipe=IMAGENET_P,
    preprocessing=IMAGENET_P.preparation,
    other_benchmarks=(),
    max_shard_size=200,
    export_format="imagenet-p",
    reference=None,
)
TINY_IMAGENET_SUITE = Suite(
    name="tiny-imagenet",
    about=_about_imagenet("Tiny-ImageNet-C"),
    out="tiny-imagenet-c",
    help="Build Tiny-ImageNet-C.",
    source=SourceRules(tiny_listing, splits=_VALIDATION_FIRST, options=("labels",), download="tiny-imagenet-200.zip"),
    standard_sizes={"test": 10_000, "train": 100_000},
    recipe=TINY,
    preprocessing=TINY.preparation,
    export_format="imagenet",
)
CIFAR10_SUITE = _cifar(10, Batches({"test": "test_batch", "train": "data_batch_[1-5]"}, "labels", 1))
CIFAR100_SUITE = _cifar(100, Batches({"test": "test", "train": "train"}, "fine_labels", 2))
MNIST_SUITE = Suite(
    name="mnist",
    about=About("MNIST-C", credits.MNIST_TERMS, (MNIST_C, credits.MNIST), from_imagenet=False),
    out="mnist-c",
    help="Build MNIST-C.",
    source=SourceRules(
        partial(indexed_listing, class_list="mnist"), splits=("test", "val"), default="hf://datasets/ylecun/mnist"
    ),
    standard_sizes={"test": 10_000, "train": 60_000},
    recipe=MNIST,
    preprocessing=Preparation("exactly-28", 28, exactly),
    format="png",
    export_format="mnist-c",
)
FOLDER_SUITE = Suite(
    name="folder",
    about=About("Corrupted images", credits.OWN_TERMS, (IMAGENET_C,), from_imagenet=False),
    out="folder-c",
    help="Corrupt your own images, with or without labels or masks.",
    source=SourceRules(
        own_listing,
        options=("labels", "masks"),
        choices=("label_column", "image_member", "exif"),
        upright=True,  # people expect their own photographs to be upright
    ),
    recipe=IMAGENET,
    other_recipes=tuple(recipe for recipe in RECIPES if not recipe.frames),
    follows_recipe=True,
    max_shard_size=250,
    is_benchmark=False,
)
COCO_SUITE = Suite(
    name="coco",
    about=About("COCO-C", credits.COCO_TERMS, (COCO_C, credits.COCO), from_imagenet=False),
    out="coco-c",
    help="Build COCO-C: COCO's images at their own size, with their annotations.",
    source=SourceRules(coco_listing, splits=(), options=("annotations",), choices=("exif",)),
    recipe=IMAGECORRUPTIONS,
    other_benchmarks=(Benchmark(IMAGECORRUPTIONS_BGR, "COCO-C (BGR)", "coco-c-bgr"),),
    other_recipes=(IMAGENET, IMAGENET_C_BAR),
    eval_format="png",
    max_shard_size=250,
    export_format="coco",
    task="detection",
    published_samples=5_000,
)

COMPUTED_SUITES = (
    DEMO_SUITE,
    IMAGENET_SUITE,
    TINY_IMAGENET_SUITE,
    CIFAR10_SUITE,
    CIFAR100_SUITE,
    MNIST_SUITE,
    FOLDER_SUITE,
    COCO_SUITE,
    IMAGENET_P_SUITE,
)

"""The suites that build-c computes."""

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
from build_c.suites.layouts import AnnotatedFolders, ArrayFolders, ImageFolders, StackedArrays, Videos
from build_c.suites.suite import Benchmark, Suite

_VALIDATION = ("val", "test")  # the ImageNet family's test images have no public labels


def _from_imagenet(title: str) -> About:
    return About(title, credits.IMAGENET_TERMS, (IMAGENET_C, credits.IMAGENET), True)


def _cifar(classes: int, batches: Batches) -> Suite:
    name = f"cifar{classes}"
    return Suite(
        name,
        About(f"CIFAR-{classes}-C", credits.CIFAR_TERMS, (IMAGENET_C, credits.CIFAR), False),
        SourceRules(
            partial(indexed_listing, class_list=name, reordered_on_hub=True),
            ("test", "val"),
            default=f"hf://datasets/uoft-cs/{name}",
            own_form=partial(cifar_images, batches),
        ),
        CIFAR,
        Preparation("exactly-32", 32, exactly),
        out=f"{name}-c",
        help=f"Build CIFAR-{classes}-C.",
        format="png",
        whole={"test": 10_000, "train": 50_000},
        relatives=(Benchmark(CIFAR_C_BAR, f"CIFAR-{classes}-C-bar", f"{name}-c-bar"),),
        layout=StackedArrays(),
        protocol_batch=200,
    )


IMAGENET_SUITE = Suite(
    "imagenet",
    _from_imagenet("ImageNet-C"),
    SourceRules(wordnet_listing, _VALIDATION, ("labels",), default="hf://datasets/ILSVRC/imagenet-1k"),
    IMAGENET,
    IMAGENET.preparation,
    out="imagenet-c",
    help="Build ImageNet-C.",
    whole={None: 50_000},
    key_mark="ILSVRC2012_val_",
    relatives=(
        Benchmark(INCEPTION, "ImageNet-C at 299", "imagenet-c", resolution=299),
        Benchmark(TINY, "ImageNet-64-C", "imagenet-c", resolution=64),
        Benchmark(IMAGENET_C_BAR, "ImageNet-C-bar", "imagenet-c-bar"),
    ),
    follows_recipe=True,
    layout=ImageFolders("JPEG"),
    reference="AlexNet",
)
DEMO_SUITE = replace(
    IMAGENET_SUITE,
    name="demo",
    about=About("ImageNet-C demo", credits.DEMO_TERMS, (IMAGENET_C,), False),
    source=SourceRules(wordnet_listing, bundled=demo_images),
    out="demo-c",
    help="Build ImageNet-C's corruptions on a few bundled photographs, offline.",
    relatives=(),
    reference=None,
    is_benchmark=False,
)
IMAGENET_P_SUITE = replace(
    IMAGENET_SUITE,
    name="imagenet-p",
    about=_from_imagenet("ImageNet-P"),
    recipe=IMAGENET_P,
    preparation=IMAGENET_P.preparation,
    out="imagenet-p",
    help="Build ImageNet-P's perturbation sequences.",
    largest_shard=200,
    relatives=(),
    layout=Videos("JPEG"),
    metric="stability",
    reference=None,
)
TINY_SUITE = Suite(
    "tiny-imagenet",
    _from_imagenet("Tiny-ImageNet-C"),
    SourceRules(tiny_listing, _VALIDATION, ("labels",), download="tiny-imagenet-200.zip"),
    TINY,
    TINY.preparation,
    out="tiny-imagenet-c",
    help="Build Tiny-ImageNet-C.",
    whole={"test": 10_000, "train": 100_000},
    layout=ImageFolders("JPEG"),
)
CIFAR10_SUITE = _cifar(10, Batches({"test": "test_batch", "train": "data_batch_[1-5]"}, "labels", 1))
CIFAR100_SUITE = _cifar(100, Batches({"test": "test", "train": "train"}, "fine_labels", 2))
MNIST_SUITE = Suite(
    "mnist",
    About("MNIST-C", credits.MNIST_TERMS, (MNIST_C, credits.MNIST), False),
    SourceRules(partial(indexed_listing, class_list="mnist"), ("test", "val"), default="hf://datasets/ylecun/mnist"),
    MNIST,
    Preparation("exactly-28", 28, exactly),
    out="mnist-c",
    help="Build MNIST-C.",
    format="png",
    whole={"test": 10_000, "train": 60_000},
    layout=ArrayFolders(),
)
_STILLS = tuple(recipe for recipe in RECIPES if not recipe.frames)
FOLDER_SUITE = Suite(
    "folder",
    About("Corrupted images", credits.OWN_TERMS, (IMAGENET_C,), False),
    SourceRules(
        own_listing,
        options=("labels", "masks"),
        choices=("label_column", "image_member", "exif"),
        upright=True,  # people expect their own photographs so
    ),
    IMAGENET,
    None,
    out="folder-c",
    help="Corrupt your own images, with or without labels or masks.",
    largest_shard=250,
    other_recipes=_STILLS,
    follows_recipe=True,
    is_benchmark=False,
)
COCO_SUITE = Suite(
    "coco",
    About("COCO-C", credits.COCO_TERMS, (COCO_C, credits.COCO), False),
    SourceRules(coco_listing, (), ("annotations",), ("exif",)),
    IMAGECORRUPTIONS,
    None,
    out="coco-c",
    help="Build COCO-C: COCO's images at their own size, with their annotations.",
    computed_format="png",
    largest_shard=250,
    relatives=(Benchmark(IMAGECORRUPTIONS_BGR, "COCO-C (BGR)", "coco-c-bgr"),),
    other_recipes=(IMAGENET, IMAGENET_C_BAR),
    layout=AnnotatedFolders(),
    metric="ap",
    published_samples=5_000,
)

CORRUPTED = (
    DEMO_SUITE, IMAGENET_SUITE, TINY_SUITE, CIFAR10_SUITE, CIFAR100_SUITE, MNIST_SUITE,
    FOLDER_SUITE, COCO_SUITE, IMAGENET_P_SUITE,
)  # fmt: skip

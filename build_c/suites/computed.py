"""The suites whose corrupted images build-c computes."""

from dataclasses import replace
from functools import partial

from build_c.manifests.manifest import COPY, STREAM, About
from build_c.recipes.c_bar import CIFAR_C_BAR, IMAGENET_C_BAR
from build_c.recipes.ccc import CCC
from build_c.recipes.imagecorruptions import IMAGECORRUPTIONS, IMAGECORRUPTIONS_BGR
from build_c.recipes.imagenet import CIFAR, IMAGENET, IMAGENET_P, INCEPTION, TINY
from build_c.recipes.mnist import MNIST
from build_c.recipes.preprocessing import Preprocessing, require_size
from build_c.recipes.recipe import BENCHMARK, PLUGIN
from build_c.sources.coco import list_coco
from build_c.sources.custom import list_custom
from build_c.sources.imagenet import demo_images, list_imagenet, list_tiny_imagenet
from build_c.sources.indexed import CifarBatches, list_indexed, read_cifar
from build_c.sources.reader import SourceRules
from build_c.suites import credits
from build_c.suites.suite import Benchmark, Suite

_VALIDATION_FIRST = ("val", "test")  # the test images of the ImageNet family have no public labels


def _about_imagenet(title: str) -> About:
    return About(title, credits.IMAGENET_TERMS, (IMAGENET.citation, credits.IMAGENET), from_imagenet=True)


def _cifar(classes: int, batches: CifarBatches) -> Suite:
    name = f"cifar{classes}"
    return Suite(
        name=name,
        about=About(f"CIFAR-{classes}-C", credits.CIFAR_TERMS, (IMAGENET.citation, credits.CIFAR), from_imagenet=False),
        out=f"{name}-c",
        help=f"Build CIFAR-{classes}-C.",
        source=SourceRules(
            partial(list_indexed, class_list=name, reordered_on_hub=True),
            splits=("test", "val"),
            default=f"hf://datasets/uoft-cs/{name}",
            own_format=partial(read_cifar, batches),
        ),
        standard_sizes={"test": 10_000, "train": 50_000},
        recipe=CIFAR,
        preprocessing=Preprocessing("exactly-32", 32, require_size),
        other_benchmarks=(Benchmark(CIFAR_C_BAR, f"CIFAR-{classes}-C-bar", f"{name}-c-bar"),),
        format="png",
        compresses_png=False,
        export_format="cifar-c",
        adaptation_batch_size=200,
    )


IMAGENET_SUITE = Suite(
    name="imagenet",
    about=_about_imagenet("ImageNet-C"),
    out="imagenet-c",
    help="Build ImageNet-C.",
    source=SourceRules(
        list_imagenet, splits=_VALIDATION_FIRST, options=("labels",), default="hf://datasets/ILSVRC/imagenet-1k"
    ),
    standard_sizes={None: 50_000},
    key_marker="ILSVRC2012_val_",
    recipe=IMAGENET,
    preprocessing=IMAGENET.preprocessing,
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
    about=About("ImageNet-C demo", credits.DEMO_TERMS, (IMAGENET.citation,), from_imagenet=False),
    out="demo-c",
    help="Build ImageNet-C's corruptions on a few bundled photographs, offline.",
    source=SourceRules(list_imagenet, bundled=demo_images),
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
    preprocessing=IMAGENET_P.preprocessing,
    other_benchmarks=(),
    max_shard_size=200,
    export_format="imagenet-p",
    reference=None,
)
CCC_SUITE = Suite(
    name="ccc",
    about=About("CCC", credits.IMAGENET_TERMS, (CCC.citation, IMAGENET.citation, credits.IMAGENET), from_imagenet=True),
    out="ccc",
    help="Build a stream of CCC, in which each corruption fades into the next.",
    kind=STREAM,
    source=IMAGENET_SUITE.source,
    standard_sizes=IMAGENET_SUITE.standard_sizes,
    key_marker=IMAGENET_SUITE.key_marker,
    recipe=CCC,
    preprocessing=Preprocessing("random-crop", 224),  # a stream crops each image before it is resized
    layout="serial",
    shows_accuracy=True,
)
TINY_IMAGENET_SUITE = Suite(
    name="tiny-imagenet",
    about=_about_imagenet("Tiny-ImageNet-C"),
    out="tiny-imagenet-c",
    help="Build Tiny-ImageNet-C.",
    source=SourceRules(
        list_tiny_imagenet, splits=_VALIDATION_FIRST, options=("labels",), download="tiny-imagenet-200.zip"
    ),
    standard_sizes={"test": 10_000, "train": 100_000},
    recipe=TINY,
    preprocessing=TINY.preprocessing,
    export_format="imagenet",
)
CIFAR10_SUITE = _cifar(10, CifarBatches({"test": "test_batch", "train": "data_batch_[1-5]"}, "labels", 1))
CIFAR100_SUITE = _cifar(100, CifarBatches({"test": "test", "train": "train"}, "fine_labels", 2))
MNIST_SUITE = Suite(
    name="mnist",
    about=About("MNIST-C", credits.MNIST_TERMS, (MNIST.citation, credits.MNIST), from_imagenet=False),
    out="mnist-c",
    help="Build MNIST-C.",
    source=SourceRules(
        partial(list_indexed, class_list="mnist"), splits=("test", "val"), default="hf://datasets/ylecun/mnist"
    ),
    standard_sizes={"test": 10_000, "train": 60_000},
    recipe=MNIST,
    preprocessing=Preprocessing("exactly-28", 28, require_size),
    format="png",
    compresses_png=False,
    export_format="mnist-c",
    shows_accuracy=True,
)
FOLDER_SUITE = Suite(
    name="folder",
    about=About("Corrupted images", credits.OWN_TERMS, (IMAGENET.citation,), from_imagenet=False),
    out="folder-c",
    help="Corrupt your own images, with or without labels or masks.",
    source=SourceRules(
        list_custom,
        options=("labels", "masks"),
        choices=("split", "label_column", "image_member", "exif", "range", "background"),
        upright=True,  # people expect their own photographs to be upright
    ),
    recipe=IMAGENET,
    recipe_for_masks=IMAGECORRUPTIONS,
    takes_any_recipe=True,
    follows_recipe=True,
    max_shard_size=250,
    is_benchmark=False,
)
COCO_SUITE = Suite(
    name="coco",
    about=About("COCO-C", credits.COCO_TERMS, (IMAGECORRUPTIONS.citation, credits.COCO), from_imagenet=False),
    out="coco-c",
    help="Build COCO-C: COCO's images at their own size, with their annotations.",
    source=SourceRules(list_coco, splits=(), options=("annotations",), choices=("exif", "range", "background")),
    recipe=IMAGECORRUPTIONS,
    other_benchmarks=(Benchmark(IMAGECORRUPTIONS_BGR, "COCO-C (BGR)", "coco-c-bgr"),),
    other_recipes=(IMAGENET, IMAGENET_C_BAR),
    format="png",
    max_shard_size=250,
    export_format="coco",
    task="detection",
    published_samples=5_000,
)
CORRUPT_SUITE = Suite(
    name="corrupt",
    about=About("Corrupted copies", credits.OWN_TERMS, (IMAGECORRUPTIONS.citation,), from_imagenet=False),
    out="corrupted",
    help="Copy any dataset in its own layout, with only the images corrupted.",
    kind=COPY,
    source=SourceRules(list_custom, choices=("split", "range")),  # it is listed whole, by `sources.copies`
    recipe=IMAGECORRUPTIONS,
    takes_any_recipe=True,
    default_groups=(BENCHMARK, PLUGIN),
    layout="tree",
    max_shard_size=250,
    is_benchmark=False,
)

COMPUTED_SUITES = (
    DEMO_SUITE,
    IMAGENET_SUITE,
    TINY_IMAGENET_SUITE,
    CIFAR10_SUITE,
    CIFAR100_SUITE,
    MNIST_SUITE,
    FOLDER_SUITE,
    CORRUPT_SUITE,
    COCO_SUITE,
    IMAGENET_P_SUITE,
    CCC_SUITE,
)

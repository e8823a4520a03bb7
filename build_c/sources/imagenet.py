# ruff: noqa
# fmt: off
from build_c.sources.datasets.wordnet_sets import wordnet_listing as list_imagenet, some_classes_listing as list_some_classes, tiny_listing as list_tiny_imagenet, v2_listing as list_imagenet_v2  # SHIM
from build_c.sources.datasets.demo import demo_images as demo_images  # SHIM

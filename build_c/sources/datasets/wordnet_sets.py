# ruff: noqa
# fmt: off
from build_c.sources.imagenet import list_imagenet as wordnet_listing, list_some_classes as some_classes_listing, list_tiny_imagenet as tiny_listing, list_imagenet_v2 as v2_listing  # SHIM

# ruff: noqa
# fmt: off
from build_c.sources.datasets.indexed_sets import indexed_listing as list_indexed  # SHIM
from build_c.sources.formats.cifar import Batches as CifarBatches, cifar_images as read_cifar  # SHIM

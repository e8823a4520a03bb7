# ruff: noqa
# fmt: off
from build_c.sources.indexed import CifarBatches as Batches, read_cifar as cifar_images  # SHIM

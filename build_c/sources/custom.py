# ruff: noqa
# fmt: off
from build_c.sources.datasets.own_images import own_listing as list_custom  # SHIM

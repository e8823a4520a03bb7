# ruff: noqa
# fmt: off
from build_c.sources.datasets.coco import coco_listing as list_coco  # SHIM

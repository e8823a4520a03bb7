# ruff: noqa
# fmt: off
from build_c.sources.coco import list_coco as coco_listing  # SHIM

# ruff: noqa
# fmt: off
from build_c.sources.labels.masks import is_mask_member as is_mask_member  # SHIM

# ruff: noqa
# fmt: off
from build_c.sources.masks import is_mask_member as is_mask_member  # SHIM

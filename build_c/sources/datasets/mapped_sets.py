# ruff: noqa
# fmt: off
from build_c.sources.testbed import list_objectnet as objectnet_listing, list_vid_robust as vid_robust_listing, list_ytbb_robust as ytbb_robust_listing  # SHIM

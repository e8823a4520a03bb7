# ruff: noqa
# fmt: off
from build_c.sources.datasets.mapped_sets import objectnet_listing as list_objectnet, vid_robust_listing as list_vid_robust, ytbb_robust_listing as list_ytbb_robust  # SHIM

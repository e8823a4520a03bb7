# ruff: noqa
# fmt: off
from build_c.manifests.images import with_less_metadata as with_less_metadata  # SHIM

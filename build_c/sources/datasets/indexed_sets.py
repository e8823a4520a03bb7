# ruff: noqa
# fmt: off
from build_c.sources.indexed import list_indexed as indexed_listing  # SHIM

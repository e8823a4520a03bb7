# ruff: noqa
# fmt: off
from build_c.sources.custom import list_custom as own_listing  # SHIM

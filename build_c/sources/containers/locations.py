# ruff: noqa
# fmt: off
from build_c.sources.locations import UnreadableImage as UnreadableImage  # SHIM

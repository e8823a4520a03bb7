# ruff: noqa
# fmt: off
from build_c.sources.containers.locations import UnreadableImage as UnreadableImage  # SHIM

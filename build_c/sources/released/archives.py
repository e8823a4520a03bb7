# ruff: noqa
# fmt: off
from build_c.sources.released.download import checked_archives as checked_archives  # SHIM

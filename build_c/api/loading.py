# ruff: noqa
# fmt: off
from build_c.api.samples import load as load  # SHIM

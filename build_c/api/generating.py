# ruff: noqa
# fmt: off
from build_c.api.samples import generate as generate  # SHIM

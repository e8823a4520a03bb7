# ruff: noqa
# fmt: off
from build_c.sources.robustbench import *  # SHIM

# ruff: noqa
# fmt: off
from build_c.builders.self_check import *  # SHIM

# ruff: noqa
# fmt: off
from build_c.sources.datasets.robustbench_subset import *  # SHIM

# ruff: noqa
# fmt: off
from build_c.sources.classes import class_names as class_names, class_numbers as class_numbers  # SHIM

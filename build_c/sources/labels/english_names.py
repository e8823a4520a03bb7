# ruff: noqa
# fmt: off
from build_c.sources.classes import english_name as english_name, synonyms as synonyms  # SHIM

# ruff: noqa
# fmt: off
from build_c.sources.images import decode as decode, decode_file as decode_file, pixel_count as pixel_count  # SHIM

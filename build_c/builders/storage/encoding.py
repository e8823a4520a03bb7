# ruff: noqa
# fmt: off
from build_c.builders.encoding import ENCODERS as ENCODERS, encode_jpeg as encode_jpeg, encode_png as encode_png  # SHIM

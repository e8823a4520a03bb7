# ruff: noqa
# fmt: off
from build_c.manifests.images import *  # SHIM
loaded_image, member_image, is_picture, sample_pixels = load_image, decode_member, is_image_member, decode_sample  # SHIM

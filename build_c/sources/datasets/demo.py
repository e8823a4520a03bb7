# ruff: noqa
# fmt: off
from build_c.sources.imagenet import demo_images as demo_images  # SHIM

# SHIM: delete this file
from build_c.recipes import imagenet as _imagenet

IMAGENET_P = _imagenet.IMAGENET_P

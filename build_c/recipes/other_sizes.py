# SHIM: delete this file
from build_c.recipes import imagenet as _imagenet

CIFAR = _imagenet.CIFAR
INCEPTION = _imagenet.INCEPTION
TINY = _imagenet.TINY

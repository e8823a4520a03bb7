# SHIM: delete this file
from build_c.recipes import corruptor as _corruptor

Renderer = _corruptor.Corruptor
corruption = _corruptor.bind_kernel

# SHIM: delete this file
from build_c.corruptions import simd

Lanes = simd.Vector
greater, lesser, joined, lowest_bit = simd.maximum, simd.minimum, simd.concat4, simd.lowest_set_bit
load_across, store_across = simd.load_transposed, simd.store_transposed
load8, store, where = simd.load8, simd.store, simd.where

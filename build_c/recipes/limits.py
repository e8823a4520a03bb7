# SHIM: delete this file
from build_c.recipes import parameters as _parameters

Whole = _parameters.IntRange
Parameter = _parameters.Parameter

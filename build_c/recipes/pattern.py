# SHIM: delete this file
from build_c.recipes import assets as _assets

pattern = _assets.pattern_image

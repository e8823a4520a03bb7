# SHIM: delete this file
from build_c.recipes import selection as _selection

choose = _selection.select_variants
choose_among = _selection.filter_variants
in_order = _selection.sort_variants
steps = _selection.steps_of
corruptions_in = _selection.corruptions_in

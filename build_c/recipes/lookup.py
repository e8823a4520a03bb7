# SHIM: delete this file
from build_c.recipes import recipe_files as _recipe_files

recipe_for = _recipe_files.load_recipe
recipe_of = _recipe_files.recipe_from_manifest

# SHIM: delete this file
from build_c.recipes import registry as _registry
from build_c.recipes.assets import Asset

find_recipe = _registry.get_recipe
RECIPES = _registry.RECIPES
known_recipe = _registry.known_recipe
recipe_names = _registry.recipe_names
stored_recipe = _registry.stored_recipe


def outside_files() -> tuple[Asset, ...]:
    return tuple(dict.fromkeys(file for recipe in RECIPES for file in recipe.assets))

"""The recipes' declarations, by name."""

from build_c.recipes.registry import get_recipe, recipe_names

IMAGE_RECIPES, SEQUENCE_RECIPE = recipe_names(stills_only=True), "imagenet-p"


def entries(recipe):
    """Those whose bytes are the same on every machine."""
    return {name: each for name, each in get_recipe(recipe).by_name.items() if each.portable}


BENCHMARK = tuple(name for name, each in entries("imagenet").items() if each.group == "benchmark")

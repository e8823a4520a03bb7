"""The recipes by name, as the results files have them."""

from collections.abc import Iterable, Sequence

from build_c.recipes import choosing
from build_c.recipes.catalogue import find_recipe, known_recipe, recipe_names
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.imagenet_p import IMAGENET_P
from build_c.recipes.recipe import Corruption
from build_c.variants import Variant

FAMILIES, SEQUENCE_RECIPE, IMAGE_RECIPES = IMAGENET.families, IMAGENET_P.name, recipe_names(stills_only=True)


def entries(recipe: str) -> dict[str, Corruption]:
    return find_recipe(recipe).by_name


def steps(recipe: str, variant: Variant) -> tuple[Variant, ...]:
    return choosing.steps(known_recipe(recipe) or IMAGENET, variant)


def in_order(recipe: str | None, variants: Iterable[Variant]) -> tuple[Variant, ...]:
    return choosing.in_order(known_recipe(recipe), variants)


def choose_among(
    recipe: str | None, held: Sequence[Variant], names: str | None, severities: str | None
) -> tuple[Variant, ...]:
    return choosing.choose_among(known_recipe(recipe), held, names, severities)

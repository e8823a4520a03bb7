"""The recipes that this installation knows, found by name and `data_version`."""

from build_c import checks
from build_c.errors import BuildCError, unknown_name
from build_c.recipes.c_bar import CIFAR_C_BAR, IMAGENET_C_BAR
from build_c.recipes.imagecorruptions import IMAGECORRUPTIONS, IMAGECORRUPTIONS_BGR
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.imagenet_p import IMAGENET_P
from build_c.recipes.mnist import MNIST
from build_c.recipes.other_sizes import CIFAR, INCEPTION, TINY
from build_c.recipes.recipe import OutsideFile, Recipe

RECIPES = [
    IMAGENET,
    INCEPTION,
    TINY,
    CIFAR,
    MNIST,
    IMAGENET_P,
    IMAGECORRUPTIONS,
    IMAGECORRUPTIONS_BGR,
    IMAGENET_C_BAR,
    CIFAR_C_BAR,
]


def recipe_names(*, stills_only: bool = False) -> list[str]:
    return list(dict.fromkeys(recipe.name for recipe in RECIPES if not (stills_only and recipe.frames)))


def outside_files() -> tuple[OutsideFile, ...]:
    """Those of every recipe. Each is an option of the commands that compute images."""
    return tuple(dict.fromkeys(file for recipe in RECIPES for file in recipe.outside_files))


def known_recipe(name: str | None, data_version: int | None = None) -> Recipe | None:
    """The newest of that name, unless a version is asked for; None if this installation lacks it."""
    found = [each for each in RECIPES if each.name == name and data_version in (None, each.data_version)]
    return max(found, key=lambda recipe: recipe.data_version, default=None)


def find_recipe(name: str, *, stills_only: bool = False) -> Recipe:
    """The recipe that a user names."""
    recipe = known_recipe(checks.text("recipe", name).lower())
    if recipe is None or (stills_only and recipe.frames):
        raise unknown_name("recipe", name, recipe_names(stills_only=stills_only))
    return recipe


def stored_recipe(name: str, data_version: int) -> Recipe:
    """The recipe that a manifest names."""
    if recipe := known_recipe(name, data_version):
        return recipe
    raise BuildCError(
        f"This build-c does not know the manifest's recipe {name} at data_version {data_version}; upgrade build-c."
    )

"""The registry of recipes. A recipe is found by its name and its `data_version`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from build_c.errors import BuildCError, UsageError, unknown_name
from build_c.recipes.c_bar import CIFAR_C_BAR, IMAGENET_C_BAR
from build_c.recipes.ccc import CCC
from build_c.recipes.imagecorruptions import IMAGECORRUPTIONS, IMAGECORRUPTIONS_BGR
from build_c.recipes.imagenet import CIFAR, IMAGENET, IMAGENET_P, INCEPTION, TINY
from build_c.recipes.mnist import MNIST
from build_c.recipes.parameters import check_values, severities_for
from build_c.recipes.recipe import Corruption, Pixels, Recipe, check_corruption_name, check_result

BUILT_IN = (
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
    CCC,
)
RECIPES = list(BUILT_IN)


def register_recipe(recipe: Recipe) -> Recipe:
    """Add a recipe, so that `recipe=` accepts its name in this process.

    Worker processes receive the recipe by pickling, so define its functions at the top level of a module.
    Registering the same name and `data_version` again replaces the earlier recipe.

    Args:
        recipe: The recipe. Its name must differ from those of the built-in recipes.

    Returns:
        The recipe as it was registered, with its parameters checked.

    Example:
        >>> import build_c
        >>> def darken(image, rng, *, amount):
        ...     return image - image.clip(max=amount)
        >>> corruption = build_c.Corruption("darken", darken, {"amount": (10, 20, 40, 80, 160)})
        >>> recipe = build_c.register_recipe(build_c.Recipe("dusk", (corruption,)))
    """
    for name in (recipe.name, recipe.preprocessing.name) if recipe.preprocessing else (recipe.name,):
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
            raise UsageError(f"The name {name!r} is not valid. Use up to 64 lower-case letters, digits, - and _.")
    if any(recipe.name == built_in.name for built_in in BUILT_IN):
        raise UsageError(f"{recipe.name!r} is a built-in recipe. Give yours another name.")
    if recipe.storage not in ("jpeg", "png"):
        raise unknown_name("storage", recipe.storage, ("jpeg", "png"))
    if not recipe.corruptions or len(recipe.by_name) < len(recipe.corruptions):
        raise UsageError(f"The recipe {recipe.name} needs at least one corruption, and a different name for each.")
    recipe = replace(recipe, corruptions=tuple(_check_corruption(each, recipe) for each in recipe.corruptions))
    if earlier := known_recipe(recipe.name, recipe.data_version):
        RECIPES.remove(earlier)
    RECIPES.append(recipe)
    return recipe


def _check_corruption(corruption: Corruption, recipe: Recipe) -> Corruption:
    check_corruption_name(corruption.name, recipe.families)
    count = len(severities_for(corruption.parameter_values.values(), corruption.severities))
    checked = {}
    for name, given in corruption.parameter_values.items():
        values = check_values(f"{corruption.name}.{name}", given, corruption.bounds(name), count)
        checked[name] = values if isinstance(given, list | tuple) else values[0]
    if callable(corruption.kernel):
        corruption = replace(corruption, kernel=_CheckedKernel(corruption.name, corruption.kernel, corruption.frames))
    return corruption.with_parameters(checked)


@dataclass(frozen=True)
class _CheckedKernel:
    """A user's function, made safe: it gets its own copy of the image, and its result is checked."""

    name: str
    function: Callable[..., Any]
    frames: int

    def __call__(self, image: Pixels, rng: object, /, **arguments: Any) -> Pixels:
        shape = image.shape if self.frames == 1 else (self.frames, *image.shape)
        return check_result(self.function(image.copy(), rng, **arguments), shape, self.name)


def get_recipe(name: str, *, stills_only: bool = False) -> Recipe:
    """Return the newest version of a built-in or registered recipe.

    Args:
        name: The name of the recipe, in any letter case.
        stills_only: Whether to refuse a recipe that makes sequences of frames, or a stream.

    Example:
        >>> get_recipe("cifar").by_name["gaussian_noise"].parameter_values
        {'sigma': (0.04, 0.06, 0.08, 0.09, 0.1)}
    """
    recipe = known_recipe(str(name).lower())
    if recipe is None or (stills_only and not recipe.makes_stills):
        raise unknown_name("recipe", str(name), recipe_names(stills_only=stills_only))
    return recipe


def known_recipe(name: str | None, data_version: int | None = None) -> Recipe | None:
    """Return one version of a recipe (by default the newest), or None if the registry does not have it."""
    found = [recipe for recipe in RECIPES if recipe.name == name and data_version in (None, recipe.data_version)]
    return max(found, key=lambda recipe: recipe.data_version, default=None)


def stored_recipe(name: str, data_version: int) -> Recipe:
    """Return the recipe that a manifest names."""
    if recipe := known_recipe(name, data_version):
        return recipe
    raise BuildCError(
        f"This build-c does not know the manifest's recipe {name} at data_version {data_version}; upgrade build-c. "
        "If it is someone's own recipe, add it first with build_c.register_recipe."
    )


def recipe_names(*, stills_only: bool = False) -> list[str]:
    return list(dict.fromkeys(recipe.name for recipe in RECIPES if recipe.makes_stills or not stills_only))

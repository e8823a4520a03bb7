"""From a user's options, or from a manifest, to the recipe that is run."""

from collections.abc import Sequence
from pathlib import Path

from build_c.manifests.manifest import Manifest
from build_c.recipes.catalogue import find_recipe, stored_recipe
from build_c.recipes.recipe import Recipe


def recipe_for(given: str | Recipe, plugins: Sequence[Path] = (), *, stills_only: bool = False) -> Recipe:
    """What `--recipe` names, or a suite's own recipe, with the corruptions of `plugins`."""
    return given if isinstance(given, Recipe) else find_recipe(given, stills_only=stills_only)


def recipe_of(manifest: Manifest, plugins: Sequence[Path] = ()) -> Recipe | None:
    """The recipe that rebuilds a manifest; None for a packed set."""
    name = manifest.settings.recipe
    return stored_recipe(name, manifest.data_version) if name else None

"""From a user's options, or from a manifest, to the recipe that is run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from build_c.errors import BuildCError, UsageError
from build_c.manifests.manifest import Manifest
from build_c.recipes.catalogue import find_recipe, known_recipe, stored_recipe
from build_c.recipes.plugin_recipes import check_files, read_plugins, with_plugin, with_plugins
from build_c.recipes.recipe import Recipe
from build_c.recipes.user_strengths import altered, read_recipe_file
from build_c.recipes.variant_choice import choose_among, corruptions_in
from build_c.variants import Names, Severities


def recipe_for(given: str | Recipe, plugins: Sequence[Path] = (), *, stills_only: bool = False) -> Recipe:
    """What `--recipe` names, or a suite's own recipe, with the corruptions of `plugins`."""
    files = read_plugins(plugins).values()
    if isinstance(given, Recipe):
        return with_plugins(given, files)
    path = Path(given).expanduser()
    if known_recipe(given.lower()) or not (path.suffix or path.parent.name or path.is_file()):
        return with_plugins(find_recipe(given, stills_only=stills_only), files)
    base, strengths = read_recipe_file(path)
    recipe = with_plugins(base, files)
    try:
        recipe = altered(recipe, strengths)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    recorded = (
        msgspec.structs.replace(
            plugin, corruptions={name: recipe.by_name[name].strengths for name in plugin.corruptions}
        )
        for plugin in recipe.plugins
    )
    return replace(recipe, plugins=tuple(recorded)) if recipe.plugins else recipe


def recipe_of(
    manifest: Manifest, plugins: Sequence[Path] = (), corruptions: Names = None, severities: Severities = None
) -> Recipe | None:
    """The recipe that rebuilds a manifest; None for a packed set. Only the chosen variants' plugins are asked for."""
    settings, files = manifest.settings, read_plugins(plugins)
    if settings.recipe is None:
        check_files((), (), files)
        return None
    recipe = stored_recipe(settings.recipe, manifest.data_version)
    try:
        if settings.strengths and recipe.frames:
            raise UsageError("The strengths of sequences are fixed.")
        recipe = altered(recipe, settings.strengths)
        for plugin in settings.plugins:
            recipe = with_plugin(recipe, plugin, files.get(plugin.sha256))
    except UsageError as error:
        raise BuildCError(f"The manifest's recipe cannot be used. {error}") from None
    chosen = choose_among(recipe, manifest.variants, corruptions, severities) if settings.plugins else ()
    check_files(settings.plugins, (each.name for each in corruptions_in(recipe, chosen)), files)
    return replace(recipe, altered=True) if settings.strengths else recipe

"""Loading the recipe of a build: from a name, from a TOML recipe file, or from a manifest."""

import reprlib
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from build_c.errors import BuildCError, UsageError, some_of, unknown_name
from build_c.manifests.manifest import Manifest, Parameters
from build_c.recipes.levels import LEVEL
from build_c.recipes.parameters import check_values, severities_for
from build_c.recipes.plugins import add_plugin, add_plugins, check_plugin_files, read_plugins
from build_c.recipes.recipe import Corruption, Recipe
from build_c.recipes.registry import get_recipe, known_recipe, recipe_names, stored_recipe
from build_c.recipes.selection import corruptions_in, filter_variants
from build_c.tables import read_text
from build_c.variants import Names, Severities, stored_name

MAX_FILE_BYTES = 1_000_000


def load_recipe(given: str | Recipe, plugins: Sequence[Path] = (), *, stills_only: bool = False) -> Recipe:
    """Return the recipe that `--recipe` gives, as a name or as a file, with the corruptions of `plugins` added."""
    files = read_plugins(plugins).values()
    if isinstance(given, Recipe):
        return add_plugins(given, files)
    path = Path(given).expanduser()
    looks_like_path = path.suffix or path.parent.name or path.is_file()
    if known_recipe(given.lower()) or not looks_like_path:
        return add_plugins(get_recipe(given, stills_only=stills_only), files)
    base, parameters = _read_recipe_file(path)
    recipe = add_plugins(base, files)
    try:
        recipe = apply_parameters(recipe, parameters)
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}") from None
    return _update_plugin_records(recipe) if recipe.plugins else recipe


def recipe_from_manifest(
    manifest: Manifest, plugins: Sequence[Path] = (), corruptions: Names = None, severities: Severities = None
) -> Recipe | None:
    """Return the recipe that rebuilds a manifest, or None for a packed set.

    A plugin's file is needed only if `corruptions` and `severities` select one of its variants.
    """
    settings, files = manifest.settings, read_plugins(plugins)
    if settings.recipe is None:
        check_plugin_files((), (), files)
        return None
    recipe = stored_recipe(settings.recipe, manifest.data_version)
    try:
        if settings.parameters and recipe.frames:
            raise UsageError("The parameters of sequences cannot be changed.")
        recipe = apply_parameters(recipe, settings.parameters)
        for plugin in settings.plugins:
            recipe = add_plugin(recipe, plugin, files.get(plugin.sha256))
        recipe = apply_parameters(recipe, {name: {LEVEL: levels} for name, levels in settings.levels.items()})
    except UsageError as error:
        raise BuildCError(f"The manifest's recipe cannot be used. {error.message}") from None
    selected = filter_variants(recipe, manifest.variants, corruptions, severities) if settings.plugins else ()
    needed = [corruption.name for corruption in corruptions_in(recipe, selected)]
    check_plugin_files(settings.plugins, needed, files)
    return replace(recipe, altered=True) if settings.parameters else recipe


def apply_parameters(recipe: Recipe, parameters: Mapping[str, Any]) -> Recipe:
    """Check a user's parameters, by corruption, and apply them. If they change nothing, return `recipe` itself."""
    changed = {}
    for name, given in parameters.items():
        if name not in recipe.by_name:
            raise _unknown_key(f"corruption of the {recipe.name} recipe,", name, recipe.by_name)
        corruption = _apply_table(recipe.by_name[name], given)
        if corruption is not recipe.by_name[name]:
            changed[name] = corruption
    return replace(recipe, corruptions=tuple((recipe.by_name | changed).values()), altered=True) if changed else recipe


def _read_recipe_file(path: Path) -> tuple[Recipe, dict[str, Any]]:
    """Return the base recipe of a file, and its parameters, which are not checked yet."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        content = _normalise_keys(tomllib.loads(text))
        if "base" not in content:
            raise UsageError(
                'It must start with the recipe that it changes, as in base = "imagenet"; '
                f"choose from {some_of(recipe_names(stills_only=True), 40)}."
            )
        base = content.pop("base")
        if not isinstance(base, str):
            raise UsageError(f'base must be a name, as in base = "imagenet"; got {reprlib.repr(base)}.')
        recipe = get_recipe(base.strip(), stills_only=True)
        if isinstance(content.get("calibration"), str):
            recipe = replace(recipe, calibration=content.pop("calibration"))
        return recipe, content
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def _update_plugin_records(recipe: Recipe) -> Recipe:
    """Copy the current parameters into the plugins' records, because that is where a manifest stores them."""
    plugins = []
    for plugin in recipe.plugins:
        parameters = {name: recipe.by_name[name].parameter_values for name in plugin.corruptions}
        plugins.append(msgspec.structs.replace(plugin, corruptions=parameters))
    return replace(recipe, plugins=tuple(plugins))


def _apply_table(corruption: Corruption, given: object) -> Corruption:
    """Check one table of a recipe file, and apply it. If it changes nothing, return `corruption` itself."""
    if not corruption.parameters and given != {}:
        raise UsageError(f"{corruption.name} has no parameter to change.")
    if not isinstance(given, dict):
        names = some_of(_keys_of(corruption), 20)
        raise UsageError(f"Write [{corruption.name}] on its own line, and below it any of {names}.")
    given = _match_parameter_names(corruption, given)
    has_levels = LEVEL in given and LEVEL not in corruption.parameters  # C-bar's level is an ordinary parameter
    levels = _check_levels(corruption, given) if has_levels else corruption.severities
    changes = _changed_parameters(corruption, {name: given[name] for name in given if name in corruption.parameters})
    changed = corruption.with_parameters(changes) if changes else corruption
    return changed if levels == corruption.severities else changed.with_levels(levels)


def _check_levels(corruption: Corruption, given: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the level of each severity. Beside them, a table may only set what is the same at every level."""
    name, ends = corruption.name, corruption.level_range
    assert ends
    for key, value in given.items():
        if key != LEVEL and (corruption.varies(key) or isinstance(value, list)):
            raise UsageError(f"{name}.{LEVEL} decides {key}, so give only one of them.")
    count = len(severities_for([given[LEVEL]], corruption.severities))
    return tuple(map(float, check_values(f"{name}.{LEVEL}", given[LEVEL], ends, count)))


def _changed_parameters(corruption: Corruption, given: Mapping[str, Any]) -> Parameters:
    """Check some parameters, and return those that differ from the base recipe's."""
    count = len(severities_for(given.values(), corruption.severities))
    changes: Parameters = {}
    for name in corruption.parameters:
        old = tuple(corruption.arguments(severity)[name] for severity in corruption.severities)
        default = old if len(set(old)) > 1 else old[0]
        new = check_values(f"{corruption.name}.{name}", given.get(name, default), corruption.bounds(name), count)
        if new != old:
            # A constant list is stored as a single value, so that equal recipes have equal digests.
            is_constant = len(set(new)) == 1 and count == len(old)
            changes[name] = new[0] if is_constant else new
    return changes


def _keys_of(corruption: Corruption) -> list[str]:
    """Return the keys that its table may have."""
    has_level = LEVEL in map(stored_name, corruption.parameters)
    return [*corruption.parameters, LEVEL] if corruption.level_range and not has_level else [*corruption.parameters]


def _match_parameter_names(corruption: Corruption, given: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the keys to the corruption's own spelling, so that letter case does not matter."""
    keys = _keys_of(corruption)
    if given.keys() <= set(keys):
        return dict(given)
    spellings = {stored_name(name): name for name in keys}
    matched = {}
    for key, value in _normalise_keys(given).items():
        if key not in spellings:
            raise _unknown_key(f"parameter of {corruption.name},", key, keys)
        matched[spellings[key]] = value
    return matched


def _normalise_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    normalised = {}
    for key, value in table.items():
        if stored_name(key) in normalised:
            raise UsageError(f"{stored_name(key)} is given twice, once as {key!r}.")
        normalised[stored_name(key)] = value
    return normalised


def _unknown_key(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """Make an error that always lists the valid keys, even when it can suggest one."""
    message = unknown_name(kind, name[:100], valid).message
    return UsageError(f"{message} Choose from {some_of([*valid], 40)}." if message.endswith("?") else message)

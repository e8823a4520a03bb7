"""A recipe with a user's strengths, from a recipe file or a manifest."""

import reprlib
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from build_c.errors import UsageError, some_of, unknown_name
from build_c.manifests.manifest import Strength, Strengths
from build_c.recipes.catalogue import find_recipe, recipe_names
from build_c.recipes.limits import Limit
from build_c.recipes.recipe import Corruption, Recipe, severities_for
from build_c.tables import read_text
from build_c.variants import MAX_SEVERITY, stored_name

MAX_FILE_BYTES = 1_000_000


def read_recipe_file(path: Path) -> tuple[Recipe, dict[str, Any]]:
    """Its base recipe, and its strengths for `altered`."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        content = _by_stored_name(tomllib.loads(text))
        if "base" not in content:
            raise UsageError(
                'It must start with the recipe that it alters, as in base = "imagenet"; '
                f"choose from {some_of(recipe_names(stills_only=True), 40)}."
            )
        if not isinstance(base := content.pop("base"), str):
            raise UsageError(f'base must be a name, as in base = "imagenet"; got {reprlib.repr(base)}.')
        return find_recipe(base.strip(), stills_only=True), content
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def altered(recipe: Recipe, given: Mapping[str, Any]) -> Recipe:
    """With strengths by corruption, which may come from anyone. If they change nothing, it is the same recipe."""
    changes = {}
    for name, strengths in given.items():
        if name not in recipe.by_name:
            raise _unknown(f"corruption of the {recipe.name} recipe,", name, recipe.by_name)
        if changed := _changes(recipe.by_name[name], strengths):
            changes[name] = changed
    return recipe.with_strengths(changes, altered=True) if changes else recipe


def checked_values(key: str, given: object, limit: Limit, count: int) -> tuple[Strength, ...]:
    """A value for each of `count` severities, from that many or from one for all."""
    if count > MAX_SEVERITY:
        raise UsageError(f"{key} would have {count:,} severities, over the limit of {MAX_SEVERITY}.")
    values = given if isinstance(given, list | tuple) else [given] * count
    if len(values) != count:
        raise UsageError(
            f"{key} has {len(values):,} value(s); give a list of {count}, one for each severity, or a single value "
            "with no brackets for all."
        )
    checked = []
    for severity, value in enumerate(values, 1):
        if (admitted := limit.admitted(value)) is None:
            where = f" at severity {severity}" if values is given else ""
            raise UsageError(f"{key} must be {limit}; got {_shown(value)}{where}.")
        checked.append(admitted)
    return tuple(checked)


def _changes(corruption: Corruption, given: object) -> Strengths:
    name = corruption.name
    if not corruption.strengths and given != {}:
        raise UsageError(f"{name} has no strength to change.")
    if not isinstance(given, dict):
        raise UsageError(
            f"Write [{name}] on a line of its own, and below it any of {some_of([*corruption.strengths], 20)}."
        )
    typed = _by_parameter(corruption, given)
    count = len(severities_for(typed.values(), corruption.severities))
    changes: Strengths = {}
    for parameter in corruption.strengths:
        published = tuple(corruption.at(severity)[parameter] for severity in corruption.severities)
        value = typed.get(parameter, published if len(set(published)) > 1 else published[0])
        values = checked_values(f"{name}.{parameter}", value, corruption.limit(parameter), count)
        if values != published:
            # One spelling for one meaning, so that equal recipes have equal digests.
            is_constant = len(set(values)) == 1 and count == len(published)
            changes[parameter] = values[0] if is_constant else values
    return changes


def _by_parameter(corruption: Corruption, given: Mapping[str, Any]) -> dict[str, Any]:
    """Under the declared spelling of each name. Only a plugin's can have capitals."""
    if given.keys() <= corruption.parameters.keys():
        return dict(given)
    spelt, found = {stored_name(parameter): parameter for parameter in corruption.parameters}, {}
    for typed, value in _by_stored_name(given).items():
        if typed not in spelt:
            raise _unknown(f"parameter of {corruption.name},", typed, corruption.parameters)
        found[spelt[typed]] = value
    return found


def _by_stored_name(table: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for key, value in table.items():
        if stored_name(key) in found:
            raise UsageError(f"{stored_name(key)} is given twice, once as {key!r}.")
        found[stored_name(key)] = value
    return found


def _unknown(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    message = str(unknown_name(kind, name[:100], valid))
    return UsageError(f"{message} Choose from {some_of([*valid], 40)}." if message.endswith("?") else message)


def _shown(value: object) -> str:
    too_long = isinstance(value, int) and abs(value) >= 2**63  # Python refuses to print the longest
    return "a number beyond 64 bits" if too_long else reprlib.repr(value)

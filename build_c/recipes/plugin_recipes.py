"""A recipe with the corruptions of plugins, as their files or a manifest declare them."""

import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NoReturn

import numpy as np

from build_c.console import log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.manifest import Plugin, Strengths
from build_c.recipes.limits import OfKind, Parameter
from build_c.recipes.plugins import Marked, PluginError, PluginFile, PluginKernel
from build_c.recipes.recipe import BENCHMARK, EXTRA, PLUGIN, Corruption, Kernel, Recipe, severities_for
from build_c.recipes.user_strengths import checked_values

# A name becomes a word of --corruptions, a config of `datasets` and a folder, on Windows too.
_NAME = r"[a-z][a-z0-9_]{0,63}"
_RESERVED = rf"clean|identity|all|{BENCHMARK}|{EXTRA}|{PLUGIN}|default|con|prn|aux|nul|com\d|lpt\d"


def read_plugins(paths: Iterable[Path]) -> dict[str, PluginFile]:
    """By hash, and not yet run."""
    return {file.sha256: file for file in map(PluginFile.read, paths)}


def with_plugins(recipe: Recipe, files: Iterable[PluginFile]) -> Recipe:
    """Runs the files. Their order changes nothing."""
    for file in sorted(files, key=lambda file: [*_declared(file).corruptions]):
        recipe = with_plugin(recipe, _declared(file), file)
    return recipe


def with_plugin(recipe: Recipe, plugin: Plugin, file: PluginFile | None) -> Recipe:
    """Runs nothing. Without the file, its corruptions can be chosen among but not computed."""
    if recipe.frames:
        raise UsageError(f"A plugin corrupts still images, and the {recipe.name} recipe makes sequences.")
    added = []
    for name, strengths in plugin.corruptions.items():
        if problem := _fault_of_name(recipe, name):
            raise UsageError(f"The plugin {plugin.name} cannot call a corruption {name!r}: {problem}. Rename it.")
        parameters, severities = {}, severities_for(strengths.values())
        for parameter, given in strengths.items():
            values = checked_values(f"{name}.{parameter}", given, OfKind(), len(severities))
            parameters[parameter] = Parameter(given, OfKind(tuple(dict.fromkeys(map(OfKind.kind, values)))))
        kernel: Kernel = PluginKernel(file, name) if file else _absent
        added.append(Corruption(name, kernel, parameters, group=PLUGIN, severities=severities))
    return replace(recipe, corruptions=(*recipe.corruptions, *added), plugins=(*recipe.plugins, plugin))


def check_files(recorded: Sequence[Plugin], needed: Iterable[str], files: dict[str, PluginFile]) -> None:
    """That `files` are a manifest's plugins, and offer the `needed` corruptions. No other file is run."""
    hashes, needed = {plugin.sha256 for plugin in recorded}, set(needed)
    for file in files.values():
        if not recorded:
            raise UsageError(f"This dataset was built with no plugin; leave out --plugin {file.name}.")
        if file.sha256 not in hashes:
            raise BuildCError(
                f"The plugin {file.path} is a different file from the one that the dataset was built with: its "
                f"SHA-256 is {file.sha256}, but the manifest has {_listed(recorded)}."
            )
    if missing := [each for each in recorded if each.sha256 not in files and needed & each.corruptions.keys()]:
        names = [name for plugin in missing for name in plugin.corruptions if name in needed]
        raise UsageError(
            f"{some_of(names)} must be computed by the plugin {_listed(missing)}. A manifest never runs code: get "
            "the file from the dataset's author, read it, and give it with --plugin. Or choose other --corruptions."
        )
    for plugin in recorded:
        if plugin.sha256 in files and _outline(plugin) != _outline(_declared(files[plugin.sha256])):
            raise BuildCError(f"The plugin {plugin.name} declares other corruptions or parameters than the manifest.")


@cache
def _declared(file: PluginFile) -> Plugin:
    try:
        marked, helpers = file.contents()
    except PluginError as error:
        raise UsageError(str(error)) from error.__cause__
    if not marked:
        raise UsageError(f"The plugin {file.name} has no function marked with @build_c.corruption(...).")
    if helpers:
        log.info(f"Note: {file.name} imports {some_of(helpers)} from its folder. Its hash covers only the file itself.")
    try:
        return Plugin(file.name, file.sha256, {name: _strengths(name, each) for name, each in marked.items()})
    except UsageError as error:
        raise UsageError(f"In the plugin {file.name}, {error}") from None


def _strengths(name: str, marked: Marked) -> Strengths:
    if "nearest" in marked.strengths:  # every kernel has that argument
        raise UsageError(f"{name} cannot call a strength 'nearest'. Rename it.")
    try:
        inspect.signature(marked.function).bind("image", "random", **marked.strengths)
    except TypeError as error:
        wanted = ", ".join(["image", "random", *marked.strengths])
        raise UsageError(f"{name} cannot be called as {name}({wanted}): {error}.") from None
    plain = {parameter: _plain(given) for parameter, given in marked.strengths.items()}
    strengths: Strengths = {}
    for parameter, given in plain.items():
        values = checked_values(f"{name}.{parameter}", given, OfKind(), len(severities_for(plain.values())))
        strengths[parameter] = values if isinstance(given, list) else values[0]
    return strengths


def _plain(value: object) -> object:
    """NumPy's numbers and arrays, ranges and tuples, as Python's numbers and lists."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [_plain(each) for each in value] if isinstance(value, list | tuple | range) else value


def _fault_of_name(recipe: Recipe, name: str) -> str | None:
    if not re.fullmatch(_NAME, name):
        return "a name is up to 64 small letters, digits and underscores, and starts with a letter"
    if re.fullmatch(_RESERVED, name) or name in recipe.families:
        return "that word is reserved"
    owners = [f"the plugin {plugin.name}" for plugin in recipe.plugins if name in plugin.corruptions]
    return f"{some_of(owners) or f'the {recipe.name} recipe'} has one of that name" if name in recipe.by_name else None


def _outline(plugin: Plugin) -> dict[str, set[str]]:
    return {name: set(strengths) for name, strengths in plugin.corruptions.items()}


def _listed(plugins: Iterable[Plugin]) -> str:
    return some_of([f"{plugin.name!r} (SHA-256 {plugin.sha256})" for plugin in plugins])


def _absent(*_arguments: object, **_strengths: object) -> NoReturn:
    raise UsageError("That corruption comes from a plugin; give its file with --plugin.")

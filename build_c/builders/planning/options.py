"""From a caller's options, or a manifest and a source, to a checked `BuildSpec`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

import msgspec

from build_c import checks
from build_c.builders.planning.spec import BuildSpec
from build_c.cards.about import about_fields
from build_c.console import log
from build_c.errors import BuildCError, UsageError, one_of, some_of, unknown_name
from build_c.manifests.kinds import RELEASED
from build_c.manifests.manifest import Format, Manifest, Settings
from build_c.recipes.lookup import recipe_for, recipe_of
from build_c.recipes.recipe import Recipe
from build_c.recipes.variant_choice import choose, choose_among, corruptions_in
from build_c.sources.listing import SourceRequest
from build_c.suites.catalogue import SUITES, find_suite
from build_c.suites.suite import Suite
from build_c.variants import CLEAN, Variant

Options = Mapping[str, Any]  # `build`'s arguments by name; None is the same as leaving one out

# The first release took these with any suite, and passed over them where they had no use.
_HARMLESS = ("noise_matrix", "annotations")


def specify(name: str, options: Options, *, only_clean: bool = False) -> BuildSpec:
    suite = find_suite(name)
    options = _given(suite, options)
    suite = _as_asked(suite, options)
    recipe = suite.recipe
    variants: tuple[Variant, ...] = (CLEAN,)
    if recipe and not only_clean:
        corruptions = options.get("corruptions")
        if not suite.kind.computed:  # by default, whatever the download holds
            corruptions = corruptions or "all"
        variants = choose(recipe, corruptions, options.get("severities"))
    used = corruptions_in(recipe, variants) if recipe else []
    suite = suite.citing(used)
    lossless = bool(used) and all(each.lossless for each in used) and not options.get("format")
    settings = Settings(
        suite=suite.name,
        recipe=recipe.name if recipe else None,
        resize=suite.preparation.name if suite.preparation else None,
        split=_split(suite, options.get("split")),
        seed=checks.whole_number("The seed", options.get("seed", 0), 0),
        format="png" if lossless else _format(options.get("format") or suite.format),
        shard_size=1,
        limit=checks.count("--limit", options.get("limit")),
        subset=None,
        released=suite.kind is RELEASED,
        reading={key: checks.text(checks.flag(key), options[key]) for key in suite.source.choices if key in options},
    )
    return BuildSpec(
        suite,
        _source_request(suite, settings, options),
        _with_recipe(settings, recipe) if recipe else settings,
        variants,
        shard_size=checks.count("--shard-size", options.get("shard_size")),
        any_format=lossless,
        subset=checks.path("--subset", options.get("subset")),
        skip_bad=bool(options.get("skip_bad")),
        outside_paths=_outside_paths(recipe, options),
        about=about_fields(options),
    )


def specify_again(manifest: Manifest, options: Options) -> BuildSpec:
    """`options` say where the source and other files are, and may choose among the manifest's variants."""
    settings, options = manifest.settings, {key: value for key, value in options.items() if value is not None}
    chosen = options.get("corruptions"), options.get("severities")
    recipe, suite = recipe_of(manifest, _plugins(options), *chosen), SUITES.get(settings.suite)
    preparations = {each.preparation.name: each.preparation for each in (recipe, suite) if each and each.preparation}
    preparation = preparations.get(settings.resize or "")
    if not suite or (settings.resize and not preparation) or (not recipe and manifest.data_version != 1):
        raise BuildCError(
            f"This build-c does not know how the manifest's {settings.suite} is made "
            f"(data_version {manifest.data_version}); upgrade build-c."
        )
    variants = choose_among(recipe, manifest.variants, *chosen)
    if recipe:
        corruptions_in(recipe, variants)  # refuses a name that this version lacks
    suite = replace(suite, recipe=recipe, preparation=preparation)
    made_by = manifest.libraries.get("build-c", "")
    source = replace(_source_request(suite, settings, options), rebuilding=True, made_by=made_by)
    return BuildSpec(
        suite, source, settings, variants, outside_paths=_outside_paths(recipe, options), reproduces=manifest
    )


def _given(suite: Suite, options: Options) -> dict[str, Any]:
    """The options that were given. One that the suite has no use for is refused."""
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - {*suite.options, *_HARMLESS}:
        if isinstance(given[key], int | str | list | tuple) and not given[key] and key != "source":  # a default
            del given[key]
            continue
        takers = [other.name for other in SUITES.values() if key in other.options]
        if not takers:
            raise unknown_name("option", key, suite.options)
        packed = "" if suite.kind.computed else "is packed as it is, and "
        raise UsageError(f"{suite.name} {packed}takes no {checks.flag(key)}, which is for {some_of(takers)}.")
    return given


def _as_asked(suite: Suite, options: Options) -> Suite:
    """Under the recipe that `--recipe` or `--resolution` chooses, with the corruptions of the plugins."""
    if not suite.recipe:
        return suite
    sized = _recipe_at(suite, options["resolution"]) if "resolution" in options else None
    given = checks.path_text("--recipe", options["recipe"]) if options.get("recipe") else sized
    if not given:
        return replace(suite, recipe=recipe_for(suite.recipe, _plugins(options)))
    recipe = recipe_for(given, _plugins(options), stills_only=True)
    if recipe.name not in suite.recipes:
        raise UsageError(f"{suite.name} takes the recipe {one_of(suite.recipes)}, not {recipe.name}.")
    if sized and sized.preparation != recipe.preparation:
        raise UsageError(f"The recipe {recipe.name} was published at another size; leave out --resolution.")
    suite = suite.with_recipe(recipe)
    if "masks" in options and suite.preparation:
        log.info("The images keep their own size, since their masks are carried unchanged.")
    return replace(suite, preparation=None) if "masks" in options or options.get("keep_size") else suite


def _recipe_at(suite: Suite, resolution: object) -> Recipe:
    offered = {each.resolution: each.recipe for each in suite.benchmarks.values() if each.resolution}
    side = checks.whole_number("--resolution", resolution)
    if side not in offered:
        raise UsageError(f"--resolution is {one_of(map(str, offered))}; got {side}.")
    return offered[side]


def _with_recipe(settings: Settings, recipe: Recipe) -> Settings:
    """Record what a reader or a rebuild could not tell from the recipe's name."""
    lengths = {name: len(settings.image_members(Variant(name, 1))) for name in recipe.frames}
    from_plugins = {name for plugin in recipe.plugins for name in plugin.corruptions}
    own = (each for each in recipe.corruptions if each.strengths and each.name not in from_plugins)
    return msgspec.structs.replace(
        settings,
        parameters={each.name: each.strengths for each in own} if recipe.altered else {},
        plugins=recipe.plugins,
        frames={} if lengths == recipe.frames else recipe.frames,
    )


def _plugins(options: Options) -> list[Path]:
    return [Path(checks.path_text("--plugin", each)) for each in checks.several(options.get("plugin", ()))]


def _outside_paths(recipe: Recipe | None, options: Options) -> dict[str, Path]:
    keys = [file.option for file in recipe.outside_files] if recipe else []
    return {key: path for key in keys if (path := checks.path(checks.flag(key), options.get(key)))}


def _source_request(suite: Suite, settings: Settings, options: Options) -> SourceRequest:
    if "source" in options and suite.source.bundled:
        raise UsageError(f"{suite.name} brings its own photographs, and takes no --source.")
    source, clean = (
        checks.path_text(checks.flag(key), options[key]) if key in options else None for key in ("source", "clean")
    )
    if source == "":
        raise UsageError("--source is empty; give a folder, a file or hf://datasets/ORG/NAME.")
    labels, annotations, masks = (
        checks.path(checks.flag(key), options.get(key)) for key in ("labels", "annotations", "masks")
    )
    source = source or os.environ.get("BUILD_C_SOURCE") or None
    return SourceRequest(suite.name, source, settings.split, labels, annotations, masks, clean, settings.reading)


def _split(suite: Suite, split: object) -> Literal["test", "train"] | None:
    if "test" not in suite.whole:
        return None
    typed = checks.text("--split", split or "test").lower()
    name = {"val": "test", "validation": "test"}.get(typed, typed)
    if name not in suite.whole:
        raise unknown_name("split", name, map(str, suite.whole))
    return cast(Literal["test", "train"], name)


def _format(given: object) -> Format:
    name = checks.text("--format", given)
    if name.lower() not in ("jpeg", "jpg", "png"):
        raise unknown_name("format", name, ("jpeg", "png"))
    return "png" if name.lower() == "png" else "jpeg"

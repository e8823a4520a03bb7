"""What to build: a `BuildSpec`, made from a caller's options or from a manifest."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, cast

import msgspec

from build_c import checks
from build_c.cards.metadata import about_fields
from build_c.console import log, warn
from build_c.errors import BuildCError, UsageError, one_of, some_of, unknown_name
from build_c.manifests.layouts import find_layout
from build_c.manifests.manifest import DEFAULT_LAYOUT, RAW_PNG, RELEASED, Manifest, Settings, StreamSettings
from build_c.options import Options
from build_c.recipes.recipe import Corruption, Recipe
from build_c.recipes.recipe_files import load_recipe, recipe_from_manifest
from build_c.recipes.selection import corruptions_in, filter_variants, select_variants
from build_c.recipes.streams import StreamRules
from build_c.sources.copies.patterns import split_patterns
from build_c.sources.samples import SourceOptions
from build_c.suites import SUITES, Suite, find_suite
from build_c.variants import CLEAN, WHOLE_STREAM, Variant, parse_names

COPY_QUALITY = 95


@dataclass(frozen=True)
class BuildSpec:
    """What to build. The plan completes `settings` once it has listed the source."""

    suite: Suite  # with the recipe and the preprocessing that were asked for
    source: SourceOptions
    settings: Settings
    variants: tuple[Variant, ...]
    shard_size: int | None = None  # None lets the plan choose
    subset: Path | None = None
    skip_bad: bool = False
    asset_paths: Mapping[str, Path] = field(default_factory=dict)  # by option
    about: Mapping[str, Any] = field(default_factory=dict)  # the fields of `About` that the user gave
    reproduces: Manifest | None = None  # every shard must come out as this manifest says
    options: Options = field(default_factory=dict)  # as the caller gave them

    @property
    def recipe_may_change(self) -> bool:
        """Whether the recipe is only a default, which is another if the source turns out to have masks."""
        return bool(self.suite.recipe_for_masks) and not self.reproduces and "recipe" not in self.options

    @property
    def data_version(self) -> int:
        return self.suite.recipe.data_version if self.suite.recipe else 1

    def uncompressed(self) -> Self:
        return replace(self, settings=msgspec.structs.replace(self.settings, compressed=False))


@dataclass(frozen=True)
class Execution:
    """Where the tasks run. It has no effect on any byte."""

    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("--workers is for local builds; with --scheduler the cluster's workers are used.")

    @classmethod
    def from_options(cls, options: Options) -> Self:
        return cls(options.get("workers"), options.get("scheduler"))


def make_spec(suite_name: str, options: Options, *, only_clean: bool = False) -> BuildSpec:
    """Return the spec of a new build. An option that the suite has no use for is refused."""
    suite = find_suite(suite_name)
    _refuse_unused_options(suite, options)
    suite = _with_chosen_recipe(suite, options)
    recipe = suite.recipe
    if recipe and recipe.stream:
        return _stream_spec(suite, recipe, recipe.stream, options)
    variants: tuple[Variant, ...] = (CLEAN,)
    if recipe and not only_clean:
        corruptions = options.get("corruptions")
        if not suite.kind.computed:  # by default, whatever the download holds
            corruptions = corruptions or "all"
        if corruptions is None:
            corruptions = [each.name for each in recipe.corruptions if each.group in suite.default_groups] or None
        variants = select_variants(recipe, corruptions, options.get("severities"))
    used = corruptions_in(recipe, variants) if recipe else []
    suite = suite.with_citations(used)
    encoder = _encoder(options.get("format") or _default_format(suite, used))
    layout = find_layout(options.get("layout", suite.layout)).name
    settings = Settings(
        suite=suite.name,
        recipe=recipe.name if recipe else None,
        resize=suite.preprocessing.name if suite.preprocessing else None,
        split=_split(suite, options.get("split") or "test"),
        seed=options.get("seed", 0),
        format="jpeg" if encoder == "jpeg" else "png",
        compressed=encoder == "png" and suite.kind.computed and suite.compresses_png,
        shard_size=1,
        limit=options.get("limit"),
        subset=None,
        released=suite.kind is RELEASED,
        reading={name: options[name] for name in suite.source.choices if name in options},
        layout=None if layout == DEFAULT_LAYOUT else layout,
        images=split_patterns(options.get("images", ())),
        quality=options.get("quality", COPY_QUALITY) if "quality" in suite.options else None,
    )
    return BuildSpec(
        suite,
        _source_options(suite, settings, options),
        _with_recipe_details(settings, recipe) if recipe else settings,
        variants,
        shard_size=options.get("shard_size"),
        options=options,
        subset=options.get("subset"),
        skip_bad=options.get("skip_bad", False),
        asset_paths=_asset_paths(recipe, options),
        about=about_fields(options) | ({"calibration": recipe.calibration} if recipe else {}),
    )


def _stream_spec(suite: Suite, recipe: Recipe, rules: StreamRules, options: Options) -> BuildSpec:
    difficulty = options.get("difficulty", rules.default_difficulty).lower()
    if difficulty not in rules.difficulties:
        raise unknown_name("difficulty", difficulty, rules.difficulties)
    speed, limit = options.get("speed", rules.speeds[0]), options.get("limit")
    settings = Settings(
        suite=suite.name,
        recipe=recipe.name,
        resize=suite.preprocessing.name if suite.preprocessing else None,
        split=None,
        seed=options.get("seed", rules.seeds[0]),
        format=suite.format,
        shard_size=rules.shard_size(speed),
        limit=limit if limit and limit < rules.length(speed) else None,
        subset=None,
        layout=suite.layout,
        stream=StreamSettings(difficulty, speed),
    )
    about = msgspec.structs.replace(suite.about, title=f"{suite.about.title}-{difficulty.title()}")
    return BuildSpec(
        replace(suite, about=about),
        _source_options(suite, settings, options),
        settings,
        (WHOLE_STREAM,),
        options=options,
        subset=options.get("subset"),
        skip_bad=options.get("skip_bad", False),
        about=about_fields(options),
    )


def keeping_objects_in_place(spec: BuildSpec, annotations: str) -> BuildSpec:
    """Return the spec for images whose `annotations`, such as "masks", must stay true.

    A corruption that moves objects is built only if it is named.
    """
    if spec.recipe_may_change and spec.suite.recipe_for_masks:
        name = spec.suite.recipe_for_masks.name
        log.info(f"Using the recipe {name}, which keeps objects on their {annotations}.")
        other = make_spec(spec.suite.name, {**spec.options, "recipe": name}, only_clean=spec.variants == (CLEAN,))
        spec = replace(other, variants=tuple(variant for variant in other.variants if variant in spec.variants))
    recipe, words = spec.suite.recipe, parse_names(spec.options.get("corruptions"))
    moving = {each.name for each in corruptions_in(recipe, spec.variants) if each.moves_pixels} if recipe else set()
    named = moving & {part for word in words for part in re.findall(r"\w+", word)}
    if named:
        warn(f"{some_of(sorted(named))} moves objects away from their {annotations}, which are copied unchanged.")
    if left_out := moving - named:
        log.info(f"Leaving out {some_of(sorted(left_out))}, which would move objects away from their {annotations}.")
    return replace(spec, variants=tuple(variant for variant in spec.variants if variant.corruption not in left_out))


def _default_format(suite: Suite, used: Sequence[Corruption]) -> str:
    """Return the format that the corruptions were published in, so that storage adds nothing to them."""
    lossless = [corruption.name for corruption in used if corruption.lossless]
    if suite.format == "jpeg" and "format" in suite.options and 0 < len(lossless) < len(used):
        raise UsageError(
            f"{some_of(lossless)} was published as PNG, and the other corruptions as JPEG. Build it into a folder of "
            "its own, or choose one --format for all."
        )
    return "png" if lossless else suite.format


def spec_from_manifest(manifest: Manifest, options: Options) -> BuildSpec:
    """Return the spec that rebuilds a manifest. The options say where its inputs are, and may choose variants."""
    settings, corruptions, severities = manifest.settings, options.get("corruptions"), options.get("severities")
    recipe = recipe_from_manifest(manifest, options.get("plugin", ()), corruptions, severities)
    suite = SUITES.get(settings.suite)
    known = {each.preprocessing.name: each.preprocessing for each in (recipe, suite) if each and each.preprocessing}
    preprocessing = known.get(settings.resize or "")
    if not suite or (settings.resize and not preprocessing) or (not recipe and manifest.data_version != 1):
        raise BuildCError(
            f"This build-c does not know how the manifest's {settings.suite} is made "
            f"(data_version {manifest.data_version}); upgrade build-c."
        )
    if settings.stream:
        _refuse_unused_options(suite, options)
        if not (recipe and recipe.stream and settings.stream.difficulty in recipe.stream.difficulties):
            raise BuildCError(f"This build-c does not know the manifest's stream, {settings.stream}; upgrade build-c.")
    variants = filter_variants(recipe, manifest.variants, corruptions, severities)
    if recipe and not settings.stream:
        corruptions_in(recipe, variants)  # it refuses a corruption that this version does not have
    suite = replace(suite, recipe=recipe, preprocessing=preprocessing)
    source = _source_options(suite, settings, options)
    source = replace(source, rebuilding=True, made_by=manifest.libraries.get("build-c", ""))
    return BuildSpec(suite, source, settings, variants, asset_paths=_asset_paths(recipe, options), reproduces=manifest)


def _refuse_unused_options(suite: Suite, options: Options) -> None:
    for name in options:
        others = [other.name for other in SUITES.values() if name in other.options]
        if others and name not in suite.options:
            packed = "" if suite.kind.computed else "is packed as it is, and "
            raise UsageError(f"{suite.name} {packed}takes no {checks.flag(name)}, which is for {some_of(others)}.")


def _with_chosen_recipe(suite: Suite, options: Options) -> Suite:
    """Return the suite with the recipe that --recipe or --resolution chooses, and with the plugins."""
    if not suite.recipe:
        return suite
    plugins = options.get("plugin", ())
    by_resolution = _recipe_at(suite, options["resolution"]) if "resolution" in options else None
    chosen = options.get("recipe") or by_resolution
    if not chosen:
        return replace(suite, recipe=load_recipe(suite.recipe, plugins))
    recipe = load_recipe(chosen, plugins, stills_only=True)
    if recipe.name not in suite.recipes:
        raise UsageError(f"{suite.name} takes the recipe {one_of(suite.recipes)}, not {recipe.name}.")
    if by_resolution and by_resolution.preprocessing != recipe.preprocessing:
        raise UsageError(f"The recipe {recipe.name} was published at another size; leave out --resolution.")
    suite = suite.with_recipe(recipe)
    if "masks" in options and suite.preprocessing:
        log.info("The images keep their own size, because their masks are copied unchanged.")
    if "masks" in options or options.get("keep_size"):
        return replace(suite, preprocessing=None)
    return suite


def _recipe_at(suite: Suite, resolution: int) -> Recipe:
    offered = {each.resolution: each.recipe for each in suite.benchmarks.values() if each.resolution}
    if resolution not in offered:
        raise UsageError(f"--resolution is {one_of(map(str, offered))}; got {resolution}.")
    return offered[resolution]


def _with_recipe_details(settings: Settings, recipe: Recipe) -> Settings:
    """Add what a reader or a rebuild could not tell from the recipe's name."""
    default_frames = {name: len(settings.image_members(Variant(name, 1))) for name in recipe.frames}
    from_plugins = {name for plugin in recipe.plugins for name in plugin.corruptions}
    built_in = [each for each in recipe.corruptions if each.parameters and each.name not in from_plugins]
    return msgspec.structs.replace(
        settings,
        parameters={each.name: each.parameter_values for each in built_in} if recipe.altered else {},
        levels={each.name: each.levels for each in recipe.corruptions if each.levels},
        plugins=recipe.plugins,
        frames={} if recipe.frames == default_frames else recipe.frames,
    )


def _asset_paths(recipe: Recipe | None, options: Options) -> dict[str, Path]:
    names = [asset.option for asset in recipe.assets] if recipe else []
    return {name: options[name] for name in names if name in options}


def _source_options(suite: Suite, settings: Settings, options: Options) -> SourceOptions:
    if "source" in options and suite.source.bundled:
        raise UsageError(f"{suite.name} brings its own photographs, and takes no --source.")
    if options.get("source") == "":
        raise UsageError("--source is empty; give a folder, a file or hf://datasets/ORG/NAME.")
    return SourceOptions(
        title=suite.name,
        source=options.get("source") or os.environ.get("BUILD_C_SOURCE") or None,
        split=settings.split,
        labels=options.get("labels"),
        annotations=options.get("annotations"),
        masks=options.get("masks"),
        clean=options.get("clean"),
        reading=settings.reading,
    )


def _split(suite: Suite, typed: str) -> Literal["test", "train"] | None:
    if "test" not in suite.standard_sizes:
        return None
    name = "test" if typed.lower() in ("val", "validation") else typed.lower()
    if name not in suite.standard_sizes:
        raise unknown_name("split", name, map(str, suite.standard_sizes))
    return cast(Literal["test", "train"], name)


def _encoder(typed: str) -> str:
    name, known = typed.lower().replace("jpg", "jpeg"), ("jpeg", "png", RAW_PNG)
    if name not in known:
        raise unknown_name("format", typed, known)
    return name

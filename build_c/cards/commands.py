"""The commands in a card, which score a model and build the dataset again."""

import shlex

from build_c import checks
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import BUILT_IN, known_recipe
from build_c.recipes.selection import select_variants
from build_c.suites import SUITES, Suite
from build_c.variants import CLEAN, SEVERITIES, Variant, by_corruption


def score_commands(dataset: Dataset, address: str | None) -> list[str]:
    if not dataset.manifest.settings.kind.has_samples:
        return ["build-c score results.csv --metric COLUMN"]
    place = [address or "."]
    if dataset.is_manifest_only:
        place = [address or "manifest.json", *_input_flags(dataset.manifest)]
    evaluate = ["build-c", "eval", *place, "--model", "MODEL", "--out", "results.csv"]
    return [shlex.join(evaluate), "build-c score results.csv"]


def pull_command(address: str, variant: Variant) -> str:
    selection = ["--corruptions", variant.corruption, "--severities", str(variant.severity)]
    return shlex.join(["build-c", "pull", address, "--out", "pulled", *(selection if variant != CLEAN else [])])


def reproduce_command(manifest: Manifest, address: str | None) -> str:
    return shlex.join(["build-c", "reproduce", address or "manifest.json", *_input_flags(manifest), "--out", "rebuilt"])


def build_commands(dataset: Dataset) -> list[str]:
    """Return the commands that build the dataset again. Corruptions with different severities need one each.

    There are none if flags cannot describe the build, as with a recipe file or a layout that was chosen in Python.
    """
    manifest, settings = dataset.manifest, dataset.manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe)
    recipe_is_current = recipe is not None and recipe.data_version == manifest.data_version
    if not suite or settings.parameters or (settings.recipe and not recipe_is_current):
        return []
    if (settings.kind.has_samples and dataset.layout.name != suite.layout) or has_custom_recipe(manifest):
        return []
    command = ["build-c", suite.name] if suite.kind.computed else ["build-c", "pack", "--as", suite.name]
    command += _recipe_flags(suite, manifest)
    if settings.split:
        command += ["--split", settings.split]
    flags = ["--seed", str(settings.seed)] if suite.kind.computed else []
    if "format" in suite.options:
        flags += ["--format", settings.encoder if suite.compresses_png else settings.format]
    if settings.images:
        flags += ["--images", ",".join(settings.images), "--quality", str(settings.quality)]
    if settings.stream:
        command += ["--difficulty", settings.stream.difficulty, "--speed", str(settings.stream.speed)]
    else:
        flags += ["--shard-size", str(settings.shard_size)]
    if settings.limit:
        flags += ["--limit", str(settings.limit)]
    if settings.subset is not None:
        flags += ["--subset", "SUBSET_FILE"]
    if manifest.source.skipped:
        flags.append("--skip-bad")
    for option, value in settings.reading.items():
        flags += [checks.flag(option), value]
    flags += [*_input_flags(manifest), "--out", "rebuilt"]
    variants = dataset.variants or manifest.variants
    if not recipe or settings.stream:
        return [shlex.join([*command, *flags])]
    selections = _selection_flags(recipe, variants, by_name=bool(settings.plugins or suite.default_groups))
    return [shlex.join([*command, *selection, *flags]) for selection in selections]


def needs_source(manifest: Manifest) -> bool:
    suite = SUITES.get(manifest.settings.suite)
    return not (suite and suite.source.bundled)


def has_custom_recipe(manifest: Manifest) -> bool:
    name = manifest.settings.recipe
    return name is not None and all(recipe.name != name for recipe in BUILT_IN)


def has_masks(manifest: Manifest) -> bool:
    return any(member.startswith("mask.") for member in manifest.source.extras)


def _recipe_flags(suite: Suite, manifest: Manifest) -> list[str]:
    name, resize = manifest.settings.recipe, manifest.settings.resize
    default_resize = suite.preprocessing.name if suite.preprocessing else None
    if not suite.recipe or not name or (name, resize) == (suite.recipe.name, default_resize):
        return []
    benchmark = suite.benchmarks.get(name)
    if benchmark and benchmark.resolution:
        return ["--resolution", str(benchmark.resolution)]
    recipe = known_recipe(name)
    if "keep_size" in suite.options and recipe and recipe.preprocessing and not resize:
        return ["--recipe", name, "--keep-size"]
    return ["--recipe", name]


def _input_flags(manifest: Manifest) -> list[str]:
    """Return the flags for the files that a reader must supply, with placeholders for their paths."""
    settings = manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe, manifest.data_version)
    options = suite.options if suite else ()
    flags = ["--source", "SOURCE"] if needs_source(manifest) else []
    if "annotations" in options:
        flags += ["--annotations", "ANNOTATIONS_FILE"]
    if "masks" in options and has_masks(manifest):
        flags += ["--masks", "MASKS_FOLDER"]
    if "clean" in options and CLEAN in manifest.variants:
        flags += ["--clean", "CLEAN_SOURCE"]
    for name in settings.machine_dependent:
        if recipe and name in recipe.by_name:
            for asset in recipe.by_name[name].assets:
                flags += [checks.flag(asset.option), asset.option.upper()]
    for plugin in settings.plugins:
        flags += ["--plugin", plugin.name]
    return flags


def _selection_flags(recipe: Recipe, variants: tuple[Variant, ...], *, by_name: bool) -> list[list[str]]:
    """Return the flags that select exactly these variants, as one list for each command."""
    names_by_severities: dict[tuple[int, ...], list[str]] = {}
    for name, group in by_corruption(variants).items():
        if group != [CLEAN]:
            names_by_severities.setdefault(tuple(variant.severity for variant in group), []).append(name)
    if not by_name and not recipe.frames:  # try the recipe's default corruptions first
        for severities in (SEVERITIES, *names_by_severities):
            if variants == select_variants(recipe, None, severities):
                return [["--severities", _severities_text(severities)]]
    if not by_name and variants == select_variants(recipe, None, None):
        return [[]]
    if not names_by_severities:
        return [["--corruptions", "clean"]]
    return [
        ["--corruptions", ",".join(names), "--severities", _severities_text(severities)]
        for severities, names in names_by_severities.items()
    ]


def _severities_text(severities: tuple[int, ...]) -> str:
    return "1-5" if severities == SEVERITIES else ",".join(map(str, severities))

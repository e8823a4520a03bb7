"""The commands that build a dataset again, worked out from its manifest."""

import shlex

from build_c import checks
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.recipes.catalogue import known_recipe
from build_c.recipes.recipe import Recipe
from build_c.recipes.variant_choice import choose
from build_c.suites.catalogue import SUITES
from build_c.suites.suite import Suite
from build_c.variants import CLEAN, SEVERITIES, Variant, by_corruption


def reproduce_command(manifest: Manifest, repo: str | None) -> str:
    return shlex.join(["build-c", "reproduce", repo or "manifest.json", *_inputs(manifest), "--out", "rebuilt"])


def needs_source(manifest: Manifest) -> bool:
    suite = SUITES.get(manifest.settings.suite)
    return not (suite and suite.source.bundled)


def has_masks(manifest: Manifest) -> bool:
    return any(kind.startswith("mask.") for kind in manifest.source.extras)


def build_commands(dataset: Dataset) -> list[str]:
    """One command, unless corruptions differ in their severities: then each adds to the same folder.

    None where only the manifest can say it: for altered strengths, or a suite or recipe that is not today's.
    """
    manifest, settings = dataset.manifest, dataset.manifest.settings
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe)
    if (
        not suite
        or settings.strengths
        or (settings.recipe and (not recipe or recipe.data_version != manifest.data_version))
    ):
        return []
    words = ["build-c", suite.name] if suite.kind.computed else ["build-c", "pack", "--as", suite.name]
    words += _recipe_options(suite, manifest)
    if settings.split:
        words += "--split", settings.split
    options = ["--seed", str(settings.seed), "--format", settings.format] if suite.kind.computed else []
    options += "--shard-size", str(settings.shard_size)
    if settings.limit:
        options += "--limit", str(settings.limit)
    if settings.subset is not None:
        options += "--subset", "SUBSET_FILE"
    if manifest.source.skipped:
        options.append("--skip-bad")
    for option, answer in settings.reading.items():
        options += checks.flag(option), answer
    options += [*_inputs(manifest), "--out", "rebuilt"]
    variants = dataset.variants or manifest.variants
    selections = _selections(recipe, variants, by_name=bool(settings.plugins)) if recipe else [[]]
    return [shlex.join([*words, *selection, *options]) for selection in selections]


def _recipe_options(suite: Suite, manifest: Manifest) -> list[str]:
    name, resize = manifest.settings.recipe, manifest.settings.resize
    if not suite.recipe or (name, resize) == (suite.recipe.name, suite.preparation and suite.preparation.name):
        return []
    if (benchmark := suite.benchmarks.get(str(name))) and benchmark.resolution:
        return ["--resolution", str(benchmark.resolution)]
    recipe = known_recipe(name)
    keeps_size = "keep_size" in suite.options and recipe and recipe.preparation and not resize
    return ["--recipe", str(name), "--keep-size"] if keeps_size else ["--recipe", str(name)]


def _inputs(manifest: Manifest) -> list[str]:
    """The files that someone else must bring, as placeholders."""
    settings = manifest.settings
    words = ["--source", "SOURCE"] if needs_source(manifest) else []
    suite, recipe = SUITES.get(settings.suite), known_recipe(settings.recipe, manifest.data_version)
    taken = suite.options if suite else ()
    if "annotations" in taken:
        words += "--annotations", "ANNOTATIONS_FILE"
    if "masks" in taken and has_masks(manifest):
        words += "--masks", "MASKS_FOLDER"
    if "clean" in taken and CLEAN in manifest.variants:
        words += "--clean", "CLEAN_SOURCE"
    for name in settings.machine_dependent:
        for file in recipe.by_name[name].needs if recipe and name in recipe.by_name else ():
            words += checks.flag(file.option), file.option.upper()
    for plugin in settings.plugins:
        words += "--plugin", plugin.name
    return words


def _selections(recipe: Recipe, held: tuple[Variant, ...], *, by_name: bool) -> list[list[str]]:
    names_by_severities: dict[tuple[int, ...], list[str]] = {}
    for name, variants in by_corruption(held).items():
        if variants != [CLEAN]:
            names_by_severities.setdefault(tuple(variant.severity for variant in variants), []).append(name)
    for severities in () if by_name or recipe.frames else (SEVERITIES, *names_by_severities):
        if held == choose(recipe, None, severities):
            return [["--severities", _span(severities)]]
    if not by_name and held == choose(recipe, None, None):
        return [[]]
    return [
        ["--corruptions", ",".join(names), "--severities", _span(severities)]
        for severities, names in names_by_severities.items()
    ] or [["--corruptions", "clean"]]


def _span(severities: tuple[int, ...]) -> str:
    return "1-5" if severities == SEVERITIES else ",".join(map(str, severities))

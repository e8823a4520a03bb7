"""The rules of the published benchmarks: which variants count, and how a run deviates from them."""

import pyarrow as pa

from build_c.errors import some_of
from build_c.recipes.recipe import BENCHMARK, PLUGIN, Recipe
from build_c.scores.metadata import PART, RunMetadata
from build_c.scores.results import Results
from build_c.sources.robustbench import is_the_subset
from build_c.variants import CLEAN, Variant, by_corruption


def group_of(recipe: Recipe, corruption: str) -> str:
    return recipe.by_name[corruption].group if corruption in recipe.by_name else "composite"


def family_of(recipe: Recipe, corruption: str) -> str | None:
    return recipe.by_name[corruption].family if corruption in recipe.by_name and recipe.in_families else None


def heading_of(recipe: Recipe, corruption: str) -> str:
    """Return a corruption's heading in the benchmark's paper."""
    return (recipe.by_name[corruption].column if corruption in recipe.by_name else "") or corruption


def benchmark_title(metadata: RunMetadata) -> str:
    """Return the published benchmark that has this suite and recipe, or an empty string."""
    suite = metadata.known_suite
    if not (suite and suite.is_benchmark):
        return ""
    if not metadata.kind.has_corruptions:
        return suite.about.title
    return suite.benchmarks[metadata.recipe].title if metadata.recipe in suite.benchmarks else ""


def why_no_reference(results: Results) -> str | None:
    """Name what keeps these results from having a score against a reference model, such as mCE."""
    if not results.metadata.kind.has_corruptions:
        return "A packed set"
    if not results.main_metric.keys.ratios:
        return f"The metric {results.main_metric.name}"
    if results.steps:
        return "A run under a protocol"
    return None if results.recipe.has_mce else f"The recipe {results.metadata.recipe}"


def counted_variants(results: Results, measured: list[Variant], difficulty: int = 1) -> list[Variant]:
    """Return the variants that the means are over: the benchmark's, or all `measured` if there are none of those.

    Under a protocol all variants count, each as often as it was shown.
    """
    if results.steps:
        return [step.variant for step in results.steps if step.variant in measured]
    recipe, suite = results.metadata.recipe_for(measured), results.metadata.known_suite
    counted = _standard_variants(results, recipe, difficulty)
    if any(each.published_at for each in recipe.corruptions) and not set(measured) >= set(counted):
        counted = [each for each in measured if group_of(recipe, each.corruption) == BENCHMARK]  # at any severity
    if results.metadata.altered or not (suite and suite.is_benchmark):  # a user's benchmark includes their plugins
        counted += [each for each in measured if group_of(recipe, each.corruption) == PLUGIN]
    return [variant for variant in measured if variant in counted] or measured


def _standard_variants(results: Results, recipe: Recipe, difficulty: int) -> list[Variant]:
    variants, has_steps = [], bool(results.steps)
    for corruption in recipe.corruptions:
        severities = corruption.default_severities
        if recipe.frames:
            severities = (difficulty if difficulty in severities else 1,)
        elif has_steps:  # the papers on adaptation report the highest severity
            severities = severities[-1:]
        if corruption.group == BENCHMARK:
            variants += [Variant(corruption.name, severity) for severity in severities]
    return variants


def deviations(
    results: Results, measured: list[Variant], difficulty: int = 1, keys: pa.ChunkedArray | None = None
) -> list[str]:
    """List how results on the `measured` variants differ from the published benchmark. `keys` are the samples'."""
    reasons = _missing_variants(results, measured, difficulty) + _other_steps(results)
    return reasons + deviations_in_settings(results, keys)


def deviations_in_settings(results: Results, keys: pa.ChunkedArray | None = None) -> list[str]:
    """List the deviations that do not depend on which variants were measured."""
    metadata = results.metadata
    reasons = [_other_recipe(metadata), _other_storage(metadata), _other_images(results, keys)]
    if metadata.altered:
        reasons.append("an altered recipe, with other parameters than the benchmark's")
    if metadata.per_class:
        reasons.append(f"only a sample of {metadata.per_class:,} per class was evaluated")
    if metadata.class_subset:
        reasons.append(f"only the classes of {metadata.class_subset} were used")
    if metadata.is_unfinished:
        reasons.append("the evaluation is unfinished; run it again to resume")
    return [reason for reason in reasons if reason]


def reference_deviations(results: Results, reference: Results, counted: list[Variant], difficulty: int) -> list[str]:
    """List the reference's deviations on the same variants, except those that the results have too."""
    shared = deviations(results, counted, difficulty)
    reasons = [f"in the reference, {each}" for each in deviations(reference, counted, difficulty) if each not in shared]
    own, other = results.metadata, reference.metadata
    if other.protocol:
        reasons.append("the reference ran under a protocol")
    if own.digest and other.digest and own.suite != other.suite:
        reasons.append(f"the reference was measured on a {other.suite} build")
    return reasons


def _missing_variants(results: Results, measured: list[Variant], difficulty: int) -> list[str]:
    recipe, present, reasons = results.recipe, by_corruption(measured), []
    standard = _standard_variants(results, recipe, difficulty)
    names = by_corruption(standard)
    if absent := [name for name in names if name not in present]:
        reasons.append(f"{len(absent)} of the {len(names)} benchmark corruptions missing: {some_of(absent)}")
    gaps = [variant for variant in standard if variant.corruption in present and variant not in measured]
    if results.metadata.altered:  # a recipe file may have fewer severities
        gaps = [variant for variant in gaps if variant < max(present[variant.corruption])]
    if moved := [f"{name} (published at {severity})" for name, severity in gaps if recipe.by_name[name].published_at]:
        reasons.append(f"at another severity than the benchmark's: {some_of(moved)}")
    if missing := [str(variant) for variant in gaps if not recipe.by_name[variant.corruption].published_at]:
        reasons.append(f"severities missing: {some_of(missing)}")
    return reasons


def _other_steps(results: Results) -> list[str]:
    if not results.steps:
        return []
    recipe, indices, reasons = results.recipe, {step.index for step in results.steps}, []
    if others := [name for name in by_corruption(results.corrupted) if group_of(recipe, name) != BENCHMARK]:
        reasons.append(f"the mean includes steps that are not the benchmark's: {some_of(others)}")
    if missing := [str(index + 1) for index in range(max(indices)) if index not in indices]:
        reasons.append(f"steps missing: {some_of(missing)}")
    return reasons


def _other_recipe(metadata: RunMetadata) -> str | None:
    suite = metadata.known_suite
    if not metadata.known_recipe and metadata.kind.has_corruptions:
        version = f" at data_version {metadata.data_version}" if metadata.data_version > 1 else ""
        return f"this build-c does not know the recipe {metadata.recipe}{version}"
    if suite and suite.is_benchmark and suite.recipe and metadata.recipe not in suite.benchmarks:
        return f"the recipe is {metadata.recipe}, where the benchmark's is {suite.recipe.name}"
    return None


def _other_storage(metadata: RunMetadata) -> str | None:
    recipe, suite = metadata.known_recipe, metadata.known_suite
    if not recipe or recipe.frames or not metadata.kind.computed:  # sequences were published as video
        return None
    published = (suite and suite.eval_format) or recipe.storage
    if (metadata.storage, published) == ("png", "jpeg"):
        return "lossless storage, where the benchmark is JPEG"
    if (metadata.storage, published) == ("jpeg", "png"):
        return "lossy JPEG storage, where the benchmark is lossless"
    return None


def _other_images(results: Results, keys: pa.ChunkedArray | None) -> str | None:
    metadata, suite, samples = results.metadata, results.metadata.known_suite, results.samples
    if not suite:
        return f"this build-c does not know the suite {metadata.suite}" if metadata.suite else None
    if not suite.is_benchmark:
        return f"the images are those of a {metadata.suite} build, not a benchmark's"
    has_other_size = samples and suite.published_samples not in (0, samples) and not metadata.per_class
    if metadata.source != PART and not has_other_size:
        return None
    owner = "RobustBench's " if keys and is_the_subset(keys.to_pylist()) else ""
    return "the source is not the whole standard test set" + (f" ({owner}{samples:,} samples)" if samples else "")


def warnings_of(results: Results, reference: Results | None = None) -> list[str]:
    """List why the values may be wrong."""
    warnings = list(results.warnings)
    if reference:
        warnings += [f"Of the reference: {each}" for each in reference.warnings if each not in results.warnings]
    if differing := results.metadata.differing_archives:
        warnings.append(
            f"The published hash does not match {some_of(differing)}. It may only be another copy, but these may "
            "not be the images behind published scores."
        )
    return warnings


def table_notes(metadata: RunMetadata) -> list[str]:
    """List the notes that belong under every table and plot."""
    notes = []
    if metadata.precision:
        notes.append(f"The model ran in {metadata.precision}.")
    if metadata.mask_values:
        notes.append(f"The masks' values were read as {metadata.mask_values}.")
    if metadata.prompts:
        notes.append(f"The model is zero-shot, with the prompts {metadata.prompts}.")
    return notes + benchmark_notes(metadata)


def benchmark_notes(metadata: RunMetadata) -> list[str]:
    return [each.score_note for each in (metadata.known_suite, metadata.known_recipe) if each and each.score_note]


def release_notes(results: Results) -> list[str]:
    """For a benchmark's published files: say how they were checked, and what they lack."""
    metadata, notes = results.metadata, []
    if metadata.matching_archives:
        notes.append(f"The published hash matches {some_of(metadata.matching_archives)}.")
    elif metadata.released and not metadata.differing_archives:
        notes.append("The files were checked for the release's layout, counts and labels, not by its hashes.")
    if not metadata.kind.needs_clean and CLEAN not in results.variants and not results.steps:
        notes.append(
            "The release has no clean images, so there is no clean value; --clean adds them to `pack` or "
            "`eval --suite`."
        )
    return notes

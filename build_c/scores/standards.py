"""The rules of the published benchmarks: which variants count, and how a run deviates from them."""

from dataclasses import replace

import pyarrow as pa

from build_c.errors import some_of
from build_c.markup import one_line
from build_c.recipes.recipe import BENCHMARK, PLUGIN, Recipe
from build_c.scores.metadata import PART, RunMetadata
from build_c.scores.own_metric import OWN
from build_c.scores.results import Results
from build_c.scores.tasks import CLASSIFICATION
from build_c.sources.robustbench import is_the_subset
from build_c.suites import SUITES
from build_c.variants import CLEAN, Variant, by_corruption


def group_of(recipe: Recipe, corruption: str) -> str:
    return recipe.by_name[corruption].group if corruption in recipe.by_name else "composite"


def family_of(recipe: Recipe, corruption: str) -> str | None:
    return recipe.by_name[corruption].family if corruption in recipe.by_name and recipe.in_families else None


def heading_of(recipe: Recipe, corruption: str) -> str:
    """Return a corruption's heading in the benchmark's paper."""
    return (recipe.by_name[corruption].column if corruption in recipe.by_name else "") or corruption


def is_own(metadata: RunMetadata) -> bool:
    """Return whether the dataset is the user's own, or an unknown one, so that no published benchmark applies."""
    suite = metadata.known_suite
    return not suite.is_benchmark if suite else not metadata.suite


def benchmark_title(results: Results) -> str:
    """For example `ImageNet-C (a rebuild)` or `pets (the tiny recipe)`. It is empty if nobody named the benchmark."""
    metadata, suite, recipe = results.metadata, results.metadata.known_suite, results.metadata.known_recipe
    which_recipe = f"{'an altered' if metadata.altered else 'the'} {metadata.recipe} recipe"
    if results.guessed:
        return ""
    if not metadata.digest:  # a recipe names the images only if it was published on one classification dataset
        titles = {
            (each.task, each.benchmarks[metadata.recipe].title)
            for each in SUITES.values()
            if each.is_benchmark and metadata.recipe in each.benchmarks
        }
        task, title = titles.pop() if len(titles) == 1 and not is_own(metadata) else ("", "")
        return title if task == CLASSIFICATION else which_recipe
    if not suite or not suite.is_benchmark:
        return f"{one_line(metadata.title or metadata.dataset)} ({which_recipe})"
    if recipe and suite.recipe:
        suite = suite.with_recipe(replace(recipe, altered=metadata.altered))
    return f"{suite.about.title} ({', '.join(filter(None, [metadata.edition, metadata.kind.described]))})"


def why_no_reference(results: Results) -> str | None:
    """Say what keeps these results from having a score against a reference model, such as mCE."""
    metric = results.main_metric
    if not results.metadata.kind.has_corruptions:
        return "a packed set has no corruptions"
    if not metric.keys.ratios:
        if metric.task == OWN:
            return (
                f"CE divides errors, and nothing says which {metric.name} is perfect. If 100 is, add (%) to its heading"
            )
        return f"{metric.name} is not scored by CE"
    if results.steps:
        return "a run under a protocol is not scored by CE"
    return None if results.recipe.has_mce or metric.task == OWN else f"the recipe {results.metadata.recipe} has no CE"


def counted_variants(results: Results, measured: list[Variant], difficulty: int = 1) -> list[Variant]:
    """Return the variants that the means are over: the benchmark's, or all `measured` if there are none of those.

    Under a protocol all variants count, each as often as it was shown.
    """
    if results.steps:
        return [step.variant for step in results.steps if step.variant in measured]
    recipe = results.metadata.recipe_for(measured)
    counted = _standard_variants(results, recipe, difficulty)
    if any(each.published_at for each in recipe.corruptions) and not set(measured) >= set(counted):
        counted = [each for each in measured if group_of(recipe, each.corruption) == BENCHMARK]  # at any severity
    if results.metadata.altered or is_own(results.metadata):  # a user's benchmark includes their plugins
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
    """List how results on the `measured` variants differ from the published benchmark. `keys` are the samples'.

    A user's own dataset has no standard, so its results can only be incomplete.
    """
    metadata, reasons = results.metadata, list[str | None]()
    if not is_own(metadata):
        if metadata.kind.has_corruptions:
            reasons += _missing_variants(results, measured, difficulty)
        reasons += [
            _other_steps(results),
            _other_recipe(metadata),
            _other_storage(metadata),
            _other_images(results, keys),
        ]
        if metadata.altered:
            reasons.append("an altered recipe, with other parameters than the benchmark's")
    indices = {step.index for step in results.steps}
    if missing := [str(index + 1) for index in range(max(indices, default=0)) if index not in indices]:
        reasons.append(f"steps missing: {some_of(missing)}")
    elif results.lost_rows and (indices or is_own(metadata)):  # otherwise the missing variants are named
        reasons.append(f"the results file lacks {results.lost_rows:,} of the rows that were evaluated")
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
    is_another = own.suite != other.suite or (is_own(own) and own.dataset != other.dataset)
    if own.digest and other.digest and own.digest != other.digest and is_another:
        reasons.append(f"the reference was measured on {benchmark_title(reference)}")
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


def _other_steps(results: Results) -> str | None:
    recipe = results.recipe
    others = [name for name in by_corruption(results.corrupted) if group_of(recipe, name) != BENCHMARK]
    return (
        f"the mean includes steps that are not the benchmark's: {some_of(others)}" if others and results.steps else None
    )


def _other_recipe(metadata: RunMetadata) -> str | None:
    suite = metadata.known_suite
    if not metadata.known_recipe and metadata.kind.has_corruptions:
        version = f" at data_version {metadata.data_version}" if metadata.data_version > 1 else ""
        return f"this build-c does not know the recipe {metadata.recipe}{version}"
    if suite and suite.recipe and metadata.recipe not in suite.benchmarks:
        return f"the recipe is {metadata.recipe}, where the benchmark's is {suite.recipe.name}"
    return None


def _other_storage(metadata: RunMetadata) -> str | None:
    recipe = metadata.known_recipe
    if not recipe or recipe.frames or not metadata.kind.computed:  # sequences were published as video
        return None
    if (metadata.storage, recipe.storage) == ("png", "jpeg"):
        return "lossless storage, where the benchmark is JPEG"
    if (metadata.storage, recipe.storage) == ("jpeg", "png"):
        return "lossy JPEG storage, where the benchmark is lossless"
    return None


def _other_images(results: Results, keys: pa.ChunkedArray | None) -> str | None:
    metadata, suite, samples = results.metadata, results.metadata.known_suite, results.samples
    if not suite:
        return f"this build-c does not know the suite {metadata.suite}"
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

"""Which variants a benchmark's score counts, and why some results are not the published benchmark."""

from build_c.errors import some_of
from build_c.recipes.recipe import BENCHMARK, PLUGIN, Recipe
from build_c.scores.records.origin import ALL_CLASSES, PART, Origin
from build_c.scores.records.results import Results
from build_c.sources.datasets.robustbench_subset import is_the_subset
from build_c.variants import Variant, by_corruption

COMPOSITE = "composite"


def group_of(recipe: Recipe, corruption: str) -> str:
    entry = recipe.by_name.get(corruption)
    return entry.group if entry else COMPOSITE


def family_of(recipe: Recipe, corruption: str) -> str | None:
    entry = recipe.by_name.get(corruption)
    return entry.family if entry and recipe.in_families else None


def class_list_name(classes: str) -> str:
    """The `classes` of a results file are a name, then ` #` and a digest of the class indices."""
    return classes.rpartition(" #")[0]


def images_of(origin: Origin) -> str | None:
    """released, rebuild, or None if the results name no dataset."""
    return origin.kind.images if origin.digest else None


def dataset_title(origin: Origin) -> str:
    """`imagenet-v2 (top-images, the released files)`; empty if the results name no dataset."""
    details = filter(None, [origin.edition, origin.kind.described if origin.digest else ""])
    return f"{origin.dataset} ({', '.join(details)})" if origin.dataset else ""


def benchmark_title(origin: Origin) -> str:
    """The published benchmark that results under this suite and recipe are of, or would be if they were whole."""
    suite = origin.known_suite
    if not (suite and suite.is_benchmark):
        return ""
    if not origin.kind.has_corruptions:
        return suite.about.title
    return suite.benchmarks[origin.recipe].title if origin.recipe in suite.benchmarks else ""


def without_ratios(results: Results) -> str | None:
    """What it is about these results that has no score against a reference model, such as mCE."""
    metric = results.metric
    if not results.origin.kind.has_corruptions:
        return "A packed set"
    if not metric.shown.ratio:
        return metric.labels[metric.shown.name]
    if results.steps:
        return "A run under a protocol"
    return None if results.recipe.has_mce else f"The recipe {results.origin.recipe}"


def _standard_variants(results: Results, recipe: Recipe) -> list[Variant]:
    found = []
    for name, entry in recipe.by_name.items():
        severities = entry.default_severities
        if recipe.frames:
            severities = (results.difficulty if results.difficulty in severities else 1,)
        elif results.steps:  # the papers on adaptation report the highest
            severities = severities[-1:]
        found += [Variant(name, severity) for severity in severities if entry.group == BENCHMARK]
    return found


def counted_variants(results: Results, held: list[Variant]) -> list[Variant]:
    """Those of `held` that the means run over: the benchmark's, or all of them if there are none of those.

    Under a protocol all count, each as often as it was shown.
    """
    if results.steps:
        return [step.variant for step in results.steps if step.variant in held]
    recipe, suite = results.origin.recipe_for(held), results.origin.known_suite
    counted = _standard_variants(results, recipe)
    if any(each.published_at for each in recipe.corruptions) and not set(held) >= set(counted):
        counted = [each for each in held if group_of(recipe, each.corruption) == BENCHMARK]  # other severities
    if results.origin.altered or not (suite and suite.is_benchmark):  # a user's benchmark includes their corruptions
        counted += [each for each in held if group_of(recipe, each.corruption) == PLUGIN]
    return [variant for variant in held if variant in counted] or held


def departures(results: Results, held: list[Variant]) -> list[str]:
    """Each way in which figures on the variants `held` differ from the published benchmark's."""
    return _missing(results, held) + _other_steps(results) + other_conditions(results)


def _missing(results: Results, held: list[Variant]) -> list[str]:
    recipe, begun, reasons = results.recipe, by_corruption(held), []
    standard = _standard_variants(results, recipe)
    names = by_corruption(standard)
    if absent := [name for name in names if name not in begun]:
        reasons.append(f"{len(absent)} of the {len(names)} benchmark corruptions missing: {some_of(absent)}")
    gaps = [variant for variant in standard if variant.corruption in begun and variant not in held]
    if results.origin.altered:  # a recipe file may have fewer severities
        gaps = [variant for variant in gaps if variant < max(begun[variant.corruption])]
    if moved := [f"{name} (published at {level})" for name, level in gaps if recipe.by_name[name].published_at]:
        reasons.append(f"at another severity than the benchmark's: {some_of(moved)}")
    if lacking := [str(variant) for variant in gaps if not recipe.by_name[variant.corruption].published_at]:
        reasons.append(f"severities missing: {some_of(lacking)}")
    return reasons


def _other_steps(results: Results) -> list[str]:
    if not results.steps:
        return []
    recipe, places, reasons = results.recipe, {step.index for step in results.steps}, []
    if others := [name for name in by_corruption(results.corrupted) if group_of(recipe, name) != BENCHMARK]:
        reasons.append(f"the mean includes steps that are not the benchmark's: {some_of(others)}")
    if lost := [str(index + 1) for index in range(max(places)) if index not in places]:
        reasons.append(f"steps missing: {some_of(lost)}")
    return reasons


def other_conditions(results: Results) -> list[str]:
    """The departures that hold whichever variants were measured."""
    origin = results.origin
    reasons = [_other_recipe(origin), _other_storage(origin), _other_images(results)]
    if origin.altered:
        reasons.append("an altered recipe, with other strengths than the benchmark's")
    if origin.per_class:
        reasons.append(f"only a sample of {origin.per_class:,} per class was evaluated")
    if origin.classes not in ("", ALL_CLASSES):
        reasons.append(f"only the classes of {class_list_name(origin.classes)} compete")
    if origin.is_unfinished:
        reasons.append("the evaluation is unfinished; run it again to resume")
    return [reason for reason in reasons if reason]


def _other_recipe(origin: Origin) -> str | None:
    suite = origin.known_suite
    if not origin.known_recipe and origin.kind.has_corruptions:
        version = f" at data_version {origin.data_version}" if origin.data_version > 1 else ""
        return f"this build-c does not know the recipe {origin.recipe}{version}"
    if not (suite and suite.is_benchmark and suite.recipe):
        return None
    if origin.recipe in suite.benchmarks:
        return None
    return f"the recipe is {origin.recipe}, where the benchmark's is {suite.recipe.name}"


def _other_storage(origin: Origin) -> str | None:
    recipe, suite = origin.known_recipe, origin.known_suite
    if not recipe or recipe.frames or not origin.kind.computed:  # sequences were published as video
        return None
    published = (suite and suite.computed_format) or recipe.storage
    return {
        ("png", "jpeg"): "lossless storage, where the benchmark is JPEG",
        ("jpeg", "png"): "lossy JPEG storage, where the benchmark is lossless",
    }.get((origin.storage, published))


def _other_images(results: Results) -> str | None:
    origin, suite = results.origin, results.origin.known_suite
    if not suite:
        return f"this build-c does not know the suite {origin.suite}" if origin.suite else None
    if not suite.is_benchmark:
        return f"the images are those of a {origin.suite} build, not a benchmark's"
    counts_differ = bool(results.samples) and suite.published_samples not in (0, results.samples)
    if origin.source == PART or (counts_differ and not origin.per_class):
        return f"the source is not the whole standard test set{_which_samples(results)}"
    return None


def _which_samples(results: Results) -> str:
    if results.per_sample and is_the_subset(results.per_sample.keys.to_pylist()):
        return f" (RobustBench's {results.samples:,} samples)"
    return f" ({results.samples:,} samples)" if results.samples else ""


def reference_departures(results: Results, reference: Results, counted: list[Variant]) -> list[str]:
    """Those of the reference on the same variants, unless the results share them."""
    shared = departures(results, counted)
    reasons = [f"in the reference, {each}" for each in departures(reference, counted) if each not in shared]
    own, theirs = results.origin, reference.origin
    if theirs.protocol:
        reasons.append("the reference ran under a protocol")
    if own.digest and theirs.digest and own.suite != theirs.suite:
        reasons.append(f"the reference was measured on a {theirs.suite} build")
    return reasons

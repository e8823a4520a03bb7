"""Which variants a benchmark's score counts, and why some results are not the published benchmark."""

from build_c.errors import some_of
from build_c.recipes.recipe import BENCHMARK, PLUGIN, Recipe
from build_c.scores.records.origin import ALL_CLASSES, PART, Origin
from build_c.scores.records.results import Results
from build_c.variants import Variant

COMPOSITE = "composite"
_IMAGES = {"released": "the released files", "rebuild": "a rebuild"}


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
    if not origin.digest:
        return None
    return "released" if origin.released or origin.is_packed else "rebuild"


def dataset_title(origin: Origin) -> str:
    """`imagenet-v2 (top-images, the released files)`; empty if the results name no dataset."""
    details = filter(None, [origin.edition, _IMAGES.get(images_of(origin) or "")])
    return f"{origin.dataset} ({', '.join(details)})" if origin.dataset else ""


def standard_variants(recipe: Recipe, difficulty: int = 1) -> list[Variant]:
    found = []
    for name, entry in recipe.by_name.items():
        severities = entry.default_severities
        if recipe.frames:
            severities = (difficulty if difficulty in severities else 1,)
        found += [Variant(name, severity) for severity in severities if entry.group == BENCHMARK]
    return found


def counted_variants(results: Results, held: list[Variant]) -> list[Variant]:
    """Those of `held` that the means run over: the benchmark's, or all of them if there are none of those."""
    recipe, suite = results.origin.recipe_for(held), results.origin.known_suite
    counted = standard_variants(recipe, results.difficulty)
    if any(each.published_at for each in recipe.corruptions) and not set(held) >= set(counted):
        counted = [each for each in held if group_of(recipe, each.corruption) == BENCHMARK]  # other severities
    if results.origin.altered or not (suite and suite.is_benchmark):  # a user's benchmark includes their corruptions
        counted += [each for each in held if group_of(recipe, each.corruption) == PLUGIN]
    return [variant for variant in held if variant in counted] or held


def departures(results: Results, held: list[Variant]) -> list[str]:
    """Each way in which figures on the variants `held` differ from the published benchmark's."""
    return _missing(results, held) + other_conditions(results)


def _missing(results: Results, held: list[Variant]) -> list[str]:
    standard, reasons = standard_variants(results.recipe, results.difficulty), []
    begun = {variant.corruption for variant in held if variant in standard}
    if absent := list(dict.fromkeys(name for name, _ in standard if name not in begun)):
        total = len(absent) + len(begun)
        reasons.append(f"{len(absent)} of the {total} benchmark corruptions missing: {some_of(absent)}")
    if gaps := [str(variant) for variant in standard if variant.corruption in begun and variant not in held]:
        reasons.append(f"severities missing: {some_of(gaps)}")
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
    if not origin.known_recipe and not origin.is_packed:
        version = f" at data_version {origin.data_version}" if origin.data_version > 1 else ""
        return f"this build-c does not know the recipe {origin.recipe}{version}"
    if not (suite and suite.is_benchmark and suite.recipe):
        return None
    if origin.recipe in (each.name for each in (suite.recipe, *(other for other, _ in suite.resolutions.values()))):
        return None
    return f"the recipe is {origin.recipe}, where the benchmark's is {suite.recipe.name}"


def _other_storage(origin: Origin) -> str | None:
    recipe, suite = origin.known_recipe, origin.known_suite
    if not recipe or recipe.frames or origin.released:  # sequences were published as video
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
        count = f" ({results.samples:,} samples)" if results.samples else ""
        return f"the source is not the whole standard test set{count}"
    return None


def reference_departures(results: Results, reference: Results, counted: list[Variant]) -> list[str]:
    """Those of the reference on the same variants, unless the results share them."""
    shared = departures(results, counted)
    reasons = [f"in the reference, {each}" for each in departures(reference, counted) if each not in shared]
    own, theirs = results.origin, reference.origin
    if own.digest and theirs.digest and own.suite != theirs.suite:
        reasons.append(f"the reference was measured on a {theirs.suite} build")
    return reasons

"""Which variants a benchmark's score counts, and why some results are not the published benchmark."""

from build_c.errors import some_of
from build_c.scores.recipes import SEQUENCE_RECIPE, entries
from build_c.scores.results import ALL_CLASSES, PACKED, PART, Results
from build_c.variants import Variant

_PUBLISHED_AS_JPEG = ("imagenet", "inception", "tiny")
_PUBLISHED_LOSSLESS = ("cifar", "mnist")
_OWN_IMAGES = ("demo", "folder", "coco")


def group_of(recipe: str, corruption: str) -> str:
    """benchmark, extra, on request or composite."""
    entry = entries(recipe).get(corruption)
    return entry.group if entry else "composite"


def family_of(recipe: str, corruption: str) -> str | None:
    """Only ImageNet-C's own 15 corruptions are published in families."""
    entry = entries(recipe).get(corruption)
    return entry.family if entry and recipe not in ("mnist", SEQUENCE_RECIPE) else None


def class_list_name(classes: str) -> str:
    """The `classes` of a results file are a name, then ` #` and a digest of the class indices."""
    return classes.rpartition(" #")[0]


def standard_variants(recipe: str, difficulty: int = 1) -> list[Variant]:
    found = []
    for name, entry in ({} if recipe == PACKED else entries(recipe)).items():
        severities = entry.default_severities
        if recipe == SEQUENCE_RECIPE:
            severities = (difficulty if difficulty in severities else 1,)
        found += [Variant(name, severity) for severity in severities if entry.group == "benchmark"]
    return found


def counted_variants(results: Results, held: list[Variant]) -> list[Variant]:
    """Those of `held` that the means run over: the benchmark's, or all of them if there are none of those."""
    standard = standard_variants(results.origin.recipe, results.difficulty)
    if results.origin.recipe == "mnist" and not set(held) >= set(standard):  # other severities were chosen
        standard = [variant for variant in held if group_of("mnist", variant.corruption) == "benchmark"]
    return [variant for variant in held if variant in standard] or held


def departures(results: Results, held: list[Variant]) -> list[str]:
    """Each way in which figures on the variants `held` differ from the published benchmark's."""
    origin, reasons = results.origin, []
    standard = standard_variants(origin.recipe, results.difficulty)
    begun = {variant.corruption for variant in held if variant in standard}
    absent = list(dict.fromkeys(name for name, _ in standard if name not in begun))
    if absent:
        total = len(absent) + len(begun)
        reasons.append(f"{len(absent)} of the {total} benchmark corruptions missing: {some_of(absent)}")
    if gaps := [str(variant) for variant in standard if variant.corruption in begun and variant not in held]:
        reasons.append(f"severities missing: {some_of(gaps)}")
    if origin.storage == "png" and origin.recipe in _PUBLISHED_AS_JPEG:
        reasons.append("lossless storage, where the benchmark is JPEG")
    if origin.storage == "jpeg" and origin.recipe in _PUBLISHED_LOSSLESS:
        reasons.append("JPEG storage, where the benchmark is lossless")
    if origin.suite in _OWN_IMAGES:
        reasons.append(f"the images are those of a {origin.suite} build, not a benchmark's")
    elif origin.source == PART:
        count = f" ({results.samples:,} samples)" if results.samples else ""
        reasons.append(f"the source is not the whole standard test set{count}")
    if origin.classes not in ("", ALL_CLASSES):
        reasons.append(f"only the classes of {class_list_name(origin.classes)} compete")
    return reasons


def reference_departures(results: Results, reference: Results, counted: list[Variant]) -> list[str]:
    """Those of the reference on the same variants, unless the results share them."""
    shared = departures(results, counted)
    reasons = [f"in the reference, {each}" for each in departures(reference, counted) if each not in shared]
    own, theirs = results.origin, reference.origin
    if own.digest and theirs.digest and own.suite != theirs.suite:
        reasons.append(f"the reference was measured on a {theirs.suite} build")
    return reasons

"""What has to be said beside a score, whatever its figures."""

from build_c.errors import some_of
from build_c.scores.records.origin import Origin
from build_c.scores.records.results import Results
from build_c.variants import CLEAN


def doubts(results: Results, reference: Results | None) -> list[str]:
    found = list(results.doubts)
    if reference:
        found += [f"Of the reference: {doubt}" for doubt in reference.doubts if doubt not in found]
    if differing := results.origin.differing_archives:
        found.append(
            f"The published hash does not match {some_of(differing)}. It may only be another copy, but these may "
            "not be the images behind published scores."
        )
    return found


def caveats(origin: Origin) -> list[str]:
    """What a reader of a table needs to know."""
    found = []
    if origin.precision:
        found.append(f"The model ran in {origin.precision}.")
    if origin.mask_values:
        found.append(f"The masks' values were read as {origin.mask_values}.")
    if origin.prompts:
        found.append(f"The model is zero-shot, with the prompts {origin.prompts}.")
    return found + on_the_benchmark(origin)


def on_the_benchmark(origin: Origin) -> list[str]:
    return [each.score_note for each in (origin.known_suite, origin.known_recipe) if each and each.score_note]


def on_the_files(results: Results) -> list[str]:
    """Of a benchmark's published files: how far they were checked, and what they lack."""
    origin, found = results.origin, []
    if origin.matching_archives:
        found.append(f"The published hash matches {some_of(origin.matching_archives)}.")
    elif origin.released and not origin.differing_archives:
        found.append("The files were checked for the release's layout, counts and labels, not by its hashes.")
    if not origin.kind.needs_clean and CLEAN not in results.variants and not results.steps:
        found.append(
            "The release has no clean images, so there is no clean figure; --clean adds them to `pack` or "
            "`eval --suite`."
        )
    return found

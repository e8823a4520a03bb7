"""`build_c.generate`: the samples of `load`, computed from the source."""

from typing import Any

from build_c import checks
from build_c.builders.execution.self_check import warn_of_deviations
from build_c.builders.planning.options import specify
from build_c.console import log
from build_c.errors import UsageError
from build_c.readers.computed import ComputedRun, Scratch, listed
from build_c.readers.samples import Samples, Transform, in_given_order, share_of
from build_c.variants import Names, parse_names

_FOR_A_BUILD_ONLY = ("corruptions", "severities", "out", "workers", "scheduler", "manifest_only")


def generate(
    suite: str,
    corruption: Names,
    severity: int | None = None,
    *,
    source: checks.AnyPath | None = None,
    transform: Transform | None = None,
    extras: bool = False,
    rank: int = 0,
    world_size: int = 1,
    **options: Any,
) -> Samples:
    """What `load` would give for `build(suite, source=source, **options)`, to the pixel, with nothing stored.

    A sample is computed when it is asked for, so a DataLoader's workers share the work. A `coco` build is JPEG,
    while `evaluate(suite="coco")` is lossless: `format="png"` gives the pixels of that.
    """
    share_of(0, rank, world_size)
    if misplaced := [name for name in _FOR_A_BUILD_ONLY if name in options]:
        raise UsageError(f"generate takes no {misplaced[0]}: it computes the samples that are asked for, in place.")
    names = parse_names(corruption)
    level = None if severity is None else checks.whole_number("The severity", severity, 0) or None
    chosen = {"corruptions": names, "severities": level} if names != ["clean"] else {}
    spec, scratch = specify(suite, {**options, **chosen, "source": source}, only_clean=not chosen), Scratch()
    if (lossless := spec.suite.computed_format) and lossless != spec.settings.format and not options.get("format"):
        log.info(
            f"Note: these are the pixels of a stored {spec.suite.name} build, after JPEG. `eval --suite` and the "
            f'published figures have none; for their pixels, pass format="{lossless}".'
        )
    draft, samples = listed(spec, scratch)
    variants = in_given_order(spec.suite.recipe, draft.variants, corruption, severity)
    warn_of_deviations(draft.maker, variants)  # this also compiles the kernels, before any worker needs them
    positions = share_of(len(samples), rank, world_size)
    share = samples[positions.start : positions.stop]
    runs = [ComputedRun(variant, draft.maker, share, scratch) for variant in variants]
    return Samples(draft.settings, draft.listing.classes, runs, transform, extras)

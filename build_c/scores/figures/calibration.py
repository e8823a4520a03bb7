"""How well a model's probabilities match its answers, on clean and on corrupted images."""

import math
from collections.abc import Collection

from build_c.errors import some_of
from build_c.scores.figures.score import Calibrations, Score
from build_c.scores.metrics.details import Calibration
from build_c.scores.records.results import variant_of
from build_c.variants import CLEAN, Variant


def add_calibration(scored: Score) -> None:
    details = scored.results.per_sample.details if scored.results.per_sample else {}
    wanted = {CLEAN, *scored.results.corrupted}
    rows = {row: each.calibration for row, each in details.items() if variant_of(row) in wanted}

    def mean(variants: Collection[Variant]) -> Calibration | None:
        parts = [calibration for row, calibration in rows.items() if variant_of(row) in variants]
        return Calibration.mean(list(filter(None, parts))) if parts and all(parts) else None

    lacking = [str(row) for row, calibration in rows.items() if not calibration]
    if len(lacking) < len(rows):
        corruptions = {name: found for name, line in scored.corruptions.items() if (found := mean(line.variants))}
        scored.calibration = Calibrations(mean([CLEAN]), mean(set(scored.counted) - {CLEAN}), corruptions)
    if lacking:
        where = f" for {some_of(lacking)}" if scored.calibration else ""
        scored.notes.append(
            f"There is no calibration{where}: the predictions hold no probabilities, as those of one-hot answers "
            "and of earlier releases do not."
        )
    if infinite := [str(row) for row, calibration in rows.items() if calibration and math.isinf(calibration.nll)]:
        scored.notes.append(f"The NLL is infinite, and so left out, where a true class got 0: {some_of(infinite)}.")

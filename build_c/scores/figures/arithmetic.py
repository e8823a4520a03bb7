"""One figure of a model on any variants: its mean, and its ratio to a reference model's."""

import math
from collections.abc import Sequence

from build_c.errors import some_of
from build_c.scores.figures.estimates import Estimate, estimate, mean_of
from build_c.scores.metrics import Figure, all_measures
from build_c.scores.metrics.metric import Values
from build_c.scores.records.results import Results
from build_c.variants import CLEAN, Variant, by_corruption


class Arithmetic:
    """A variant that is listed twice counts twice. There is no answer for variants of which one is not `held`."""

    def __init__(self, figure: Figure, results: Results, reference: Results | None = None) -> None:
        self.figure, self.held = figure, results.of(figure.measure)
        self.reference = Arithmetic(figure, reference) if reference else None
        self.scale, self.highest = (100, 1.0) if all_measures()[figure.measure].is_share else (1, math.inf)
        self._means: dict[tuple[Variant, ...], Values] = {}

    def of(self, measure: Values) -> Values:
        """The figure, from values of its measure."""
        return 1 - measure if self.figure.complement else measure

    def means(self, variants: Sequence[Variant]) -> Values | None:
        if not variants or self._lacking(variants):
            return None
        if len(variants) == 1:
            return self._values(variants[0])
        if (key := tuple(variants)) not in self._means:  # each is asked for several times, and is worth its room
            self._means[key] = mean_of(map(self._values, variants))
        return self._means[key]

    def ratios(self, variants: Sequence[Variant]) -> Values | None:
        """The mean, over the corruptions, of each one's figure over the reference's, where that is above 0."""
        if not self.reference or not variants:
            return None
        parts = []
        for severities in by_corruption(variants).values():
            values, divisor = self.means(severities), self.reference.means(severities)
            if values is None or divisor is None or divisor.mean() < 1e-12:
                return None
            parts.append(values / divisor.mean())
        return mean_of(parts)

    def estimate(self, values: Values) -> Estimate:
        return estimate(values, self.scale, highest=self.highest)

    def mean(self, variants: Sequence[Variant]) -> Estimate | None:
        values = None if self.figure.over_clean else self.means(variants)
        return None if values is None else self.estimate(values)

    def ratio(self, variants: Sequence[Variant]) -> Estimate | None:
        values, lowest = self.ratios(variants), -math.inf if self.figure.over_clean else 0
        return None if values is None else estimate(values, 100, lowest, math.inf)

    def why_no_ratio(self, variants: Sequence[Variant]) -> str:
        if missing := self._lacking(variants):
            return f"the results lack {some_of(missing)}"
        if self.reference and (missing := self.reference._lacking(variants)):
            return f"the reference lacks {some_of(missing)}"
        at_zero = [name for name, severities in by_corruption(variants).items() if self.ratios(severities) is None]
        return f"the reference's {self.figure.name.replace('_', ' ')} is not above 0 for {some_of(at_zero)}"

    def _values(self, variant: Variant) -> Values:
        values = self.of(self.held[variant])
        return values - self.of(self.held[CLEAN]) if self.figure.over_clean else values

    def _lacking(self, variants: Sequence[Variant]) -> list[str]:
        needed = [CLEAN, *variants] if self.figure.over_clean else variants
        return [str(variant) for variant in needed if variant not in self.held]

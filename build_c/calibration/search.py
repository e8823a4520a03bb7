"""The search for one corruption's levels.

The score is 1 on the clean images, and mostly falls as the level rises. The search first scans the whole scale with a
part of the sample. It then measures the whole sample only where a target seems to be crossed for the first time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

# The levels of the scan, on a scale from 0 to 10. Small images need the low ones.
_SCAN = (0.05, 0.15, 0.3, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8.5, 10)
# The images that may be scored for each target, in multiples of the sample. Measuring the result takes one more.
_BUDGET, _SCAN_BUDGET = 2.6, 0.8
_MAX_ROUNDS = 8
_NARROW = 0.01  # between levels that differ by less than this fraction, a curve has a step


class Probe(Protocol):
    """Applies one corruption to the sample, with the same random numbers at every level."""

    def scores(self, level: float, counts: Sequence[int]) -> list[float]:
        """Return the score of the first images, for each of these numbers of images."""

    def pixels(self, level: float) -> str:
        """Return a digest of a few images. It is much cheaper than a score."""


class Point(NamedTuple):
    """A point of a curve. If the whole sample was not `measured`, its score is an estimate."""

    level: float
    score: float
    measured: bool


class Search:
    """Finds a level for each of some falling targets.

    Args:
        probe: Measures a level.
        ends: The lowest and the highest level.
        size: The number of images in the sample.
        targets: The scores to find, the highest first.
        precision: A score this near its target needs no more search.
    """

    def __init__(
        self, probe: Probe, ends: tuple[float, float], size: int, targets: Sequence[float], precision: float
    ) -> None:
        self._probe, self._ends, self._size, self._targets, self._precision = probe, ends, size, targets, precision
        self._part = min(size, math.ceil(_SCAN_BUDGET * len(targets) * size / len(_SCAN)))
        self._budget = _BUDGET * len(targets) * size
        self._on_part, self._on_whole = {0.0: 1.0}, {0.0: 1.0}  # scores by level
        self._pixels = {0.0: probe.pixels(0)}

    def run(self) -> dict[float, float]:
        """Return the level of each target. Some have none, if the corruption has too few different levels."""
        low, high = self._ends
        for level in (low, *(_rounded(low + (high - low) * each / 10) for each in _SCAN)):
            self._measure(level, self._part)
        for _ in range(_MAX_ROUNDS):
            for target in self._targets:
                if (better := self._next_level(target)) is not None and self._budget >= self._size:
                    self._measure(better, self._size)
        for target in self._targets:  # one more step, which the result's own measurement will confirm
            if (better := self._next_level(target)) is not None and better not in self._on_part:
                self._measure(better, self._part)
        return self._choose()

    def curve(self) -> list[Point]:
        """Return all points so far. A score of the scan is corrected by how far its part is from the whole nearby."""
        measured = sorted(self._on_whole)
        corrections = [self._on_whole[level] - self._on_part[level] for level in measured]
        return [
            Point(level, score + float(np.interp(level, measured, corrections)), level in self._on_whole)
            for level, score in sorted(self._on_part.items())
        ]

    def reaches(self, target: float, largest_miss: float) -> bool:
        """Return whether the curve falls as far as a target, and does not jump over it."""
        scores = np.array([point.score for point in self.curve()])
        return bool(scores.min() <= target + self._precision and abs(scores - target).min() <= largest_miss)

    def _digest(self, level: float) -> str:
        if level not in self._pixels:
            self._pixels[level] = self._probe.pixels(level)
        return self._pixels[level]

    def _measure(self, level: float, count: int) -> None:
        """Score a level on `count` images, unless a level with the same pixels has been scored on as many."""
        known = self._on_whole if count == self._size else self._on_part
        twin = next((other for other in known if self._digest(other) == self._digest(level)), None)
        if twin is None:
            self._budget -= count
            self._on_part[level], known[level] = self._probe.scores(level, (self._part, count))
        else:
            self._on_part[level], known[level] = self._on_part[twin], known[twin]

    def _next_level(self, target: float) -> float | None:
        """Return the level to try next for a target, or None if no level can be better than those measured."""
        curve = self.curve()
        index = next((index for index, point in enumerate(curve) if point.score <= target), None)
        if index is None:
            lowest = min(reversed(curve), key=lambda point: point.score)
            return None if lowest.measured else lowest.level
        before, after = curve[index - 1], curve[index]
        if any(point.measured and abs(point.score - target) <= self._precision for point in (before, after)):
            return None
        fraction = (before.score - target) / (before.score - after.score)
        level = _rounded(before.level + (after.level - before.level) * min(max(fraction, 0.05), 0.95))
        is_step = after.level - before.level < _NARROW * max(after.level, 0.1) or level < self._ends[0]
        if is_step or not before.level < level < after.level:
            nearest = min(before, after, key=lambda point: abs(point.score - target))
            return None if nearest.measured else nearest.level
        return level

    def _choose(self) -> dict[float, float]:
        """Give the targets rising levels with different pixels, so that they come as near as they can."""
        # Of the levels with the same pixels keep one, a measured one if possible. Clean pixels are no severity.
        by_pixels: dict[str, Point] = {}
        for point in sorted(self.curve(), key=lambda point: (not point.measured, point.level)):
            by_pixels.setdefault(self._digest(point.level), point)
        candidates = sorted(point for point in by_pixels.values() if point.level)
        lowest = np.minimum.accumulate([point.score for point in candidates])  # so that the first crossing wins

        def cost(target: float, index: int) -> float:
            point = candidates[index]
            doubt = 0 if point.measured else 2 * self._precision
            miss = abs(lowest[index] - target) + point.score - lowest[index] + doubt
            # With the root, one large miss is better than several small ones. A tie goes towards the target.
            return math.sqrt(miss) + 1e-9 * math.copysign(point.level, target - point.score)

        targets = self._targets[: len(candidates)]
        chosen = _cheapest_rising([[cost(target, index) for index in range(len(candidates))] for target in targets])
        return {target: candidates[index].level for target, index in zip(targets, chosen, strict=True)}


def _rounded(level: float) -> float:
    return float(f"{level:.3g}")


def _cheapest_rising(costs: Sequence[Sequence[float]]) -> list[int]:
    """Choose a column in each row, each to the right of the one before, so that the sum of the costs is lowest."""
    paths: dict[int, tuple[float, list[int]]] = {-1: (0.0, [])}  # the cheapest that ends in each column
    for row in costs:
        earlier, paths = paths, {}
        for column in range(min(earlier) + 1, len(row)):
            total, path = min(each for last, each in earlier.items() if last < column)
            paths[column] = total + row[column], [*path, column]
    return min(paths.values())[1]

"""Charts as plain data. `plots` draws them as pictures, and the report as SVG that fits any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from build_c.scores.figures.estimates import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart. The markers serve in black and white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
MARKERS = ("o", "s", "^", "D", "v")


class Look(NamedTuple):
    colour: str
    marker: str


GREY = Look("#8A929C", "o")


def look(number: int) -> Look:
    return Look(COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)])


class Point(NamedTuple):
    """`size` scales the marker's width; at 0 there is none."""

    x: float
    y: Estimate
    size: float = 1


@dataclass(frozen=True)
class Curve:
    """One without a name is in no legend. A `faint` one has a line that only leads from marker to marker."""

    name: str
    look: Look
    points: list[Point]
    dashed: bool = False
    faint: bool = False

    @property
    def has_band(self) -> bool:
        return all(point.y.interval for point in self.points)


@dataclass(frozen=True)
class Panel:
    """`borders` are places along x that get a rule. A `long` panel takes the whole width."""

    title: str
    curves: list[Curve]
    x_label: str
    x_range: tuple[float, float]
    x_ticks: dict[float, str]
    y_label: str
    y_ticks: list[float]
    borders: list[float] = field(default_factory=list)
    long: bool = False

    @property
    def is_crowded(self) -> bool:
        """Whether its ticks' names must be slanted."""
        return sum(map(len, self.x_ticks.values())) > 35


class Bar(NamedTuple):
    label: str
    look: Look
    estimate: Estimate


@dataclass(frozen=True)
class Bars:
    title: str
    bars: list[Bar]
    top: float


def ticks_over(estimates: Iterable[Estimate]) -> list[float]:
    """At most six round numbers, from 0 to past the highest interval."""
    ends = (found.interval[1] if found.interval else found.value for found in estimates)
    highest = round(max(1, *ends), 6)  # a sum may pass 100 in its last bit
    unit = 10 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]

"""The picture of `compare --plot`: shifted against clean accuracy, on logit axes."""

from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from build_c.scores.charts import COLOURS
from build_c.scores.metrics import Values
from build_c.scores.plots import PAPER_STYLE, add_legend, finish_plot, grid_figure
from build_c.scores.robustness import Shift, logistic, logit

_MAX_NAMED_MODELS = 3


@matplotlib.rc_context(PAPER_STYLE)
def scatter_plot(
    shifts: Sequence[Shift], xlabels: list[str], ylabels: list[str], notes: list[str], suffix: str
) -> bytes:
    """Draw a panel per shift. A single label of the user's serves all panels."""
    figure = grid_figure(len(shifts), 2, (3.75, 3.3))
    for axes, shift in zip(figure.axes, shifts, strict=True):
        _draw_shift(axes, shift)
    for labels, set_label in ((xlabels, Axes.set_xlabel), (ylabels, Axes.set_ylabel)):
        for axes, label in zip(figure.axes, cycle(labels)):
            set_label(axes, "\n".join(fill(line, 48) for line in label.splitlines()))
    add_legend(figure)
    return finish_plot(figure, notes, suffix)


def _draw_shift(axes: Axes, shift: Shift) -> None:
    models = {name: row for name, row in shift.models.items() if 0 < row["clean"] < 100 and 0 < row["shifted"] < 100}
    x, y = np.array([[row["clean"], row["shifted"]] for row in models.values()]).T / 100
    in_baseline = np.array([row["baseline"] for row in models.values()])
    x_limits, y_limits = _limits(x), _limits(y)
    axes.set(xscale="logit", yscale="logit", xlim=x_limits, ylim=y_limits)
    for label, chosen, colour, marker in (
        ("baseline models", in_baseline, COLOURS[0], "o"),
        ("other models", ~in_baseline, COLOURS[1], "^"),
    ):
        if chosen.any():
            look: dict[str, Any] = {"color": colour, "marker": marker, "alpha": 0.75, "linewidths": 0}
            axes.scatter(x[chosen], y[chosen], 13, label=label, zorder=3, **look)
    line_x = logistic(np.linspace(logit(x_limits[0]), logit(x_limits[1]), 100))
    axes.plot(line_x, shift.trend.predict(line_x), color="0.15", linewidth=1, label="baseline fit", zorder=4)
    if len(shift.trend.resampled):
        axes.fill_between(line_x, *shift.trend.band(line_x), color="0.5", alpha=0.3, linewidth=0, label="95% band")
    if x_limits[0] < y_limits[1] and y_limits[0] < x_limits[1]:
        axes.plot(line_x, line_x, color="0.55", linestyle="--", linewidth=0.8, label="no drop")
    for axis, limits in ((axes.xaxis, x_limits), (axes.yaxis, y_limits)):
        axis.set_major_locator(FixedLocator(_ticks(limits)))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda fraction, _: f"{100 * fraction:.5g}"))
        axis.grid(True)
    axes.set_xlabel(f"clean accuracy (%)\n{fill(shift.clean, 48)}")
    axes.set_ylabel(f"shifted accuracy (%)\n{fill(shift.shifted, 44)}")
    if len(models) <= _MAX_NAMED_MODELS:
        for name, *point in zip(models, x, y, strict=True):
            offset, side = ((6, -3), "left") if logit(point[0]) < logit(x_limits).mean() else ((-6, 3), "right")
            axes.annotate(name, (point[0], point[1]), offset, textcoords="offset points", ha=side, size=7)


def _limits(fractions: Values) -> Values:
    low, high = logit([fractions.min(), fractions.max()])
    margin = max(0.06 * (high - low), 0.08)
    return logistic([low - margin, high + margin])


def _ticks(limits: Values) -> list[float]:
    """Choose round percentages that are not too close together on a logit axis."""
    low, high = logit(limits)
    tails = [digit / 10**power for power in range(1, 6) for digit in (1, 5, 2)]
    evenly_spaced = np.arange(1, 10) / 10
    if limits[1] - limits[0] < 0.4:
        evenly_spaced = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(*limits))
    chosen: list[float] = []
    for tick in (*evenly_spaced, *tails, *(1 - tail for tail in tails), 0.85, 0.15):
        if limits[0] <= tick <= limits[1] and (np.abs(logit(chosen) - logit(tick)) > (high - low) / 16).all():
            chosen.append(float(tick))
    return sorted(chosen)

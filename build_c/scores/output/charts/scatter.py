"""The picture of `compare --plot`: shifted against clean accuracy on logit axes."""

from collections.abc import Sequence
from itertools import cycle
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from build_c.scores.figures.robustness import Comparison, logistic, logit
from build_c.scores.metrics.metric import Values
from build_c.scores.output.charts.panels import COLOURS
from build_c.scores.output.charts.plots import add_legend, add_notes, file_content, grid_of_axes, in_paper_style

_MOST_NAMED = 3


@in_paper_style
def comparison_picture(
    comparisons: Sequence[Comparison], suffix: str, across: list[str], up: list[str], doubts: list[str]
) -> bytes:
    """A panel per shift. The user's labels for the axes `across` and `up` serve in turn."""
    figure, panels = grid_of_axes(len(comparisons), 2, (3.75, 3.3))
    for axes, comparison in zip(panels, comparisons, strict=True):
        _draw_scatter(axes, comparison)
    for labels, set_label in ((across, Axes.set_xlabel), (up, Axes.set_ylabel)):
        for axes, label in zip(panels, cycle(labels)):
            set_label(axes, "\n".join(fill(line, 48) for line in label.splitlines()))
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in panels)
    add_legend(figure, {label: handle for pairs in entries for handle, label in pairs})
    add_notes(figure, doubts)
    return file_content(figure, suffix)


def _draw_scatter(axes: Axes, comparison: Comparison) -> None:
    x, y, trend = comparison.clean, comparison.shifted, comparison.trend
    drawn = np.isfinite(comparison.effective) & (y > 0) & (y < 1)
    x_limits, y_limits = _limits(x[drawn]), _limits(y[drawn])
    axes.set(xscale="logit", yscale="logit", xlim=x_limits, ylim=y_limits)
    for label, which, colour, marker in (
        ("baseline models", drawn & comparison.baseline, COLOURS[0], "o"),
        ("other models", drawn & ~comparison.baseline, COLOURS[1], "^"),
    ):
        if which.any():
            axes.scatter(x[which], y[which], 13, colour, marker=marker, alpha=0.75, linewidths=0, label=label, zorder=3)
    across = logistic(np.linspace(logit(x_limits)[0], logit(x_limits)[1], 100))
    axes.plot(across, trend.predict(across), color="0.15", linewidth=1, label="baseline fit", zorder=4)
    if (band := trend.band(across)) is not None:
        axes.fill_between(across, *band, color="0.5", alpha=0.3, linewidth=0, label="95% band")
    if x_limits[0] < y_limits[1] and y_limits[0] < x_limits[1]:
        axes.plot(across, across, color="0.55", linestyle="--", linewidth=0.8, label="no drop")
    for axis, limits in ((axes.xaxis, x_limits), (axes.yaxis, y_limits)):
        axis.set_major_locator(FixedLocator(_ticks(limits)))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.5g}"))
    axes.set_xlabel(f"clean accuracy (%)\n{fill(comparison.clean_name, 48)}")
    axes.set_ylabel(f"shifted accuracy (%)\n{fill(comparison.shifted_name, 44)}")
    if drawn.sum() <= _MOST_NAMED:
        for index in np.flatnonzero(drawn):
            on_left = logit(x[index]) < logit(x_limits).mean()
            offset, side = ((6, -3), "left") if on_left else ((-6, 3), "right")
            point = (x[index], y[index])
            axes.annotate(comparison.models[index], point, offset, textcoords="offset points", ha=side, size=7)


def _limits(shares: Values) -> Values:
    low, high = logit(np.array([shares.min(), shares.max()]))
    margin = max(0.06 * (high - low), 0.08)
    return logistic(np.array([low - margin, high + margin]))


def _ticks(limits: Values) -> list[float]:
    """Round percentages that keep their distance on a logit axis."""
    low, high = logit(limits)
    tails = [digit / 10**power for power in range(1, 6) for digit in (1, 5, 2)]
    even = np.arange(1, 10) / 10
    if limits[1] - limits[0] < 0.4:
        even = np.asarray(MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(*limits))
    chosen: list[float] = []
    for tick in (*even, *tails, *(1 - tail for tail in tails), 0.85, 0.15):
        if limits[0] <= tick <= limits[1]:
            distances = np.abs(logit(np.array(chosen)) - logit(np.array(tick)))
            if (distances > (high - low) / 16).all():
                chosen.append(float(tick))
    return sorted(chosen)

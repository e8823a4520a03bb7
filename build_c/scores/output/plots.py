"""The figures of `score --plot` and `compare --plot`, sized for a paper's two columns."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from textwrap import fill, shorten
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from build_c.errors import UsageError
from build_c.files import write_whole
from build_c.scores.figures.robustness import Comparison, logistic, logit
from build_c.scores.figures.scoring import Line, Score
from build_c.scores.figures.standards import COMPOSITE, dataset_title
from build_c.scores.records.results import Values

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")
_MARKERS = "os^D"
_UNDATED = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "build-c",
    "text.parse_math": False,  # a model's name may hold a $
}
_MOST_NAMED = 3


@contextmanager
def _panels(path: Path, count: int, per_row: int, size: tuple[float, float]) -> Iterator[list[Axes]]:
    """Axes to draw on, each `size` inches; the figure is saved on leaving."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _UNDATED:
        raise UsageError(f"--plot takes a .png, .pdf or .svg file, not {path.name}.")
    rows = math.ceil(count / per_row)
    columns = math.ceil(count / rows)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(max(4.2, size[0] * columns), size[1] * rows + 0.4), layout="constrained")
        yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        content = io.BytesIO()
        figure.savefig(content, format=kind, dpi=200, metadata=_UNDATED[kind])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content.getvalue())


def plot_score(score: Score, path: Path) -> None:
    """The metric against severity, a panel per family; bars where there is only one severity."""
    origin, metric = score.results.origin, score.results.metric
    shown, label = metric.shown.name, metric.axis
    lines = {name: line for name, line in score.corruptions.items() if shown in line.figures}
    if not lines:
        raise UsageError("These results hold no corruption, so there is nothing to plot against severity.")
    groups: dict[str, list[str]] = {}
    for name, line in lines.items():
        groups.setdefault(line.family or line.group, []).append(name)
    panels = []
    for title, names in groups.items():
        step = 2 if title == COMPOSITE else len(_COLOURS)  # what a legend has room for
        panels += [(title, names[start : start + step]) for start in range(0, len(names), step)]
    as_bars = bool(score.results.recipe.frames) or all(len(line.severities) == 1 for line in lines.values())
    uncounted = lines.keys() - {variant.corruption for variant in score.counted}
    size = (4.6, 0.6 + 0.19 * len(lines)) if as_bars else (2.5, 2.6)
    with _panels(path, 1 if as_bars else len(panels), 3, size) as axes:
        clean = score.summary.get(metric.shown.clean)
        if as_bars:
            _draw_bars(axes[0], lines, shown, label, uncounted)
            if clean:
                axes[0].axvline(clean.value, color="0.2", linestyle="--", linewidth=0.8, label="clean")
                axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
        else:
            found = [clean, *(held[shown] for line in lines.values() for held in line.severities.values())]
            top = max(each.interval[1] if each.interval else each.value for each in found if each)
            for panel, (title, names) in zip(axes, panels, strict=True):
                panel.set(xlabel="severity", ylim=(0, 101 if top > 70 else max(1.1 * top, 1)))
                _draw_curves(panel, {name: lines[name] for name in names}, shown, clean.value if clean else None)
                panel.set_title(title, pad=26, fontweight="bold")
                if panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
                    panel.set_ylabel(label)
        title = origin.model + (f" on {dataset_title(origin)}" if origin.dataset else "")
        details = [f"{score.results.samples:,} samples"] if score.results.samples else []
        details += ["95% intervals"] if any(line.figures[shown].interval for line in lines.values()) else []
        details += ["grey: not counted"] if as_bars and uncounted else []
        details += ["not the standard benchmark"] if score.reasons else []
        axes[0].figure.suptitle(
            "\n".join(filter(None, (fill(text, 60 if len(axes) == 1 else 90) for text in (title, "; ".join(details))))),
            fontsize=9,
        )


def _draw_curves(axes: Axes, lines: dict[str, Line], shown: str, clean: float | None) -> None:
    for (name, line), colour, marker in zip(lines.items(), _COLOURS, _MARKERS, strict=False):
        levels, found = list(line.severities), [held[shown] for held in line.severities.values()]
        values = [each.value for each in found]
        axes.plot(
            levels,
            values,
            color=colour,
            marker=marker,
            markersize=3.5,
            linewidth=1.2,
            label=shorten(name.replace("+", " + "), 44, placeholder="…"),
        )
        if intervals := [each.interval for each in found if each.interval]:
            low, high = np.array(intervals).T
            axes.fill_between(levels, low, high, color=colour, alpha=0.1, linewidth=0)
    if clean is not None:
        axes.axhline(clean, color="0.35", linestyle="--", linewidth=0.8)
        offset, side = ((0, -2), "top") if clean > 0.08 * axes.get_ylim()[1] else ((0, 1), "bottom")
        axes.annotate("clean", (5.2, clean), offset, textcoords="offset points", ha="right", va=side, size=7)
    axes.set(xticks=range(1, 6), xlim=(0.8, 5.2))
    columns = 1 if len(lines) <= 2 else 2
    spacing: dict[str, Any] = {
        "columnspacing": 0.7,
        "handlelength": 1.3,
        "handletextpad": 0.3,
        "borderpad": 0,
    }
    axes.legend(loc="upper center", bbox_to_anchor=(0.48, 1.19), ncols=columns, fontsize=6.5, **spacing)


def _draw_bars(axes: Axes, lines: dict[str, Line], shown: str, label: str, uncounted: set[str]) -> None:
    for place, (name, line) in enumerate(lines.items()):
        value, interval = line.figures[shown]
        spread = [[value - interval[0]], [interval[1] - value]] if interval else None
        colour = "0.65" if name in uncounted else _COLOURS[0]
        axes.barh(place, value, 0.7, xerr=spread, color=colour, error_kw={"linewidth": 0.8})
    axes.set_yticks(range(len(lines)), list(lines))
    axes.set(xlabel=label, ylim=(len(lines) - 0.4, -0.6), xlim=(0, None))
    axes.grid(axis="y", visible=False)


def plot_comparisons(comparisons: Sequence[Comparison], path: Path, across: list[str], up: list[str]) -> None:
    """Shifted against clean accuracy on logit axes, a panel per shift. The user's axis labels serve in turn."""
    with _panels(path, len(comparisons), 2, (3.75, 3.3)) as axes:
        for panel, comparison in zip(axes, comparisons, strict=True):
            _draw_scatter(panel, comparison)
        for labels, set_label in ((across, Axes.set_xlabel), (up, Axes.set_ylabel)):
            for panel, label in zip(axes, cycle(labels)):
                set_label(panel, "\n".join(fill(line, 48) for line in label.splitlines()))
        entries = {
            label: handle for panel in axes for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        columns = len(entries) if len(axes) > 1 else 3
        axes[0].figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def _draw_scatter(axes: Axes, comparison: Comparison) -> None:
    x, y, trend = comparison.clean, comparison.shifted, comparison.trend
    drawn = np.isfinite(comparison.effective) & (y > 0) & (y < 1)
    x_limits, y_limits = _limits(x[drawn]), _limits(y[drawn])
    axes.set(xscale="logit", yscale="logit", xlim=x_limits, ylim=y_limits)
    for label, which, colour, marker in (
        ("baseline models", drawn & comparison.baseline, _COLOURS[0], "o"),
        ("other models", drawn & ~comparison.baseline, _COLOURS[1], "^"),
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

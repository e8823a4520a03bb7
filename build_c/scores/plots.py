"""The picture of `score --plot`, drawn with matplotlib, and what it shares with that of `compare --plot`."""

import io
import math
from collections.abc import Sequence
from textwrap import fill, shorten, wrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from build_c.errors import UsageError
from build_c.scores import footnotes
from build_c.scores.charts import Chart, corruption_bars, sequence_charts, severity_charts, stream_charts
from build_c.scores.model_score import Scores
from build_c.scores.stream_tables import stream_footnotes, subject
from build_c.scores.streams import StreamScores

_LETTERS_PER_INCH, _LINE_HEIGHT = 17, 0.15  # of small text, in inches
_NO_DATE = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
_BAR_LABEL: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": 7, "annotation_clip": False}
PAPER_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "build-c",
    "text.parse_math": False,  # a model's name may hold a $
    "text.usetex": False,
}


@matplotlib.rc_context(PAPER_STYLE)
def score_plot(scores: Scores, suffix: str) -> bytes:
    """Draw along the sequence under a protocol, else against severity, or as bars for one severity."""
    (name, first), *others = scores.items()
    if charts := sequence_charts(scores):
        figure = _draw_charts(charts, 1, (7.5, 2.9))
        add_legend(figure)
    elif charts := severity_charts(scores):
        per_row = 4 if others else 3
        figure = _draw_charts(charts, per_row, (7.5 / per_row, 2.4))
        for axes in [] if others else figure.axes:
            handles, names = axes.get_legend_handles_labels()
            names = [shorten(each, 40, placeholder="…") for each in names]
            axes.legend(handles, names, fontsize=6, labelspacing=0.25, handlelength=1.4, borderpad=0.1)
    else:
        figure = _draw_bars(scores)
    if others and not figure.legends:
        add_legend(figure)
    if not figure.legends:
        title = footnotes.with_marks(name, first)
        title += ", not the standard benchmark" if first.reasons and not first.is_own else ""
        figure.suptitle(fill(title, _letters_per_line(figure) * 3 // 4), fontsize=9)
    common = footnotes.common_subject(scores)
    notes = [f"Measured on {common}."] if common else []
    if first.per_sample and first.metric.per_sample and not first.steps:
        notes = [" ".join([*notes, "Intervals are 95%."])]
    return finish_plot(figure, notes + footnotes.footnotes(scores), suffix)


@matplotlib.rc_context(PAPER_STYLE)
def stream_plot(scores: StreamScores, suffix: str) -> bytes:
    """Draw the accuracy along each stream."""
    charts = stream_charts(scores)
    per_row = 1 if len(charts) <= 3 else 3
    figure = _draw_charts(charts, per_row, (7.5 / per_row, 2.6 if len(charts) == 1 else 1.9))
    add_legend(figure)
    return finish_plot(figure, [f"Measured on {subject(scores)}.", *stream_footnotes(scores)], suffix)


def _draw_charts(charts: Sequence[Chart], per_row: int, size: tuple[float, float]) -> Figure:
    figure = grid_figure(len(charts), per_row, size)
    for axes, chart in zip(figure.axes, charts, strict=True):
        _draw_chart(axes, chart)
        if not axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("")
    return figure


def _draw_chart(axes: Axes, chart: Chart) -> None:
    for curve in (curve for curve in chart.curves if curve.points):
        x, y, low, high = np.array([(x, *y) for x, y in curve.points]).T
        look: dict[str, Any] = {"color": curve.style.colour, "marker": curve.style.marker if curve.sizes else None}
        axes.plot(x, y, linestyle="--" if curve.dashed else "-", label=_legend_label(curve.name), clip_on=False, **look)
        axes.fill_between(x, low, high, color=curve.style.colour, alpha=0.11, linewidth=0)
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if chart.x.is_slanted else {}
    axes.set_xticks(list(chart.x.ticks), chart.x.ticks.values(), **slant)
    axes.set_yticks(list(chart.y.ticks), chart.y.ticks.values())
    axes.vlines(chart.rules, chart.y.low, chart.y.high, color="0.88", linewidth=0.8, zorder=0)
    axes.set(title=chart.title, xlabel=chart.x.label, ylabel=chart.y.label)
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high))


def _draw_bars(scores: Scores) -> Figure:
    sections, axis = corruption_bars(scores)
    if not sections:
        raise UsageError("These results hold no corruption, so there is nothing for --plot to draw.")
    figure, digits = grid_figure(1, 1, (5, 1)), next(iter(scores.values())).metric.digits
    axes, position, names = figure.axes[0], 0.0, {}
    for section, corruptions in sections.items():
        if section and len(sections) > 1:
            position += 1.5
            beside = axes.get_yaxis_transform()
            axes.text(-0.02, position, section, weight="bold", ha="right", va="center", transform=beside)
        for name, bars in corruptions.items():
            names[position + 0.9 + len(bars) / 2] = name
            position += 0.4
            for model, style, (value, low, high) in bars:
                position += 1
                axes.barh(position, value, 0.9, color=style.colour, label=_legend_label(model))
                axes.plot([low, high], [position, position], color="black", linewidth=0.8)
                axes.annotate(f"{value:.{digits}f}", (max(0, value, high), position), (3, 0), **_BAR_LABEL)
    axes.set_yticks(list(names), list(names.values()))
    axes.set(xlabel=axis.label, xlim=(axis.low, axis.high), ylim=(position + 1, 0))
    axes.grid(False, axis="y")
    axes.grid(True, axis="x")
    figure.set_figheight(1.1 + 0.12 * position)
    return figure


def _legend_label(name: object) -> str:
    """matplotlib leaves a label out of the legend if it begins with an underscore."""
    return f" {name}" if str(name).startswith("_") else str(name)


def grid_figure(count: int, per_row: int, size: tuple[float, float]) -> Figure:
    """Make a figure with `count` axes of `size` inches each."""
    rows = math.ceil(count / per_row)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(max(4.2, size[0] * columns), size[1] * rows + 0.2), layout="constrained")
    for index in range(count):
        figure.add_subplot(rows, columns, index + 1)
    return figure


def add_legend(figure: Figure) -> None:
    """Add one legend for all axes, above them."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    width = _letters_per_line(figure)
    columns = max(1, width // (max(map(len, entries)) + 5))
    figure.legend(
        entries.values(), [fill(name, width - 5) for name in entries], loc="outside upper center", ncols=columns
    )
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * math.ceil(len(entries) / columns))


def finish_plot(figure: Figure, notes: list[str], suffix: str) -> bytes:
    """Write notes under the figure, and return the content of its file."""
    lines = [line for note in notes for line in wrap(note, _letters_per_line(figure))]
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=6.5, color="0.25")
    figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * len(lines))
    content = io.BytesIO()
    figure.savefig(content, format=suffix[1:], dpi=200, metadata=_NO_DATE[suffix])
    return content.getvalue()


def _letters_per_line(figure: Figure) -> int:
    return int(figure.get_figwidth() * _LETTERS_PER_INCH)

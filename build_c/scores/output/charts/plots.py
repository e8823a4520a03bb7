"""The picture of `score --plot`, sized for a paper's two columns, and what it shares with `compare`'s."""

import io
import math
from textwrap import fill, shorten, wrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from build_c.errors import UsageError
from build_c.scores.figures.score import Score
from build_c.scores.output import wording
from build_c.scores.output.charts import of_scores
from build_c.scores.output.charts.panels import Bars, Panel
from build_c.scores.output.wording import Scores

_UNDATED = {".png": {}, ".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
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
    "text.usetex": False,
}
_LETTERS_AN_INCH, _LINE = 17, 0.15  # of small text; a line is in inches

in_paper_style = matplotlib.rc_context(_STYLE)


def grid_of_axes(count: int, per_row: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """Each is `size` inches."""
    rows = math.ceil(count / per_row)
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(max(4.2, size[0] * columns), size[1] * rows + 0.2), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    width = _letters_across(figure)
    columns = max(1, width // (max(map(len, entries)) + 5))
    names = [fill(name, width - 5) for name in entries]
    figure.legend(entries.values(), names, loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + _LINE * math.ceil(len(entries) / columns))


def add_notes(figure: Figure, notes: list[str]) -> None:
    lines = [line for note in notes for line in wrap(note, _letters_across(figure))]
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=6.5, color="0.25")
    figure.set_figheight(figure.get_figheight() + _LINE * len(lines))


def _letters_across(figure: Figure) -> int:
    return int(figure.get_figwidth() * _LETTERS_AN_INCH)


def file_content(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix[1:], dpi=200, metadata=_UNDATED[suffix])
    return content.getvalue()


@in_paper_style
def score_picture(scores: Scores, suffix: str) -> bytes:
    """Along the sequence under a protocol, else against severity, or as bars where there is only one."""
    (name, first), *others = scores.items()
    if panels := of_scores.sequence_panels(scores):
        figure = _draw_panels(panels, 1, (7.5, 2.9), share_legend=True)
    elif of_scores.has_severities(scores):
        per_row = 4 if others else 3
        figure = _draw_panels(of_scores.severity_panels(scores), per_row, (7.5 / per_row, 2.4), bool(others))
    elif sections := of_scores.corruption_bars(scores):
        figure = _draw_bars(sections, first.results.metric.axis)
        if others:
            looks = of_scores.looks_of(scores)
            patches = {wording.marked(name, scores[name]): Patch(color=look.colour) for name, look in looks.items()}
            add_legend(figure, patches)
    else:
        raise UsageError("These results hold no corruption, so there is nothing to plot against severity.")
    if not figure.legends:
        title = wording.marked(name, first) + (", not the standard benchmark" if first.reasons else "")
        figure.suptitle(fill(title, _letters_across(figure) * 3 // 4), fontsize=9)
    add_notes(figure, [*_sample_sizes(scores), *wording.footnotes(scores)])
    return file_content(figure, suffix)


def _sample_sizes(scores: Scores) -> list[str]:
    def sentence(score: Score) -> list[str]:
        has_intervals = not score.steps and any(total.estimate.interval for total in score.totals)
        ending = "; intervals are 95%." if has_intervals else "."
        return [wording.counted(score.results.samples, "sample") + ending] if score.results.samples else []

    return wording.remarks(scores, sentence)


def _draw_panels(panels: list[Panel], per_row: int, size: tuple[float, float], share_legend: bool) -> Figure:
    figure, all_axes = grid_of_axes(len(panels), per_row, size)
    entries: dict[str, Any] = {}
    for axes, panel in zip(all_axes, panels, strict=True):
        own = _draw_curves(axes, panel)
        entries |= own
        axes.set_title(panel.title, fontweight="bold", fontsize=8)
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel(panel.y_label)
        if not share_legend:
            names = [shorten(name, 40, placeholder="…") for name in own]
            axes.legend(own.values(), names, fontsize=6, labelspacing=0.25, handlelength=1.4, borderpad=0.1)
    if share_legend:
        add_legend(figure, entries)
    return figure


def _draw_curves(axes: Axes, panel: Panel) -> dict[str, Any]:
    """Gives the legend's entries."""
    entries = {}
    for curve in panel.curves:
        x, found, sizes = zip(*curve.points, strict=True)
        (entries[curve.name],) = axes.plot(
            x,
            [each.value for each in found],
            color=curve.look.colour,
            marker=curve.look.marker,
            markersize=3.5 * max(sizes),
            linestyle="--" if curve.dashed else "-",
            linewidth=1.2,
            clip_on=False,
        )
        if curve.has_band:
            low, high = np.transpose([each.interval for each in found])
            axes.fill_between(x, low, high, color=curve.look.colour, alpha=0.1, linewidth=0)
    axes.set(xlabel=panel.x_label, xlim=panel.x_range, yticks=panel.y_ticks, ylim=(0, panel.y_ticks[-1]))
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if panel.is_crowded else {}
    axes.set_xticks(list(panel.x_ticks), list(panel.x_ticks.values()), **slant)
    axes.grid(axis="x", visible=False)
    axes.vlines(panel.borders, 0, panel.y_ticks[-1], color="0.88", linewidth=0.8, zorder=0)
    return entries


def _draw_bars(sections: list[Bars], label: str) -> Figure:
    bars = [bar for section in sections for bar in section.bars]
    figure, (axes,) = grid_of_axes(1, 1, (5, 0.9 + 0.14 * len(bars) + 0.2 * len(sections)))
    place, names, beside = 0.0, {}, axes.get_yaxis_transform()
    for section in sections:
        if section.title:
            place += 1.5
            axes.text(-0.02, place, section.title, weight="bold", ha="right", va="center", transform=beside)
        for name, look, (value, interval) in section.bars:
            place += 1.4 if name else 1
            spread = [[value - interval[0]], [interval[1] - value]] if interval else None
            axes.barh(place, value, 0.9, xerr=spread, color=look.colour, error_kw={"linewidth": 0.8})
            if name:
                names[place] = name
    axes.set_yticks(list(names), list(names.values()))
    axes.set(xlabel=label, xlim=(0, sections[0].top), ylim=(place + 1, 0))
    axes.grid(axis="y", visible=False)
    return figure

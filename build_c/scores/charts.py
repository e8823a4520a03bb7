"""The charts, drawn with matplotlib. `--plot` puts several in one picture, and the report embeds each as SVG."""

import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from textwrap import fill, shorten, wrap
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from build_c.errors import UsageError
from build_c.scores import footnotes
from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.paper_tables import corruption_sections
from build_c.scores.sequences import SharedSequence, running_totals, shared_sequences
from build_c.variants import SEVERITIES

# Okabe and Ito's colours, which colour-blind readers can tell apart. The markers work in black and white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
MARKERS = ("o", "s", "^", "D", "v")
GREY = "#8A929C"

_CURVES_PER_CHART = 5
_MAX_STEP_LABELS, _MIN_POINTS, _MAX_POINTS, _SAMPLES_PER_POINT = 20, 10, 150, 200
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


class Chart(NamedTuple):
    """One panel. `legend` gives each curve's name with the number of its colour and marker."""

    title: str
    legend: dict[str, int]
    draw: Callable[[Axes], None]


def _legend_label(name: object) -> str:
    """matplotlib leaves a label out of the legend if it begins with an underscore."""
    return f" {name}" if str(name).startswith("_") else str(name)


def style_of(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def axis_top(values: pd.DataFrame) -> float:
    """Return a round number that is above every value and interval."""
    highest = round(max(values["value"].max(), values["high"].fillna(0).max(), 1), 6)  # a sum may pass 100 by a bit
    return float(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, highest)[-1])


def _main_values(score: ModelScore, scope: str) -> pd.DataFrame:
    summary = score.summary
    return summary[(summary["scope"] == scope) & (summary["key"] == score.metric.keys.value)]


def severity_charts(scores: Scores) -> list[Chart]:
    """Make a chart per family, with a curve per model. For a single model, each corruption gets a curve."""
    still = [score for score in scores.values() if not score.recipe.frames]  # a sequence's difficulty is no scale
    if not any(len(score.numbered("variant", name)) > 1 for score in still for name in score.corruptions):
        return []
    first, *others = scores.values()
    curves = _curves_by_model(scores) if others else _curves_by_corruption(first)
    points = pd.concat(curves, ignore_index=True)
    severities = sorted({*SEVERITIES, *points["number"]})
    draw = partial(_draw_severity, severities=severities, label=first.axis_label, top=axis_top(points))
    return [
        Chart(str(title), dict(zip(rows["curve"], rows["style"], strict=True)), partial(draw, points=rows))
        for (title, _), rows in points.groupby(["title", "page"], sort=False)
    ]


def _curve(score: ModelScore, scope: str, name: str, **columns: Any) -> pd.DataFrame:
    """Make a curve's points against severity. The clean value is at 0."""
    key = score.metric.keys.value
    found = {0: score.at("total").get(score.metric.keys.clean)}
    found |= {severity: values.get(key) for severity, values in score.numbered(scope, name).items()}
    return pd.DataFrame([{"number": x, **each._asdict(), **columns} for x, each in found.items() if each])


def _curves_by_model(scores: Scores) -> list[pd.DataFrame]:
    curves = []
    for style, (model, score) in enumerate(scores.items()):
        counted = dict.fromkeys(variant.corruption for variant in score.counted)
        places = [("family", family) for family in score.families]
        places += [("variant", name) for name in counted if not score.family(name)]
        label = footnotes.with_marks(model, score)
        curves += [_curve(score, scope, name, title=name, page=0, curve=label, style=style) for scope, name in places]
    return curves


def _curves_by_corruption(score: ModelScore) -> list[pd.DataFrame]:
    curves = []
    for title, names in corruption_sections([score]).items():
        for number, name in enumerate(names):
            page, style = divmod(number, _CURVES_PER_CHART)
            label = name.replace("+", " + ")
            curves.append(_curve(score, "variant", name, title=title, page=page, curve=label, style=style))
    return curves


def _draw_severity(axes: Axes, points: pd.DataFrame, severities: list[int], label: str, top: float) -> None:
    for (name, number), curve in points.groupby(["curve", "style"], sort=False):
        x, y, low, high = curve[["number", "value", "low", "high"]].to_numpy().T
        (line,) = axes.plot(x, y, label=_legend_label(name), clip_on=False, **style_of(int(str(number))))
        if not np.isnan(low).any():
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.11, linewidth=0)
    axes.set_xticks(severities, [str(severity or "clean") for severity in severities])
    axes.set(xlabel="severity", xlim=(severities[0] - 0.2, severities[-1] + 0.2), ylabel=label, ylim=(0, top))


def corruption_bars(scores: Scores) -> pd.DataFrame:
    """Make a row for each corruption and model, in the order of the families (`section`)."""
    sections = corruption_sections(scores.values())
    places = pd.DataFrame(
        [(title, name) for title in sections for name in sections[title]], columns=["section", "name"]
    )
    values = [
        _main_values(score, "corruption").assign(model=footnotes.with_marks(name, score), style=style)
        for style, (name, score) in enumerate(scores.items())
    ]
    return places.merge(pd.concat(values), on="name")


def draw_bars(axes: Axes, bars: pd.DataFrame, label: str, top: float) -> None:
    """Draw `corruption_bars`. If there are several sections, each gets a heading."""
    position, names = 0.0, {}
    for section, rows in bars.groupby("section", sort=False):
        if section and bars["section"].nunique() > 1:
            position += 1.5
            beside = axes.get_yaxis_transform()
            axes.text(-0.02, position, str(section), weight="bold", ha="right", va="center", transform=beside)
        for name, models in rows.groupby("name", sort=False):
            names[position + 0.9 + len(models) / 2] = str(name)
            position += 0.4
            for model, style, value, low, high in models[["model", "style", "value", "low", "high"]].to_numpy():
                position += 1
                spread = None if math.isnan(low) else [[value - low], [high - value]]
                colour = style_of(style)["color"]
                axes.barh(
                    position,
                    value,
                    0.9,
                    xerr=spread,
                    color=colour,
                    label=_legend_label(model),
                    error_kw={"linewidth": 0.8},
                )
                axes.annotate(f"{value:.1f}", (max(value, high), position), (3, 0), **_BAR_LABEL)
    axes.set_yticks(list(names), list(names.values()))
    axes.set(xlabel=label, xlim=(0, top), ylim=(position + 1, 0))
    axes.grid(False, axis="y")
    axes.grid(True, axis="x")


def sequence_charts(scores: Scores) -> list[Chart]:
    """Make a chart per sequence. Each step is 1 wide."""
    charts = []
    for sequence in shared_sequences(scores):
        styles = {name: style for style, name in enumerate(scores) if name in sequence.scores}
        legend = {footnotes.with_marks(name, scores[name]): style for name, style in styles.items()}
        note = "" if sequence.first.per_sample else " (only each step's mean is known)"
        charts.append(Chart(sequence.title + note, legend, partial(_draw_sequence, sequence=sequence, styles=styles)))
    return charts


def _draw_sequence(axes: Axes, sequence: SharedSequence, styles: dict[str, int]) -> None:
    length, highest = len(sequence.first.steps), 0.0
    totals = {name: running_totals(score) for name, score in sequence.scores.items() if score.metadata.protocol}
    interleaved = next((each for each in totals.values() if each and each.interleaved), None)
    for name, score in sequence.scores.items():
        values = _main_values(score, "step")["value"].to_numpy()
        if own := totals.get(name):  # a single batch is noisy, so batches are pooled
            wanted = min(max(own.seen[-1] // _SAMPLES_PER_POINT, _MIN_POINTS), _MAX_POINTS, len(own.seen) - 1)
            edges = np.linspace(0, own.seen[-1], length * max(1, wanted // length) + 1)  # no pool spans two steps
            values = np.diff(np.interp(edges, own.seen, own.sums)) / np.diff(edges)
        elif interleaved:
            values = values.mean(keepdims=True)
        axes.plot(
            np.linspace(0, length, len(values) + 1),
            np.append(values, values[-1]),
            "-" if score.metadata.protocol else "--",
            drawstyle="steps-post",
            color=style_of(styles[name])["color"],
            label=_legend_label(footnotes.with_marks(name, score)),
            clip_on=False,
        )
        highest = max(highest, values.max())
    top = axis_top(pd.DataFrame({"value": [highest], "high": [highest]}))
    axes.set(xlim=(0, length), ylabel=sequence.first.axis_label, ylim=(0, top))

    if interleaved:
        quarters = np.arange(5)
        axes.set_xticks(length * quarters / 4, [f"{seen:,}" for seen in interleaved.seen[-1] * quarters // 4])
        axes.set_xlabel("samples seen")
        return
    groups = sequence.step_groups(_MAX_STEP_LABELS)
    groups = groups[:: math.ceil(len(groups) / _MAX_STEP_LABELS)]
    starts = [sequence.first.steps.index(group.steps[0]) for group in groups]
    labels = [f"{group.round} {group.heading}".strip() for group in groups]
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    centres = [start + len(group.steps) / 2 for start, group in zip(starts, groups, strict=True)]
    axes.set_xticks(centres, labels, **(slant if len("".join(labels)) > 35 else {}))
    axes.vlines(starts, 0, top, color="0.88", linewidth=0.8, zorder=0)


def draw_reliability(axes: Axes, score: ModelScore, style: int) -> None:
    """Draw accuracy against confidence. A marker's area follows the number of samples in its bin."""
    axes.plot([0, 100], [0, 100], "--", color=GREY, linewidth=0.9)
    for images, calibration in score.calibrations.items():
        look = {"color": GREY, "marker": "o"} if images == "clean" else style_of(style)
        used = calibration.bin_sizes > 0
        sizes = calibration.bin_sizes[used]
        x, y = 100 * calibration.bin_confidence[used] / sizes, 100 * calibration.bin_correct[used] / sizes
        axes.plot(x, y, color=look["color"], linewidth=0.8, alpha=0.4)
        axes.scatter(
            x, y, (1.8 + 11 * np.sqrt(sizes / sizes.sum())) ** 2, linewidths=0, clip_on=False, zorder=3, **look
        )
    ticks = range(0, 101, 25)
    axes.set(xlabel="confidence (%)", xlim=(0, 100), xticks=ticks, ylabel="correct (%)", ylim=(0, 100), yticks=ticks)


@matplotlib.rc_context(PAPER_STYLE)
def score_plot(scores: Scores, suffix: str) -> bytes:
    """Draw `--plot`: along the sequence under a protocol, else against severity, or as bars for one severity."""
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
    elif len(bars := corruption_bars(scores)):
        figure = grid_figure(1, 1, (5, 0.9 + 0.14 * len(bars) + 0.2 * bars["section"].nunique()))
        draw_bars(figure.axes[0], bars, first.axis_label, axis_top(bars))
    else:
        raise UsageError("These results hold no corruption, so there is nothing for --plot to draw.")
    if others and not figure.legends:
        add_legend(figure)
    if not figure.legends:
        title = footnotes.with_marks(name, first) + (", not the standard benchmark" if first.reasons else "")
        figure.suptitle(fill(title, _letters_per_line(figure) * 3 // 4), fontsize=9)
    return finish_plot(figure, [*footnotes.collect(scores, _sample_size), *footnotes.footnotes(scores)], suffix)


def _sample_size(score: ModelScore) -> list[str]:
    has_intervals = not score.steps and any(total.estimate.interval for total in score.totals.values())
    ending = "; intervals are 95%." if has_intervals else "."
    return [footnotes.count_of(score.results.samples, "sample") + ending] if score.results.samples else []


def _draw_charts(charts: Sequence[Chart], per_row: int, size: tuple[float, float]) -> Figure:
    figure = grid_figure(len(charts), per_row, size)
    for axes, chart in zip(figure.axes, charts, strict=True):
        chart.draw(axes)
        axes.set_title(chart.title)
        if not axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("")
    return figure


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

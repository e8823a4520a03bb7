"""What the charts show, as plain data. `plots.py` draws them with matplotlib, and `report.html` as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from build_c.scores import footnotes
from build_c.scores.intervals import Estimate
from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.paper_tables import corruption_sections
from build_c.scores.sequences import SharedSequence, running_totals, shared_sequences
from build_c.scores.stream_tables import stream_marks
from build_c.scores.streams import StreamScore, StreamScores, stream_order

# Okabe and Ito's colours, which colour-blind readers can tell apart. The markers work in black and white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
_MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))

_CURVES_PER_CHART, _MAX_SEVERITY_TICKS, _MAX_MARKERS = 5, 8, 15
_MAX_STEP_LABELS, _MIN_POINTS, _MAX_POINTS, _SAMPLES_PER_POINT = 20, 10, 150, 200


class Style(NamedTuple):
    colour: str
    marker: str  # for matplotlib
    symbol: str  # the same as a letter


GREY = Style("#8A929C", *_MARKERS[0])


def style_of(number: int) -> Style:
    return Style(COLOURS[number % len(COLOURS)], *_MARKERS[number % len(_MARKERS)])


class Curve(NamedTuple):
    """A line through `points`, which maps x to y. `sizes` scales each point's marker; without it there are none."""

    name: str
    style: Style
    points: Sequence[tuple[float, Estimate]]
    sizes: Sequence[float] = ()
    dashed: bool = False


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    def percent(self, value: float) -> float:
        """Return how far along the axis a value lies."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def is_slanted(self) -> bool:
        return len("".join(self.ticks.values())) > 35


class Chart(NamedTuple):
    """One panel. `rules` are the x of its vertical lines."""

    title: str
    curves: list[Curve]
    x: Axis
    y: Axis
    rules: Sequence[float] = ()


class Bar(NamedTuple):
    model: str
    style: Style
    estimate: Estimate


def value_axis(label: str, estimates: Iterable[Estimate]) -> Axis:
    """Make an axis with round ticks that holds 0 and every value and interval."""
    values = [value for estimate in estimates for value in estimate if not math.isnan(value)]
    low, high = min([0, *values]), max([0, *values]) if any(values) else 1
    least = (high - low) / 5 * (1 - 1e-9)  # a sum may pass 100 by a bit
    step = next(each for each in 10.0 ** math.floor(math.log10(least)) * np.array([1, 2, 5, 10]) if each >= least)
    ticks = (step * np.arange(math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6) + 1)).tolist()
    return Axis(label, ticks[0], ticks[-1], {tick: f"{tick:g}" for tick in ticks})


def _y_axis(score: ModelScore, curves: Iterable[Curve]) -> Axis:
    return value_axis(score.axis_label, (y for curve in curves for _, y in curve.points))


def severity_charts(scores: Scores) -> list[Chart]:
    """Make a chart per family, with a curve per model. For a single model, each corruption gets a curve."""
    still = [score for score in scores.values() if not score.recipe.frames]  # a sequence's difficulty is no scale
    if not any(len(score.numbered("variant", name)) > 1 for score in still for name in score.corruptions):
        return []
    first, *others = scores.values()
    panels = defaultdict[tuple[str, int], list[Curve]](list)  # by title and page
    if others:
        for number, (model, score) in enumerate(scores.items()):
            counted = dict.fromkeys(variant.corruption for variant in score.counted)
            places = [("family", family) for family in score.families]
            for scope, name in places + [("variant", name) for name in counted if not score.family(name)]:
                panels[name, 0].append(_severity_curve(score, scope, name, footnotes.with_marks(model, score), number))
    else:
        for title, names in corruption_sections([first]).items():
            for index, name in enumerate(names):
                page, number = divmod(index, _CURVES_PER_CHART)
                panels[title, page].append(_severity_curve(first, "variant", name, name.replace("+", " + "), number))

    curves = [curve for panel in panels.values() for curve in panel]
    levels = sorted({x for curve in curves for x, _ in curve.points})
    ticks = levels
    if levels[-1] - levels[0] > _MAX_SEVERITY_TICKS:
        ticks = [tick for tick in value_axis("", map(Estimate, levels)).ticks if levels[0] <= tick <= levels[-1]]
    margin = 0.04 * (levels[-1] - levels[0])
    x = Axis("severity", levels[0] - margin, levels[-1] + margin, {x: f"{x:g}" if x else "clean" for x in ticks})
    return [Chart(title, panel, x, _y_axis(first, curves)) for (title, _), panel in panels.items()]


def _severity_curve(score: ModelScore, scope: str, name: str, label: str, style: int) -> Curve:
    """The clean value is at 0."""
    keys = score.metric.keys
    found = {0: score.at("total").get(keys.clean)}
    found |= {severity: values.get(keys.value) for severity, values in score.numbered(scope, name).items()}
    points = [(x, y) for x, y in found.items() if y]
    return Curve(label, style_of(style), points, [1] * len(points) if len(points) <= _MAX_MARKERS else ())


def corruption_bars(scores: Scores) -> tuple[dict[str, dict[str, list[Bar]]], Axis]:
    """Return each model's bar, by family and corruption, and the axis of all of them."""
    sections, values = defaultdict[str, dict[str, list[Bar]]](dict), []
    for section, corruptions in corruption_sections(scores.values()).items():
        for corruption in corruptions:
            for number, (name, score) in enumerate(scores.items()):
                if value := score.at("corruption", corruption).get(score.metric.keys.value):
                    bar = Bar(footnotes.with_marks(name, score), style_of(number), value)
                    sections[section].setdefault(corruption, []).append(bar)
                    values.append(value)
    return sections, value_axis(next(iter(scores.values())).axis_label, values)


def sequence_charts(scores: Scores) -> list[Chart]:
    return [_sequence_chart(sequence, list(scores)) for sequence in shared_sequences(scores)]


def _sequence_chart(sequence: SharedSequence, all_models: list[str]) -> Chart:
    """Each step is 1 wide."""
    first, length, curves = sequence.first, len(sequence.first.steps), []
    totals = {name: running_totals(score) for name, score in sequence.scores.items() if score.metadata.protocol}
    interleaved = next((each for each in totals.values() if each and each.interleaved), None)
    for name, score in sequence.scores.items():
        values = np.array([score.at("step", "", step.index)[score.metric.keys.value].value for step in score.steps])
        if own := totals.get(name):  # a single batch is noisy, so batches are pooled
            wanted = min(max(own.seen[-1] // _SAMPLES_PER_POINT, _MIN_POINTS), _MAX_POINTS, len(own.seen) - 1)
            edges = np.linspace(0, own.seen[-1], length * max(1, wanted // length) + 1)  # no pool spans two steps
            values = np.diff(np.interp(edges, own.seen, own.sums)) / np.diff(edges)
        elif interleaved:
            values = values.mean(keepdims=True)
        corners = np.linspace(0, length, len(values) + 1).repeat(2)[1:-1]
        stairs = list(zip(corners.tolist(), map(Estimate, values.repeat(2).tolist()), strict=True))
        style = style_of(all_models.index(name))
        curves.append(Curve(footnotes.with_marks(name, score), style, stairs, dashed=not score.metadata.protocol))

    starts = []
    if interleaved:
        ticks = {length * quarter / 4: f"{interleaved.seen[-1] * quarter // 4:,}" for quarter in range(5)}
    else:
        groups = sequence.step_groups(_MAX_STEP_LABELS)
        groups = groups[:: math.ceil(len(groups) / _MAX_STEP_LABELS)]
        starts = [first.steps.index(group.steps[0]) for group in groups]
        ticks = {
            start + len(group.steps) / 2: f"{group.round} {group.heading}".strip()
            for start, group in zip(starts, groups, strict=True)
        }
    title = sequence.title + ("" if first.per_sample else " (only each step's mean is known)")
    x = Axis("samples seen" if interleaved else "", 0, length, ticks)
    return Chart(title, curves, x, _y_axis(first, curves), starts)


def stream_charts(scores: StreamScores) -> list[Chart]:
    """Make a chart for each stream, with each model's accuracy along it. Those of one difficulty share their y axis."""
    panels, marks = defaultdict[tuple[str, int, int], list[Curve]](list), stream_marks(scores)
    streams = [(stream, name) for name, model in scores.models.items() for stream in model.streams]
    for stream, name in sorted(streams, key=lambda pair: stream_order(pair[0])):
        label, style = f"{name} {marks[name]}".rstrip(), style_of(list(marks).index(name))
        panels[stream.difficulty, stream.speed, stream.seed].append(Curve(label, style, _along_stream(stream)))
    charts = []
    for (difficulty, speed, seed), curves in panels.items():
        alike = [curve for key, others in panels.items() if key[0] == difficulty for curve in others]
        y = value_axis("top-1 accuracy (%)", (y for curve in alike for _, y in curve.points))
        end = max(curve.points[-1][0] for curve in curves)
        unit, label = (1e6, "images seen (millions)") if end >= 1e6 else (1, "images seen")
        ticks = {tick: f"{tick / unit:,g}" for tick in value_axis("", [Estimate(end)]).ticks if tick <= end}
        charts.append(Chart(f"{difficulty}, speed {speed}, seed {seed}", curves, Axis(label, 0, end, ticks), y))
    return charts


def _along_stream(stream: StreamScore) -> list[tuple[float, Estimate]]:
    """Pool neighbouring parts, because a single batch is noisy. A pool's accuracy is at its middle."""
    seen = np.array([0, *(part.stop for part in stream.parts)])
    sums = np.append(0, np.cumsum(np.diff(seen) * stream.table["accuracy"].to_numpy()))
    count = min(max(stream.images // _SAMPLES_PER_POINT, _MIN_POINTS), _MAX_POINTS, len(stream.parts))
    edges = np.linspace(0, stream.images, count + 1)
    values = (np.diff(np.interp(edges, seen, sums)) / np.diff(edges)).tolist()
    places = [0, *((edges[:-1] + edges[1:]) / 2).tolist(), stream.images]
    return list(zip(places, map(Estimate, [values[0], *values, values[-1]]), strict=True))


def reliability_chart(score: ModelScore, style: Style) -> Chart:
    """Show accuracy against confidence. A marker's area follows the number of samples in its bin."""
    curves = [Curve("", GREY, [(0, Estimate(0)), (100, Estimate(100))], dashed=True)]
    for images, calibration in score.calibrations.items():
        used = calibration.bin_sizes > 0
        sizes = calibration.bin_sizes[used]
        x, y = 100 * calibration.bin_confidence[used] / sizes, 100 * calibration.bin_correct[used] / sizes
        points = list(zip(x.tolist(), map(Estimate, y.tolist()), strict=True))
        marker_sizes = (0.4 + 2.5 * np.sqrt(sizes / sizes.sum())).tolist()
        curves.append(Curve(images, GREY if images == "clean" else style, points, marker_sizes))
    ticks = {float(tick): str(tick) for tick in range(0, 101, 25)}
    return Chart("", curves, Axis("confidence (%)", 0, 100, ticks), Axis("correct (%)", 0, 100, ticks))

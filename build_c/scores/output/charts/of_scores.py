"""The charts of `score`: against severity, by corruption, along a sequence, and of reliability."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.score import Line, Score
from build_c.scores.metrics.details import Calibration
from build_c.scores.output.charts.panels import GREY, Bar, Bars, Curve, Look, Panel, Point, look, ticks_over
from build_c.scores.output.sequences import Sequence, sequences
from build_c.scores.output.wording import Scores, calibrations, corruption_sections, is_frozen, marked
from build_c.variants import SEVERITIES

_CURVES_A_PANEL = 5
_MOST_LABELS, _MOST_POINTS, _FEWEST_POINTS, _SAMPLES_A_POINT = 20, 150, 10, 200


def looks_of(scores: Scores) -> dict[str, Look]:
    return {name: look(number) for number, name in enumerate(scores)}


def has_severities(scores: Scores) -> bool:
    """A sequence of frames has difficulties, which are no scale."""
    still = (score for score in scores.values() if not score.results.recipe.frames)
    return any(len(line.severities) > 1 for score in still for line in score.corruptions.values())


def severity_panels(scores: Scores) -> list[Panel]:
    """A panel per family, with a curve per model; or, for a single model, with a curve per corruption."""
    first, *others = scores.values()
    curves = _curves_by_model(scores) if others else _curves_by_corruption(first)
    y_ticks = ticks_over(point.y for _, held in curves for curve in held for point in curve.points)
    x_ticks: dict[float, str] = {level: str(level) for level in SEVERITIES}
    if any(point.x == 0 for _, held in curves for curve in held for point in curve.points):
        x_ticks = {0.0: "clean"} | x_ticks
    x_range = (min(x_ticks) - 0.2, max(x_ticks) + 0.2)
    y_label = first.results.metric.axis
    return [Panel(title, held, "severity", x_range, x_ticks, y_label, y_ticks) for title, held in curves]


def _curves_by_model(scores: Scores) -> list[tuple[str, list[Curve]]]:
    """A counted corruption that has no family has a panel of its own."""
    curves: dict[str, list[Curve]] = {}
    for (name, score), own in zip(scores.items(), looks_of(scores).values(), strict=True):
        counted = {variant.corruption for variant in score.counted}
        alone = {key: line for key, line in _lines(score).items() if key in counted and not line.family}
        for title, line in (score.families | alone).items():
            curves.setdefault(title, []).append(Curve(marked(name, score), own, _by_severity(score, line)))
    return list(curves.items())


def _curves_by_corruption(score: Score) -> list[tuple[str, list[Curve]]]:
    panels = []
    for title, names in corruption_sections([score]).items():
        for first in range(0, len(names), _CURVES_A_PANEL):
            curves = [
                Curve(name.replace("+", " + "), look(number), _by_severity(score, score.corruptions[name]))
                for number, name in enumerate(names[first : first + _CURVES_A_PANEL])
                if name in _lines(score)
            ]
            if curves:
                panels.append((title, curves))
    return panels


def _by_severity(score: Score, line: Line) -> list[Point]:
    shown = score.results.metric.shown
    found = {0: score.summary.get(shown.clean)} | {
        level: held.get(shown.name) for level, held in line.severities.items()
    }
    return [Point(level, estimate) for level, estimate in sorted(found.items()) if estimate]


def _lines(score: Score) -> dict[str, Line]:
    return {name: line for name, line in score.corruptions.items() if score.results.metric.shown.name in line.figures}


def corruption_bars(scores: Scores) -> list[Bars]:
    """For each family, a bar per corruption and model."""
    looks, sections = looks_of(scores), dict[str, list[Bar]]()
    for title, names in corruption_sections(scores.values()).items():
        for name in names:
            label = name
            for model, score in scores.items():
                if line := _lines(score).get(name):
                    found = line.figures[score.results.metric.shown.name]
                    sections.setdefault(title, []).append(Bar(label, looks[model], found))
                    label = ""  # once for all the models
    if not sections:
        return []
    top = ticks_over(bar.estimate for bars in sections.values() for bar in bars)[-1]
    return [Bars(title, bars, top) for title, bars in sections.items()]


def sequence_panels(scores: Scores) -> list[Panel]:
    """A panel per sequence. Along x, each step is 1 wide."""
    looks = looks_of(scores)
    return [_sequence_panel(sequence, looks) for sequence in sequences(scores)]


def _sequence_panel(sequence: Sequence, looks: dict[str, Look]) -> Panel:
    length = len(sequence.steps)
    courses = [score.course for score in sequence.scores.values() if score.course and not is_frozen(score)]
    is_interleaved = any(course.interleaved for course in courses)
    curves = [
        Curve(marked(name, score), looks[name], list(_stairs(score, is_interleaved)), dashed=is_frozen(score))
        for name, score in sequence.scores.items()
    ]
    if is_interleaved:
        x_label, borders = "samples seen", list[float]()
        x_ticks = {length * quarter / 4: f"{courses[0].seen[-1] * quarter // 4:,}" for quarter in range(5)}
    else:
        stretches = sequence.stretches(_MOST_LABELS)
        stretches = stretches[:: math.ceil(len(stretches) / _MOST_LABELS)]
        x_label, borders = "", [float(steps[0].index) for steps, _, _ in stretches]
        x_ticks = {steps[0].index + len(steps) / 2: f"{group} {heading}".strip() for steps, heading, group in stretches}
    y_label = sequence.leader.results.metric.axis
    y_ticks = ticks_over(point.y for curve in curves for point in curve.points)
    title = sequence.title if courses else f"{sequence.title} (only each step's mean is known)"
    return Panel(title, curves, x_label, (0, length), x_ticks, y_label, y_ticks, borders, long=True)


def _stairs(score: Score, is_interleaved: bool) -> Iterator[Point]:
    """Batches are pooled, since a single one is noisy. Without them there are only the steps' means."""
    length, values = len(score.steps), [found.value for found in score.steps.values()]
    if (course := score.course) and not is_frozen(score):
        wanted = min(max(course.seen[-1] // _SAMPLES_A_POINT, _FEWEST_POINTS), _MOST_POINTS, len(course.seen))
        count = length * max(1, wanted // length)  # so that no pool spans two steps
        seen, edges = np.append(0, course.seen), np.linspace(0, course.seen[-1], count + 1)
        sums = np.append(0, np.cumsum(course.values * np.diff(seen)))
        values = (np.diff(np.interp(edges, seen, sums)) / np.diff(edges)).tolist()
    elif is_interleaved:
        values = [float(np.mean(values))]
    for ends, value in zip(pairwise(np.linspace(0, length, len(values) + 1)), values, strict=True):
        yield from (Point(float(x), Estimate(value, None), size=0) for x in ends)


def reliability_panels(scores: Scores) -> dict[str, Panel]:
    """A panel per model. A marker's area follows its bin's share of the samples."""
    ticks = [0.0, 25, 50, 75, 100]
    x_ticks = {tick: f"{tick:g}" for tick in ticks}
    diagonal = Curve("", GREY, [Point(end, Estimate(end, None), size=0) for end in (0, 100)], dashed=True)
    panels = {}
    for name, own in looks_of(scores).items():
        score = scores[name]
        curves = [
            Curve(images, GREY if images == "clean" else own, _bins(calibration), faint=True)
            for images, calibration in calibrations(score).items()
        ]
        if curves:
            title = marked(name, score)
            panels[name] = Panel(title, [diagonal, *curves], "confidence (%)", (0, 100), x_ticks, "right (%)", ticks)
    return panels


def _bins(calibration: Calibration) -> list[Point]:
    total = calibration.samples.sum()
    return [
        Point(100 * confidence / samples, Estimate(100 * right / samples, None), 0.4 + 2.5 * math.sqrt(samples / total))
        for samples, confidence, right in zip(
            calibration.samples, calibration.confidence, calibration.right, strict=True
        )
        if samples
    ]

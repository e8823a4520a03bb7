"""The result of a calibration: a recipe file, a plot, and the same as plain data."""

import json
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from build_c.calibration.measures import Measure
from build_c.calibration.search import Point
from build_c.console import warn
from build_c.errors import BuildCError, UsageError
from build_c.manifests.manifest import Parameters
from build_c.options import Options
from build_c.scores import output_files

_FIRST_LINE = "# Written by `build-c calibrate`. Give it to a build or to `eval` with --recipe."
_INTERVALS = "± is a 95% interval for the value on all images like these."


class Severity(NamedTuple):
    """One severity of the new recipe. `value` was measured with the random numbers that a build will use."""

    severity: int
    target: float
    level: float
    value: float
    margin: float
    met: bool


class Calibrated(NamedTuple):
    """One corruption. With too few different levels, it lacks its last severities."""

    name: str
    table: Parameters  # for the recipe file
    severities: list[Severity]
    curve: list[Point]

    def nearest(self, target: float) -> float:
        """Return the nearest value that any level was measured to give."""
        values = [point.score for point in self.curve if point.measured and point.level]
        values += [each.value for each in self.severities]
        return min(values, key=lambda value: abs(value - target), default=1.0)

    def missed(self, targets: Sequence[float]) -> list[float]:
        return [target for target in targets if not any(each.met for each in self.severities if each.target == target)]


class Calibration(NamedTuple):
    base: str
    kept: dict[str, Parameters]  # the tables of a --recipe file
    corruptions: list[Calibrated]
    targets: Sequence[float]
    measure: Measure
    images: str  # the sample, in words

    @property
    def method(self) -> str:
        targets = ", ".join(f"{target:g}" for target in self.targets)
        text = f"chosen so that {self.measure.description} is {targets}, on {self.images}"
        return "".join(letter if letter.isprintable() else " " for letter in text)

    def misses(self) -> list[str]:
        """Name each target that was not met, with the nearest value."""
        return [
            f"{each.name} " + ", ".join(f"{target:g} (nearest {each.nearest(target):.3f})" for target in missed)
            for each in self.corruptions
            if (missed := each.missed(self.targets))
        ]


def check_paths(options: Options) -> None:
    """Refuse an output that cannot be written, or that would replace a user's own file, before any work is done."""
    out = options["out"]
    if out.suffix.lower() != ".toml" or out.is_dir():
        raise UsageError(f"--out takes a .toml file, not {out.name}.")
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file:
            if not file.readline(200).startswith(_FIRST_LINE.encode()):
                raise UsageError(f"{out} exists, and `calibrate` did not write it; choose another --out.")
    output_files.check_paths(options, [])
    for name in options.keys() & {"out", "plot"}:
        options[name].parent.mkdir(parents=True, exist_ok=True)


def write(options: Options, calibration: Calibration) -> dict[str, Any]:
    """Write the files, warn of missed targets, and return what `calibrate --json` prints."""
    if not any(each.severities for each in calibration.corruptions):
        raise BuildCError("No corruption has two levels that change these images in different ways.")
    output_files.write(options["out"], _recipe_file(calibration).encode())
    if plot := options.get("plot"):
        output_files.write(plot, _plot(calibration, plot))
    if misses := calibration.misses():
        warn(f"These targets were not met: {'; '.join(misses)}.")
    corruptions = {
        each.name: [{**row._asdict(), "nearest": each.nearest(row.target)} for row in each.severities]
        for each in calibration.corruptions
    }
    return {
        "recipe": str(options["out"]),
        "measure": calibration.measure.name,
        "method": calibration.method,
        "corruptions": corruptions,
    }


def _recipe_file(calibration: Calibration) -> str:
    done = [each for each in calibration.corruptions if each.severities]
    summary = f"The levels of {', '.join(each.name for each in done)} were {calibration.method}."
    if misses := calibration.misses():
        summary += f" Not met: {'; '.join(misses)}."
    header = textwrap.wrap(f"The levels were {calibration.method}. {_INTERVALS}", 110)
    lines = [
        _FIRST_LINE,
        *(f"# {line}" for line in header),
        f"base = {_toml(calibration.base)}",
        "",
        "# The dataset's card shows this text. If you edit a level, edit it too.",
        f"calibration = {_toml(summary)}",
    ]
    tables = calibration.kept | {each.name: each.table for each in done}
    comments = {each.name: _comments(each, calibration) for each in calibration.corruptions}
    for name in tables | comments:
        lines += ["", f"[{name}]"]
        for key, value in tables.get(name, {}).items():
            lines.append(f"{key if key.isascii() else _toml(key)} = {_toml(value)}")
        lines += comments.get(name, [])
    return "\n".join(lines) + "\n"


def _comments(result: Calibrated, calibration: Calibration) -> list[str]:
    lines = []
    for row in result.severities:
        outcome = "met" if row.met else f"NOT MET (nearest found: {result.nearest(row.target):.3f})"
        value = f"{calibration.measure.name} {row.value:.3f} ± {row.margin:.3f}"
        lines.append(f"# severity {row.severity}: {value}, target {row.target:g} {outcome}")
    for target in calibration.targets[len(result.severities) :]:
        lines.append(f"# target {target:g} NOT MET, and has no level: too few levels give different pixels")
    return lines


def _toml(value: object) -> str:
    """JSON writes numbers, booleans, text and lists as TOML does."""
    return json.dumps(value, ensure_ascii=False)


def _plot(calibration: Calibration, path: Path) -> bytes:
    """Draw each corruption's score against its level. The levels near 0 get more room."""
    import matplotlib

    from build_c.scores.charts import COLOURS
    from build_c.scores.plots import PAPER_STYLE, add_legend, finish_plot, grid_figure

    with matplotlib.rc_context(PAPER_STYLE):
        figure = grid_figure(len(calibration.corruptions), 5, (2, 1.6))
        for axes, result in zip(figure.axes, calibration.corruptions, strict=True):
            levels, scores, _ = zip(*result.curve, strict=True)
            axes.plot(levels, scores, color="0.55", label="the search")
            for met, label, colour, marker in ((True, "met", COLOURS[0], "o"), (False, "not met", COLOURS[1], "x")):
                if rows := [(row.level, row.value, row.margin) for row in result.severities if row.met == met]:
                    x, y, errors = zip(*rows, strict=True)
                    axes.errorbar(x, y, errors, fmt=marker, color=colour, label=label, elinewidth=0.8)
            axes.set_xscale("function", functions=(lambda level: np.sqrt(np.maximum(level, 0)), np.square))
            ticks = [tick for tick in (0, 0.25, 1, 2, 3, 5, 7, 10, 20, 50) if tick <= max(levels)]
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_yticks(sorted({0, *calibration.targets[:: 1 + len(calibration.targets) // 7], 1}))
            axes.set(title=result.name, xlabel="level", xlim=(0, 1.05 * max(levels)), ylim=(0, max(1.05, *scores)))
        figure.supylabel(calibration.measure.name, fontsize=8)
        add_legend(figure)
        note = f"The levels were {calibration.method}. Bars are 95% intervals. The curve is partly from fewer images."
        return finish_plot(figure, [note], path.suffix.lower())

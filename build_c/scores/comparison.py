"""The `compare` command: measure each shift, and show the result as JSON, text and a table."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.options import Options
from build_c.scores import output_files
from build_c.scores.model_table import ModelTable, ask_for_meaning
from build_c.scores.robustness import Accuracies, Shift, correlation
from build_c.scores.text import BASELINE, WARNING, aligned, interval_text, join_blocks, join_lines

if TYPE_CHECKING:  # pandas takes longer to import than the whole comparison
    import pandas as pd

    from build_c.scores.formats import PaperTable

_HEADINGS = {
    "clean": "clean",
    "shifted": "shifted",
    "effective_robustness": "effective",
    "relative_robustness": "relative",
}


class Comparison(dict[str, Any]):
    """A dict with the keys of `compare --json`. It is empty if the call only joined tables.

    Example:
        >>> result = build_c.compare("testbed-top1.csv", clean="val", shifted="imagenet-r", baseline="kind=standard")
        >>> best = result.to_pandas().nlargest(5, "effective_robustness")
    """

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each shift and model.

        The columns are `shift`, `model`, `clean`, `shifted`, `effective_robustness`, its interval's `low` and `high`,
        `relative_robustness` (with `against`) and `baseline`.
        """
        import pandas as pd

        rows = [
            {
                "shift": name,
                "model": model,
                **row,
                **dict(zip(("low", "high"), row["interval"] or [math.nan] * 2, strict=True)),
            }
            for name, shift in self.get("shifts", {}).items()
            for model, row in shift["models"].items()
        ]
        return pd.DataFrame(rows).drop(columns="interval", errors="ignore")


def compare_files(paths: Sequence[Path], options: Options) -> Comparison:
    """Compare the models in these files, and write the files that the options of `build_c.compare` ask for."""
    _check_options(paths, options)
    joined = ModelTable(paths, options)
    only_joins = "out" in options and not options.keys() & {"clean", "table", "plot"}
    if "shifted" not in options and not only_joins:
        raise UsageError(f"Give --clean and --shifted; the columns are {some_of(list(joined.columns), 12)}.")
    shifts = _measure_shifts(joined, options)
    if path := options.get("out"):
        joined.write(path)
        log.info(f"Wrote {path}: {len(joined.models):,} models, {len(joined.columns):,} columns.")
    warnings = [f"{WARNING} {model}: Warning: {each}" for model, own in joined.warnings.items() for each in own]
    if not shifts:
        for note in joined.notes:
            log.info(note)
        for warning in warnings:
            warn(warning)
        return Comparison()

    by_name = {shift.shifted: shift.as_json() for shift in shifts}
    result = Comparison(
        by_name[shifts[0].shifted],
        against=options.get("against"),
        table_notes=joined.notes + warnings,
        shifts=by_name,
        correlations=[correlation(*pair) for pair in combinations(shifts, 2)],
        doubts=joined.warnings,
    )
    if path := options.get("plot"):
        from build_c.scores.scatter import scatter_plot  # matplotlib is slow to import

        labels = options.get("xlabel", []), options.get("ylabel", [])
        output_files.write(path, scatter_plot(shifts, *labels, warnings, path.suffix.lower()))
    if path := options.get("table"):
        output_files.write_table(path, _paper_table(result).captioned(options))
    return result


def _check_options(paths: Sequence[Path], options: Options) -> None:
    if not paths:
        raise UsageError("Give at least one table or results file.")
    if shifted := options.get("shifted"):
        for name, default in (("clean", []), ("xlabel", [""]), ("ylabel", [""])):
            if len(options.get(name, default)) not in (1, len(shifted)):
                raise UsageError(f"Give --{name} once, or once for each --shifted.")
    if options.keys() & {"xlabel", "ylabel"} and "plot" not in options:
        raise UsageError("--xlabel and --ylabel label the picture of --plot; give that too.")
    if "out" in options and options["out"].suffix.lower() in (".tex", ".md"):
        raise UsageError(f"--out saves the joined table as CSV; for {options['out'].name}, give --table.")
    output_files.check_paths(options, paths)


def _measure_shifts(joined: ModelTable, options: Options) -> list[Shift]:
    """A single clean column serves all the shifted ones."""
    names = options.get("shifted", [])
    if len(set(map(joined.column, names))) < len(names):
        raise UsageError("The same --shifted column is given twice.")
    baseline = joined.select(options.get("baseline", []))
    against = joined.model(options["against"]) if "against" in options else None
    shifts = []
    for pair in zip(cycle(options.get("clean", [])), names):
        clean, shifted = (Accuracies(each, joined.accuracies(each)) for each in map(joined.column, pair))
        _check_meaning(joined, clean, shifted, baseline)
        shifts.append(
            Shift.measure(list(joined.models.values()), clean, shifted, baseline, against, options.get("seed", 0))
        )
    return shifts


def _check_meaning(joined: ModelTable, clean: Accuracies, shifted: Accuracies, baseline: NDArray[np.bool_]) -> None:
    """A column that nothing describes is read as accuracies. Stop where the table speaks against that."""
    names = [clean.name, shifted.name]
    undescribed = [name for name in names if name not in joined.holds_errors]
    if not undescribed:
        return
    if errors := [name for name in names if joined.holds_errors.get(name)]:
        raise UsageError(
            f"{errors[0]} holds errors, but what does {undescribed[0]} hold? {ask_for_meaning(undescribed[0])}"
        )
    fitted = baseline & ~np.isnan(clean.values + shifted.values)
    x, y = clean.values[fitted], shifted.values[fitted]
    advice = "name each of them with --errors or --accuracies."
    if len(x) > 1 and np.cov(x, y)[0, 1] < -1e-12:
        raise UsageError(f"{shifted.name} falls as {clean.name} rises, as if one of them held errors; {advice}")
    if len(x) and (y > x).mean() >= 0.9 and np.median(x) < 0.5:
        raise UsageError(f"{shifted.name} is above {clean.name}, as errors would be; {advice}")


def _marks(result: Comparison, model: str, row: dict[str, Any]) -> str:
    return (BASELINE if row["baseline"] else "") + (WARNING if model in result["doubts"] else "")


def _ranked(models: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    def rank(model: str) -> float:
        value = models[model]["effective_robustness"]
        return math.inf if value is None else -float(value)

    return {model: models[model] for model in sorted(models, key=rank)}


def _fit_text(shift: dict[str, Any]) -> str:
    interval = f" (95% CI {interval_text(shift['slope_interval'], 4)})" if shift["slope_interval"] else ""
    line = f"slope {shift['slope']:.4f}{interval}, intercept {shift['intercept']:.4f}"
    return f"{line}, from {shift['baseline_models']} baseline models"


def _paper_table(result: Comparison) -> "PaperTable":
    """The rows are ranked by their effective robustness on the first shift."""
    import pandas as pd

    from build_c.scores.formats import PaperTable

    models, cells, notes = _ranked(result["models"]), [], [f"{BASELINE} In the baseline."]
    for number, ((name, shift), (key, heading)) in enumerate(product(result["shifts"].items(), _HEADINGS.items())):
        column = {"column": number, "section": name, "heading": heading, "csv_name": f"{name}/{heading}"}
        cells += [{"model": model, "value": row.get(key), **column} for model, row in shift["models"].items()]
    for name, shift in result["shifts"].items():
        models |= shift["models"]
        notes += [f"{shift['clean']} to {name}: {_fit_text(shift)}.", *shift["notes"]]

    caption = "Accuracy in percent, and effective robustness in points above the baseline's trend."
    if result["against"]:
        caption += f" Relative robustness is against {result['against']}."
    facts = {
        model: {"baseline": "yes" if row["baseline"] else "no", "doubts": " ".join(result["doubts"].get(model, []))}
        for model, row in models.items()
    }
    return PaperTable(
        pd.DataFrame(cells).dropna().assign(part="", higher_is_better=True, digits=2, low=math.nan, high=math.nan),
        caption,
        notes + result["table_notes"],
        {model: _marks(result, model, row) for model, row in models.items()},
        [list(models)],
        pd.DataFrame.from_dict(facts, orient="index"),
        signed=("effective", "relative"),
    )


def comparison_text(result: Comparison) -> str:
    """Write the text that `compare` prints."""
    blocks = [_shift_text(result, shift) for shift in result["shifts"].values()]
    if rows := [[" and ".join(each["shifts"]), _signed(each["r"]), each["models"]] for each in result["correlations"]]:
        blocks.append(
            f"Correlation of effective robustness, outside the baseline\n{aligned(rows, ['', 'r', 'models'])}"
        )
    return join_blocks(*blocks, join_lines(*result["table_notes"]))


def _shift_text(result: Comparison, shift: dict[str, Any]) -> str:
    rows = []
    for model, row in _ranked(shift["models"]).items():
        cells = {"model": f"{model} {_marks(result, model, row)}"}
        cells |= {key: f"{row[key]:.2f}" for key in ("clean", "shifted")}
        cells["effective"] = _signed(row["effective_robustness"])
        if shift["slope_interval"]:
            cells["95% CI"] = interval_text(row["interval"], 2)
        if result["against"]:
            cells["relative"] = _signed(row["relative_robustness"])
        rows.append(list(cells.values()))
    heading = f"{shift['clean']} -> {shift['shifted']}\n{_fit_text(shift)} ({BASELINE})"
    return join_blocks(heading, aligned(rows, list(cells)), join_lines(*shift["notes"]))


def _signed(value: float | None) -> str:
    return "none" if value is None else f"{value:+z.2f}"

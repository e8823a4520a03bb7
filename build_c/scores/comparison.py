"""The `compare` command: measure each shift, and show the result as JSON, text and a table."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle
from pathlib import Path
from typing import Any

import pandas as pd

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.options import Options
from build_c.scores import output_files
from build_c.scores.footnotes import BASELINE, WARNING
from build_c.scores.formats import PaperTable, as_text, interval_text, interval_texts
from build_c.scores.model_table import ModelTable, ask_for_meaning
from build_c.scores.robustness import Shift, correlation
from build_c.scores.terminal import join_blocks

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

    _table = pd.DataFrame()

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each shift and model.

        The columns are `shift`, `model`, `clean`, `shifted`, `effective_robustness`, its interval's `low` and `high`,
        `relative_robustness` (with `against`) and `baseline`.
        """
        return self._table.copy()


def compare_files(paths: Sequence[Path], options: Options) -> Comparison:
    """Compare the models in these files, and write the files that the options of `build_c.compare` ask for."""
    _check_options(paths, options)
    joined = ModelTable(paths, options)
    only_joins = "out" in options and not options.keys() & {"clean", "table", "plot"}
    if "shifted" not in options and not only_joins:
        raise UsageError(f"Give --clean and --shifted; the columns are {some_of(list(joined.frame.columns), 12)}.")
    shifts = _measure_shifts(joined, options)
    if path := options.get("out"):
        joined.write(path)
        log.info(f"Wrote {path}: {len(joined.frame):,} models, {len(joined.frame.columns):,} columns.")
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
    result._table = pd.concat({each.shifted: each.models for each in shifts}, names=["shift", "model"]).reset_index()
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
    if "out" in options and options["out"].suffix.lower() in output_files.TABLE_FORMATS.keys() - {".csv"}:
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
    for clean_name, shifted_name in zip(cycle(options.get("clean", [])), names):
        clean, shifted = joined.accuracies(clean_name), joined.accuracies(shifted_name)
        _check_meaning(joined, clean[baseline], shifted[baseline])
        shifts.append(Shift.measure(clean, shifted, baseline, against, options.get("seed", 0)))
    return shifts


def _check_meaning(joined: ModelTable, clean: "pd.Series[float]", shifted: "pd.Series[float]") -> None:
    """A column that nothing describes is read as accuracies. Stop where the table speaks against that."""
    names = [str(clean.name), str(shifted.name)]
    undescribed = [name for name in names if name not in joined.holds_errors]
    if not undescribed:
        return
    if errors := [name for name in names if joined.holds_errors.get(name)]:
        raise UsageError(
            f"{errors[0]} holds errors, but what does {undescribed[0]} hold? {ask_for_meaning(undescribed[0])}"
        )
    both = clean.notna() & shifted.notna()
    if ((clean[both] - clean[both].mean()) * (shifted[both] - shifted[both].mean())).sum() < -1e-12:
        raise UsageError(
            f"{names[1]} falls as {names[0]} rises, as if one of them held errors; name each of them with --errors or "
            "--accuracies."
        )
    gains = (shifted - clean).dropna()
    if len(gains) and (gains > 0).mean() >= 0.9 and clean.median() < 0.5:
        raise UsageError(
            f"{names[1]} is above {names[0]}, as errors would be; name each of them with --errors or --accuracies."
        )


def _marks(result: Comparison, rows: pd.DataFrame) -> dict[str, str]:
    return {
        model: (BASELINE if in_baseline else "") + (WARNING if model in result["doubts"] else "")
        for model, in_baseline in zip(rows["model"], rows["baseline"], strict=True)
    }


def _ranked(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("effective_robustness", ascending=False, kind="stable")


def _paper_table(result: Comparison) -> PaperTable:
    """The rows are ranked by their effective robustness on the first shift."""
    rows = result.to_pandas()
    on_first = rows["shift"] == result["shifted"]
    models = pd.concat([_ranked(rows[on_first]), rows[~on_first]]).drop_duplicates("model")
    keys = [key for key in _HEADINGS if key in rows]
    columns = pd.MultiIndex.from_product([list(result["shifts"]), keys], names=["shift", "key"]).to_frame(index=False)
    cells = columns.reset_index(names="column").merge(rows.melt(["shift", "model"], keys, "key").dropna())
    cells = cells.assign(section=cells["shift"], heading=cells["key"].map(_HEADINGS), part="")
    cells = cells.assign(csv_name=cells["shift"] + "/" + cells["heading"], higher_is_better=True, digits=2)
    cells = cells.assign(low=math.nan, high=math.nan)

    caption = "Accuracy in percent, and effective robustness in points above the baseline's trend."
    if result["against"]:
        caption += f" Relative robustness is against {result['against']}."
    notes = [f"{BASELINE} In the baseline."]
    for name, shift in result["shifts"].items():
        fit = f"slope {shift['slope']:.4f}, intercept {shift['intercept']:.4f}"
        notes += [
            f"{shift['clean']} to {name}: {fit}, from {shift['baseline_models']} baseline models.",
            *shift["notes"],
        ]
    facts = pd.DataFrame(
        {
            "baseline": ["yes" if each else "no" for each in models["baseline"]],
            "doubts": [" ".join(result["doubts"].get(model, [])) for model in models["model"]],
        },
        index=list(models["model"]),
    )
    marks = _marks(result, models)
    notes += result["table_notes"]
    return PaperTable(cells, caption, notes, marks, [list(marks)], facts, signed=("effective", "relative"))


def comparison_text(result: Comparison) -> str:
    """Write the text that `compare` prints."""
    blocks = [_shift_text(result, str(name), rows) for name, rows in result.to_pandas().groupby("shift", sort=False)]
    if pairs := result["correlations"]:
        table = pd.DataFrame(
            [{"r": _signed(pair["r"]), "models": pair["models"]} for pair in pairs],
            index=[" and ".join(pair["shifts"]) for pair in pairs],
        )
        blocks.append(f"Correlation of effective robustness, outside the baseline\n{as_text(table)}")
    return join_blocks(*blocks, "\n".join(result["table_notes"]))


def _shift_text(result: Comparison, name: str, rows: pd.DataFrame) -> str:
    shift, rows = result["shifts"][name], _ranked(rows)
    slope = f"{shift['slope']:.4f}"
    columns = {key: rows[key].map("{:.2f}".format).to_list() for key in ("clean", "shifted")}
    columns["effective"] = list(map(_signed, rows["effective_robustness"]))
    if shift["slope_interval"]:
        low, high = shift["slope_interval"]
        slope += f" (95% CI {interval_text(low, high, 4)})"
        columns["95% CI"] = interval_texts(rows, 2)
    if result["against"]:
        columns["relative"] = list(map(_signed, rows["relative_robustness"]))
    table = pd.DataFrame(columns, index=[f"{model} {marks}" for model, marks in _marks(result, rows).items()])
    fit = f"slope {slope}, intercept {shift['intercept']:.4f}, from {shift['baseline_models']} baseline models (*)"
    heading = f"{shift['clean']} -> {name}\n{fit}"
    return join_blocks(heading, as_text(table.rename_axis("model")), "\n".join(shift["notes"]))


def _signed(value: float | None) -> str:
    return "none" if pd.isna(value) else f"{value:+z.2f}"

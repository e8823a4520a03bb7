"""The rows that people add under a table, such as `Average`, which are no model and no corruption."""

import re
from collections.abc import Collection

import numpy as np

from build_c.scores.inputs.sheets import Sheet, number, plain
from build_c.tables import Row

_STATISTICS = {
    *("average", "averages", "avg", "mean", "means", "median", "geomean", "total", "subtotal", "sum", "overall"),
    *("std", "stdev", "stddev", "sd", "deviation", "variance", "min", "minimum", "max", "maximum", "count"),
    *("mittelwert", "durchschnitt", "gesamt", "summe", "moyenne", "promedio", "media", "média", "平均", "合计"),
}
_FILLERS = {
    *("all", "the", "of", "over", "across", "and", "grand", "weighted", "standard", "dev", "geometric", "top"),
    *("model", "models", "baseline", "baselines", "row", "value", "score", "acc", "accuracy", "error", "n"),
}
_OF_SOMETHING = re.compile(r"(average|avg|mean|median|total)\.?\s*(\(|:|(of|over|across|for)\s)", re.IGNORECASE)


def is_summary(name: str, groups: Collection[str] = ()) -> bool:
    """`Avg.`, `Mean of 5 models` and `standard average` are, given the group `standard`; `Mean Teacher` is not."""
    words = set(plain(name).split("_"))
    rest = {word for word in words - _STATISTICS - _FILLERS if not word.isdecimal() and word not in groups}
    return bool(_OF_SOMETHING.match(name) or (words & _STATISTICS and not rest) or plain(name) == "all_models")


def model_rows(sheet: Sheet, rows: list[Row], names: int, keep: Collection[str]) -> tuple[list[Row], list[str]]:
    """The rows without the summaries, and notes on them. Column `names` holds the models' names."""
    texts = {cell for row in rows for i, cell in enumerate(row.cells) if i != names and number(cell) is None}
    groups = {word for text in texts for word in plain(text).split("_")}
    kept, notes = list[Row](), []
    for row in rows:
        name = row.cells[names]
        suspect = {"average", "avg", "mean", "median", "total"} & set(plain(name).split("_"))
        if name in keep:
            kept.append(row)
        elif is_summary(name, groups) or ((suspect or row is rows[-1]) and _is_mean(row, kept, names)):
            notes.append(
                f"{sheet.path}, line {row.line}: {name!r} is left out, as a summary of other rows; "
                "--keep takes it as a model."
            )
        else:
            kept.append(row)
            if suspect:
                notes.append(f"{sheet.path}, line {row.line}: {name!r} is taken as a model.")
    return kept, notes


def _is_mean(row: Row, above: list[Row], names: int) -> bool:
    """Whether each of two figures or more is the mean of three rows or more, to the digits that it shows."""
    matches = 0
    for index, cell in enumerate(row.cells):
        if index != names and (value := number(cell)) is not None:
            values = [found for other in above if (found := number(other.cells[index])) is not None]
            decimals = re.search(r"[.,](\d+)", cell)
            half_step = 0.5 * 10.0 ** -len(decimals[1]) if decimals else 0
            if len(values) < 3 or abs(np.mean(values) - value) > half_step + 1e-9:
                return False
            matches += len(set(values)) > 1
    return matches >= 2

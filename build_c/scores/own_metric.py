"""`score --metric COLUMN`: a metric that the user's own code computed for each variant."""

import math
import re
from dataclasses import replace

from build_c.errors import UsageError, unknown_name
from build_c.markup import one_line
from build_c.scores.metrics import CE_RATIOS, Keys, Metric
from build_c.scores.sheets import Sheet, simplify, without_unit

OWN = "own"  # the task of such a metric

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]+)[)\]]$")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_OTHER_KEYS = ("ce", "relative_ce", "group", "family", "intervals", "severities")  # beside a value in the JSON
# Metrics that are 1 at best, so that 1 minus their value is an error.
_FRACTIONS = {"acc", "accuracy", "ap", "auc", "auroc", "dice", "f1", "iou", "map", "miou", "nds", "precision", "recall"}


def own_metric(sheet: Sheet, name: str, higher_is_better: bool) -> Metric:
    """Describe the column `name`. Its values are never scaled."""
    sheet, column = replace(sheet, rows=list(sheet.rows)), _find_column(sheet, name)
    name, unit = _name_and_unit(sheet, column)
    if name in _OTHER_KEYS:
        raise UsageError(f"A score has a {name} of its own; give that column of {sheet.path} another heading.")
    largest = max((abs(number) for number in sheet.numbers(list(sheet.rows), column) if number), default=1)
    best = None
    if unit == "%" or (simplify(name) in _FRACTIONS and largest <= 100):
        best = 100 if unit == "%" or largest > 1 else 1
    return Metric(
        name,
        OWN,
        lambda rows: None,
        higher_is_better,
        is_fraction=False,
        per_sample=False,
        published_keys=Keys(name, "mpc", "p", "rpc", CE_RATIOS if best or not higher_is_better else ()),
        unit=unit,
        digits=max(1, 2 - math.floor(math.log10(largest))),
        best=best or 0,
    )


def own_values(sheet: Sheet, metric: Metric) -> list[float | None]:
    """Read the metric's column, which must have the same unit in every file."""
    rows, column = list(sheet.rows), _find_column(sheet, metric.name, metric.unit)
    numbers, unit = sheet.numbers(rows, column), _name_and_unit(sheet, column)[1]
    if unit != metric.unit:
        raise UsageError(
            f"{metric.name} has another unit in {sheet.path}: {unit or 'none'}, not {metric.unit or 'none'}."
        )
    if unit == "%" and sheet.header[column] == without_unit(sheet.header[column]):
        for row, number in zip(rows, numbers, strict=True):
            if number and not row.cells[column].endswith("%"):
                raise sheet.error(row, f"{row.cells[column]} has no % sign, unlike other values of {metric.name}.")
    with_commas = [row for row in rows if "," in row.cells[column]]
    if with_commas and all(_THOUSANDS.fullmatch(row.cells[column]) for row in with_commas):
        cell = with_commas[0].cells[column]
        raise sheet.error(with_commas[0], f"the comma in {cell} may mark thousands or decimals; write it without one.")
    return numbers


def _find_column(sheet: Sheet, name: str, unit: str = "") -> int:
    """Find a heading as it is written, or else without its letter case, or else also without its unit."""
    for form in (str, simplify, lambda heading: simplify(_UNIT.sub("", heading))):
        wanted = {form(name), form(f"{name} ({unit})")}
        found = [index for index, heading in enumerate(sheet.header) if heading and form(one_line(heading)) in wanted]
        if len(found) > 1:
            raise UsageError(f"{sheet.path} has {len(found)} columns that --metric could mean by {name!r}.")
        if found:
            return found[0]
    raise unknown_name(f"column of {sheet.path} for --metric,", name, filter(None, sheet.header))


def _name_and_unit(sheet: Sheet, column: int) -> tuple[str, str]:
    """`RMSE (m)` is the metric `RMSE` in `m`."""
    heading = one_line(sheet.header[column])
    if heading != without_unit(heading) or any(row.cells[column].endswith("%") for row in sheet.rows):
        return without_unit(heading), "%"
    unit = _UNIT.search(heading)
    return (heading[: unit.start()], unit[1]) if unit else (heading, "")

"""The results file: a row for each variant or step, with the metrics' values and the run metadata."""

import json
import re
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unicodedata import normalize

import msgspec

from build_c import migrations
from build_c.errors import UsageError, some_of
from build_c.markup import one_line
from build_c.recipes.recipe import Recipe
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import METRICS, Metric, main_metric
from build_c.scores.sheets import Sheet, parse_number, write_sheet
from build_c.scores.tasks import ATTACKS
from build_c.tables import Row
from build_c.variants import CLEAN, Variant

RESULTS_VERSION = 4
_ALWAYS_FILLED = ("model", "dataset", "suite", "recipe", "storage", "source", "classes", "digest")


class Step(NamedTuple):
    """One pass over a variant under a protocol. `round` counts from 1. `index` counts from 0, over the whole run."""

    variant: Variant
    round: int
    index: int  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"{self.variant} (step {self.index + 1})"


RowKey = Variant | Step  # names a row of the results file, and its file of predictions


def variant_of(key: RowKey) -> Variant:
    return key.variant if isinstance(key, Step) else key


@dataclass
class Results:
    """The content of a results file.

    Attributes:
        metadata: What was evaluated, and how.
        values: For each variant, or each step in the order run, the value of each metric.
        samples: The number of samples in a variant.
        warnings: Why the values may be wrong. The file calls them `doubts`.
        notes: Remarks from reading the file. They are not stored.
        assumed: The fields of `metadata` that a user's table did not record.
        guessed: Whether nobody named the recipe, so that it only serves to order and group the corruptions.
        own_metric: The metric of `--metric`.
        lost_rows: The number of predictions files that have no row.
    """

    metadata: RunMetadata
    values: dict[RowKey, dict[str, float]] = field(default_factory=dict)
    samples: int | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    assumed: tuple[str, ...] = ()
    guessed: bool = False
    own_metric: Metric | None = None
    lost_rows: int = 0

    @property
    def steps(self) -> list[Step]:
        return [key for key in self.values if isinstance(key, Step)]

    @property
    def variants(self) -> list[Variant]:
        return list(dict.fromkeys(map(variant_of, self.values)))

    @property
    def corrupted(self) -> list[Variant]:
        return [variant for variant in self.variants if variant != CLEAN and variant not in ATTACKS]

    @property
    def recipe(self) -> Recipe:
        return self.metadata.recipe_for(self.corrupted)

    @property
    def main_metric(self) -> Metric:
        """The metric that tables and plots show by corruption."""
        if self.own_metric:
            return self.own_metric
        if self.recipe.frames and not self.corrupted:
            return next(metric for metric in METRICS if metric.for_sequences)
        return main_metric({name for row in self.values.values() for name in row})

    def by_variant(self, metric: str) -> dict[Variant, float]:
        """Return a metric's values. A variant that a protocol shows several times has the mean of its steps."""
        found: dict[Variant, list[float]] = {}
        for key, values in self.values.items():
            if metric in values:
                found.setdefault(variant_of(key), []).append(values[metric])
        return {variant: fmean(values) for variant, values in found.items()}


def write_results(path: Path, results: Results) -> None:
    """Write a results file. It appears whole or not at all."""
    names = list(dict.fromkeys(name for row in results.values.values() for name in row)) or [main_metric(set()).name]
    common = {"samples": results.samples, **asdict(results.metadata), "doubts": results.warnings}
    common["results_version"] = RESULTS_VERSION
    step_columns = ["round", "step"] if results.metadata.protocol else []
    lines: list[list[Any]] = [["corruption", "severity", *step_columns, *names, *common]]
    for key, values in results.values.items():
        step_cells = [key.round, key.index + 1] if isinstance(key, Step) else []
        lines.append([*variant_of(key), *step_cells, *map(values.get, names), *map(_to_cell, common.values())])
    write_sheet(path, lines)


def _to_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return " ".join(value) if isinstance(value, tuple) else value


def read_metadata(sheet: Sheet, rows: list[Row]) -> Results:
    """Read the columns that are the same in every row. In a user's own table, that is only the model's name."""
    version = _common_cell(sheet, rows, "results_version")
    if not version:
        if all(sheet.column(name) is not None for name in _ALWAYS_FILLED):
            raise _lost_column(sheet, "results_version")
        return Results(RunMetadata(_common_cell(sheet, rows, "model")))
    if not _common_cell(sheet, rows[-1:], "results_version"):
        raise sheet.error(rows[-1], "this row is not whole. If the file was cut short, copy it again.")
    number = parse_number(version)
    if number not in range(1, RESULTS_VERSION + 1):
        raise UsageError(f"{sheet.path} has results_version {version}; upgrade build-c to open it.")

    names = [*(each.name for each in fields(RunMetadata)), "doubts"]
    cells = {name: _common_cell(sheet, rows, name) for name in names if sheet.column(name) is not None}
    cells = migrations.upgrade_results(cells, int(number or 0))
    if missing := [name for name in names if name not in cells]:
        raise _lost_column(sheet, missing[0])
    metadata = RunMetadata(**{name: _from_cell(sheet, name, cells[name]) for name in names[:-1]})
    try:
        warnings = msgspec.json.decode(cells["doubts"] or "[]", type=list[str])
    except msgspec.DecodeError:  # a user typed their own
        warnings = [cells["doubts"]]
    return Results(metadata, samples=_parse_count(_common_cell(sheet, rows, "samples")), warnings=warnings)


def read_step(sheet: Sheet, row: Row, variant: Variant) -> Step:
    numbers = []
    for name in ("round", "step"):
        column = sheet.column(name)
        if column is None:
            raise _lost_column(sheet, name)
        number = _parse_count(row.cells[column])
        if not number:
            raise sheet.error(row, f"the {name} is {row.cells[column]!r}, but eval counts from 1.")
        numbers.append(number)
    return Step(variant, numbers[0], numbers[1] - 1)


def _from_cell(sheet: Sheet, name: str, cell: str) -> Any:
    default = getattr(RunMetadata, name)
    if not cell and (name in _ALWAYS_FILLED or isinstance(default, int)):
        raise _lost_column(sheet, name)
    if isinstance(default, bool):
        if cell.lower() not in ("yes", "no"):
            raise UsageError(f"In {sheet.path}, {name} is {cell!r}, but eval writes yes or no.")
        return cell.lower() == "yes"
    if isinstance(default, int):
        return _parse_count(cell) or default
    return tuple(cell.split()) if isinstance(default, tuple) else cell


def _common_cell(sheet: Sheet, rows: list[Row], name: str) -> str:
    column = sheet.column(name)
    cells = [] if column is None else sorted({row.cells[column] for row in rows} - {""})
    if len({normalize("NFC", one_line(cell)) for cell in cells}) > 1:
        raise UsageError(f"{sheet.path} mixes rows of more than one {name}: {some_of(cells)}.")
    return cells[0] if cells else ""


def _parse_count(cell: str) -> int | None:
    """A spreadsheet may save a count as 50,000 or 50000.00."""
    digits = re.sub(r"[.,]\d{1,2}$|\D", "", cell)
    return int(digits) if digits else None


def _lost_column(sheet: Sheet, name: str) -> UsageError:
    return UsageError(f"{sheet.path} has lost its {name} column, which says what was measured.")

"""The results file as `eval` writes it: a row per variant or step, each of which says what was measured."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import msgspec

from build_c.errors import UsageError, some_of
from build_c.scores.inputs.sheets import Sheet, number, write_sheet
from build_c.scores.metrics import ATTACKS, DEFAULT_METRIC, all_measures
from build_c.scores.records.origin import Origin
from build_c.scores.records.results import Results, Step, variant_of
from build_c.tables import Row
from build_c.variants import Variant

_FIRST_MEASURES = ("accuracy", "flip_probability", "top5_distance", "pm_k_accuracy")
_FIRST = ("model", "dataset", "suite", "recipe", "storage", "source", "classes", "digest")
_SECOND = (*_FIRST, "precision", "per_class", "released", "altered", "plugins", "edition", "data_version")
_ORIGIN_COLUMNS = {
    1: _FIRST,
    2: _SECOND,
    3: tuple(asdict(Origin())),
    4: tuple(asdict(Origin())),
}  # by `results_version`


def write_results(path: Path, results: Results) -> None:
    rows = results.rows
    held = {name for measures in rows.values() for name in measures}
    names = [name for name in dict.fromkeys((*_FIRST_MEASURES, *all_measures())) if name in held]
    version = _oldest_version(results, names)
    common = {"samples": results.samples}
    common |= {name: _cell(getattr(results.origin, name)) for name in _ORIGIN_COLUMNS[version]}
    if version >= 3:
        common["doubts"] = _cell(results.doubts)
    common["results_version"] = version
    place = ["round", "step"] if results.origin.protocol else []
    lines: list[list[Any]] = [["corruption", "severity", *place, *(names or [DEFAULT_METRIC.shown.measure]), *common]]
    for row, measures in rows.items():
        numbers = [row.round, row.index + 1] if isinstance(row, Step) else []
        means = [float(measures[name].mean()) if name in measures else None for name in names]
        lines.append([*variant_of(row), *numbers, *means, *common.values()])
    write_sheet(path, lines)


def _oldest_version(results: Results, measures: list[str]) -> int:
    """The first that can hold these results, so that the releases of that version read them too."""
    origin = replace(results.origin, outputs="")  # which the predictions keep as well

    def fits(version: int) -> bool:
        return origin == Origin(**{name: getattr(origin, name) for name in _ORIGIN_COLUMNS[version]})

    if results.doubts or not fits(2):
        return 3
    has_attacks = any(attack in results.measures for attack in ATTACKS)
    return 1 if fits(1) and origin.has_digest and set(measures) <= set(_FIRST_MEASURES) and not has_attacks else 2


def _cell(value: object) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return " ".join(value) if isinstance(value, tuple) else value


def recorded_results(sheet: Sheet, rows: list[Row]) -> Results:
    """All that the rows say but their figures. Of a table that `eval` did not write, that is the model's name."""
    version = _same_in_all(sheet, rows, "results_version")
    if not version:
        if all(sheet.column(name) is not None for name in _FIRST):
            raise _lost(sheet, "results_version")
        return Results(Origin(_same_in_all(sheet, rows, "model")))
    columns = next((names for known, names in _ORIGIN_COLUMNS.items() if number(version) == known), None)
    if columns is None:
        raise UsageError(f"{sheet.path} has results_version {version}; upgrade build-c to open it.")
    origin = Origin(**{name: _origin_field(sheet, rows, name) for name in columns})
    doubts = _doubts(sheet, rows) if number(version) in (3, 4) else []
    return Results(origin, samples=_count(_same_in_all(sheet, rows, "samples")), doubts=doubts)


def read_step(sheet: Sheet, row: Row, variant: Variant) -> Step:
    numbers = []
    for name in ("round", "step"):
        if (column := sheet.column(name)) is None:
            raise _lost(sheet, name)
        if not (found := _count(row.cells[column])):
            raise sheet.error(row, f"the {name} is {row.cells[column]!r}, where eval counts from 1.")
        numbers.append(found)
    return Step(variant, numbers[0], numbers[1] - 1)


def _origin_field(sheet: Sheet, rows: list[Row], name: str) -> Any:
    cell, default = _same_in_all(sheet, rows, name), getattr(Origin, name)
    if sheet.column(name) is None or (not cell and (name in _FIRST or isinstance(default, int))):
        raise _lost(sheet, name)
    if isinstance(default, bool):
        if cell.lower() not in ("yes", "no"):
            raise UsageError(f"In {sheet.path}, {name} is {cell!r}, where eval writes yes or no.")
        return cell.lower() == "yes"
    if isinstance(default, int):
        return _count(cell) or default
    return tuple(cell.split()) if isinstance(default, tuple) else cell


def _doubts(sheet: Sheet, rows: list[Row]) -> list[str]:
    if sheet.column("doubts") is None:
        raise _lost(sheet, "doubts")
    cell = _same_in_all(sheet, rows, "doubts")
    try:
        return msgspec.json.decode(cell or "[]", type=list[str])
    except msgspec.DecodeError:  # someone wrote their own
        return [cell]


def _same_in_all(sheet: Sheet, rows: list[Row], name: str) -> str:
    column = sheet.column(name)
    values = [] if column is None else sorted({row.cells[column] for row in rows} - {""})
    if len({normalize("NFC", each) for each in values}) > 1:
        raise UsageError(f"{sheet.path} mixes rows of more than one {name}: {some_of(values)}.")
    return values[0] if values else ""


def _count(cell: str) -> int | None:
    """A count may come back from a spreadsheet as 50,000 or 50000.00."""
    digits = re.sub(r"[.,]\d{1,2}$|\D", "", cell)
    return int(digits) if digits else None


def _lost(sheet: Sheet, column: str) -> UsageError:
    return UsageError(f"{sheet.path} has lost its {column} column, which says what was measured.")

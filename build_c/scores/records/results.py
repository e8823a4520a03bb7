"""One model's figures on one dataset, and the results file that holds them."""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError, some_of, unknown_name
from build_c.recipes.recipe import Recipe
from build_c.recipes.variant_choice import steps
from build_c.scores.inputs.assumed_origin import assumed_origin
from build_c.scores.inputs.sheets import Sheet, number, open_sheet, plain, write_sheet
from build_c.scores.inputs.summary_rows import is_summary
from build_c.scores.metrics import ACCURACY, ATTACKS, METRICS, Measure, Metric, all_measures, metrics_of
from build_c.scores.records.origin import PACKED, Origin
from build_c.tables import Row
from build_c.variants import CLEAN, Variant, stored_name

RESULTS_VERSION = 2  # the newest that this release reads
MAX_RESULTS_BYTES = 1_000_000_000  # ImageNet-C's 4.8 million predictions take about 300 MB
DEFAULT_PM_K = 10
_SCORES = ("mce", "relative_mce", "mpc", "rpc")

# One value per sample, or a single one where only the mean is known. Scores are sums of these arrays, so
# the same arithmetic serves both, and an interval follows from the spread of the result.
Values = NDArray[np.float64]
Measures = dict[str, Values]  # by the name of a `Measure`

CORRUPTION = ("corruption", "perturbation", "distortion", "corruption_type", "corruption_name")
SEVERITY = ("severity", "level", "difficulty")
PREDICTION = ("prediction", "predicted", "pred")
_VERSION_1_ORIGIN = ("model", "dataset", "suite", "recipe", "storage", "source", "classes", "digest")
_VERSION_1_MEASURES = ("accuracy", "flip_probability", "top5_distance", "pm_k_accuracy")


@dataclass
class Results:
    """`assumed` names the fields of `origin` that the file does not record."""

    origin: Origin
    measures: dict[Variant, Measures]
    samples: int | None = None
    pm_k: int = DEFAULT_PM_K
    difficulty: int = 1
    notes: list[str] = field(default_factory=list)
    assumed: tuple[str, ...] = ()

    def of(self, measure: str) -> dict[Variant, Values]:
        return {variant: held[measure] for variant, held in self.measures.items() if measure in held}

    @property
    def corrupted(self) -> list[Variant]:
        return [variant for variant in self.measures if variant not in (CLEAN, *ATTACKS)]

    @property
    def metric(self) -> Metric:
        """By the measures; by the suite if there is only a clean accuracy, which several metrics have."""
        found = metrics_of({name for held in self.measures.values() for name in held})[0]
        if found is ACCURACY and not self.corrupted and (suite := self.origin.known_suite):
            return next((each for each in METRICS if each.name == suite.metric and each.per_sample), found)
        return found

    @property
    def recipe(self) -> Recipe:
        return self.origin.recipe_for(self.corrupted)


def write_results(path: Path, results: Results) -> None:
    """A file that needs nothing of version 2 is of version 1, which the first release reads too."""
    held = [name for name in dict.fromkeys((*_VERSION_1_MEASURES, *all_measures())) if results.of(name)]
    origin = asdict(results.origin)
    first = {name: origin[name] for name in _VERSION_1_ORIGIN}
    has_grown = (
        results.origin != Origin(**first)
        or results.origin.is_unfinished
        or any(name not in _VERSION_1_MEASURES for name in held)
        or any(attack in results.measures for attack in ATTACKS)
    )
    columns = {name: _cell(value) for name, value in origin.items()} if has_grown else first
    rows: list[list[str | float | None]] = [
        ["corruption", "severity", *(held or ["accuracy"]), "samples", *columns, "results_version"]
    ]
    for variant, measures in results.measures.items():
        means = [float(measures[name].mean()) if name in measures else None for name in held]
        rows.append([*variant, *means, results.samples, *columns.values(), 2 if has_grown else 1])
    write_sheet(path, rows)


def _cell(value: str | int | tuple[str, ...]) -> str | int:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(value) if isinstance(value, tuple) else value


def is_results_header(header: list[str]) -> bool:
    names = set(map(plain, header))
    figures = {name for each in all_measures().values() for name in (each.name, *each.headings, *each.complements)}
    return bool((names & {*CORRUPTION} and names & figures) or ("key" in names and names & {*PREDICTION}))


def open_results(path: Path) -> Sheet:
    wanted = "corruption, severity and accuracy, error, ap or miou (or, for predictions, key and prediction)"
    return open_sheet(path, is_results_header, wanted, MAX_RESULTS_BYTES)


def by_model(sheet: Sheet) -> list[Sheet]:
    """A user's table may hold several models, told apart by a column."""
    column, rows = sheet.column("model"), list(sheet.rows)
    groups = defaultdict[str, list[Row]](list)
    if column is not None and sheet.column("results_version") is None:
        for row in rows:
            groups[row.cells[column]].append(row)
    if len(groups.keys() - {""}) < 2:
        return [replace(sheet, rows=iter(rows))]
    if "" in groups:
        raise sheet.error(groups[""][0], "the model has no name.")
    if name := next(filter(is_summary, groups), None):
        raise sheet.error(groups[name][0], f"{name!r} seems a summary, not a model; remove its rows or rename it.")
    return [replace(sheet, rows=iter(group)) for group in groups.values()]


def read_variant(sheet: Sheet, row: Row, corruption: str, severity: str) -> Variant:
    name = stored_name("_".join(corruption.replace("+", " + ").split()).replace("_+_", "+"))
    level = number(severity) if severity else None
    if name == CLEAN.corruption and not level:
        return CLEAN
    if name.startswith("pgd."):
        if Variant(name, 1) not in ATTACKS:
            raise sheet.error(row, unknown_name("attack", name, (each.corruption for each in ATTACKS)))
        if level in (None, 0, 1):
            return Variant(name, 1)
        raise sheet.error(row, f"{name} has no severity {severity!r}; an attack has only one.")
    if not name:
        raise sheet.error(row, "the corruption is missing.")
    if not severity:
        raise sheet.error(row, f"{name} has no severity.")
    if level is None or not level.is_integer() or (name == CLEAN.corruption):
        raise sheet.error(row, f"{name} has no severity {severity!r}; clean is at 0 and the rest at 1 to 5.")
    return Variant(name, int(level))


def read_figures(
    sheet: Sheet, given: Origin | None = None, recipe: str | None = None, like: Origin | None = None
) -> Results:
    """Read a row per variant, from `eval` or from anyone.

    The latter were measured on the dataset `given`, or with `recipe`, or with the recipe of the results `like`.
    """
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    if corruption is None or severity is None:
        raise UsageError(f"{sheet.path} has no severity column.")
    rows, notes = _without_summaries(sheet, corruption, severity, (given or like or Origin()).plugins)
    if not rows:
        raise UsageError(f"{sheet.path} has a header but no results.")
    origin, samples = _read_origin(sheet, rows)
    variants = [read_variant(sheet, row, row.cells[corruption], row.cells[severity]) for row in rows]
    corrupted = [variant for variant in variants if variant not in (CLEAN, *ATTACKS)]
    columns = {name: values for name, each in all_measures().items() if (values := _read_measure(sheet, rows, each))}
    metric, *others = metrics_of(columns)
    if others:
        raise UsageError(f"{sheet.path} has both {metric.name} and {others[0].name}; keep one of them in a file.")
    results = Results(origin, {}, samples, notes=notes)
    if origin.digest:
        if given and given.digest != origin.digest:
            raise UsageError(f"{sheet.path} was measured on another dataset than {given.dataset}.")
    elif given:
        results.origin, results.assumed = replace(given, model=origin.model), ("dataset",)
    else:
        results.assumed = ("dataset", "recipe", "storage", "source", "classes")
        if like:
            kept = {name: getattr(like, name) for name in ("suite", "recipe", "plugins", "data_version")}
            results.origin = replace(origin, **kept)
        else:
            dataset = sheet.column("dataset", "benchmark")
            words = " ".join([*sheet.title, *({row.cells[dataset] for row in rows} if dataset is not None else ())])
            assumed, remarks = assumed_origin(metric, corrupted, recipe, words)
            results.origin = replace(assumed, model=origin.model)
            results.notes += remarks
    if (wanted := like.recipe if like else recipe) and wanted.lower() != results.origin.recipe:
        raise UsageError(f"{sheet.path} was measured with the recipe {results.origin.recipe}, not {wanted}.")
    declared, lines = results.origin.recipe_for(corrupted), dict[Variant, int]()
    for index, (row, variant) in enumerate(zip(rows, variants, strict=True)):
        if variant in ATTACKS and not metric.per_sample:
            raise sheet.error(row, f"an attack is measured in {ACCURACY.name}, not in {metric.name}.")
        if variant not in ATTACKS:
            _check_variant(sheet, row, declared, variant)
        if variant in lines:
            raise sheet.error(row, f"{variant} is a duplicate of line {lines[variant]}; keep one row.")
        lines[variant] = row.line
        held = {name: np.array([values[index]]) for name, values in columns.items() if values[index] is not None}
        if held:
            results.measures[variant] = held
        else:
            results.notes.append(f"Line {row.line} ({variant}) has no figure and is left out.")
    if not results.measures:
        raise UsageError(f"{sheet.path} has no figure in any row.")
    return results


def _without_summaries(
    sheet: Sheet, corruption: int, severity: int, plugins: tuple[str, ...]
) -> tuple[list[Row], list[str]]:
    """A user's corruption may be called `median`, but then it is a plugin's, or `eval` wrote its row."""
    rows, notes, digest = [], [], sheet.column("digest")
    for row in sheet.rows:
        name, level = row.cells[corruption], row.cells[severity]
        is_measured = name in plugins or (digest is not None and row.cells[digest])
        if is_summary(level) or ((is_summary(name) or plain(name) in _SCORES) and not is_measured):
            notes.append(f"Line {row.line} ({f'{name} {level}'.strip()}) is left out, as a summary of other rows.")
        else:
            rows.append(row)
    return rows, notes


def _read_origin(sheet: Sheet, rows: list[Row]) -> tuple[Origin, int | None]:
    def same_in_all_rows(name: str) -> str:
        column = sheet.column(name)
        values = [] if column is None else sorted({row.cells[column] for row in rows} - {""})
        if len({normalize("NFC", each) for each in values}) > 1:
            raise UsageError(f"{sheet.path} mixes rows of more than one {name}: {some_of(values)}.")
        return values[0] if values else ""

    def count(name: str) -> int | None:
        """A count may come back from a spreadsheet as 50,000 or 50000.00."""
        digits = re.sub(r"[.,]\d{1,2}$|\D", "", same_in_all_rows(name))
        return int(digits) if digits else None

    def value(name: str, default: object) -> object:
        cell = same_in_all_rows(name)
        if sheet.column(name) is None or (not cell and (name in _VERSION_1_ORIGIN or isinstance(default, int))):
            raise UsageError(f"{sheet.path} has lost its {name} column, which says what was measured.")
        if isinstance(default, bool):
            if cell.lower() not in ("yes", "no"):
                raise UsageError(f"In {sheet.path}, {name} is {cell!r}, where eval writes yes or no.")
            return cell.lower() == "yes"
        if isinstance(default, int):
            return count(name) or default
        return tuple(cell.split()) if isinstance(default, tuple) else cell

    version = same_in_all_rows("results_version")
    if not version:
        if all(sheet.column(name) is not None for name in _VERSION_1_ORIGIN):
            raise UsageError(f"{sheet.path} has lost its results_version column, which says what was measured.")
        return Origin(same_in_all_rows("model")), None
    if number(version) not in range(1, RESULTS_VERSION + 1):
        raise UsageError(f"{sheet.path} has results_version {version}; upgrade build-c to open it.")
    recorded = [each for each in fields(Origin) if each.name in _VERSION_1_ORIGIN or number(version) != 1]
    values: dict[str, Any] = {each.name: value(each.name, each.default) for each in recorded}
    return Origin(**values), count("samples")


def _read_measure(sheet: Sheet, rows: list[Row], measure: Measure) -> list[float | None]:
    """A value per row, or none at all if the sheet lacks the measure."""

    def values(column: int) -> list[float | None]:
        if not measure.is_share:
            return [sheet.figure(row, column) for row in rows]
        sheet.check_unit(rows, [column])
        return sheet.shares(rows, column)

    def read(*headings: str) -> list[float | None]:
        columns = [column for name in dict.fromkeys(headings) if (column := sheet.column(name)) is not None]
        found = [values(column) for column in columns]
        for column, other in zip(columns[1:], found[1:], strict=True):
            if any(_differ(*pair) for pair in zip(found[0], other, strict=True)):
                names = f"{sheet.header[columns[0]]} and {sheet.header[column]}"
                raise UsageError(f"{sheet.path} has both {names}, which differ; keep the one to score.")
        return found[0] if found else []

    implied = [None if value is None else 1 - value for value in read(*measure.complements)]
    stated = read(measure.name, *measure.headings)
    if not stated or not implied:
        return stated or implied
    for row, first, second in zip(rows, stated, implied, strict=True):
        if _differ(first, second):
            raise sheet.error(row, f"{measure.name} and {measure.complements[0]} do not add up to 100%.")
    return [second if first is None else first for first, second in zip(stated, implied, strict=True)]


def _differ(first: float | None, second: float | None) -> bool:
    return first is not None and second is not None and abs(first - second) > 0.0101  # both may be rounded to a point


def _check_variant(sheet: Sheet, row: Row, recipe: Recipe, variant: Variant) -> None:
    if recipe.name == PACKED and variant != CLEAN:
        raise sheet.error(row, f"a packed set has no {variant}, only {CLEAN}.")
    try:
        steps(recipe, variant)
    except UsageError as error:
        raise sheet.error(row, error) from None

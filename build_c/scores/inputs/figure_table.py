"""Tables with a row per variant, from `eval` or from anyone."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from build_c.errors import UsageError, unknown_name
from build_c.recipes.recipe import Recipe
from build_c.recipes.variant_choice import steps
from build_c.scores.inputs.assumed_origin import assumed_origin
from build_c.scores.inputs.sheets import Sheet, number, open_sheet, plain
from build_c.scores.inputs.summary_rows import is_summary
from build_c.scores.metrics import ATTACKS, METRICS, Measure, Metric, all_measures, metrics_of
from build_c.scores.records.origin import CHECKABLE, PACKED, Origin
from build_c.scores.records.results import Results
from build_c.scores.records.results_file import read_step, recorded_results
from build_c.tables import Row
from build_c.variants import CLEAN, MAX_SEVERITY, Variant, stored_name

MAX_RESULTS_BYTES = 1_000_000_000  # ImageNet-C's 4.8 million predictions take about 300 MB

CORRUPTION = ("corruption", "perturbation", "distortion", "corruption_type", "corruption_name")
SEVERITY = ("severity", "level", "difficulty")
PREDICTION = ("prediction", "predicted", "pred")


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


def _name_in(cell: str) -> str:
    return stored_name("_".join(cell.replace("+", " + ").split()).replace("_+_", "+"))


def read_variant(sheet: Sheet, row: Row, corruption: str, severity: str, recipe: Recipe | None = None) -> Variant:
    """A corruption that `recipe` publishes at one severity, as MNIST-C's does, needs none."""
    name, level = _name_in(corruption), number(severity)
    if name == CLEAN.corruption and not level:
        return CLEAN
    if Variant(name, 1) in ATTACKS:
        if level not in (None, 0, 1):
            raise sheet.error(row, f"{name} has no severity {severity!r}; an attack has only one.")
        return Variant(name, 1)
    if not name:
        raise sheet.error(row, "the corruption is missing.")
    if not severity:
        if recipe and (unknown := [part for part in Variant(name, 1).parts if part not in recipe.by_name]):
            raise sheet.error(row, unknown_name("corruption", unknown[0], recipe.by_name))
        if recipe and name in recipe.by_name and len(published := recipe.by_name[name].default_severities) == 1:
            return Variant(name, published[0])
        raise sheet.error(row, f"{name} has no severity; give it in a severity column.")
    if level is None or not level.is_integer() or (name == CLEAN.corruption):
        raise sheet.error(row, f"{name} has no severity {severity!r}; clean is at 0 and the rest count from 1.")
    return Variant(name, int(level))


def read_figures(
    sheet: Sheet, given: Origin | None = None, recipe: str | None = None, like: Origin | None = None
) -> Results:
    """Figures that name no dataset are of the one `given`, or under `recipe`, or under that of the results `like`."""
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    if corruption is None:
        raise UsageError(f"{sheet.path} has no corruption column.")
    rows, notes = _without_summaries(sheet, corruption, severity, (given or like or Origin()).plugins)
    if not rows:
        advice = "" if sheet.column("results_version") is None else " If eval was stopped, run it again to resume."
        raise UsageError(f"{sheet.path} has a header but no results.{advice}")
    results = replace(recorded_results(sheet, rows), notes=notes)
    corrupted = _corrupted(rows, corruption, severity)
    columns = {name: values for name, each in all_measures().items() if (values := _read_measure(sheet, rows, each))}
    metric, *others = metrics_of(columns)
    if others:
        raise UsageError(f"{sheet.path} has both {metric.name} and {others[0].name}; keep one of them in a file.")

    if results.origin.digest:
        if given and given.digest != results.origin.digest:
            raise UsageError(f"{sheet.path} was measured on another dataset than {given.dataset}.")
    elif given:
        results.origin, results.assumed = replace(given, model=results.origin.model), ("dataset",)
    elif like:
        kept = {name: getattr(like, name) for name in ("suite", "recipe", "altered", "plugins", "data_version")}
        results.origin, results.assumed = replace(results.origin, **kept), CHECKABLE
    else:
        assumed, remarks = assumed_origin(metric, corrupted, recipe, _own_words(sheet, rows))
        results.origin, results.assumed = replace(assumed, model=results.origin.model), CHECKABLE
        results.notes += remarks
    if (wanted := like.recipe if like else recipe) and wanted.lower() != results.origin.recipe:
        raise UsageError(f"{sheet.path} was measured with the recipe {results.origin.recipe}, not {wanted}.")

    declared, lines = results.origin.recipe_for(corrupted), dict[object, int]()
    for index, row in enumerate(rows):
        variant = read_variant(sheet, row, row.cells[corruption], _cell(row, severity), declared)
        _check_variant(sheet, row, declared, metric, variant)
        place = read_step(sheet, row, variant) if results.origin.protocol else variant
        if place in lines:
            raise sheet.error(row, f"{place} is a duplicate of line {lines[place]}; keep one row.")
        lines[place] = row.line
        if held := {name: np.array([values[index]]) for name, values in columns.items() if values[index] is not None}:
            results.put(place, held)
        else:
            results.notes.append(f"Line {row.line} ({place}) has no figure and is left out.")
    if not results.rows:
        raise UsageError(f"{sheet.path} has no figure in any row.")
    results.steps = dict(sorted(results.steps.items(), key=lambda item: item[0].index))
    return results


def _cell(row: Row, column: int | None) -> str:
    return "" if column is None else row.cells[column]


def _corrupted(rows: list[Row], corruption: int, severity: int | None) -> list[Variant]:
    """A first reading, to choose the recipe by. The rows are checked against that afterwards."""
    others = [variant.corruption for variant in (CLEAN, *ATTACKS)]
    named = ((_name_in(row.cells[corruption]), number(_cell(row, severity)) or 1) for row in rows)
    return [Variant(name, int(min(level, MAX_SEVERITY))) for name, level in named if name not in others]


def _own_words(sheet: Sheet, rows: list[Row]) -> str:
    """What a table says of itself, in a title or a dataset column."""
    column = sheet.column("dataset", "benchmark")
    return " ".join([*sheet.title, *{_cell(row, column) for row in rows}])


def _without_summaries(
    sheet: Sheet, corruption: int, severity: int | None, plugins: tuple[str, ...]
) -> tuple[list[Row], list[str]]:
    """A user's corruption may be called `median`, but then it is a plugin's, or `eval` wrote its row."""
    rows, notes, digest = [], [], sheet.column("digest")
    scores = {key for metric in METRICS for each in metric.figures for key in (each.mean, each.mean_ratio, each.kept)}
    for row in sheet.rows:
        name, level = row.cells[corruption], _cell(row, severity)
        is_measured = name in plugins or _cell(row, digest)
        if is_summary(level) or ((is_summary(name) or plain(name) in scores - {""}) and not is_measured):
            notes.append(f"Line {row.line} ({f'{name} {level}'.strip()}) is left out, as a summary of other rows.")
        else:
            rows.append(row)
    return rows, notes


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


def _check_variant(sheet: Sheet, row: Row, recipe: Recipe, metric: Metric, variant: Variant) -> None:
    if variant in ATTACKS:
        if not metric.per_sample:
            raise sheet.error(row, f"an attack is not measured in {metric.name}.")
    elif "." in variant.corruption:  # as in no corruption's name
        raise sheet.error(row, unknown_name("attack", variant.corruption, (each.corruption for each in ATTACKS)))
    elif recipe.name == PACKED and variant != CLEAN:
        raise sheet.error(row, f"a packed set has no {variant}, only {CLEAN}.")
    else:
        try:
            steps(recipe, variant)
        except UsageError as error:
            raise sheet.error(row, error) from None

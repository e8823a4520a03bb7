"""Reading a table with a row for each variant: a results file from `eval`, or a user's own table."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from build_c.errors import UsageError, some_of, unknown_name
from build_c.markup import one_line
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import get_recipe
from build_c.recipes.selection import steps_of
from build_c.scores.metadata import PACKED, RunMetadata
from build_c.scores.metrics import METRICS, Metric, main_metric
from build_c.scores.own_metric import OWN, own_values
from build_c.scores.results import Results, RowKey, read_metadata, read_step
from build_c.scores.sheets import Sheet, is_summary, open_sheet, parse_number, simplify
from build_c.scores.tasks import ATTACKS, CLASSIFICATION, DETECTION
from build_c.suites import SUITES
from build_c.tables import Row
from build_c.variants import CLEAN, MAX_SEVERITY, WHOLE_STREAM, Variant, stored_name

MAX_RESULTS_BYTES = 1_000_000_000  # ImageNet-C's 4.8 million predictions take about 300 MB
CHECKABLE = ("dataset", "recipe", "storage", "source", "classes")  # what a user's table does not record

CORRUPTION = ("corruption", "perturbation", "distortion", "corruption_type", "corruption_name")
SEVERITY = ("severity", "level", "difficulty")
PREDICTION = ("prediction", "predicted", "pred")


class Context(NamedTuple):
    """What the user said about a table, apart from its content. The first three can name its benchmark.

    Attributes:
        dataset: The dataset that it was measured on.
        like: A run that has the same suite and recipe.
        recipe: The name of its recipe.
        metric: The user's own metric, in place of those that we know.
        is_benchmark: Whether it is of a published benchmark, even if nothing says which.
        takes_streams: Whether it may hold the results on a stream, which have no variants to compare.
    """

    dataset: RunMetadata | None = None
    like: RunMetadata | None = None
    recipe: str | None = None
    metric: Metric | None = None
    is_benchmark: bool = False
    takes_streams: bool = False


def read_results(path: Path) -> Results | None:
    """Read a results file that `eval` wrote, in any release. Return None if it has no rows yet."""
    sheet = open_results(path)
    if sheet.column("results_version") is None:
        raise UsageError(f"eval did not write {path}.")
    rows = list(sheet.rows)
    return read_values(replace(sheet, rows=rows), Context(takes_streams=True)) if rows else None


def is_results_header(header: list[str]) -> bool:
    headings = set(map(simplify, header))
    has_metric = any(headings & {metric.name, *metric.headings, *metric.error_headings} for metric in METRICS)
    return bool((headings & {*CORRUPTION} and has_metric) or ("key" in headings and headings & {*PREDICTION}))


def open_results(path: Path) -> Sheet:
    def is_header(row: list[str]) -> bool:
        return is_results_header(row) or (len(row) > 1 and bool({*map(simplify, row)} & {*CORRUPTION}))

    wanted = "corruption, severity and a metric (or, for predictions, key and prediction)"
    return open_sheet(path, is_header, wanted, MAX_RESULTS_BYTES)


def split_by_model(sheet: Sheet) -> list[Sheet]:
    """Split a user's table by its `model` column."""
    column, rows = sheet.column("model"), list(sheet.rows)
    models = defaultdict[str, list[Row]](list)
    if column is not None and sheet.column("results_version") is None:
        for row in rows:
            models[one_line(normalize("NFC", row.cells[column]))].append(row)
    if len(models.keys() - {""}) < 2:
        return [replace(sheet, rows=rows)]
    for name, own_rows in models.items():
        if not name:
            raise sheet.error(own_rows[0], "the model has no name.")
        if is_summary(name):
            raise sheet.error(own_rows[0], f"is {name!r} a model? Remove its rows, or give it another name.")
    return [replace(sheet, rows=own_rows) for own_rows in models.values()]


def read_values(sheet: Sheet, context: Context) -> Results:
    """Read one model's rows."""
    rows = list(sheet.rows)
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    if corruption is None:
        raise UsageError(f"{sheet.path} has no corruption column.")
    if not rows:
        advice = "" if sheet.column("results_version") is None else " If eval was stopped, run it again to resume."
        raise UsageError(f"{sheet.path} has a header but no results.{advice}")
    cells = [(row.cells[corruption], "" if severity is None else row.cells[severity]) for row in rows]
    if metric := context.metric:
        columns = {metric.name: own_values(sheet, metric)}
    else:
        columns = {each.name: values for each in METRICS if (values := _read_metric(sheet, rows, each))}
        if not columns:
            raise UsageError(
                f"{sheet.path} has no column of accuracy, error, ap or miou. For another metric, give --metric with "
                f"one of its columns: {some_of(sheet.header, 12)}."
            )
        metric = main_metric(set(columns))

    results, corrupted = replace(read_metadata(sheet, rows), own_metric=context.metric), _rough_variants(cells)
    if results.metadata.stream and not context.takes_streams:
        raise UsageError(f"{sheet.path} holds the results on a stream. Only `score` takes those, and with no others.")
    if not results.metadata.digest:
        _describe_table(results, context, metric, corrupted)
    elif context.dataset and context.dataset.digest != results.metadata.digest:
        raise UsageError(f"{sheet.path} was measured on another dataset than {context.dataset.dataset}.")
    for expected in (context.recipe, context.like and context.like.recipe):
        if expected and expected.lower() != results.metadata.recipe:
            raise UsageError(f"{sheet.path} was measured with the recipe {results.metadata.recipe}, not {expected}.")

    run_recipe, lines = results.metadata.recipe_for(corrupted), dict[RowKey, int]()
    for index, row in enumerate(rows):
        variant = WHOLE_STREAM
        if not results.metadata.stream:
            variant = read_variant(sheet, row, *cells[index], run_recipe)
            _check_variant(sheet, row, run_recipe, metric, variant)
        key = read_step(sheet, row, variant) if results.metadata.protocol else variant
        if key in lines:
            raise sheet.error(row, f"{key} is a duplicate of line {lines[key]}; keep one row.")
        lines[key] = row.line
        if found := {name: value for name, column in columns.items() if (value := column[index]) is not None}:
            results.values[key] = found
        else:
            results.notes.append(f"Line {row.line} ({key}) has no value and is left out.")
    if not results.values:
        raise UsageError(f"{sheet.path} has no value in any row.")
    if results.metadata.protocol:  # a user may have sorted the rows
        results.values = {step: results.values[step] for step in sorted(results.steps, key=lambda step: step.index)}
    return results


def read_variant(sheet: Sheet, row: Row, corruption: str, severity: str, recipe: Recipe) -> Variant:
    """Read a variant from two cells. A corruption that is published at one severity, as in MNIST-C, needs none."""
    name, level = _corruption_name(corruption), parse_number(severity)
    if name == CLEAN.corruption and not level:
        return CLEAN
    if Variant(name, 1) in ATTACKS:
        if level not in (None, 0, 1):
            raise sheet.error(row, f"{name} has no severity {severity!r}; an attack has only one.")
        return Variant(name, 1)
    if not name:
        raise sheet.error(row, "the corruption is missing.")
    if is_summary(severity) or (is_summary(name) and name not in recipe.by_name):
        raise sheet.error(row, "this row seems to be an average of other rows; remove it.")
    if not severity:
        if unknown := [part for part in Variant(name, 1).parts if part not in recipe.by_name]:
            raise sheet.error(row, unknown_name("corruption", unknown[0], recipe.by_name).message)
        if name in recipe.by_name and len(published := recipe.by_name[name].default_severities) == 1:
            return Variant(name, published[0])
        raise sheet.error(row, f"{name} has no severity; give it in a severity column.")
    if not level or not level.is_integer() or name == CLEAN.corruption:
        raise sheet.error(row, f"{name} has no severity {severity!r}; only clean is at 0, and the rest count from 1.")
    return Variant(name, int(level))


def _corruption_name(cell: str) -> str:
    """`Fog + motion blur` becomes `fog+motion_blur`."""
    return stored_name("+".join("_".join(part.split()) for part in one_line(normalize("NFKC", cell)).split("+")))


def _rough_variants(cells: list[tuple[str, str]]) -> list[Variant]:
    """Read the corrupted variants without any check. This is enough to choose the recipe that checks them."""
    not_corruptions = [variant.corruption for variant in (CLEAN, *ATTACKS)]
    named = ((_corruption_name(name), parse_number(severity) or 1) for name, severity in cells)
    return [Variant(name, int(min(level, MAX_SEVERITY))) for name, level in named if name not in not_corruptions]


def _check_variant(sheet: Sheet, row: Row, recipe: Recipe, metric: Metric, variant: Variant) -> None:
    if variant in ATTACKS:
        if metric.task != CLASSIFICATION:
            raise sheet.error(row, f"an attack is not measured in {metric.name}.")
    elif "." in variant.corruption:  # no corruption's name has a dot
        attacks = [attack.corruption for attack in ATTACKS]
        raise sheet.error(row, unknown_name("attack", variant.corruption, attacks).message)
    elif recipe.name == PACKED and variant != CLEAN:
        raise sheet.error(row, f"a packed set has no {variant}, only {CLEAN}.")
    elif (known := recipe.by_name.get(variant.corruption)) and variant.severity not in known.severities:
        raise sheet.error(row, f"{known.name} has no severity {variant.severity} in the recipe {recipe.name}.")
    else:
        try:
            steps_of(recipe, variant)
        except UsageError as error:
            raise sheet.error(row, error.message) from None


def _read_metric(sheet: Sheet, rows: list[Row], metric: Metric) -> list[float | None]:
    """Return a metric's value in each row, or an empty list if it has no column. Several columns must agree."""
    merged: list[float | None] = []
    first_heading = ""
    for heading in dict.fromkeys([metric.name, *metric.headings, *metric.error_headings]):
        column = sheet.column(heading)
        if column is None:
            continue
        if metric.is_fraction:
            sheet.check_units(rows, [column])
        values = sheet.fractions(rows, column) if metric.is_fraction else sheet.numbers(rows, column)
        if heading in metric.error_headings:
            values = [None if value is None else 1 - value for value in values]
        if not merged:
            merged, first_heading = values, sheet.header[column]
        for index, (earlier, value) in enumerate(zip(merged, values, strict=True)):
            if earlier is None:
                merged[index] = value
            elif value is not None and abs(earlier - value) > 0.0101:  # both may be rounded to a whole percent
                raise sheet.error(rows[index], f"{first_heading} and {sheet.header[column]} do not agree; keep one.")
    return merged


def _describe_table(results: Results, context: Context, metric: Metric, variants: list[Variant]) -> None:
    """Fill in the metadata of a user's table. It belongs to a published benchmark only if someone says so."""
    if context.dataset:
        results.metadata, results.assumed = replace(context.dataset, model=results.metadata.model), ("dataset",)
        return
    results.assumed, names = CHECKABLE, {name for variant in variants for name in variant.parts}
    if context.like:
        shared = ("suite", "recipe", "altered", "plugins", "data_version")
        metadata = replace(results.metadata, **{name: getattr(context.like, name) for name in shared})
    else:
        suites = _published_suites(metric)
        if context.recipe:
            recipe = get_recipe(context.recipe)
        else:
            recipe = max(map(get_recipe, suites), key=lambda each: len(names & each.by_name.keys()))
        results.guessed = not context.recipe
        is_benchmark = (context.recipe or context.is_benchmark) and not context.metric
        suite = suites.get(recipe.name, "") if is_benchmark else ""
        metadata = replace(results.metadata, suite=suite, recipe=recipe.name, data_version=recipe.data_version)
    if context.metric:  # the user's own code may also have its own corruptions and severities
        recipe = metadata.recipe_for(variants)
        others = sorted(name for name in names - recipe.by_name.keys() if name and not is_summary(name))
        has_more = any(variant.severity > max(recipe.severities) for variant in variants)
        metadata = replace(metadata, plugins=(*metadata.plugins, *others), altered=metadata.altered or has_more)
    results.metadata = metadata


def _published_suites(metric: Metric) -> dict[str, str]:
    """Map each recipe that has a published benchmark for this metric to its suite. The likeliest comes first."""
    suites = [
        suite
        for suite in SUITES.values()
        if suite.is_benchmark and suite.kind.computed and suite.recipe
        if bool(suite.recipe.frames) == metric.for_sequences
    ]
    fitting = [suite for suite in suites if (suite.task == DETECTION) == (metric.task != CLASSIFICATION)]  # as COCO-C
    pairs = [
        (name, suite) for suite in (fitting + suites if metric.task == OWN else fitting) for name in suite.benchmarks
    ]
    pairs.sort(key=lambda pair: pair[0] != next(iter(pair[1].benchmarks)))  # each suite's own recipe comes first
    found: dict[str, str] = {}
    for name, suite in pairs:
        found.setdefault(name, suite.name)
    return found

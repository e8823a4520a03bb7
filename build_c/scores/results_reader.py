"""Reading a table with a row for each variant: a results file from `eval`, or a user's own table."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from build_c.errors import UsageError, unknown_name
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import get_recipe
from build_c.recipes.selection import steps_of
from build_c.scores.metadata import PACKED, RunMetadata
from build_c.scores.metrics import METRICS, Metric, main_metric
from build_c.scores.results import Results, RowKey, read_metadata, read_step
from build_c.scores.sheets import Sheet, is_average, open_sheet, parse_number, simplify
from build_c.scores.tasks import ATTACKS, CLASSIFICATION, DETECTION
from build_c.suites import SUITES, Benchmark
from build_c.tables import Row
from build_c.variants import CLEAN, MAX_SEVERITY, Variant, stored_name

MAX_RESULTS_BYTES = 1_000_000_000  # ImageNet-C's 4.8 million predictions take about 300 MB
CHECKABLE = ("dataset", "recipe", "storage", "source", "classes")  # what a user's table does not record

CORRUPTION = ("corruption", "perturbation", "distortion", "corruption_type", "corruption_name")
SEVERITY = ("severity", "level", "difficulty")
PREDICTION = ("prediction", "predicted", "pred")


def read_results(path: Path) -> Results | None:
    """Read a results file that `eval` wrote, in any release. Return None if it has no rows yet."""
    sheet = open_results(path)
    if sheet.column("results_version") is None:
        raise UsageError(f"eval did not write {path}.")
    rows = list(sheet.rows)
    return read_values(replace(sheet, rows=rows)) if rows else None


def is_results_header(header: list[str]) -> bool:
    headings = set(map(simplify, header))
    has_metric = any(headings & {metric.name, *metric.headings, *metric.error_headings} for metric in METRICS)
    return bool((headings & {*CORRUPTION} and has_metric) or ("key" in headings and headings & {*PREDICTION}))


def open_results(path: Path) -> Sheet:
    wanted = "corruption, severity and accuracy, error, ap or miou (or, for predictions, key and prediction)"
    return open_sheet(path, is_results_header, wanted, MAX_RESULTS_BYTES)


def split_by_model(sheet: Sheet) -> list[Sheet]:
    """Split a user's table by its `model` column."""
    column, rows = sheet.column("model"), list(sheet.rows)
    models = defaultdict[str, list[Row]](list)
    if column is not None and sheet.column("results_version") is None:
        for row in rows:
            models[row.cells[column]].append(row)
    if len(models.keys() - {""}) < 2:
        return [replace(sheet, rows=rows)]
    for name, own_rows in models.items():
        if not name:
            raise sheet.error(own_rows[0], "the model has no name.")
        if is_average(name):
            raise sheet.error(own_rows[0], f"is {name!r} a model? Remove its rows, or give it another name.")
    return [replace(sheet, rows=own_rows) for own_rows in models.values()]


def read_values(
    sheet: Sheet, dataset: RunMetadata | None = None, recipe: str | None = None, like: RunMetadata | None = None
) -> Results:
    """Read one model's rows.

    A table that records no dataset is taken to be of `dataset`, or to follow the suite and recipe of the run `like`,
    or to follow `recipe`.
    """
    rows = list(sheet.rows)
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    if corruption is None:
        raise UsageError(f"{sheet.path} has no corruption column.")
    if not rows:
        advice = "" if sheet.column("results_version") is None else " If eval was stopped, run it again to resume."
        raise UsageError(f"{sheet.path} has a header but no results.{advice}")
    cells = [(row.cells[corruption], "" if severity is None else row.cells[severity]) for row in rows]
    columns = {metric.name: values for metric in METRICS if (values := _read_metric(sheet, rows, metric))}
    metric, corrupted = main_metric(set(columns)), _rough_variants(cells)

    results = read_metadata(sheet, rows)
    if results.metadata.digest:
        if dataset and dataset.digest != results.metadata.digest:
            raise UsageError(f"{sheet.path} was measured on another dataset than {dataset.dataset}.")
    elif dataset:
        results.metadata, results.assumed = replace(dataset, model=results.metadata.model), ("dataset",)
    elif like:
        shared = {name: getattr(like, name) for name in ("suite", "recipe", "altered", "plugins", "data_version")}
        results.metadata, results.assumed = replace(results.metadata, **shared), CHECKABLE
    else:
        _assume_benchmark(results, replace(sheet, rows=rows), metric, corrupted, recipe)
    expected = like.recipe if like else recipe
    if expected and expected.lower() != results.metadata.recipe:
        raise UsageError(f"{sheet.path} was measured with the recipe {results.metadata.recipe}, not {expected}.")

    run_recipe, lines = results.metadata.recipe_for(corrupted), dict[RowKey, int]()
    for index, row in enumerate(rows):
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
    if is_average(severity) or (is_average(name) and name not in recipe.by_name):
        raise sheet.error(row, "this row seems to be an average of other rows; remove it.")
    if not severity:
        if unknown := [part for part in Variant(name, 1).parts if part not in recipe.by_name]:
            raise sheet.error(row, unknown_name("corruption", unknown[0], recipe.by_name).message)
        if name in recipe.by_name and len(published := recipe.by_name[name].default_severities) == 1:
            return Variant(name, published[0])
        raise sheet.error(row, f"{name} has no severity; give it in a severity column.")
    if level is None or not level.is_integer() or name == CLEAN.corruption:
        raise sheet.error(row, f"{name} has no severity {severity!r}; clean is at 0 and the rest count from 1.")
    return Variant(name, int(level))


def _corruption_name(cell: str) -> str:
    """`Fog + motion blur` becomes `fog+motion_blur`."""
    return stored_name("+".join("_".join(part.split()) for part in cell.split("+")))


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


def _assume_benchmark(
    results: Results, sheet: Sheet, metric: Metric, variants: list[Variant], recipe_name: str | None
) -> None:
    """Give a user's table a benchmark: the first with that recipe, or else with the most of the table's corruptions."""
    benchmarks = [
        (suite, benchmark)
        for suite in SUITES.values()
        if suite.is_benchmark and suite.kind.computed and suite.recipe
        if (suite.task == DETECTION) == (metric.task != CLASSIFICATION)  # other tasks follow COCO-C
        if bool(suite.recipe.frames) == metric.for_sequences
        for benchmark in suite.benchmarks.values()
    ]
    benchmarks.sort(key=lambda pair: pair[1].recipe is not pair[0].recipe)  # each suite's own comes first
    if recipe_name:
        recipe = get_recipe(recipe_name)
        suite = next((suite for suite, each in benchmarks if each.recipe.name == recipe.name), benchmarks[0][0])
    else:
        names = {variant.corruption for variant in variants}
        suite, benchmark = max(benchmarks, key=lambda pair: len(names & pair[1].recipe.by_name.keys()))
        recipe = benchmark.recipe
        candidates = [each for _, each in benchmarks if names & each.recipe.by_name.keys()]
        _stop_if_another_is_named(sheet, benchmark, candidates)
        if suite.task == metric.task:
            title = f"{benchmark.title} at {benchmark.resolution}" if benchmark.resolution else benchmark.title
            results.notes.append(f"The file records no dataset, so it is taken as {title}; if not, give --recipe.")
        else:
            results.notes.append(f"The file records no dataset, so its recipe is taken as {recipe.name}.")
    results.metadata = replace(results.metadata, suite=suite.name, recipe=recipe.name, data_version=recipe.data_version)
    results.assumed = CHECKABLE


def _stop_if_another_is_named(sheet: Sheet, assumed: Benchmark, candidates: list[Benchmark]) -> None:
    """A title or a dataset column never chooses the benchmark, but we do not go on against it."""
    column = sheet.column("dataset", "benchmark")
    cells = set() if column is None else {row.cells[column] for row in sheet.rows}
    text = simplify(" ".join([*sheet.title, *cells])).replace("_", "")
    named = [each for each in candidates if simplify(each.title).replace("_", "") in text]
    longest = max(named, key=lambda each: len(each.title), default=assumed)
    if longest.recipe.name != assumed.recipe.name:
        raise UsageError(
            f"{sheet.path} mentions {longest.title}, but would be taken as {assumed.title}; "
            f"give --recipe={longest.recipe.name} or --recipe={assumed.recipe.name}."
        )

"""The table that `compare` reads: a row per model, joined from users' tables and from results files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError, some_of, unknown_name
from build_c.markup import one_line
from build_c.options import Options
from build_c.recipes.selection import sort_variants
from build_c.scores import standards
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import LABELS, Metric, MetricOptions, Values, main_metric
from build_c.scores.output_files import renamed
from build_c.scores.results import Results
from build_c.scores.results_reader import Context, is_results_header, read_values, split_by_model
from build_c.scores.sheets import Sheet, is_summary, open_sheet, parse_number, simplify, without_unit, write_sheet
from build_c.scores.tasks import ATTACKS, CLASSIFICATION
from build_c.variants import CLEAN, Variant

MAX_MODELS = 20_000
_MODEL_HEADINGS = ("model", "model_name", "name")
_ERROR_WORDS = {"err", "error", "errors", "errorrate"}
_ACCURACY_WORDS = {"acc", "accuracy", "accuracies"}
_OTHER_METRICS = {"ce", "mce", "rmce", "ece", "fr", "mfr", "t5d", "mt5d", "flip", "loss", "nll", "drop", "gap"}

Cell = str | float  # text, or a fraction


class ModelTable:
    """Joins files on the model's name.

    Attributes:
        models: Each model's name in the files, with the name to show.
        columns: Each column's fractions or texts, by the model's name in the files.
        holds_errors: For each column that is known to hold errors or accuracies, which of the two.
        warnings: By model, why its values may be wrong.
    """

    def __init__(self, paths: Sequence[Path], options: Options) -> None:
        self.notes: list[str] = []
        self.holds_errors: dict[str, bool] = {}
        self.warnings: dict[str, list[str]] = {}
        self._options = options
        self.models: dict[str, str] = {}
        self.columns = defaultdict[str, dict[str, Cell]](dict)
        named = [*options.get("clean", []), *options.get("shifted", [])]
        self._number_columns = set(map(simplify, named))
        self._text_columns = {simplify(condition.partition("=")[0]) for condition in options.get("baseline", [])}

        evaluated: list[tuple[Path, Results]] = []
        for path in paths:
            sheet = open_sheet(path, self._is_header, " or ".join(["a model column", *named[:1]]))
            if is_results_header(sheet.header):
                evaluated += [(path, results) for results in _read_results(sheet)]
            else:
                self._add_table(sheet)
        for dataset, files in _by_dataset(evaluated).items():
            self._add_results(dataset, files)
        if not self.models:
            raise UsageError(f"{paths[0]} has a header but no models.")
        if len(self.models) > MAX_MODELS:
            raise UsageError(f"There are {len(self.models):,} models, over the limit of {MAX_MODELS:,}.")
        self.models = dict(zip(self.models, renamed(list(self.models), options), strict=True))
        self.warnings = {self.models[model]: warnings for model, warnings in self.warnings.items()}
        for name in [*options.get("errors", []), *options.get("accuracies", [])]:
            if self.holds_errors.get(self.column(name)) is False and name in options.get("errors", []):
                raise UsageError(f"{name} comes from a results file, and holds accuracies; leave out --errors.")

    def column(self, name: str) -> str:
        """Find the column that a user named. A results file's column may be named without its dataset."""
        names = list(self.columns)
        if simplify(name) not in map(simplify, names):
            endings = [each for each in self.holds_errors if simplify(each.partition("/")[2]) == simplify(name)]
            if len(endings) > 1:
                raise UsageError(f"The column {name!r} could be any of {some_of(endings)}.")
            name = endings[0] if endings else name
        return _find("column", name, names)

    def model(self, name: str) -> str:
        return _find("model", self.models.get(name, name), list(self.models.values()))

    def accuracies(self, column: str) -> Values:
        """Return a column as accuracies from 0 to 1. A missing value is NaN."""
        cells = self.columns[column]
        if any(isinstance(cell, str) for cell in cells.values()):
            raise UsageError(f"The column {column} does not hold accuracies.")
        values = np.array([cells.get(model, np.nan) for model in self.models])
        return 1 - values if self.holds_errors.get(column) else values

    def select(self, conditions: Sequence[str]) -> NDArray[np.bool_]:
        """Mark the models that meet any `COLUMN=VALUE`, or all models if there is no condition."""
        chosen = np.full(len(self.models), not conditions)
        for condition in conditions:
            name, _, value = (part.strip() for part in condition.partition("="))
            if not value:
                raise UsageError(f"--baseline is written COLUMN=VALUE, like kind=standard; got {condition!r}.")
            column = (
                {each: each for each in self.models} if simplify(name) == "model" else self.columns[self.column(name)]
            )
            cells = np.array([str(column.get(model, "")) for model in self.models], object)
            matches = np.array([_simplify_value(cell) == _simplify_value(value) for cell in cells])
            if not matches.any():
                raise unknown_name(f"value in the column {name},", value, sorted(set(cells) - {""}))
            chosen |= matches
            if similar := sorted({cell for cell in cells[~matches] if simplify(cell) == simplify(value)}):
                self.notes.append(f"{name}={value} does not include the similar values {some_of(similar)}.")
        return chosen

    def write(self, path: Path) -> None:
        """Save the table, with its fractions in percent."""
        if path.exists():
            raise UsageError(f"{path} exists already; choose a new file for --out.")
        headings = []
        for name, cells in self.columns.items():
            unit = " (%)" if any(isinstance(cell, float) for cell in cells.values()) else ""
            is_unmarked_error = self.holds_errors.get(name) and not _words(name) & _ERROR_WORDS
            headings.append(f"{name} error{unit}" if is_unmarked_error else name + unit)
        rows = (
            [name, *(_saved_cell(cells.get(model, "")) for cells in self.columns.values())]
            for model, name in self.models.items()
        )
        write_sheet(path, [["model", *headings], *rows])

    def _is_header(self, row: list[str]) -> bool:
        names = set(map(simplify, row)) - {""}
        return is_results_header(row) or (len(names) > 1 and bool(names & {*_MODEL_HEADINGS, *self._number_columns}))

    def _put(self, path: Path, model: str, column: str, value: Cell) -> None:
        earlier = self.columns[column].setdefault(model, value)
        is_close = isinstance(earlier, float) and isinstance(value, float) and abs(earlier - value) < 1e-6
        if earlier != value and not is_close:
            raise UsageError(f"{path} and another file give {model} different values in {column}.")

    def _add_table(self, sheet: Sheet) -> None:
        rows, name_column = list(sheet.rows), sheet.column(*_MODEL_HEADINGS)
        if name_column is None:  # the first column that holds anything
            name_column = next((i for i in range(len(sheet.header)) if any(row.cells[i] for row in rows)), 0)
        lines: dict[str, int] = {}
        for row in rows:
            model = normalize("NFC", one_line(row.cells[name_column]))  # so that files from any system join
            if not model:
                raise sheet.error(row, "the model has no name.")
            if model in lines:
                raise sheet.error(row, f"the model {model!r} is a duplicate of line {lines[model]}; keep one row.")
            if is_summary(model) and model not in self._options.get("keep", []):
                raise sheet.error(row, f"is {model!r} a model? If so, give --keep={model}; if not, remove the row.")
            lines[model] = row.line
        self.models |= {model: model for model in lines}

        headings = {i: without_unit(each) for i, each in enumerate(sheet.header) if each and i != name_column}
        used = [index for index, heading in headings.items() if simplify(heading) in self._number_columns]
        for index in used:
            self._note_meaning(sheet.path, headings[index])
        sheet.check_units(rows, used)
        for index, heading in headings.items():
            is_text = simplify(heading) in self._text_columns
            if (index in used or is_text) and list(headings.values()).count(heading) > 1:
                raise UsageError(f"{sheet.path} has more than one column named {heading!r}; keep one.")
            values: Sequence[Cell | None] = [row.cells[index] or None for row in rows]
            if index in used:
                values = sheet.fractions(rows, index)
            elif heading != sheet.header[index] and not is_text:
                with suppress(UsageError):  # a column that is not used may hold anything
                    values = sheet.fractions(rows, index)
            self.columns.setdefault(heading, {})
            for model, value in zip(lines, values, strict=True):
                if value is not None:
                    self._put(sheet.path, model, heading, value)

    def _note_meaning(self, path: Path, heading: str) -> None:
        """Record whether a column holds errors or accuracies, if an option or its heading says so."""
        errors, accuracies = (
            simplify(heading) in map(simplify, self._options.get(option, [])) for option in ("errors", "accuracies")
        )
        if errors and accuracies:
            raise UsageError(f"{heading} is given as both --errors and --accuracies.")
        if not (errors or accuracies):
            words = _words(heading)
            errors, accuracies = bool(words & _ERROR_WORDS), bool(words & _ACCURACY_WORDS)
            if accuracies if errors else words & _OTHER_METRICS or "↓" in heading:
                raise UsageError(f"In {path}, {heading!r} does not seem to be an accuracy; {ask_for_meaning(heading)}")
        if (errors or accuracies) and self.holds_errors.setdefault(heading, errors) != errors:
            raise UsageError(f"{heading} holds errors in {path} or another file, but not in both.")
        if errors:
            self.notes.append(f"{heading} holds errors, so its accuracy is taken as 100% minus each.")

    def _add_results(self, dataset: str, files: list[tuple[Path, Results]]) -> None:
        """Add the columns of one dataset. A model has no value where it lacks a variant of a column's mean."""
        first = files[0][1]
        metric = main_metric(set()) if first.main_metric.task == CLASSIFICATION else first.main_metric
        measured = {variant for _, results in files for variant in results.by_variant(metric.name)} - {CLEAN, *ATTACKS}
        variants = list(sort_variants(first.metadata.recipe_for(measured), measured))
        columns = _results_columns(dataset, first, variants)
        self.notes += _results_notes(dataset, files, metric, variants)
        for path, results in files:
            model, values = (
                normalize("NFC", one_line(results.metadata.model or path.stem)),
                results.by_variant(metric.name),
            )
            self.models[model] = model
            if warnings := standards.warnings_of(results):
                self.warnings[model] = list(dict.fromkeys([*self.warnings.get(model, []), *warnings]))
            means = {
                column: fmean(values[variant] for variant in members)
                for column, members in columns.items()
                if values.keys() >= set(members)
            }
            for value in results.by_variant("pm_k_accuracy").values():
                means[f"{dataset}/pm-{MetricOptions().pm_k}"] = value
            for column, value in means.items():
                self._put(path, model, column, value)
                self.holds_errors[column] = False


def _read_results(sheet: Sheet) -> list[Results]:
    models = [read_values(part, Context(is_benchmark=True)) for part in split_by_model(sheet)]
    if models[0].metadata.digest:
        from build_c.scores.per_sample import check_against_predictions  # slow to import

        check_against_predictions(models[0], sheet.path)
    return models


def ask_for_meaning(column: str) -> str:
    return f"give --errors {column!r} if it holds errors, or --accuracies {column!r} if it holds accuracies."


def _words(heading: str) -> set[str]:
    """`top1Error (%)` has the words `top` and `error`."""
    return set(re.findall("[a-z]+(?:5d)?", re.sub(r"(?<=[a-z])(?=Err|Acc)", " ", heading).casefold()))


def _simplify_value(cell: str) -> str:
    return normalize("NFKC", cell).casefold().rstrip(".")


def _find(kind: str, name: str, names: list[str]) -> str:
    matches = [name] if name in names else [other for other in names if simplify(other) == simplify(name)]
    if len(matches) > 1:
        raise UsageError(f"The {kind} {name!r} could be any of {some_of(matches)}.")
    if not matches:
        raise unknown_name(kind, name, names)
    return matches[0]


def _saved_cell(cell: Cell) -> Cell | None:
    """A fraction is saved in percent, and a number that was read as text is saved as a number."""
    if isinstance(cell, str):
        return cell if cell.endswith("%") or parse_number(cell) is None else parse_number(cell)
    return 100 * cell


def _dataset_name(metadata: RunMetadata) -> str:
    name = metadata.dataset or (metadata.known_suite.out if metadata.known_suite else metadata.suite)
    return f"{name}-on-{metadata.class_subset}-classes" if metadata.class_subset else name


def _by_dataset(evaluated: list[tuple[Path, Results]]) -> dict[str, list[tuple[Path, Results]]]:
    samplings = defaultdict(set)
    for _, results in evaluated:
        samplings[_dataset_name(results.metadata)].add(results.metadata.per_class)
    datasets = defaultdict(list)
    for path, results in evaluated:
        name, per_class = _dataset_name(results.metadata), results.metadata.per_class
        if per_class and len(samplings[name]) > 1:
            name += f"-{per_class}-per-class"
        datasets[name].append((path, results))
    for name, files in datasets.items():
        identities = {(r.metadata.digest, r.metadata.classes, r.metadata.recipe, r.main_metric.name) for _, r in files}
        if len(identities) > 1:
            raise UsageError(
                f"{some_of([str(path) for path, _ in files])} were measured on different datasets that are all named "
                f"{name}; give each dataset its own name in the files' dataset column."
            )
    return datasets


def _results_columns(dataset: str, results: Results, variants: list[Variant]) -> dict[str, list[Variant]]:
    """Name the columns that results on a dataset give. Each is the mean of some variants."""
    recipe, columns = results.metadata.recipe_for(variants), defaultdict(list)
    columns[f"{dataset}/clean" if results.metadata.kind.has_corruptions else dataset].append(CLEAN)
    for variant in standards.counted_variants(results, variants):
        columns[dataset].append(variant)
        if family := standards.family_of(recipe, variant.corruption):
            columns[f"{dataset}/{family}"].append(variant)
    for variant in variants:
        columns[f"{dataset}/{variant.corruption}"].append(variant)
        columns[f"{dataset}/{variant}"].append(variant)
    return columns | {f"{dataset}/{each.corruption}": [each] for each in ATTACKS} | {f"{dataset}/pgd": list(ATTACKS)}


def _results_notes(
    dataset: str, files: list[tuple[Path, Results]], metric: Metric, variants: list[Variant]
) -> list[str]:
    first, notes = files[0][1], []
    if title := standards.benchmark_title(first):
        notes.append(f"{dataset} was measured on {title}.")
    if reasons := standards.deviations(first, variants):
        claim = "incomplete" if standards.is_own(first.metadata) else "not the standard benchmark"
        notes.append(f"{dataset} is {claim}: {'; '.join(reasons)}.")
    notes += [f"{dataset}: {note}" for note in standards.benchmark_notes(first.metadata)]
    if metric.task != CLASSIFICATION:
        notes.append(f"{dataset} holds {LABELS.get(metric.name, metric.name)}.")
    for path, results in files:
        notes += [f"{path}: {note}" for note in results.notes]
        if protocol := results.metadata.protocol:
            sequence = results.metadata.sequence_digest[:12] or "unfinished"
            notes.append(f"{path} was run under the protocol {protocol} (sequence {sequence}).")
    return list(dict.fromkeys(notes))

"""The table that `compare` reads: a row per model, joined from users' tables and from results files."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from unicodedata import normalize

import numpy as np

from build_c.errors import UsageError, some_of, unknown_name
from build_c.scores.figures import remarks
from build_c.scores.figures.robustness import Comparison, Mask, compare
from build_c.scores.inputs import results_columns
from build_c.scores.inputs.error_columns import check_direction, holds_errors, says_errors
from build_c.scores.inputs.figure_table import by_model, is_results_header, read_figures
from build_c.scores.inputs.sheets import Sheet, number, open_sheet, plain, without_unit, write_sheet
from build_c.scores.inputs.summary_rows import model_rows
from build_c.scores.metrics.metric import Values
from build_c.scores.records.results import Results

MAX_MODELS = 20_000
_MODEL = ("model", "model_name", "name")


@dataclass(frozen=True)
class Answers:
    """What the user says of the columns and rows that could be read in two ways."""

    errors: Sequence[str] = ()
    accuracies: Sequence[str] = ()
    keep: Sequence[str] = ()

    def on_errors(self, heading: str) -> bool | None:
        errors, accuracies = (plain(heading) in map(plain, names) for names in (self.errors, self.accuracies))
        if errors and accuracies:
            raise UsageError(f"{heading} is given as both --errors and --accuracies.")
        return errors if errors or accuracies else None


@dataclass
class ModelTable:
    """`cells` is keyed by column, then by model. It holds fractions in the columns of shares.

    `errors` says of each column whether it holds errors, where that is known. `doubts` are by model.
    """

    models: dict[str, None] = field(default_factory=dict)
    cells: dict[str, dict[str, str | float]] = field(default_factory=lambda: defaultdict(dict))
    notes: list[str] = field(default_factory=list)
    errors: dict[str, bool] = field(default_factory=dict)
    doubts: dict[str, list[str]] = field(default_factory=dict)

    def put(self, path: Path, model: str, column: str, value: str | float) -> None:
        earlier = self.cells[column].setdefault(model, value)
        close = isinstance(earlier, float) and isinstance(value, float) and abs(earlier - value) < 1e-6
        if earlier != value and not close:
            raise UsageError(f"{path} and another file give {model} different values in {column}.")

    def column(self, name: str) -> str:
        """A results file's column may be named without its dataset."""
        names = list(self.cells)
        if plain(name) not in map(plain, names):
            endings = [each for each in self.errors if plain(each.partition("/")[2]) == plain(name)]
            if len(endings) > 1:
                raise UsageError(f"The column {name!r} could be any of {some_of(endings)}.")
            name = endings[0] if endings else name
        return _find("column", name, names)

    def compare(
        self, clean: list[str], shifted: list[str], baseline: list[str], against: str | None, seed: int
    ) -> list[Comparison]:
        """A comparison per shifted column; a single clean column serves them all."""
        if len({self.column(name) for name in shifted}) < len(shifted):
            raise UsageError("The same --shifted column is given twice.")
        models, chosen = list(self.models), self.select(baseline)
        position = models.index(_find("model", against, models)) if against else None
        pairs = [(self.accuracies(x), self.accuracies(y)) for x, y in zip(cycle(clean), shifted)]
        for x, y in pairs:
            unsure = {x[0], y[0]} - self.errors.keys()
            if y[0] in unsure or (unsure and self.errors[y[0]]):
                check_direction(x, y, chosen)
        return [compare(models, x, y, chosen, position, seed) for x, y in pairs]

    def accuracies(self, name: str) -> tuple[str, Values]:
        held = self.cells[self.column(name)]
        if any(isinstance(value, str) for value in held.values()):
            raise UsageError(f"The column {name} does not hold accuracies.")
        shares = np.array([held.get(model, np.nan) for model in self.models])
        return self.column(name), 1 - shares if self.errors.get(self.column(name)) else shares

    def select(self, conditions: Sequence[str]) -> Mask:
        """The models that meet any `COLUMN=VALUE`; all of them if there is no condition."""
        chosen = np.full(len(self.models), not conditions)
        for condition in conditions:
            name, _, value = (part.strip() for part in condition.partition("="))
            if not value:
                raise UsageError(f"--baseline is written COLUMN=VALUE, like kind=standard; got {condition!r}.")
            held = self.cells[self.column(name)]
            cells = [str(held.get(model, "")) for model in self.models]
            matches = [_label(cell) == _label(value) for cell in cells]
            if not any(matches):
                raise unknown_name(f"value in the column {name},", value, sorted(set(cells) - {""}))
            chosen |= matches
            others = {cell for cell in cells if _label(cell) != _label(value)}
            if alike := sorted(cell for cell in others if plain(cell) == plain(value)):
                self.notes.append(f"{name}={value} does not take in the like values {some_of(alike)}.")
        return chosen

    def write(self, path: Path) -> None:
        if path.exists():
            raise UsageError(f"{path} exists already; choose a new file for --out.")
        rows: list[list[str | float | None]] = [list(map(self._heading, self.cells))]
        for model in self.models:
            values = (held.get(model) for held in self.cells.values())
            rows.append([model, *map(_saved, list(values)[1:])])
        write_sheet(path, rows)

    def _heading(self, column: str) -> str:
        if not any(isinstance(value, float) for value in self.cells[column].values()):
            return column
        return f"{column} error (%)" if self.errors.get(column) and not says_errors(column) else f"{column} (%)"


def read_models(paths: Sequence[Path], accuracies: Sequence[str], text: Sequence[str], answers: Answers) -> ModelTable:
    """Join files on the model's name. `accuracies` and `text` name the columns that the caller will use."""
    table, evaluated = ModelTable(), []
    table.cells["model"] = {}
    wanted = {plain(name) for name in accuracies}

    def is_header(row: list[str]) -> bool:
        names = set(map(plain, row))
        return is_results_header(row) or (len(names - {""}) > 1 and bool(names & {*_MODEL, *wanted}))

    for path in paths:
        sheet = open_sheet(path, is_header, " or ".join(["a model column", *accuracies[:1]]))
        if is_results_header(sheet.header):
            evaluated += [(path, read_figures(part)) for part in by_model(sheet)]
        else:
            _add_table(table, sheet, wanted, {plain(name) for name in text}, answers)
    _add_results(table, evaluated)
    if not table.models:
        raise UsageError(f"{paths[0]} has a header but no models.")
    if len(table.models) > MAX_MODELS:
        raise UsageError(f"There are {len(table.models):,} models, over the limit of {MAX_MODELS:,}.")
    table.cells["model"] = {model: model for model in table.models}
    for name in (*answers.errors, *answers.accuracies):
        if table.errors.get(table.column(name)) is False and name in answers.errors:
            raise UsageError(f"{name} comes from a results file, and holds accuracies; leave out --errors.")
    return table


def _label(cell: str) -> str:
    return normalize("NFKC", cell).casefold().rstrip(".")


def _find(kind: str, name: str, names: list[str]) -> str:
    matches = [name] if name in names else [other for other in names if plain(other) == plain(name)]
    if len(matches) > 1:
        raise UsageError(f"The {kind} {name!r} could be any of {some_of(matches)}.")
    if not matches:
        raise unknown_name(kind, name, names)
    return matches[0]


def _add_table(table: ModelTable, sheet: Sheet, wanted: set[str], text: set[str], answers: Answers) -> None:
    rows, lines = list(sheet.rows), dict[str, int]()
    names = sheet.column(*_MODEL)
    if names is None:  # the first column that holds anything
        names = next((i for i in range(len(sheet.header)) if any(row.cells[i] for row in rows)), 0)
    rows, notes = model_rows(sheet, rows, names, answers.keep)
    table.notes += notes
    for row in rows:
        model = normalize("NFC", row.cells[names])  # so that files from any system join
        if not model:
            raise sheet.error(row, "the model has no name.")
        if model in lines:
            raise sheet.error(row, f"the model {model!r} is a duplicate of line {lines[model]}; keep one row.")
        lines[model] = row.line
    table.models.update(dict.fromkeys(lines))
    headings = {i: without_unit(heading) for i, heading in enumerate(sheet.header) if heading and i != names}
    used = [index for index, heading in headings.items() if plain(heading) in wanted]
    for heading in (headings[index] for index in used):
        errors = answers.on_errors(heading)
        errors = holds_errors(sheet, rows, heading) if errors is None else errors
        if errors is not None and table.errors.setdefault(heading, errors) != errors:
            raise UsageError(f"{heading} holds errors in {sheet.path} or another file, but not in both.")
        if errors:
            table.notes.append(f"{heading} holds errors, so its accuracy is taken as 100% minus each.")
    sheet.check_unit(rows, used)
    for index, heading in headings.items():
        if plain(heading) in wanted | text and list(headings.values()).count(heading) > 1:
            raise UsageError(f"{sheet.path} has more than one column named {heading!r}; keep one.")
        values: Sequence[str | float | None] = [row.cells[index] or None for row in rows]
        if index in used:
            values = sheet.shares(rows, index)
        elif heading != sheet.header[index] and plain(heading) not in text:
            with suppress(UsageError):  # a column that is not used may hold anything
                values = sheet.shares(rows, index)
        table.cells.setdefault(heading, {})
        for model, value in zip(lines, values, strict=True):
            if value is not None:
                table.put(sheet.path, model, heading, value)


def _add_results(table: ModelTable, evaluated: list[tuple[Path, Results]]) -> None:
    for dataset, files in results_columns.by_dataset(evaluated).items():
        table.notes += results_columns.notes(dataset, files)
        for (path, results), figures in zip(files, results_columns.figures(dataset, files), strict=True):
            model = normalize("NFC", results.origin.model or path.stem)
            table.models[model] = None
            if doubts := remarks.doubts(results, None):
                table.doubts[model] = list(dict.fromkeys([*table.doubts.get(model, ()), *doubts]))
            for column, value in figures.items():
                table.put(path, model, column, value)
                table.errors[column] = False


def _saved(value: str | float | None) -> str | float | None:
    """A share in percent, and a number from a user's table as a number."""
    if isinstance(value, str):
        return value if value.endswith("%") or number(value) is None else number(value)
    return None if value is None else 100 * value

"""A user's table with a row per model: which rows are models, and whether its columns are accuracies or errors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from build_c.errors import UsageError
from build_c.scores.figures.robustness import Mask
from build_c.scores.inputs.sheets import Sheet, number, plain
from build_c.scores.inputs.summary_rows import is_summary, may_be_summary
from build_c.scores.records.results import Values
from build_c.tables import Row

_ERROR = re.compile(r"(?<![a-z])(err|errs|errors?|error_?rates?|misclassif[a-z]*)(?![a-z])")
_ACCURACY = re.compile(r"(?<![a-z])(acc|accs|accuracy|accuracies)(?![a-z])")
_LOWER_IS_BETTER = re.compile(r"(?<![a-z])(m?ce|rmce|ece|m?fr|m?t5d|flips?|loss|nll|drop|gap)(?![a-z])")
_ATTACK = re.compile(r"pgd|fgsm|attack|adv", re.IGNORECASE)  # robustness to these does cost accuracy
_OPPOSED = -0.8  # Pearson's r. Accuracies on two test sets go together.


@dataclass(frozen=True)
class Answers:
    """What the user says of the columns and rows that could be read in two ways."""

    errors: Sequence[str] = ()
    accuracies: Sequence[str] = ()
    keep: Sequence[str] = ()


def _words(text: str) -> str:
    """`top1Error` is two words and a digit."""
    return plain(re.sub(r"(?<=[a-z])(?=Err|Acc)", " ", text))


def says_errors(text: str) -> bool:
    return bool(_ERROR.search(_words(text)))


def _undecided(column: str) -> str:
    return f"give --errors {column!r} if it holds errors, or --accuracies {column!r} if it holds accuracies."


def holds_errors(sheet: Sheet, rows: Sequence[Row], heading: str, answers: Answers) -> bool | None:
    """None if nothing says either. It stops where something suggests errors without naming this column."""
    said = [plain(heading) in map(plain, names) for names in (answers.errors, answers.accuracies)]
    if all(said):
        raise UsageError(f"{heading} is given as both --errors and --accuracies.")
    if any(said):
        return said[0]
    errors, accuracies = says_errors(heading), bool(_ACCURACY.search(_words(heading)))
    if (errors and accuracies) or (not errors and ("↓" in heading or _LOWER_IS_BETTER.search(_words(heading)))):
        raise UsageError(f"In {sheet.path}, {heading} does not seem to be an accuracy; {_undecided(heading)}")
    if errors or accuracies:
        return errors
    columns = ({row.cells[index] for row in rows} - {""} for index in range(len(sheet.header)))
    remarks = [cells.pop() for cells in columns if len(cells) == 1]  # such as a column `metric`
    for words in (*sheet.title, *sheet.header[:1], *remarks, sheet.path.stem):
        if says_errors(words):
            raise UsageError(f"{sheet.path} speaks of errors ({words!r}); {_undecided(heading)}")
    return None


def check_direction(clean: tuple[str, Values], shifted: tuple[str, Values], baseline: Mask) -> None:
    """Stop if two columns of supposed accuracies behave as if one or both held errors."""
    (clean_name, x), (shifted_name, y) = clean, shifted
    used = baseline & np.isfinite(x + y)
    x, y = x[used], y[used]
    is_varied = len(x) >= 3 and np.ptp(x) > 0 and np.ptp(y) > 0
    by_chance = 3 / np.sqrt(len(x) + 7)  # the r at which Student's t is 3
    if len(x) >= 2 and np.mean(y > x) >= 0.9 and np.median(x) < 0.5:
        found = f"{shifted_name} is above {clean_name}, as errors would be"
    elif is_varied and np.corrcoef(x, y)[0, 1] < max(_OPPOSED, -by_chance) and not _ATTACK.search(shifted_name):
        found = f"{shifted_name} falls as {clean_name} rises, as if one of them held errors"
    else:
        return
    raise UsageError(
        f"{found}; give --errors COL for each column of errors, or --accuracies {shifted_name!r} if there is none."
    )


def model_rows(sheet: Sheet, rows: list[Row], names: int, answers: Answers) -> tuple[list[Row], list[str]]:
    """The rows without the summaries, and notes on them. Column `names` holds the models' names."""
    texts = {cell for row in rows for i, cell in enumerate(row.cells) if i != names and number(cell) is None}
    groups = {word for text in texts for word in plain(text).split("_")}
    kept, notes = list[Row](), []
    for row in rows:
        name = row.cells[names]
        suspect = may_be_summary(name) or row is rows[-1]
        if name in answers.keep:
            kept.append(row)
        elif is_summary(name, groups) or (suspect and _is_mean(row, kept, names)):
            notes.append(
                f"{sheet.path}, line {row.line}: {name!r} is left out, as a summary of other rows; "
                "--keep takes it as a model."
            )
        else:
            kept.append(row)
            notes += [f"{sheet.path}, line {row.line}: {name!r} is taken as a model."] * may_be_summary(name)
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

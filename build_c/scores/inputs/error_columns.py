"""Whether a column of a user's table holds accuracies or errors: by its heading, or else we ask."""

import re
from collections.abc import Sequence

import numpy as np

from build_c.errors import UsageError
from build_c.scores.figures.robustness import Mask
from build_c.scores.inputs.sheets import Sheet, plain
from build_c.scores.metrics.metric import Values
from build_c.tables import Row

_ERROR = re.compile(r"(?<![a-z])(err|errs|errors?|error_?rates?|misclassif[a-z]*)(?![a-z])")
_ACCURACY = re.compile(r"(?<![a-z])(acc|accs|accuracy|accuracies)(?![a-z])")
_LOWER_IS_BETTER = re.compile(r"(?<![a-z])(m?ce|rmce|ece|m?fr|m?t5d|flips?|loss|nll|drop|gap)(?![a-z])")
_ATTACK = re.compile(r"pgd|fgsm|attack|adv", re.IGNORECASE)  # robustness to these does cost accuracy
_OPPOSED = -0.8  # Pearson's r. Accuracies on two test sets go together.


def _words(text: str) -> str:
    """`top1Error` is two words and a digit."""
    return plain(re.sub(r"(?<=[a-z])(?=Err|Acc)", " ", text))


def says_errors(text: str) -> bool:
    return bool(_ERROR.search(_words(text)))


def _undecided(column: str) -> str:
    return f"give --errors {column!r} if it holds errors, or --accuracies {column!r} if it holds accuracies."


def holds_errors(sheet: Sheet, rows: Sequence[Row], heading: str) -> bool | None:
    """None if nothing says either. It stops where something suggests errors without naming this column."""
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

"""The errors that reach a user as one sentence instead of a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class BuildCError(Exception):
    """A job or a check failed."""

    exit_code = 1


class UsageError(BuildCError, ValueError):
    """The call itself is wrong: a name, a number or a path."""

    exit_code = 2


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """The error for a name that is not among `valid`, with the nearest one where there is one."""
    choices = list(valid)
    nearest = get_close_matches(name.lower(), choices, n=1) or [c for c in choices if name and name in c]
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {some_of(choices, 40)}."
    return UsageError(f"Unknown {kind} {name!r}; {advice}")


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def one_of(names: Iterable[str]) -> str:
    """`a, b or c`."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last

"""Errors and warnings that reach a user as a sentence, without a traceback.

Write an option in a message as on the command line: `--batch-size`, or with a value `--recipe=cifar`. Python callers
see the keyword instead. Put a whole command in backticks, so that it stays as it is.
"""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_QUOTED = r"`[^`]*`|(?<!\w)'[^']*'"
_FLAG = r"(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?:=(?P<value>\S*[^\s.,;:)]))?"


def _as_keyword(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    keyword, value = match["name"].replace("-", "_"), match["value"]
    if value is None:
        return f"`{keyword}`"
    return f"`{keyword}={value if value.isdigit() else repr(value)}`"


def with_keywords(message: str) -> str:
    """Rewrite the flags in a message as Python keywords."""
    return re.sub(f"{_QUOTED}|{_FLAG}", _as_keyword, message)


class _Message(Exception):
    @property
    def message(self) -> str:
        """The text as written, with flags. Use it to build another message from this one."""
        return super().__str__()

    def __str__(self) -> str:
        return with_keywords(self.message)


class BuildCError(_Message):
    """A job or a check failed."""

    exit_code = 1


class UsageError(BuildCError, ValueError):
    """The call itself is wrong: a name, a number or a path."""

    exit_code = 2


class BuildCWarning(_Message, UserWarning):
    """The job goes on, but something about its input or result needs your attention."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """Make the error for a name that is not in `valid`. It suggests the nearest name, if there is one."""
    choices = list(valid)
    nearest = get_close_matches(name.lower(), choices, n=1) or [c for c in choices if name and name in c]
    advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {some_of(choices, 40)}."
    return UsageError(f"Unknown {kind} {name!r}; {advice}")


def some_of(names: Sequence[str], most: int = 5) -> str:
    """List the first few names, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def one_of(names: Iterable[str]) -> str:
    """Join names as `a, b or c`."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last

"""Checks of the values that a Python caller passes. Each wrong one is a `ValueError` that names the argument."""

import operator
import os
from collections.abc import Iterable
from pathlib import Path

from build_c.addresses import is_url
from build_c.errors import UsageError

AnyPath = str | os.PathLike[str]


def integer(name: str, value: object, least: int = 1) -> int:
    """Check a Python or NumPy integer, and return it as a Python one."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = None
    if number is None or not least <= number < 2**63:
        raise UsageError(f"{name} must be an integer of at least {least}, below 2**63; got {value!r}.")
    return number


def count(name: str, value: object) -> int | None:
    """A number of things, if one is given."""
    if isinstance(value, bool):
        raise UsageError(f"{name} must be an integer; got {value!r}.")
    return None if value is None else integer(name, value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{name} must be text; got {value!r}.")
    return value


def path_text(name: str, value: object) -> str:
    """A path or an address, as it was typed."""
    typed = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(typed, str) or "\0" in typed:
        raise UsageError(f"{name} must be a path; got {value!r}.")
    return typed


def path(name: str, value: object) -> Path | None:
    if value is None:
        return None
    if is_url(typed := path_text(name, value)):
        raise UsageError(f"{name} takes a local path, not the address {typed}.")
    return Path(typed).expanduser()


def address(name: str, value: object) -> str | Path:
    """Check a folder or a remote address. A path object stays one, because it cannot mean `ORG/NAME` on the Hub."""
    return path_text(name, value) if isinstance(value, str) else Path(path_text(name, value))


def several(value: object) -> list[object]:
    """The values of an option that may be given once, or as a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def flag(argument: str) -> str:
    """A Python argument's name on the command line."""
    return f"--{argument.replace('_', '-')}"

"""Checks of the values that a Python caller passes. Each wrong one is a `ValueError` that names the argument."""

import operator
import os
import re
from collections.abc import Iterable
from pathlib import Path

from build_c.addresses import is_url
from build_c.errors import UsageError

AnyPath = str | os.PathLike[str]

FULL_RANGE = "full"  # for --range: 0 to 65,535 for integers, and 0 to 1 for floats
NO_BACKGROUND = "none"  # for --background: drop the alpha channel


def integer(name: str, value: object, least: int = 1) -> int:
    """Check a Python or NumPy integer, and return it as a Python one."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = None
    if number is None or not least <= number < 2**63:
        raise UsageError(f"{name} must be an integer of at least {least}, below 2**63; got {value!r}.")
    return number


def count(name: str, value: object, most: int | None = None) -> int | None:
    """A number of things, if one is given."""
    if isinstance(value, bool):
        raise UsageError(f"{name} must be an integer; got {value!r}.")
    if value is not None and most and integer(name, value) > most:
        raise UsageError(f"{name} must be from 1 to {most}; got {value!r}.")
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


def path(name: str, value: object) -> Path:
    if is_url(typed := path_text(name, value)):
        raise UsageError(f"{name} takes a local path, not the address {typed}.")
    return Path(typed).expanduser()


def address(name: str, value: object) -> str | Path:
    """Check a folder or a remote address. A path object stays one, because it cannot mean `ORG/NAME` on the Hub."""
    return path_text(name, value) if isinstance(value, str) else Path(path_text(name, value))


def value_range(name: str, value: object) -> str:
    """Check the values of black and white, as text or as a pair. Return them as a manifest records them."""
    typed = ",".join(map(str, several(value))).strip("()[] ").lower()
    if typed == FULL_RANGE:
        return typed
    try:
        low, high = map(float, re.split(r"\s*[,:\s]\s*|(?<=[0-9])-", typed))
    except ValueError:
        low = high = 0
    if not -1e38 < low < high < 1e38:
        raise UsageError(f"{name} takes the values of black and white, such as 0,4095, or full; got {value!r}.")
    return range_text(low, high)


def range_text(low: float, high: float) -> str:
    return ",".join(repr(float(bound)).removesuffix(".0") for bound in (low, high))


def colour(name: str, value: object) -> str:
    """Check a colour's name, its hex code or its three levels. Return it as a manifest records it."""
    from PIL import ImageColor

    typed = ",".join(map(str, several(value))).strip().lower()
    if typed == NO_BACKGROUND:
        return typed
    try:
        levels = bytes(ImageColor.getrgb(f"rgb({typed})" if re.fullmatch(r"[0-9, ]+", typed) else typed))
    except ValueError:
        levels = b""
    if len(levels) != 3:
        raise UsageError(f"{name} takes a colour, such as black, #808080 or 124,116,104, or none; got {value!r}.")
    return f"#{levels.hex()}"


def several(value: object) -> list[object]:
    """The values of an option that may be given once, or as a list."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def flag(argument: str) -> str:
    """A Python argument's name on the command line."""
    return f"--{argument.replace('_', '-')}"

"""Variants, and parsing their names and severities. Nothing here depends on a recipe."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple

from build_c.errors import UsageError

Names = str | Iterable[str] | None
Severities = str | int | Iterable[int] | None

SEVERITIES = (1, 2, 3, 4, 5)
MAX_SEVERITY = 99  # in a recipe file or a plugin
_SEPARATOR = r"[,;\s]+"


class Variant(NamedTuple):
    """A corruption, or a composite of several, at one severity."""

    corruption: str
    severity: int

    @property
    def parts(self) -> list[str]:
        """The names of the single corruptions in it."""
        return [part.partition("-")[0] for part in self.corruption.split("+")]

    def __str__(self) -> str:
        return f"{self.corruption}/{self.severity}"


CLEAN = Variant("clean", 0)


def stored_name(name: str) -> str:
    """Normalise a name to its stored spelling: `Fog:2+motion-blur` becomes `fog-2+motion_blur`.

    The colon is replaced because neither Windows nor `datasets` allows it.
    """
    name = re.sub(r"-(?=[a-z])", "_", name.strip().lower()).replace(":", "-")
    return "clean" if name == "identity" else name


def parse_names(corruptions: Names) -> list[str]:
    """Parse `--corruptions` into stored names, in the order given. None gives an empty list."""
    if corruptions is None:
        return []
    given = [corruptions] if isinstance(corruptions, str) or not isinstance(corruptions, Iterable) else corruptions
    joined = re.sub(r"\s*([+:])\s*", r"\1", ",".join(map(_check_name, given)))
    words = [stored_name(word) for word in re.split(_SEPARATOR, joined) if word]
    if not words:
        raise UsageError("No corruption is named; give names, a family, benchmark, extra or all.")
    return words


def _check_name(name: object) -> str:
    if not isinstance(name, str):
        raise UsageError(f"Corruptions are given by name, such as 'fog' or ['fog', 'snow']; got {name!r}.")
    return name


def parse_severities(severities: Severities, highest: int = max(SEVERITIES)) -> tuple[int, ...]:
    """Parse `--severities`, such as `1-5`, `1,3,5` or a list of integers. None gives an empty tuple."""
    if severities is None:
        return ()
    single = isinstance(severities, str | bytes | Integral) or getattr(severities, "ndim", 1) == 0
    text = ",".join(map(str, severities)) if isinstance(severities, Iterable) and not single else str(severities)
    found: set[int] = set()
    for piece in re.split(_SEPARATOR, re.sub(r"\s*(-|–|\.\.)\s*", "-", text).strip(" ,;")):
        match = re.fullmatch(r"([0-9]{1,2})(?:-([0-9]{1,2}))?", f"1-{highest}" if piece.lower() == "all" else piece)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= first <= last <= highest:
            raise UsageError(f"Severities run from 1 to {highest}, written like 3, 1-5 or 1,3,5; got {text!r}.")
        found.update(range(first, last + 1))
    return tuple(sorted(found))


def by_corruption(variants: Iterable[Variant]) -> dict[str, list[Variant]]:
    """Group variants by their corruption, keeping their order."""
    grouped: dict[str, list[Variant]] = {}
    for variant in variants:
        grouped.setdefault(variant.corruption, []).append(variant)
    return grouped

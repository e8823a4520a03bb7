"""Variants, and parsing their names and severities. Nothing here depends on a recipe."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple, TypeVar

from build_c.errors import UsageError

Names = str | Iterable[str] | None
Severities = str | int | Iterable[int] | None
Levels = str | float | Iterable[float] | None  # severities that may be fractional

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
WHOLE_STREAM = Variant("stream", 0)  # the only variant of a stream, whose corruptions change as it goes


class Step(NamedTuple):
    """Like a `Variant`, but it is not part of a dataset, so its severity may be fractional."""

    corruption: str
    severity: float

    def __str__(self) -> str:
        return f"{self.corruption}/{self.severity:g}"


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
    numbers = _parse_numbers(severities, highest)
    if numbers is None or not set(numbers) <= set(range(1, highest + 1)):
        raise UsageError(f"Severities run from 1 to {highest}, written like 3, 1-5 or 1,3,5; got {severities!r}.")
    return tuple(map(int, numbers))


def parse_levels(severities: Levels, highest: int) -> tuple[float, ...]:
    """Parse severities that may be fractional. `highest` is the last of those that `all` means."""
    numbers = _parse_numbers(severities, highest)
    if numbers is None:
        raise UsageError(f"Severities are written like 3, 1-5 or 0.5,2.5,7; got {severities!r}.")
    return numbers


def _parse_numbers(given: Levels, highest: int) -> tuple[float, ...] | None:
    """Return the numbers in order, with the integers of each range. Return None if they cannot be read."""
    if given is None:
        return ()
    single = isinstance(given, str | bytes | Real) or getattr(given, "ndim", 1) == 0
    text = ",".join(map(str, given)) if isinstance(given, Iterable) and not single else str(given)
    found: set[float] = set()
    for piece in re.split(_SEPARATOR, re.sub(r"\s*(-|–|\.\.)\s*", "-", text).strip(" ,;").lower()):
        span = re.fullmatch(r"([0-9]{1,2})-([0-9]{1,2})", f"1-{highest}" if piece == "all" else piece)
        if span and int(span[1]) <= int(span[2]):
            found.update(range(int(span[1]), int(span[2]) + 1))
        elif re.fullmatch(r"([0-9]{1,2}\.?|[0-9]{0,2}\.[0-9]+)(e-[0-9]+)?", piece):
            found.add(int(piece) if piece.isdigit() else float(piece))
        else:
            return None
    return tuple(sorted(found))


VariantOrStep = TypeVar("VariantOrStep", Variant, Step)


def by_corruption(variants: Iterable[VariantOrStep]) -> dict[str, list[VariantOrStep]]:
    """Group variants by their corruption, keeping their order."""
    grouped: dict[str, list[VariantOrStep]] = {}
    for variant in variants:
        grouped.setdefault(variant.corruption, []).append(variant)
    return grouped

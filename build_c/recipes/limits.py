"""A strength as it is declared: its published values, and those that a user may give it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from build_c.manifests.manifest import Strength, Values


class Limit(Protocol):
    def admitted(self, value: object) -> Strength | None:
        """The value as the kernel takes it, or None if it is refused. `str` of a limit says what is admitted."""


class Parameter(NamedTuple):
    """`values` has one for each severity, or is one for all. No kernel checks its arguments: `limit` does."""

    values: Values
    limit: Limit


@dataclass(frozen=True)
class Between:
    low: float
    high: float

    def admitted(self, value: object) -> float | None:
        if isinstance(value, bool) or not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        # A smaller one would overflow a division, or be a denormal float32, which some machines flush.
        return float(value) if abs(value) >= 1e-12 else 0.0

    def __str__(self) -> str:
        return f"a number from {self.low:g} to {self.high:g}"


class Whole(Between):
    def admitted(self, value: object) -> int | None:
        number = super().admitted(value)
        return None if number is None or not number.is_integer() else int(number)

    def __str__(self) -> str:
        return f"a whole number from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class OneOf:
    choices: tuple[Strength, ...]

    def admitted(self, value: object) -> Strength | None:
        typed = value.strip().lower() if isinstance(value, str) else value
        return None if isinstance(typed, bool) else next((each for each in self.choices if each == typed), None)

    def __str__(self) -> str:
        return f"one of {', '.join(map(repr, self.choices))}"


@dataclass(frozen=True)
class OfKind:
    """For a plugin, which declares no range: any value that a manifest can hold, of the kinds that it came with."""

    kinds: tuple[str, ...] = ("a number", "text", "true or false")

    @staticmethod
    def kind(value: object) -> str:
        if isinstance(value, bool):
            return "true or false"
        if (isinstance(value, int) and abs(value) < 2**63) or (isinstance(value, float) and math.isfinite(value)):
            return "a number"
        return "text" if isinstance(value, str) else ""

    def admitted(self, value: object) -> Strength | None:
        return value if isinstance(value, int | float | str) and self.kind(value) in self.kinds else None

    def __str__(self) -> str:
        return ", or ".join(self.kinds)


SHARE = Between(0, 1)


def limit_of(values: Values) -> Limit:
    """For a strength that is declared with no limit: nothing beyond its published values."""
    published = values if isinstance(values, tuple) else (values,)
    if any(isinstance(each, str | bool) for each in published):
        return OneOf(tuple(dict.fromkeys(published)))
    numbers = [float(each) for each in published]
    kind = Whole if all(isinstance(each, int) for each in published) else Between
    return kind(min(numbers), max(numbers))

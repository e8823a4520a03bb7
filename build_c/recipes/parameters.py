"""The parameters of corruptions, and the bounds on their values.

The kernels do not check their arguments. So every value that comes from a user or a manifest is checked here first.
"""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from build_c.errors import UsageError
from build_c.manifests.manifest import ParameterValue, ParameterValues
from build_c.variants import MAX_SEVERITY, SEVERITIES


class Bounds(Protocol):
    """The values that a parameter may take. `str(bounds)` describes them for an error message."""

    def convert(self, value: object) -> ParameterValue | None:
        """Return the value in the type that the kernel takes, or None if it is not allowed."""


class Parameter(NamedTuple):
    """A parameter of a corruption, such as the standard deviation of a noise.

    Args:
        values: A tuple with one value for each severity, or a single value for all severities.
        bounds: The values that a recipe file may set: a `FloatRange`, an `IntRange` or a `Choice`.

    Example:
        >>> sigma = Parameter((0.08, 0.12, 0.18, 0.26, 0.38), FloatRange(0, 10))
    """

    values: ParameterValues
    bounds: Bounds


@dataclass(frozen=True)
class FloatRange:
    """Bounds that allow any number from `low` to `high`, both included."""

    low: float
    high: float

    def convert(self, value: object) -> float | None:
        if isinstance(value, bool) or not isinstance(value, int | float) or not self.low <= value <= self.high:
            return None
        # A smaller value would overflow a division, or be a denormal float32, which some machines treat as zero.
        return float(value) if abs(value) >= 1e-12 else 0.0

    def __str__(self) -> str:
        return f"a number from {self.low:g} to {self.high:g}"


class IntRange(FloatRange):
    """Bounds that allow any integer from `low` to `high`, both included."""

    def convert(self, value: object) -> int | None:
        number = super().convert(value)
        return None if number is None or not number.is_integer() else int(number)

    def __str__(self) -> str:
        return f"an integer from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Choice:
    """Bounds that allow only the given `choices`. Letter case does not matter."""

    choices: tuple[ParameterValue, ...]

    def convert(self, value: object) -> ParameterValue | None:
        for choice in self.choices:
            if isinstance(value, str) and isinstance(choice, str):
                if value.strip().lower() == choice.lower():
                    return choice
            elif value == choice and isinstance(value, bool) == isinstance(choice, bool):
                return choice
        return None

    def __str__(self) -> str:
        return f"one of {', '.join(map(repr, self.choices))}"


@dataclass(frozen=True)
class AnyOfType:
    """Bounds that allow any value of some types, if a manifest can store it. Plugins have these bounds."""

    types: tuple[str, ...] = ("a number", "text", "true or false")

    @staticmethod
    def type_of(value: object) -> str:
        if isinstance(value, bool):
            return "true or false"
        if (isinstance(value, int) and abs(value) < 2**63) or (isinstance(value, float) and math.isfinite(value)):
            return "a number"
        return "text" if isinstance(value, str) else ""

    def convert(self, value: object) -> ParameterValue | None:
        return value if isinstance(value, int | float | str) and self.type_of(value) in self.types else None

    def __str__(self) -> str:
        return ", or ".join(self.types)


FRACTION = FloatRange(0, 1)


def is_integer(values: ParameterValues, bounds: Bounds) -> bool:
    """Return whether a kernel needs an integer. Without a range, it does if all the values are written as integers."""
    if isinstance(bounds, FloatRange):
        return isinstance(bounds, IntRange)
    return all(type(value) is int for value in (values if isinstance(values, tuple) else (values,)))


def default_bounds(values: ParameterValues) -> Bounds:
    """Return the bounds of a parameter that declares none: from its smallest value to its largest."""
    declared = values if isinstance(values, list | tuple) else (values,)
    if any(isinstance(value, str | bool) for value in declared):
        return Choice(tuple(dict.fromkeys(declared)))
    numbers = [float(value) for value in declared]
    if all(isinstance(value, int) for value in declared):
        return IntRange(min(numbers), max(numbers))
    return FloatRange(min(numbers), max(numbers))


def severities_for(parameters: Iterable[object], default: tuple[int, ...] = SEVERITIES) -> tuple[int, ...]:
    """Return one severity for each value in the longest list, or `default` if no parameter has several values."""
    count = max((len(values) for values in parameters if isinstance(values, list | tuple)), default=0)
    return tuple(range(1, count + 1)) if count > 1 else default


def check_values(name: str, given: object, bounds: Bounds, count: int) -> tuple[ParameterValue, ...]:
    """Check a parameter, and return its value at each of `count` severities.

    `given` is a list of `count` values, or a single value for all severities.
    """
    if count > MAX_SEVERITY:
        raise UsageError(f"{name} would have {count:,} severities, over the limit of {MAX_SEVERITY}.")
    values = given if isinstance(given, list | tuple) else [given] * count
    if len(values) != count:
        raise UsageError(
            f"{name} has {len(values):,} value(s). Give a list of {count}, one for each severity, or a single value "
            "without brackets for all severities."
        )
    checked = []
    for severity, value in enumerate(values, 1):
        converted = bounds.convert(value)
        if converted is None:
            where = f" at severity {severity}" if values is given else ""
            raise UsageError(f"{name} must be {bounds}; got {_short_repr(value)}{where}.")
        checked.append(converted)
    return tuple(checked)


def _short_repr(value: object) -> str:
    if isinstance(value, int) and abs(value) >= 2**63:  # Python refuses to print very long integers
        return "a number beyond 64 bits"
    return reprlib.repr(value)

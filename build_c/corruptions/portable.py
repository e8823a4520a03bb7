"""exp, log, sine and cosine that give the same bits on every machine.

The system's own functions differ in their last bits. These use Taylor series and basic arithmetic only, and are
accurate to about 1e-15.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

_LN2 = 0.6931471805599453
_EXP = [1 / math.factorial(k) for k in range(15)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(10)]
_ATANH = [1 / (2 * k + 1) for k in range(18)]


def _polynomial(coefficients: list[float], x: Any) -> Any:
    value = 0.0
    for coefficient in reversed(coefficients):
        value = value * x + coefficient
    return value


def exp(x: Any) -> Any:
    exponent = np.rint(x / _LN2)
    return np.ldexp(_polynomial(_EXP, x - exponent * _LN2), exponent.astype(np.int32))


def log(x: Any) -> Any:
    mantissa, exponent = np.frexp(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    return 2 * ratio * _polynomial(_ATANH, ratio * ratio) + exponent * _LN2


def sin_cos(radians: float) -> tuple[float, float]:
    quarters = round(radians / (math.pi / 2))
    rest = radians - quarters * (math.pi / 2)
    sine = rest * _polynomial(_SINE, rest * rest)
    cosine = _polynomial(_COSINE, rest * rest)
    return ((sine, cosine), (cosine, -sine), (-sine, -cosine), (-cosine, sine))[quarters % 4]


def sin_cos_degrees(degrees: float) -> tuple[float, float]:
    # At multiples of 30°, a motion blur's positions lie half-way between pixels, so the last bit must be exact.
    return (sin_cos if degrees % 30 else _exactly_rounded_sin_cos)(degrees * math.pi / 180)


@cache
def _exactly_rounded_sin_cos(radians: float) -> tuple[float, float]:
    terms = [(-1) ** (k // 2) * Fraction(radians) ** k / math.factorial(k) for k in range(60)]
    return float(sum(terms[1::2])), float(sum(terms[::2]))


def cosines_around(count: int) -> Any:
    """Return cos(2πk / count) for each k below `count`, which must be a multiple of 4."""
    angles = np.arange(count // 4) * (2 * math.pi / count)
    quarter = np.append(_polynomial(_COSINE, angles * angles), 0)
    half = np.concatenate([quarter[:-1], -quarter[:0:-1]])
    return np.concatenate([half, -half])


def exact_sum(values: Iterable[float]) -> float:
    """Return the correctly rounded sum, which does not depend on the order of the values."""
    return math.fsum(values)

"""exp, log, sine and cosine from basic arithmetic alone: the system's own differ in their last bits.

They are accurate to about 1e-15.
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
    doublings = np.rint(x / _LN2)
    return np.ldexp(_polynomial(_EXP, x - doublings * _LN2), doublings.astype(np.int32))


def log(x: Any) -> Any:
    mantissa, doublings = np.frexp(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    return 2 * ratio * _polynomial(_ATANH, ratio * ratio) + doublings * _LN2


def sin_cos(radians: float) -> tuple[float, float]:
    quarters = round(radians / (math.pi / 2))
    rest = radians - quarters * (math.pi / 2)
    sine, cosine = rest * _polynomial(_SINE, rest * rest), _polynomial(_COSINE, rest * rest)
    return ((sine, cosine), (cosine, -sine), (-sine, -cosine), (-cosine, sine))[quarters % 4]


def sin_cos_degrees(degrees: float) -> tuple[float, float]:
    # At multiples of 30° a streak's taps fall on ties, which the last bit decides.
    return (sin_cos if degrees % 30 else _exactly_rounded_sin_cos)(degrees * math.pi / 180)


@cache
def _exactly_rounded_sin_cos(radians: float) -> tuple[float, float]:
    terms = [(-1) ** (k // 2) * Fraction(radians) ** k / math.factorial(k) for k in range(60)]
    return float(sum(terms[1::2])), float(sum(terms[::2]))


def cosines_around(count: int) -> Any:
    """The cosines of `count` equal steps around the circle; `count` is a multiple of 4."""
    angles = np.arange(count // 4) * (2 * math.pi / count)
    quarter = np.append(_polynomial(_COSINE, angles * angles), 0)
    half = np.concatenate([quarter[:-1], -quarter[:0:-1]])
    return np.concatenate([half, -half])


def total(values: Iterable[float]) -> float:
    """The exactly rounded sum, whatever the order."""
    return math.fsum(values)

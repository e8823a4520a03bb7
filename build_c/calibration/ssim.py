"""The structural similarity of two images (Wang et al. 2004).

The value is that of scikit-image's `structural_similarity` with its defaults. That function would take most of a
calibration's time.
"""

import math

import numpy as np
from numpy import float64

from build_c.corruptions.jit import Bytes, Doubles, at, kernel

WINDOW = 7
_AREA = WINDOW * WINDOW
# SSIM's two constants, multiplied by what the sums below are not divided by.
_C1 = (0.01 * 255) ** 2 * _AREA * _AREA
_C2 = (0.03 * 255) ** 2 * _AREA * (_AREA - 1)


@kernel
def _add_row(first: Bytes, second: Bytes, sign: float, sums: Doubles) -> None:
    xs, ys, squares, products = sums[0], sums[1], sums[2], sums[3]
    for i in range(len(first)):
        x, y = float64(first[at(i)]), float64(second[at(i)])
        xs[at(i)] += sign * x
        ys[at(i)] += sign * y
        squares[at(i)] += sign * (x * x + y * y)
        products[at(i)] += sign * (x * y)


@kernel
def _ssim(first: Bytes, second: Bytes, channels: int, columns: Doubles, windows: Doubles, totals: Doubles) -> None:
    """Add the SSIM of every whole window to the total of its column.

    `columns` holds the sums of x, y, x² + y² and xy over the last 7 rows, and `windows` the same over 7 columns.
    """
    for row in range(len(first)):
        _add_row(first[row], second[row], float64(1), columns)
        if row < WINDOW - 1:
            continue
        for which in range(4):
            column, window = columns[which], windows[which]
            for i in range(len(totals)):
                total = 0.0
                for k in range(WINDOW):
                    total += column[at(i + k * channels)]
                window[at(i)] = total
        xs, ys, squares, products = windows[0], windows[1], windows[2], windows[3]
        for i in range(len(totals)):
            x, y = xs[at(i)], ys[at(i)]
            covariance, variances = _AREA * products[at(i)] - x * y, _AREA * squares[at(i)] - x * x - y * y
            totals[at(i)] += (2 * x * y + _C1) * (2 * covariance + _C2) / ((x * x + y * y + _C1) * (variances + _C2))
        _add_row(first[row - WINDOW + 1], second[row - WINDOW + 1], float64(-1), columns)


def ssim(first: Bytes, second: Bytes) -> float:
    """Return the mean SSIM over the channels of two images of one shape, with at least 7 pixels a side."""
    height, width, channels = np.atleast_3d(first).shape
    rows = [np.require(image, requirements=["C", "W"]).reshape(height, -1) for image in (first, second)]
    totals = np.zeros((width - WINDOW + 1) * channels)
    _ssim(rows[0], rows[1], channels, np.zeros((4, width * channels)), np.empty((4, len(totals))), totals)
    return math.fsum(totals) / (len(totals) * (len(first) - WINDOW + 1))

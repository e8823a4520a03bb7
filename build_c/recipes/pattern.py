"""The picture on which the self-check tries a recipe."""

import numpy as np
from numpy.typing import NDArray


def pattern(height: int, width: int) -> NDArray[np.uint8]:
    """Slopes, edges and fine detail."""
    row, column, channel = np.ogrid[:height, :width, :3]
    return np.asarray((row * (3 + channel) + column * column // 5 + row * column % 11 + 70 * channel) % 256, np.uint8)

"""The elastic transform."""

import operator

import numpy as np
from numpy import float32

from build_c.corruptions.buffers import to_bytes
from build_c.corruptions.filters import smooth_field
from build_c.corruptions.jit import Bytes, Floats, at, kernel
from build_c.corruptions.resampling import Affine, affine_positions, sample, sample_among_zeros
from build_c.corruptions.stream import Draws


def _jittered_affine(height: int, width: int, jitter: float, draws: Draws) -> Affine:
    """The map from three jittered points back to where they were."""
    x, y, reach = width // 2, height // 2, min(height, width) // 3
    points = x + reach, y + reach, x + reach, y - reach, x - reach, y - reach
    x0, y0, x1, y1, x2, y2 = map(operator.add, points, draws.numbers(-jitter, jitter, 6))
    area = (x0 - x1) * (y2 - y1) - (x2 - x1) * (y0 - y1)
    if not reach or abs(area) < 1e-6:  # the points of an image under 3 pixels across define no map
        return 1.0, 0.0, 0.0, 0.0, 1.0, 0.0
    # From the middle point, the first lay 2·reach below and the third 2·reach to the left.
    scale = 2 * reach / area
    a, b, d, e = scale * (y0 - y1), scale * (x1 - x0), scale * (y2 - y1), scale * (x1 - x2)
    return a, b, x + reach - a * x1 - b * y1, d, e, y - reach - d * x1 - e * y1


@kernel
def displace(field: Floats, alpha: float, axis: int, fold: bool, positions: Floats) -> None:
    """Each pixel's own column (`axis` 0) or row, moved by `alpha` times the field."""
    _, height, width = positions.shape
    size, gain = float32(height if axis else width), float32(alpha)
    period, per_period = size + size, float32(0.5) / size
    for r in range(height):
        outside = False
        for c in range(width):
            position = float32(np.int32(r if axis else c)) + gain * field[at(r * width + c)]
            positions[at(axis), at(r), at(c)] = position
            outside |= (position < float32(0)) | (position >= size)
        if outside and fold:
            line = positions[at(axis), at(r)]
            for c in range(width):
                reduced = line[at(c)] - period * np.floor(line[at(c)] * per_period)
                line[at(c)] = period - float32(1) - reduced if reduced >= size else reduced


def elastic_transform(
    image: Bytes, draws: Draws, nearest: bool, *, alpha: float, sigma: float, jitter: float, unit: int,
    as_mnist: bool = False,
) -> Bytes:  # fmt: skip
    """ImageNet-C reflects at the edges; MNIST-C reads zeros there."""
    height, width, _ = image.shape
    warp = affine_positions(_jittered_affine(height, width, jitter * unit, draws), height, width, snap=True)
    positions = np.empty_like(warp)
    for axis in range(2):
        field = smooth_field(draws.uniform((height, width, 1)), sigma * unit)
        displace(field.ravel(), float(alpha * unit), axis, not as_mnist, positions)
    if not as_mnist:
        return sample(image, warp, positions, nearest=nearest)
    result, (columns, lines) = sample(sample_among_zeros(image, warp), positions), positions
    result[(columns < 0) | (columns > width - 1) | (lines < 0) | (lines > height - 1)] = 0
    return to_bytes(result, nearest)

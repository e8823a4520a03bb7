"""The elastic transform."""

import numpy as np
from numpy import float32

from build_c.corruptions.filters import smooth_field
from build_c.corruptions.jit import Bytes, Floats, kernel, to_bytes
from build_c.corruptions.resampling import Affine, affine_positions, sample, sample_among_zeros
from build_c.corruptions.stream import Draws


def _jittered_affine(height: int, width: int, jitter: float, draws: Draws) -> Affine:
    """The map from three jittered points back to where they were."""
    x, y, reach = width // 2, height // 2, min(height, width) // 3
    points = (x + reach, y + reach), (x + reach, y - reach), (x - reach, y - reach)
    (x0, y0), (x1, y1), (x2, y2) = ([value + draws.number(-jitter, jitter) for value in point] for point in points)
    area = (x0 - x1) * (y2 - y1) - (x2 - x1) * (y0 - y1)
    if not reach or abs(area) < 1e-6:  # the points of an image under 3 pixels across define no map
        return 1.0, 0.0, 0.0, 0.0, 1.0, 0.0
    # From the middle point, the first lay 2·reach below and the third 2·reach to the left.
    scale = 2 * reach / area
    a, b, d, e = scale * (y0 - y1), scale * (x1 - x0), scale * (y2 - y1), scale * (x1 - x2)
    return a, b, x + reach - a * x1 - b * y1, d, e, y - reach - d * x1 - e * y1


@kernel
def _displace(
    field: Floats,
    alpha: float32,
    per_column: float32,
    per_row: float32,
    size: float32,
    fold: bool,
    out: Floats,
) -> None:
    period, per_period = size + size, float32(0.5) / size
    for r in range(len(out)):
        shifts, target, start = field[r], out[r], per_row * float32(r)
        for c in range(len(target)):
            position = (start + per_column * float32(np.int32(c))) + alpha * shifts[c]
            reduced = position - period * np.floor(position * per_period)
            folded = period - float32(1) - reduced if reduced >= size else reduced
            target[c] = folded if fold else position


def elastic_transform(
    image: Bytes, draws: Draws, nearest: bool, *, alpha: float, sigma: float, jitter: float, unit: int,
    as_mnist: bool = False,
) -> Bytes:  # fmt: skip
    """ImageNet-C reflects at the edges; MNIST-C reads zeros there."""
    height, width, _ = image.shape
    positions = affine_positions(_jittered_affine(height, width, jitter * unit, draws), height, width, snap=True)
    warped = sample_among_zeros(image, positions) if as_mnist else sample(image, positions)
    for axis, size in enumerate((width, height)):
        field = smooth_field(draws.uniform((height, width, 1)), sigma * unit)[..., 0]
        _displace(
            field,
            float32(alpha * unit),
            float32(1 - axis),
            float32(axis),
            float32(size),
            not as_mnist,
            positions[axis],
        )
    result = sample(warped, positions)
    if as_mnist:
        columns, lines = positions
        result[(columns < 0) | (columns > width - 1) | (lines < 0) | (lines > height - 1)] = 0
    return to_bytes(result, nearest)

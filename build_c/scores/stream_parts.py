"""How the results on a stream are cut into rows. `eval` and `score` must agree on this, so it never changes."""

import math
from itertools import pairwise

_MAX_PARTS = 250


def stream_parts(images: int, batch_size: int) -> list[range]:
    """Return the positions of each part's images. A part holds whole batches, and a short last batch is its own part.

    So the batches of a part have one size, and its accuracy is also the mean of its batches' accuracies.
    """
    whole_batches = images // batch_size
    size = batch_size * max(1, math.ceil(whole_batches / _MAX_PARTS))
    end_of_whole = whole_batches * batch_size
    edges = sorted({*range(0, end_of_whole, size), end_of_whole, images})
    return [range(start, stop) for start, stop in pairwise(edges)]

"""Every kernel at awkward sizes. Run with the JIT off, NumPy checks each index, which compiled kernels do not."""

import json
import sys

import numpy as np
import xxhash

import build_c
from build_c.corruptions import buffers
from tests.catalogue import entries

SHAPES = [(1, 1, 3), (2, 3, 1), (4, 16, 3), (4, 16, 1), (7, 21, 3), (33, 5, 3)]


def digests():
    found = {}
    for number, shape in enumerate(SHAPES):
        image = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
        for recipe in ("imagenet", "imagecorruptions", "mnist", "imagenet-c-bar", "cifar-c-bar"):
            for name, entry in entries(recipe).items():
                # Fog's map has 256 points a side at any of these sizes, but for imagecorruptions.
                if not entry.assets and (name != "fog" or recipe == "imagecorruptions" or number == 1):
                    out = build_c.corrupt(image, name, entry.severities[number % len(entry.severities)], recipe=recipe)
                    found[f"{shape} {recipe} {name}"] = xxhash.xxh32_hexdigest(out.tobytes())
    return found


if __name__ == "__main__":
    assert "build_c.corruptions.filters" not in sys.modules  # or it has the real `scratch` already
    buffers.scratch = lambda name, count: np.full(count, np.nan, np.float32)  # with nothing to spare
    from build_c.corruptions import imagecorruptions

    imagecorruptions._MAX_CACHED = 0  # enlarging a whole photograph would take a minute, so enlarge only the window
    print(json.dumps(digests()))

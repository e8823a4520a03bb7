"""The published generators' measured outputs, and the random numbers they were made with."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

GOLDENS = Path(__file__).parent / "goldens"


@cache
def golden(recipe):
    with np.load(GOLDENS / f"{recipe}.npz") as arrays:
        return dict(arrays)


def skip_without_matrix(name):
    if name == "pessimal_noise" and not os.environ.get("BUILD_C_NOISE_MATRIX"):
        pytest.skip("set BUILD_C_NOISE_MATRIX to a copy of MNIST-C's pessimal_noise_matrix")


def with_normal_noise(image, normal, fixed, proportional, rounded):
    """What `Rng.add_normal` computes. A test holds the project's own to it."""
    levels = image + (np.float32(fixed) + np.float32(proportional) * image) * normal
    return (np.rint(levels) if rounded else levels).clip(0, 255).astype(np.uint8)


class PublishedRng:
    """NumPy's frozen legacy stream, in the shape of the project's own."""

    def __init__(self, seed):
        self.state = np.random.RandomState(seed)

    def reseeded(self):
        return PublishedRng(self.state.randint(0, 2**32))

    def number(self, low, high):
        return self.state.uniform(low, high)

    def numbers(self, low, high, count):
        return self.state.uniform(low, high, count).tolist()

    def integer(self, low, high):
        return int(self.state.randint(low, high))

    def integers(self, low, high, shape):
        return self.state.randint(low, high, shape).astype(np.int16)

    def uniform(self, shape):
        return self.state.uniform(-1, 1, shape).astype(np.float32)

    def uniform_in_parts(self, count):
        values = self.uniform(count)
        return lambda start, stop: values[start:stop]

    def normal(self, shape, rows=None):
        return self.state.normal(size=shape).astype(np.float32)

    def add_normal(self, image, fixed, proportional, rounded):
        return with_normal_noise(image, self.normal(image.shape), fixed, proportional, rounded)

    def swaps(self, reach, shape):
        pairs = [
            (0, 0) if self.state.randint(2) else self.state.randint(-reach, reach, 2) for _ in range(np.prod(shape))
        ]
        return np.array(pairs, np.int16).reshape(*shape, 2)

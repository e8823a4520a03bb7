"""Every parameter value within the bounds is safe. To try more cases: `python -m tests.recipes.test_bounds COUNT`."""

import itertools
import random
import sys
import time
import tracemalloc
import warnings

import numpy as np
import pytest

from build_c.corruptions.stream import Stream
from build_c.recipes.corruptor import bind_kernel
from build_c.recipes.parameters import Choice
from build_c.recipes.recipe_files import apply_parameters
from build_c.recipes.registry import BUILT_IN
from build_c.variants import Variant

STILLS = [recipe for recipe in BUILT_IN if recipe.makes_stills]
SHAPES = (1, 1), (1, 67), (67, 1), (2, 3), (3, 130), (17, 9), (28, 28), (65, 47)
MOST_BYTES = 300_000_000

# Recipes that differ only in their parameters share a kernel and its all_bounds.
KERNELS = {
    (each.kernel, repr(each.fixed), repr([*map(each.bounds, each.parameter_values)])): (recipe, each)
    for recipe in reversed(STILLS)
    for each in recipe.corruptions
    if each.parameter_values and isinstance(each.kernel, str)  # the others wrap one of these
}.values()


def ends(bounds):
    return bounds.choices if isinstance(bounds, Choice) else (bounds.low, bounds.high)


def some_value(bounds, chance):
    """An end, or a value near one or anywhere between."""
    if isinstance(bounds, Choice) or chance.random() < 0.5:
        return chance.choice(ends(bounds))
    fraction = chance.choice([chance.random(), 10 ** chance.uniform(-3, 0), 10 ** chance.uniform(-14, 0)])
    value = bounds.low + (bounds.high - bounds.low) * fraction
    return value if bounds.convert(value) is not None else round(value)


def try_case(recipe, corruption, parameters, shape, chance):
    recipe, shape = apply_parameters(recipe, {corruption.name: parameters}), (*shape, chance.choice((1, 3)))
    low, high = chance.choice([(0, 256), (0, 256), (0, 1), (255, 256)])
    image = np.random.default_rng(chance.getrandbits(32)).integers(low, high, shape, np.uint8)
    assets = {asset.option: asset.stand_in() for asset in corruption.assets}
    apply, key, before = (
        bind_kernel(recipe, Variant(corruption.name, 1), assets),
        str(chance.random()),
        image.copy(),
    )
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = apply(image, Stream(0, "", 1, key))
        apply(~image, Stream(1, "", 1, key))  # leaves other values in memory that is used again
        again = apply(image, Stream(0, "", 1, key))
    case = recipe.name, corruption.name, parameters, shape
    assert (result.shape, result.dtype) == (shape, np.uint8), case
    assert np.array_equal(result, again), case
    assert np.array_equal(image, before), case


@pytest.mark.parametrize("recipe", STILLS, ids=lambda recipe: recipe.name)
def test_the_bounds_allow_the_published_values(recipe):
    assert apply_parameters(recipe, {each.name: dict(each.parameter_values) for each in recipe.corruptions}) is recipe


@pytest.mark.parametrize(("recipe", "corruption"), KERNELS, ids=lambda each: each.name)
def test_at_the_bounds_and_on_odd_sizes(recipe, corruption):
    chance, all_bounds = random.Random(0), {name: corruption.bounds(name) for name in corruption.parameter_values}
    cases = [{name: ends(bounds)[end] for name, bounds in all_bounds.items()} for end in (0, -1)]
    cases += [{name: some_value(bounds, chance) for name, bounds in all_bounds.items()} for _ in range(4)]
    for parameters in cases:
        try_case(recipe, corruption, parameters, chance.choice(SHAPES), chance)


def fuzz(count):
    """Every corner of the bounds at every shape, then `count` random cases, for each kernel."""
    for recipe, corruption in KERNELS:
        chance, all_bounds = (
            random.Random(count),
            {name: corruption.bounds(name) for name in corruption.parameter_values},
        )
        corners = [
            dict(zip(all_bounds, each, strict=True)) for each in itertools.product(*map(ends, all_bounds.values()))
        ]
        cases = list(itertools.product(corners, SHAPES))
        for _ in range(count):
            shape = chance.choice([chance.choice(SHAPES), (chance.randint(1, 150), chance.randint(1, 150))])
            cases.append(({name: some_value(bounds, chance) for name, bounds in all_bounds.items()}, shape))
        for _ in range(4):  # compiles
            try_case(recipe, corruption, {}, (28, 28), chance)
        slowest = 0
        tracemalloc.start()
        for parameters, shape in cases:
            start = time.process_time()
            try_case(recipe, corruption, parameters, shape, chance)
            slowest = max(slowest, (time.process_time() - start) / 3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{recipe.name} {corruption.name}: {len(cases)} cases, at most {slowest:.3f} s and {peak / 1e6:.0f} MB")
        assert peak < MOST_BYTES


if __name__ == "__main__":
    fuzz(int(sys.argv[1]))

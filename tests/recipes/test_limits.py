"""Every admitted strength is safe. As a script, this tries as many cases as one likes: `python -m` it with a count."""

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
from build_c.recipes.registry import RECIPES
from build_c.variants import Variant

STILLS = [recipe for recipe in RECIPES if not recipe.frames]
SHAPES = (1, 1), (1, 67), (67, 1), (2, 3), (3, 130), (17, 9), (28, 28), (65, 47)
MOST_BYTES = 300_000_000

# Recipes that differ only in their strengths share a kernel and its limits.
KERNELS = {
    (each.kernel, repr(each.fixed), repr([*map(each.bounds, each.parameter_values)])): (recipe, each)
    for recipe in reversed(STILLS)
    for each in recipe.corruptions
    if each.parameter_values and isinstance(each.kernel, str)  # the others wrap one of these
}.values()


def ends(limit):
    return limit.choices if isinstance(limit, Choice) else (limit.low, limit.high)


def some_value(limit, chance):
    """An end, or a value near one or anywhere between."""
    if isinstance(limit, Choice) or chance.random() < 0.5:
        return chance.choice(ends(limit))
    share = chance.choice([chance.random(), 10 ** chance.uniform(-3, 0), 10 ** chance.uniform(-14, 0)])
    value = limit.low + (limit.high - limit.low) * share
    return value if limit.convert(value) is not None else round(value)


def try_case(recipe, corruption, strengths, shape, chance):
    recipe, shape = apply_parameters(recipe, {corruption.name: strengths}), (*shape, chance.choice((1, 3)))
    low, high = chance.choice([(0, 256), (0, 256), (0, 1), (255, 256)])
    image = np.random.default_rng(chance.getrandbits(32)).integers(low, high, shape, np.uint8)
    outside = {file.option: file.stand_in() for file in corruption.assets}
    apply, key, before = (
        bind_kernel(recipe, Variant(corruption.name, 1), outside),
        str(chance.random()),
        image.copy(),
    )
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = apply(image, Stream(0, "", 1, key))
        apply(~image, Stream(1, "", 1, key))  # leaves other values in memory that is used again
        again = apply(image, Stream(0, "", 1, key))
    case = recipe.name, corruption.name, strengths, shape
    assert (result.shape, result.dtype) == (shape, np.uint8), case
    assert np.array_equal(result, again), case
    assert np.array_equal(image, before), case


@pytest.mark.parametrize("recipe", STILLS, ids=lambda recipe: recipe.name)
def test_every_strength_has_a_limit_that_admits_the_published_values(recipe):
    assert apply_parameters(recipe, {each.name: dict(each.parameter_values) for each in recipe.corruptions}) is recipe


@pytest.mark.parametrize(("recipe", "corruption"), KERNELS, ids=lambda each: each.name)
def test_at_the_limits_and_on_odd_sizes(recipe, corruption):
    chance, limits = random.Random(0), {name: corruption.bounds(name) for name in corruption.parameter_values}
    cases = [{name: ends(limit)[end] for name, limit in limits.items()} for end in (0, -1)]
    cases += [{name: some_value(limit, chance) for name, limit in limits.items()} for _ in range(4)]
    for strengths in cases:
        try_case(recipe, corruption, strengths, chance.choice(SHAPES), chance)


def fuzz(count):
    """Every corner of the limits at every shape, then `count` random cases, for each kernel."""
    for recipe, corruption in KERNELS:
        chance, limits = random.Random(count), {name: corruption.bounds(name) for name in corruption.parameter_values}
        corners = [dict(zip(limits, each, strict=True)) for each in itertools.product(*map(ends, limits.values()))]
        cases = list(itertools.product(corners, SHAPES))
        for _ in range(count):
            shape = chance.choice([chance.choice(SHAPES), (chance.randint(1, 150), chance.randint(1, 150))])
            cases.append(({name: some_value(limit, chance) for name, limit in limits.items()}, shape))
        for _ in range(4):  # compiles
            try_case(recipe, corruption, {}, (28, 28), chance)
        slowest = 0
        tracemalloc.start()
        for strengths, shape in cases:
            start = time.process_time()
            try_case(recipe, corruption, strengths, shape, chance)
            slowest = max(slowest, (time.process_time() - start) / 3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{recipe.name} {corruption.name}: {len(cases)} cases, at most {slowest:.3f} s and {peak / 1e6:.0f} MB")
        assert peak < MOST_BYTES


if __name__ == "__main__":
    fuzz(int(sys.argv[1]))

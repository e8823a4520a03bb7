"""Noise has the right distribution, tails included, and nothing in it is correlated."""

import numpy as np
import pytest
from scipy import stats

import build_c
from build_c.corruptions.stream import Stream
from tests.catalogue import entries
from tests.corruptions.published import with_normal_noise

NOISES = ["gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"]
GREY = np.full((300, 400, 3), 128, np.uint8)


def assert_counts_fit(counts, probabilities):
    expected = np.asarray(probabilities) * np.sum(counts)
    assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + 2), (counts, expected)


def assert_uncorrelated(first, second):
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 4.5 / np.sqrt(first.size)


def test_normal_draws_keep_their_tails():
    bounds = np.array([-np.inf, *np.arange(-5, 5.1, 0.25), np.inf])
    counts = sum(np.histogram(Stream(0, "", 1, str(i)).normal((1_000_000,)), bounds)[0] for i in range(40))
    assert_counts_fit(counts, np.diff(stats.norm.cdf(bounds)))
    assert counts[0] > 0 < counts[-1]


@pytest.mark.parametrize("shape", [(1, 1, 1), (64, 64, 3), (97, 61, 3)], ids=str)
@pytest.mark.parametrize("rounded", [False, True])
def test_adding_noise_is_drawing_it_and_then_adding(shape, rounded):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    at_once, in_steps = Stream(0, "", 1, ""), Stream(0, "", 1, "")
    expected = with_normal_noise(image, in_steps.normal(image.size).reshape(shape), 9.5, 0.2, rounded)
    assert np.array_equal(at_once.add_normal(image, 9.5, 0.2, rounded), expected)
    assert at_once.number(0, 1) == in_steps.number(0, 1)


@pytest.mark.parametrize(("recipe", "severity"), [("imagenet", 1), ("imagenet", 5), ("cifar", 1), ("mnist", 3)])
@pytest.mark.parametrize("level", [0, 3, 128, 255])
def test_shot_noise_is_poisson(recipe, severity, level):
    photons = entries(recipe)["shot_noise"].arguments(severity)["photons"]
    out = build_c.corrupt(np.full((1000, 1000), level, np.uint8), "shot_noise", severity, recipe=recipe)
    counts = np.arange(2 * photons + 50)
    levels = np.minimum(counts / photons, 1) * 255
    levels = (np.rint(levels) if recipe == "mnist" else levels).astype(int)
    probabilities = np.bincount(levels, stats.poisson.pmf(counts, level / 255 * photons), 256)
    assert_counts_fit(np.bincount(out.ravel(), minlength=256), probabilities)


def test_impulses_are_black_or_white_alike():
    counts = np.bincount(build_c.corrupt(GREY, "impulse_noise", 5).ravel())
    assert_counts_fit(counts[[0, 128, 255]], [0.135, 0.73, 0.135])


@pytest.mark.parametrize("name", NOISES)
def test_noise_is_uncorrelated(name):
    noise = build_c.corrupt(GREY, name, 2, key="1")
    for step in (1, 2, 4, 64):
        assert_uncorrelated(noise[step:], noise[:-step])
        assert_uncorrelated(noise[:, step:], noise[:, :-step])
    for channel in range(3):
        assert_uncorrelated(noise[..., channel], noise[..., channel - 1])
    others = [
        build_c.corrupt(GREY, name, 2, key="2"),
        build_c.corrupt(GREY, name, 3, key="1"),
        build_c.corrupt(GREY, name, 2, key="1", seed=1),
        build_c.corrupt(GREY, NOISES[NOISES.index(name) - 1], 2, key="1"),
    ]
    for other in others:
        assert_uncorrelated(noise, other)
        assert_uncorrelated(np.abs(noise - 128.0), np.abs(other - 128.0))


def test_the_first_draw_of_consecutive_keys_is_uniform():
    angles = np.array([Stream(0, "motion_blur", 1, f"{key:05}").number(-45, 45) for key in range(20_000)])
    assert_counts_fit(np.histogram(angles, 30, (-45, 45))[0], np.full(30, 1 / 30))
    assert_uncorrelated(angles[1:], angles[:-1])

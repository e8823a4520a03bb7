"""A model that is not frozen stops the run early, and a random one does not."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from build_c import evaluate
from tests.evaluation.painted import nearest, paint

CLEAN = [4, 5, 1, 2]


@pytest.fixture
def dataset():
    return paint("inc", CLEAN * 2, {"clean/0": CLEAN * 2, "fog/1": [200] * 8}, shard_size=4)


def centring():
    return lambda batch: nearest(batch) - nearest(batch).mean(axis=0)


def with_a_running_mean():
    mean = np.zeros(10)

    def model(batch):
        mean[:] += 0.01 * (nearest(batch).mean(axis=0) - mean)
        return nearest(batch) - mean

    return model


def centring_with_noise():
    random = np.random.default_rng(0)
    return lambda batch: centring()(batch) + random.normal(0, 0.01, (len(batch), 10))


@pytest.mark.parametrize(
    ("make", "cause"), [(centring, "its batch"), (centring_with_noise, "its batch"), (with_a_running_mean, "before")]
)
def test_a_model_that_depends_on_other_images_stops_on_the_clean_ones(dataset, make, cause):
    def model(batch, inner=make()):  # noqa: B008
        assert batch.max() < 200
        return inner(batch)

    with pytest.raises(ValueError, match=f"{cause}.*protocol.*skip_checks"):
        evaluate(model, dataset, out="results.csv")
    assert list(Path().iterdir()) == [dataset]
    skipped, found = evaluate(make(), dataset, skip_checks=True)["doubts"]
    assert "--skip-checks" in skipped
    assert cause in found


def test_a_model_that_begins_to_adapt_late_stops_at_the_end_and_its_values_are_marked(dataset):
    calls = itertools.count(-4)
    with pytest.raises(ValueError, match="before"):
        evaluate(lambda batch: nearest(batch) + np.arange(10) * max(0, next(calls)), dataset, out="results.csv")
    assert "--protocol" in Path("results.csv").read_text()


@pytest.mark.parametrize(("batch_size", "seed"), [(1, None), (2, None), (4, None), (4, 7)])
def test_a_random_model_goes_on(dataset, batch_size, seed):
    def model(batch, random=np.random.default_rng(0)):  # noqa: B008
        return np.random.default_rng(seed or random).random((len(batch), 10))

    (warning,) = evaluate(model, dataset, batch_size=batch_size)["doubts"]
    assert "random" in warning


def test_a_model_may_write_into_its_batch(dataset):
    assert not evaluate(lambda batch: nearest(np.add(batch, 1, out=batch) - 1), dataset)["doubts"]

"""The checks for a classifier that numbers its classes differently from the dataset."""

from pathlib import Path

import numpy as np
import pytest

from build_c import evaluate
from build_c.evaluation.tasks.class_names import numbering_problem
from tests.evaluation.painted import nearest, paint, register_named_kind

PETS = ["cat", "dog", "sea_lion"]


def warning(true, predicted):
    pairs = list(zip(true.tolist(), predicted.tolist(), strict=True))
    return numbering_problem(pairs, "", likely_fix=[(true, predicted + 1) for true, predicted in pairs if true])


def right_for(fraction, true, classes, random):
    return np.where(random.random(len(true)) < fraction, true, random.integers(classes, size=len(true)))


@pytest.mark.parametrize(("classes", "images"), [(2, 16), (2, 300), (3, 30), (10, 100), (12, 24), (1000, 300)])
def test_random_weak_and_biased_models_pass(classes, images):
    for seed in range(200):
        random = np.random.default_rng(seed)
        even = random.integers(classes, size=images)
        skewed, favourites = (random.choice(classes, images, p=random.dirichlet([0.3] * classes)) for _ in range(2))
        assert not warning(even, random.integers(classes, size=images))
        assert not warning(skewed, favourites)
        assert not warning(skewed, right_for(random.random(), skewed, classes, random))


def test_untrained_weights_pass_although_they_group_similar_images():
    for seed in range(50):
        random = np.random.default_rng(seed)
        true = random.integers(10, size=300)
        features = random.normal(size=(10, 50))[true] + 1.5 * random.normal(size=(300, 50))
        assert not warning(true, (features @ random.normal(size=(50, 10))).argmax(axis=1))


@pytest.mark.parametrize(
    ("classes", "images", "accuracy", "renumber"),
    [
        (1000, 60, 0.7, lambda each: each + 2),
        (1000, 5000, 0.3, lambda each: each * 7 % 1000),
        (10, 100, 0.8, lambda each: 9 - each),
        (10, 300, 0.6, lambda each: 9 - each),
        (10, 300, 0.9, lambda each: np.where(each < 2, 1 - each, each)),
        (2, 30, 0.95, lambda each: 1 - each),
    ],
)
def test_another_numbering_is_noticed(classes, images, accuracy, renumber):
    random = np.random.default_rng(0)
    true = random.integers(classes, size=images)
    assert warning(true, renumber(right_for(accuracy, true, classes, random)))


def test_shifted_classes_stop_on_the_first_clean_images_unless_the_checks_are_skipped():
    labels, seen = [*range(9)] * 10, []
    dataset = paint("inc", labels, {"clean/0": [label + 1 for label in labels], "fog/1": [200] * 90}, shard_size=90)
    options = {"model": lambda batch: seen.append(batch) or nearest(batch), "dataset": dataset, "out": "results.csv"}
    with pytest.raises(ValueError, match=r"1 were 0.*skip_checks"):
        evaluate(**options, batch_size=9)
    assert sum(map(len, seen)) < 90
    assert list(Path().iterdir()) == [dataset]
    first, again = (evaluate(**options, skip_checks=True) for _ in range(2))
    assert first["clean_error"] == 100
    assert "1 were 0" in first["doubts"][1]
    assert again == first
    with pytest.raises(ValueError, match="1 were 0"):
        evaluate(**options)


def test_a_model_trained_on_folders_in_text_order_is_stopped():
    dataset = paint("inc", [*range(12)], {"clean/0": [*range(12)]}, classes=tuple(map(str, range(12))), shard_size=12)

    def score(order):
        return evaluate(lambda batch: np.eye(12)[batch[:, 0, 0, 0]][:, order], dataset)

    with pytest.raises(ValueError, match=r"classnames\.txt"):
        score(sorted(range(12), key=str))
    right = score(list(range(12)))
    assert (right["clean_error"], right["doubts"]) == (0, [])


def warnings_for(class_names, classes, monkeypatch):
    register_named_kind(monkeypatch, class_names, lambda batch: np.eye(len(classes))[[0] * len(batch)])
    return evaluate("named", paint("pets", [0], {"clean/0": [0]}, classes=tuple(classes)))["doubts"]


@pytest.mark.parametrize(
    ("class_names", "classes"),
    [
        ("Cat|dog, hound|sea lion", PETS),
        ("LABEL_0|LABEL_1|LABEL_2", PETS),
        ("tench|goldfish, Carassius auratus", ["n01440764", "n01443537"]),
    ],
)
def test_class_names_that_fit_pass(class_names, classes, monkeypatch):
    assert not warnings_for(class_names, classes, monkeypatch)


def test_one_different_class_name_gets_a_warning(monkeypatch):
    assert "'seal'" in warnings_for("cat|dog|seal", PETS, monkeypatch)[0]


@pytest.mark.parametrize(
    ("class_names", "classes", "named"),
    [
        ("dog|cat|sea lion", PETS, "'cat'"),
        ("ant|bee|fly", PETS, "'ant'"),
        ("1|10|2", ["1", "2", "10"], "'2'"),
        ("goldfish, Carassius auratus|tench", ["n01440764", "n01443537"], "'n01440764'"),
    ],
)
def test_other_classes_or_another_order_are_refused(class_names, classes, named, monkeypatch):
    with pytest.raises(ValueError, match=named):
        warnings_for(class_names, classes, monkeypatch)

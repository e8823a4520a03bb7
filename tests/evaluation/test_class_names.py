"""A model's class names against a dataset's."""

import pytest

from build_c.errors import UsageError
from build_c.evaluation.models.class_names import category_ids, check_class_order
from build_c.evaluation.models.model import Model

CLASSES = ["cat", "dog", "sea_lion"]


def named(names):
    return Model("net", "", print, class_names=dict(enumerate(names.split("|"))))


def check(names, classes=CLASSES):
    return check_class_order(named(names), names.split("|"), classes, "pets")


@pytest.mark.parametrize(
    ("names", "doubt"),
    [("Cat|dog, hound|sea lion", ""), ("LABEL_0|LABEL_1|LABEL_2", ""), ("cat|dog|seal", "'seal' for 'sea_lion'")],
)
def test_names_that_fit_pass_and_a_doubt_is_named(names, doubt):
    doubts = check(names)
    assert doubt in doubts[0] if doubt else not doubts


def test_numbers_are_names_where_they_are_the_datasets():
    with pytest.raises(UsageError, match="another order"):
        check("1|10|2", ["1", "2", "10"])


def test_wordnet_ids_are_compared_with_a_models_words():
    assert not check("tench|goldfish, Carassius auratus", ["n01440764", "n01443537"])
    with pytest.raises(UsageError, match="'n01440764' is class 0 of the dataset and class 1 of the model"):
        check("goldfish, Carassius auratus|tench", ["n01440764", "n01443537"])


@pytest.mark.parametrize(("names", "message"), [("dog|cat|sea lion", "another order"), ("ant|bee|fly", "names none")])
def test_other_classes_are_refused(names, message):
    with pytest.raises(UsageError, match=message):
        check(names)


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        ("N/A|person|hat|motorcycle|car", {1: 1, 3: 3, 4: 4}),
        ("person|motorbike|car", {0: 1, 1: 3, 2: 4}),
        ("car|motorcycle|person", {0: 4, 1: 3, 2: 1}),
        ("LABEL_0|LABEL_1|LABEL_2", {0: 1, 1: 3, 2: 4}),
        ("car|hat", {0: 4}),
    ],
)
def test_a_detectors_labels_find_their_categories(names, ids):
    assert category_ids(named(names), {1: "person", 3: "motorcycle", 4: "car"})[0] == ids

"""The check for a model that numbers its classes otherwise, and the labels that once meant something else to it."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from build_c.api.evaluating import evaluate
from build_c.evaluation.evaluators.numbering import numbering_doubt
from tests.evaluation.painted import nearest, paint

pytestmark = pytest.mark.usefixtures("cli")
CLEAN = {"corruptions": "clean", "workers": 1, "format": "png"}


def doubt(true, predicted):
    votes = list(zip(true.tolist(), predicted.tolist(), strict=True))
    return numbering_doubt(votes, "", suspect=[(true, predicted + 1) for true, predicted in votes if true])


def right_for(share, true, classes, random):
    return np.where(random.random(len(true)) < share, true, random.integers(classes, size=len(true)))


@pytest.mark.parametrize(("classes", "images"), [(2, 16), (2, 300), (3, 30), (10, 100), (12, 24), (1000, 300)])
def test_random_weak_and_biased_models_raise_no_doubt(classes, images):
    for seed in range(200):
        random = np.random.default_rng(seed)
        even = random.integers(classes, size=images)
        skewed, favourites = (random.choice(classes, images, p=random.dirichlet([0.3] * classes)) for _ in range(2))
        assert not doubt(even, random.integers(classes, size=images))
        assert not doubt(skewed, favourites)
        assert not doubt(skewed, right_for(random.random(), skewed, classes, random))


@pytest.mark.parametrize(
    ("classes", "images", "accuracy", "renumber"),
    [
        (1000, 60, 0.7, lambda each: each + 2),
        (1000, 5000, 0.3, lambda each: each * 7 % 1000),
        (10, 100, 0.6, lambda each: 9 - each),
        (10, 300, 0.9, lambda each: np.where(each < 2, 1 - each, each)),
        (2, 30, 0.95, lambda each: 1 - each),
    ],
)
def test_another_numbering_is_noticed(classes, images, accuracy, renumber):
    random = np.random.default_rng(0)
    true = random.integers(classes, size=images)
    assert doubt(true, renumber(right_for(accuracy, true, classes, random)))


def test_a_model_trained_on_folders_in_text_order_keeps_its_score_and_says_why():
    for label in range(12):
        Path(f"images/{label}").mkdir(parents=True)
        Image.new("RGB", (32, 32), (label,) * 3).save(f"images/{label}/a.png")

    def score(order):
        return evaluate(lambda batch: np.eye(12)[batch[:, 0, 0, 0]][:, order], suite="folder", source="images", **CLEAN)

    wrong, right = score(sorted(range(12), key=str)), score(list(range(12)))
    assert wrong["clean_error"] == pytest.approx(100 * 10 / 12)
    assert "agree with 17% of the labels, but would with 100%" in wrong["doubts"][0]
    assert (right["clean_error"], right["doubts"]) == (0, [])
    Path("images/classnames.txt").write_text("\n".join(sorted(map(str, range(12)))))
    assert score(sorted(range(12), key=str))["clean_error"] == 0


def test_the_doubt_stays_when_a_finished_run_is_repeated():
    dataset = paint("inc", [*range(9)] * 3, {"clean/0": [*range(1, 10)] * 3}, shard_size=27)
    first, again = (evaluate(nearest, dataset, out="results.csv")["doubts"] for _ in range(2))
    assert "if its class 1 were 0, 2 were 1" in first[0]
    assert again == first


def test_a_detector_that_counts_its_categories_from_another_start_is_noticed():
    Path("images").mkdir()
    images = [{"id": index, "file_name": f"{index}.png", "width": 32, "height": 32} for index in range(6)]
    for image in images:
        Image.new("RGB", (32, 32)).save(f"images/{image['file_name']}")
    boxes = {1: [0, 0, 8, 8], 2: [8, 8, 8, 8], 3: [16, 16, 8, 8]}
    objects = [
        {"image_id": index, "category_id": number, "bbox": boxes[number]} for index in range(6) for number in boxes
    ]
    content = {
        "images": images,
        "annotations": [each | {"id": index} for index, each in enumerate(objects, 1)],
        "categories": [{"id": number, "name": f"kind {number}"} for number in range(1, 5)],
    }
    Path("instances.json").write_text(json.dumps(content))

    def score(labels):
        found = {"boxes": [[x, y, x + 8, y + 8] for x, y, _, _ in boxes.values()], "scores": [1] * 3, "labels": labels}
        options = {"suite": "coco", "source": "images", "annotations": "instances.json"} | CLEAN
        return evaluate(lambda batch: [found] * len(batch), **options)

    right, shifted = score([1, 2, 3]), score([2, 3, 4])
    assert (right["p"], right["doubts"]) == (pytest.approx(100), [])
    assert shifted["p"] == 0
    assert "The category ids" in shifted["doubts"][0]

"""Detectors, and their AP."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from build_c import BuildCError, evaluate
from tests.evaluation.painted import paint, register_named_kind
from tests.support import photo

COCO_SUITE = {
    "suite": "coco",
    "source": "images",
    "annotations": "instances.json",
    "corruptions": "clean",
    "workers": 1,
}
WIDTHS = (40, 41, 42, 43)  # an image's width tells a model which one it is, and is its id


@pytest.fixture
def boxes():
    """Per image, boxes as x, y, width and height, with their categories."""
    random, found = np.random.default_rng(0), {}
    Path("images").mkdir()
    for width in WIDTHS:
        Image.fromarray(photo(32, width, width)).save(f"images/{width}.png")
        found[width] = random.uniform(5, 15, (width % 4 * 3, 4)), random.choice([1, 7], width % 4 * 3)
    objects = [
        {"image_id": width, "bbox": box.tolist(), "category_id": int(category), "area": 50}
        for width in WIDTHS
        for box, category in zip(*found[width], strict=True)
    ]
    content = {
        "images": [{"id": width, "file_name": f"{width}.png", "width": width, "height": 32} for width in WIDTHS],
        "annotations": [each | {"id": n, "iscrowd": int(n == 3)} for n, each in enumerate(objects, 1)],
        "categories": [{"id": 1, "name": "cat"}, {"id": 7, "name": "dog"}],
    }
    Path("instances.json").write_text(json.dumps(content))
    return found


def test_ap_is_that_of_pycocotools_on_the_annotation_file(boxes):
    random, results = np.random.default_rng(1), []
    for width in WIDTHS:
        for box, category in [*zip(*boxes[width], strict=True), ([1, 1, 9, 9], 7)]:
            moved, score = (box + random.uniform(-1, 1, 4)).tolist(), random.choice([0.3, 0.6, 0.9])
            results.append({"image_id": width, "category_id": int(category), "bbox": moved, "score": score})

    def detector(batch, weight=1):
        assert np.array_equal(batch[0], photo(32, batch.shape[2], batch.shape[2]))  # lossless, at its own size
        own = [each for each in results if each["image_id"] == batch.shape[2]]
        corners = [[x, y, x + width, y + height] for x, y, width, height in (each["bbox"] for each in own)]
        scores = [each["score"] * weight for each in own]
        return [{"boxes": corners, "scores": scores, "labels": [each["category_id"] for each in own]}]

    score = evaluate(detector, out="results.csv", **COCO_SUITE)
    truth = COCO("instances.json")
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    assert 0.1 < oracle.stats[0] < 0.9
    assert score["p"] == pytest.approx(100 * oracle.stats[0])
    assert evaluate(detector, out="results.csv", **COCO_SUITE) == score
    with pytest.raises(ValueError, match="clean/0"):
        evaluate(lambda batch: detector(batch, 0.5), name="detector", out="results.csv", **COCO_SUITE)


@pytest.mark.torch
def test_a_transformers_detector_runs_with_its_own_processor(boxes):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.YolosConfig(image_size=[32, 48], num_detection_tokens=3, id2label={0: "dog"}, **sizes)
    network = transformers.YolosForObjectDetection(config).eval()
    processor = transformers.YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96})
    network.save_pretrained("net"), processor.save_pretrained("net")
    content = json.loads(Path("instances.json").read_text())
    content["categories"].insert(0, {"id": 0, "name": "dog"})  # a root without objects, named as its child
    Path("instances.json").write_text(json.dumps(content))
    evaluate("net", out="results.csv", **COCO_SUITE)
    outputs = network(**processor(Image.open("images/40.png"), return_tensors="pt"))
    expected = processor.post_process_object_detection(outputs, 0, [(32, 40)])[0]
    best = next(row for row in pq.read_table("results.predictions").to_pylist() if row["key"] == "40")["detections"][0]
    left, top, right, bottom = expected["boxes"][expected["scores"].argmax()].tolist()
    assert (best["category_id"], best["bbox"]) == (7, pytest.approx([left, top, right - left, bottom - top]))
    with pytest.raises(ValueError, match="yolos"):
        evaluate("net", paint("inc", [0], {"clean/0": [0]}))


def score(model, ids=(1, 2, 3), names=("person", "motorcycle", "car", "bus"), **options):
    """Score a model on six images, each with one object of the categories `ids`. The categories count from 1."""
    objects = [{"category_id": id, "bbox": [8 * place, 8 * place, 8, 8]} for place, id in enumerate(ids)]
    extras = [{"image": {"id": number}, "annotations": objects} for number in range(6)]
    categories = {id: name for id, name in enumerate(names, 1) if name}
    dataset = paint(
        "boxes",
        None,
        {"clean/0": [0] * 6},
        extras=extras,
        categories=categories,
        suite="coco",
        recipe="imagecorruptions",
    )
    return evaluate(model, dataset, **options)


def finding(labels, boxes=([0, 0, 8, 8], [8, 8, 16, 16], [16, 16, 24, 24])):
    return lambda batch: [{"boxes": boxes[: len(labels)], "scores": [1] * len(labels), "labels": labels}] * len(batch)


def test_a_detector_that_finds_nothing_has_no_ap():
    assert score(finding([]))["p"] == 0


@pytest.mark.parametrize(
    ("box", "label", "named"),
    [
        ([9, 9, 4, 4], 1, "x1, y1, x2, y2"),
        ([0, 0, 0.5, 0.5], 1, "in pixels"),
        ([1, 1, 9, 9], 0, "label 0"),
        ([1, 1, 9, 9], "cat", "str"),
        ([1, 1, 9, 9, 0.5], 1, r"\(1, 5\)"),
    ],
)
def test_boxes_in_another_convention_are_refused(box, label, named):
    with pytest.raises(BuildCError, match=named):
        score(finding([label], [box]))


def test_a_detector_that_counts_its_categories_from_another_start_is_stopped():
    right = score(finding([1, 2, 3]))
    assert (right["p"], right["doubts"]) == (pytest.approx(100), [])
    with pytest.raises(ValueError, match="category ids"):
        score(finding([2, 3, 4]))
    with pytest.raises(ValueError, match=r"label 0.*skip_checks"):
        score(finding([0, 1, 2]))
    assert score(finding([0, 1, 2]), skip_checks=True)["p"] == 0


@pytest.mark.parametrize("ids", [(5,), (1, 4, 6)])
def test_a_detector_that_numbers_its_categories_by_position_is_stopped(ids):
    options = {"ids": ids, "names": [f"thing {id}" if id in ids else "" for id in range(1, 7)]}
    with pytest.raises(ValueError, match="position"):
        score(finding([1, 2, 3][: len(ids)]), **options)
    with_another_class = finding([*ids, 2], [*([8 * at] * 2 + [8 * at + 8] * 2 for at in range(len(ids) + 1))])
    assert score(with_another_class, **options)["p"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("class_names", "labels", "ap"),
    [
        ("N/A|person|hat|motorcycle|car", [1, 3, 4], 100),
        ("person|motorbike|car", [0, 1, 2], 100),
        ("car|motorcycle|person", [2, 1, 0], 100),
        ("LABEL_0|LABEL_1|LABEL_2", [0, 1, 2], 100),
        ("car|hat", [1, 1, 0], 100 / 3),
    ],
)
def test_a_detectors_class_names_find_their_categories(class_names, labels, ap, monkeypatch):
    register_named_kind(monkeypatch, class_names, finding(labels))
    assert score("named", ids=(1, 3, 4), names=("person", "", "motorcycle", "car"))["p"] == pytest.approx(ap)

"""AP and mIoU."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from build_c.api.evaluating import evaluate
from build_c.errors import BuildCError, UsageError
from tests.support import photo

CLEAN = {"corruptions": "clean", "workers": 1}
COCO_SUITE = {"suite": "coco", "source": "images", "annotations": "instances.json"} | CLEAN
MASKED = {"suite": "folder", "source": "images", "masks": "masks", "format": "png"} | CLEAN
WIDTHS = (40, 41, 42, 43)  # an image's width tells a model which one it is, and is its id


@pytest.fixture(autouse=True)
def boxes(cli):
    """Per image, boxes as x, y, width and height, with their categories."""
    random, found = np.random.default_rng(0), {}
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for width in WIDTHS:
        Image.fromarray(photo(32, width, width)).save(f"images/{width}.png")
        Image.fromarray(true_mask(width)).save(f"masks/{width}.png")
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


def true_mask(width):
    """Eight rows each of the classes 0, 1 and 2, and of the ignored value."""
    return np.repeat(np.array([0, 1, 2, 255], np.uint8), 8)[:, None].repeat(width, axis=1)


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
    with pytest.raises(UsageError, match="now answers otherwise"):
        evaluate(lambda batch: detector(batch, 0.5), name="detector", out="results.csv", **COCO_SUITE)


def test_a_detector_that_finds_nothing_has_no_ap():
    assert evaluate(lambda batch: [{"boxes": [], "scores": [], "labels": []}], **COCO_SUITE)["p"] == 0


@pytest.mark.parametrize(
    ("box", "label", "message"),
    [
        ([9, 9, 4, 4], 1, "ends before it begins"),
        ([0, 0, 0.5, 0.5], 1, "between 0 and 1"),
        ([1, 1, 9, 9], 0, "label 0"),
        ([1, 1, 9, 9], "cat", r"labels: a list of 1 \(a str\)"),
        ([1, 1, 9, 9, 0.5], 1, r"boxes: the shape \(1, 5\).* need \(n, 4\)"),
    ],
)
def test_boxes_in_another_convention_are_refused(box, label, message):
    with pytest.raises(BuildCError, match=message):
        evaluate(lambda batch: [{"boxes": [box], "scores": [1], "labels": [label]}], **COCO_SUITE)


def test_miou_pools_all_pixels_and_counts_the_classes_that_occur():
    def segmenter(batch):
        rows = [0, 0, 2, 4] if batch.shape[2] == 40 else [0, 1, 5, 4]
        return np.repeat(rows, 8)[None, :, None].repeat(batch.shape[2], axis=2)

    # Of 166 columns, 40 have class 1 taken for 0 and the rest have 2 taken for 5. Class 4 lies on ignored pixels.
    score = evaluate(segmenter, out="results.csv", **MASKED)
    assert score["p"] == pytest.approx(100 * np.mean([166 / 206, 126 / 166, 40 / 166, 0]))
    assert evaluate(segmenter, out="results.csv", **MASKED) == score
    with pytest.raises(UsageError, match="now answers otherwise"):
        evaluate(lambda batch: segmenter(batch) * 0, name="segmenter", out="results.csv", **MASKED)
    assert evaluate(lambda batch: np.eye(6)[segmenter(batch)].transpose(0, 3, 1, 2), **MASKED)["p"] == score["p"]
    without_2 = evaluate(segmenter, ignore_label=2, **MASKED)  # now 255 is a class, and 4 counts
    assert without_2["p"] == pytest.approx(100 * np.mean([166 / 206, 126 / 166, 0, 0]))
    with pytest.raises(UsageError, match="holds 2, but the classes of <lambda> end at 1"):
        evaluate(lambda batch: np.zeros((1, 2, *batch.shape[1:3])), **MASKED)


@pytest.mark.torch
def test_a_transformers_detector_runs_with_its_own_processor():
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
    with pytest.raises(UsageError, match="needs a segmenter, and net is a yolos model"):
        evaluate("net", **MASKED)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("saved", "labels", "miou"),
    [({}, 3, 1 / 9), ({"do_reduce_labels": True}, 3, 1 / 4), ({"reduce_labels": True}, 3, 1 / 4), ({}, 1, 1 / 4)],
)
def test_a_transformers_segmenter_runs_with_its_own_numbering(saved, labels, miou):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "depths": [1] * 4, "decoder_hidden_size": 8}
    network = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=labels, **sizes))
    network.decode_head.classifier.bias.data[min(1, labels - 1)] = 99
    network.save_pretrained("net")
    older = {"feature_extractor_type": "SegformerFeatureExtractor", "size": 64}
    Path("net/preprocessor_config.json").write_text(json.dumps(older | saved))
    if labels == 1:  # one logit a pixel, here always for class 1
        Path("values.csv").write_text("0,ignore\n1,1\n2,0")
    options = {"mask_values": "values.csv"} if labels == 1 else {}
    assert evaluate("net", **MASKED, **options)["p"] == pytest.approx(100 * miou)

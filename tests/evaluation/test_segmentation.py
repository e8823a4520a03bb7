"""Segmenters: their mIoU, the forms of their output, and what a mask's values mean."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from build_c import BuildCError, evaluate
from build_c.evaluation.tasks.mask_values import Mask, find_mask_values
from tests.evaluation.painted import paint, register_named_kind
from tests.support import photo

QUARTER = np.pad(np.ones((16, 16), np.uint8), (0, 16))
BANDS = np.repeat(np.arange(4, dtype=np.uint8), 8)[:, None].repeat(32, axis=1)
WITH_VOID = np.where(BANDS == 3, np.uint8(255), BANDS)
# From cityscapesScripts' table of labels.
TRAIN_IDS = [255] * 7 + [0, 1, 255, 255, 2, 3, 4, 255, 255, 255, 5, 255, *range(6, 16), 255, 255, 16, 17, 18]


def write(outputs, masks):
    """Write a dataset whose images show the classes that `segment` predicts."""
    images = [np.stack([output.astype(np.uint8)] * 3, axis=2) for output in outputs]
    masks = [mask.astype(np.uint8) for mask in masks]
    paint("masked", None, {"clean/0": images}, masks=masks, suite="folder", recipe="imagecorruptions", format="png")


def segment(batch):
    return batch[..., 0]


def score(model=segment, **options):
    return evaluate(model, "masked", **options)


def saved(image, format, **options):
    image.save(content := io.BytesIO(), format, **options)
    return Image.open(content)


def test_miou_pools_all_pixels_and_counts_the_classes_that_occur():
    for folder in ("images", "masks"):
        Path(folder).mkdir()
    for width in (40, 41, 42, 43):
        Image.fromarray(photo(32, width, width)).save(f"images/{width}.png")
        Image.fromarray(WITH_VOID[:, :1].repeat(width, axis=1)).save(f"masks/{width}.png")
    options = {"suite": "folder", "source": "images", "masks": "masks", "corruptions": "clean", "workers": 1}

    def segmenter(batch):
        rows = [0, 0, 2, 4] if batch.shape[2] == 40 else [0, 1, 5, 4]
        return np.repeat(rows, 8)[None, :, None].repeat(batch.shape[2], axis=2)

    # Of 166 columns, 40 have class 1 taken for 0 and the rest have 2 taken for 5. Class 4 lies on ignored pixels.
    assert evaluate(segmenter, **options)["p"] == pytest.approx(100 * np.mean([166 / 206, 126 / 166, 40 / 166, 0]))
    without_2 = evaluate(segmenter, ignore_label=2, **options)  # now 255 is a class, and 4 counts
    assert without_2["p"] == pytest.approx(100 * np.mean([166 / 206, 126 / 166, 0, 0]))


def test_a_rerun_needs_the_same_segmenter_and_mask_values():
    write([BANDS], [BANDS])
    assert score(out="results.csv") == score(out="results.csv")
    with pytest.raises(ValueError, match="clean/0"):
        score(lambda batch: segment(batch) * 0, name="segment", out="results.csv")
    with pytest.raises(ValueError, match="mask_values"):
        score(out="results.csv", mask_values="ade20k")


def test_masks_of_0_and_255_stop_until_an_option_says_what_255_is():
    write([QUARTER * 0] * 3, [QUARTER * 0, QUARTER * 255, QUARTER * 255])
    with pytest.raises(ValueError, match="mask_values"):
        score()
    assert score(ignore_label=255)["p"] == 100
    assert score(out="results.csv", mask_values="binary")["p"] == pytest.approx(100 * 10 / 12 / 2)
    assert "binary" in Path("results.csv").read_text()


def test_one_mask_of_0_and_255_among_masks_of_classes_does_not_stop():
    write([BANDS * 0] * 6 + [BANDS], [QUARTER * 255] * 6 + [BANDS])
    assert score()["p"] == 100


def palette(colours):
    image = Image.fromarray(QUARTER if colours[0] == 0 else 1 - QUARTER)
    image.putpalette(colours)
    return image


WHITE = Image.fromarray(QUARTER * 255)
SMOOTHED = Image.fromarray(np.pad(QUARTER[:16, :16] * 255, (0, 1), constant_values=100)).crop((0, 0, 32, 32))


@pytest.mark.parametrize(
    "image",
    [
        WHITE,
        SMOOTHED,
        WHITE.convert("1"),
        Image.merge("RGBA", [Image.new("L", (32, 32), 255)] * 3 + [WHITE]),
        saved(WHITE.convert("RGB"), "JPEG", quality=50),
        Image.fromarray(QUARTER),
        Image.fromarray(QUARTER * 200 + 20),
        Image.fromarray(QUARTER * np.uint16(60000) + 300),
        Image.fromarray(QUARTER * np.float32(0.9)),
        palette([0, 0, 0, 128, 0, 0]),
        palette([255, 255, 255, 0, 0, 0]),
    ],
    ids=lambda image: image.mode,
)
def test_binary_is_dark_against_bright_however_it_was_saved(image):
    assert np.array_equal(find_mask_values("binary", {}).to_classes(Mask("key", image)), QUARTER)


@pytest.mark.parametrize(
    "image", [SMOOTHED.resize((96, 96), Image.NEAREST).crop((0, 0, 49, 49)), saved(WHITE.rotate(20), "JPEG")]
)
def test_black_and_white_masks_with_grey_edges_stop_too(image):
    with pytest.raises(ValueError, match="binary"):
        find_mask_values("", {}).check_masks([Mask("key", image)])


def test_masks_in_which_0_is_no_class_get_a_warning_that_names_the_option():
    write([np.maximum(BANDS, 1) - 1] * 4, [BANDS] * 4)
    with pytest.raises(ValueError, match="mask_values"):
        score()
    said = score(mask_values="ade20k")
    assert (said["p"], said["doubts"]) == (100, [])


def test_train_ids_are_not_taken_for_label_ids():
    write([BANDS], [np.where(BANDS == 3, 255, BANDS + 7)])
    with pytest.raises(ValueError, match="cityscapes"):
        score(mask_values="cityscapes")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("binary", {0: 0, 9: 0, 250: 1, 255: 1}),
        ("cityscapes", dict(enumerate(TRAIN_IDS))),
        ("ade20k", {0: 255} | {value: value - 1 for value in range(1, 151)}),
        ("values.csv", {0: 255, 10: 0, 20: 1, 30: 1, 255: 2}),
    ],
)
def test_miou_agrees_with_torchmetrics(name, classes):
    torch, metrics = pytest.importorskip("torch"), pytest.importorskip("torchmetrics.functional.classification")
    Path("values.csv").write_text("value,class\n0,ignore\n10,0\n20,1\n30,1\n255,2\n")
    random, count = np.random.default_rng(0), max(set(classes.values()) - {255}) + 1
    masks = random.choice(list(classes), (3, 32, 32))
    true = np.vectorize(classes.get)(masks)
    outputs = np.where((random.random(true.shape) < 0.7) & (true != 255), true, random.integers(count, size=true.shape))
    write(outputs, masks)
    expected = metrics.multiclass_jaccard_index(torch.tensor(outputs), torch.tensor(true), count, ignore_index=255)
    assert score(mask_values=name)["p"] == pytest.approx(100 * expected.item())


@pytest.mark.parametrize(
    "form",
    [
        lambda classes: np.where(classes, 4.0, -4.0)[:, None],
        lambda classes: np.where(classes, 0.6, 0.4),
        lambda classes: classes[:, None],
        lambda classes: np.eye(2)[classes],
        lambda classes: (np.zeros((len(classes), 512)), classes),
        lambda classes: {"aux": 1 - classes, "out": np.eye(2)[classes].transpose(0, 3, 1, 2)},
    ],
)
def test_a_segmenters_output_may_have_any_usual_form(form):
    write([QUARTER] * 2, [QUARTER] * 2)
    found = score(lambda batch: form(segment(batch)))
    assert (found["p"], found["doubts"]) == (100, [])


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda classes: classes[:, :8], r"\(1, 32, 32\).*\(1, 8, 32\)"),
        (lambda classes: classes * 1.0, "integers"),
        (lambda classes: classes - np.inf, "infinity"),
        (lambda classes: np.zeros((1, 2, 32, 32)), "holds 2"),
        (lambda classes: classes * 1j, "complex"),
    ],
)
def test_a_segmenters_other_outputs_are_refused(form, message):
    write([BANDS], [BANDS])
    with pytest.raises(BuildCError, match=message):
        score(lambda batch: form(segment(batch)))


@pytest.mark.parametrize(
    "text",
    [
        "0,ignore\n1,1\n2,0\n3,0",
        "0 255\n1 1\n2 0\n3 0",
        "My classes\n\nClass;Value\nvoid;0\nSky;1\nroad;2\nroad;3\n",
        "name\tvalue\tclass\nvoid\t0\t255\nair\t1\t1\nway\t2\t0\nlane\t3\t0\nplate\t-1\t-1",
    ],
)
def test_a_table_is_read_as_people_write_it(text, monkeypatch):
    Path("values.csv").write_text(text)
    write([BANDS <= 1], [BANDS])
    register_named_kind(monkeypatch, "road|sky", segment)
    assert score("named", mask_values="values.csv")["p"] == 100


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("0,0\n1,cat", "line 2: 'cat'"),
        ("0,0\n0,1", "line 2"),
        ("0,0,1\n1,1,0", "`value`"),
        ("id,trainId\n0,1\n1,0", "`value`"),
        ("0,0\n1,1", "holds 2"),
    ],
)
def test_an_unclear_table_is_refused(text, named):
    Path("values.csv").write_text(text)
    write([BANDS], [BANDS])
    with pytest.raises(ValueError, match=named):
        score(mask_values="values.csv")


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
    write([BANDS], [WITH_VOID])
    options = {"mask_values": "values.csv"} if labels == 1 else {}
    assert score("net", **options)["p"] == pytest.approx(100 * miou)

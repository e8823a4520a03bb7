"""What a mask's values stand for, and the forms of a segmenter's answer."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from build_c.api.evaluating import evaluate
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.evaluators.mask_values import find_mask_values

pytestmark = pytest.mark.usefixtures("cli")

QUARTER = np.pad(np.ones((16, 16), np.uint8), (0, 16))
BANDS = np.repeat(np.arange(4, dtype=np.uint8), 8)[:, None].repeat(32, axis=1)
# From cityscapesScripts' table of labels.
TRAIN_IDS = [255] * 7 + [0, 1, 255, 255, 2, 3, 4, 255, 255, 255, 5, 255, *range(6, 16), 255, 255, 16, 17, 18]


def write(answers, masks):
    """Each image shows the class that `segment` answers."""
    for folder, pictures in (("images", answers), ("masks", masks)):
        Path(folder).mkdir(exist_ok=True)
        for index, picture in enumerate(pictures):
            Image.fromarray(picture.astype(np.uint8)).save(f"{folder}/{index}.png")


def segment(batch):
    return batch[..., 0]


def score(model=segment, **options):
    masked = {"suite": "folder", "source": "images", "masks": "masks", "recipe": "imagecorruptions", "format": "png"}
    return evaluate(model, corruptions="clean", workers=1, **masked, **options)


def saved(image, format, **options):
    image.save(content := io.BytesIO(), format, **options)
    return Image.open(content)


def test_masks_of_0_and_255_stop_until_it_is_said_what_255_is():
    write([QUARTER * 0] * 3, [QUARTER * 0, QUARTER * 255, QUARTER * 255])
    with pytest.raises(UsageError, match="--mask-values binary"):
        score(out="results.csv")
    assert score(ignore_label=255)["p"] == 100
    write([], [QUARTER * 255])
    assert score(out="results.csv", mask_values="binary")["p"] == 37.5
    assert "binary" in Path("results.csv").read_text()
    with pytest.raises(UsageError, match="another --out"):
        score(out="results.csv", mask_values="ade20k")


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
    assert np.array_equal(find_mask_values("binary", {}).classes(("key", image)), QUARTER)


@pytest.mark.parametrize(
    "image", [SMOOTHED.resize((96, 96), Image.NEAREST).crop((0, 0, 49, 49)), saved(WHITE.rotate(20), "JPEG")]
)
def test_black_and_white_masks_with_grey_edges_stop_too(image):
    with pytest.raises(UsageError, match="--mask-values binary"):
        find_mask_values("", {}).refuse_other_reading([("key", image)])


def test_masks_in_which_0_is_no_class_raise_a_doubt_that_leads_out():
    write([np.maximum(BANDS, 1) - 1] * 4, [BANDS] * 4)
    unsaid, said = score(), score(mask_values="ade20k")
    assert unsaid["p"] == 12.5
    assert "--mask-values" in unsaid["doubts"][0]
    assert (said["p"], said["doubts"]) == (100, [])


def test_train_ids_are_not_taken_for_label_ids():
    write([BANDS], [np.where(BANDS == 3, 255, BANDS + 7)])
    with pytest.raises(UsageError, match="leave it out"):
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
    answers = np.where((random.random(true.shape) < 0.7) & (true != 255), true, random.integers(count, size=true.shape))
    write(answers, masks)
    expected = metrics.multiclass_jaccard_index(torch.tensor(answers), torch.tensor(true), count, ignore_index=255)
    assert score(mask_values=name)["p"] == pytest.approx(100 * expected.item())


@pytest.mark.parametrize(
    "text",
    [
        "0,ignore\n10,0\n20,1",
        "0 255\n10 0\n20 1",
        "My classes\n\nClass;Value\nvoid;0\nRoad;10\nsky;20\n",
        "name\tid\ttrainId\nvoid\t0\t255\nway\t10\t0\nair\t20\t1\nplate\t-1\t-1",
    ],
)
def test_a_table_is_read_as_people_write_it(text):
    Path("values.csv").write_text(text)
    assert find_mask_values("values.csv", {0: "road", 1: "sky"}).table == {0: -1, 10: 0, 20: 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0\n1,cat", "line 2: 'cat' is not the model's number or name"),
        ("0,0\n0,1", "another class already"),
        ("0,0,1\n1,1,0", "several columns"),
        ("0,0\n1,1", "holds 2, which --mask-values values #"),
    ],
)
def test_a_table_that_does_not_tell_is_refused(text, message):
    Path("values.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        find_mask_values("values.csv", {}).classes(("key", Image.fromarray(BANDS)))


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
def test_a_segmenter_answers_in_any_usual_form(form):
    write([QUARTER] * 2, [QUARTER] * 2)
    found = score(lambda batch: form(segment(batch)))
    assert (found["p"], found["doubts"]) == (100, [])


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda classes: classes[:, :8], r"of the shape \(1, 32, 32\), or .* returned the shape \(1, 8, 32\)"),
        (lambda classes: classes * 1.0, "return them as integers"),
        (lambda classes: classes - np.inf, "infinity"),
        (lambda classes: classes * 1j, "complex"),
    ],
)
def test_a_segmenters_other_answers_are_refused(form, message):
    write([BANDS], [BANDS])
    with pytest.raises(BuildCError, match=message):
        score(lambda batch: form(segment(batch)))

"""CCC's steps, crops and frost against those of the published generator."""

import csv
import hashlib
import random
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from build_c.builders.streams.renderer import resized_crop
from build_c.corruptions.stream import Stream
from build_c.recipes.ccc import CCC
from build_c.recipes.corruptor import Corruptor, bind_kernel
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.preprocessing import resize_bilinear
from build_c.recipes.streams import random_crop
from build_c.variants import Step
from tests.corruptions.published import GOLDENS, PublishedRng, golden

RULES = CCC.stream


@pytest.mark.parametrize("difficulty", RULES.difficulties)
def test_the_steps_are_the_generators(difficulty):
    rows = csv.DictReader((GOLDENS / "ccc-schedules.csv").read_text().splitlines())
    theirs = [
        ((row["first"], float(row["first_severity"])), (row["second"], float(row["second_severity"])))
        for row in rows
        if int(row["baseline"]) == RULES.difficulties[difficulty]
    ]
    assert len(theirs) == 300
    assert [(step.first, step.second) for step in islice(RULES.steps(difficulty, 43), 300)] == theirs


@pytest.mark.parametrize(("difficulty", "left_out"), [("easy", 1), ("medium", 2), ("hard", 11)])
@pytest.mark.parametrize("seed", [0, 44, 45, 2**70])
def test_other_seeds_choose_as_pythons_choice_does(difficulty, left_out, seed):
    names = RULES.corruptions(difficulty)
    benchmark = [each.name for each in IMAGENET.corruptions if each.group == "benchmark"]
    assert names == [name for name in benchmark if name in names]
    assert len(names) == 15 - left_out
    generator, pairs = random.Random(seed), []
    first = generator.choice(names)
    while len(pairs) < 40:
        if (second := generator.choice(names)) != first:
            pairs.append((first, second))
            first = second
    ends = (step for step in RULES.steps(difficulty, seed) if step.first.severity == 0)
    assert [(step.first.corruption, step.second.corruption) for step in islice(ends, 40)] == pairs


def test_the_published_lengths():
    assert [divmod(RULES.length(speed), RULES.shard_size(speed)) for speed in RULES.speeds] == [
        (300, 0),
        (289, 0),
        (300, 0),
    ]
    assert [RULES.shard_size(speed) for speed in (1000, 2000, 50_000)] == [25_000, 26_000, 50_000]
    assert RULES.name("medium", 1000, 44) == "baseline_20_transition+speed_1000_seed_44"


def test_frost_is_recompressed_as_in_the_generator():
    arrays = golden("ccc")
    for level, theirs in zip(arrays["random_severities"].tolist(), arrays["frost"], strict=True):
        ours = bind_kernel(CCC, Step("frost", level))(arrays["input"], PublishedRng(int(4 * level)))
        error = abs(ours[np.ix_(arrays["probe"], arrays["probe"])] - theirs.astype(int)).mean()
        assert error < 0.05  # with the photographs as they are, it is 0.29 at level 0.25


def test_every_quarter_keeps_its_bytes():
    digest, steps = hashlib.sha256(), [Step(name, quarter / 4) for name in CCC.by_name for quarter in range(21)]
    for pixels in Corruptor(CCC, steps, 0).apply_all(golden("ccc")["input"][:40, :40], "k"):
        digest.update(pixels.tobytes())
    assert digest.hexdigest()[:16] == "558cc0c88e8224a7"


def test_the_boxes_have_the_published_distribution():
    boxes = np.array([random_crop(500, 375, Stream(0, "", 0, str(number))) for number in range(3000)])
    left, top, width, height, is_mirrored = boxes.T
    assert 0.46 < is_mirrored.mean() < 0.54
    assert (left.min(), top.min(), (left + width).max(), (top + height).max()) == (0, 0, 500, 375)
    # The same rule with NumPy's numbers: a box that does not fit is drawn again.
    rng = np.random.default_rng(0)
    area, ratio = 500 * 375 * rng.uniform(0.08, 1, 100_000), np.exp(rng.uniform(-1, 1, 100_000) * np.log(4 / 3))
    fits = (np.sqrt(area * ratio) < 500.5) & (np.sqrt(area / ratio) < 375.5)
    for ours, theirs in ((width * height, area[fits]), (width / height, ratio[fits])):
        assert np.allclose(np.quantile(ours, [0.1, 0.5, 0.9]), np.quantile(theirs, [0.1, 0.5, 0.9]), rtol=0.06)


@pytest.mark.parametrize(
    ("size", "box"), [((900, 10), (443, 0, 13, 10)), ((10, 900), (0, 443, 10, 13)), ((1, 1), (0, 0, 1, 1))]
)
def test_a_long_image_gives_its_middle(size, box):
    crop = random_crop(*size, Stream(0, "", 0, ""))
    assert crop._replace(left=size[0] - crop.left - crop.width if crop.is_mirrored else crop.left)[:4] == box


@pytest.mark.parametrize("size", [(1, 1), (2, 700), (31, 33), (61, 90), (375, 500), (1500, 40)])
def test_a_crop_has_the_pixels_of_pillows_resize(size):
    image = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    image[..., 1] = 255
    image.flags.writeable = False  # as a decoded one is
    for number in range(6):
        left, top, width, height, is_mirrored = crop = random_crop(*size[::-1], Stream(0, "", 0, str(number)))
        part = image[top : top + height, left : left + width][:, :: -1 if is_mirrored else 1]
        assert np.array_equal(resized_crop(image, crop, 224), resize_bilinear(Image.fromarray(part), 224, 224))

"""ImageNet-P and the packed sets."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from build_c.errors import UsageError
from build_c.scores.metrics import STABILITY
from build_c.scores.metrics.rankings import Truth, predictions_table
from build_c.scores.records.origin import Origin
from build_c.variants import Variant
from tests.catalogue import entries
from tests.evaluation import painted
from tests.evaluation.painted import MODEL, paint

SEQUENCES = {"suite": "imagenet-p", "recipe": "imagenet-p"}


def test_noise_pairs_with_the_first_frame_and_the_rest_with_their_neighbour(cli):
    frames = [0] * 21 + [1] * 10
    paint(
        "p",
        None,
        {"clean/0": [0], "shot_noise/1": [frames], "shot_noise/2": [[0] * 31], "tilt/1": [frames]},
        **SEQUENCES,
    )
    cli("eval", "p", "--model", MODEL)
    score = cli.json("score", "results.csv", "--plot", "flips.svg")
    # Answer 0 ranks the classes 0 1 2 3 4 and answer 1 ranks them 1 0 2 3 4: a distance of 2.
    noise, tilt = score["corruptions"]["shot_noise"], score["corruptions"]["tilt"]
    assert (noise["flip_probability"], noise["top5_distance"]) == pytest.approx((100 * 10 / 30, 20 / 30))
    assert (tilt["flip_probability"], tilt["top5_distance"]) == pytest.approx((100 / 30, 2 / 30))
    assert "flip probability" in Path("flips.svg").read_text()
    harder = cli.json("score", "results.csv", "--difficulty", 2)
    assert harder["counted"] == ["shot_noise/2", "tilt/1"]
    assert harder["flip_probability"] == pytest.approx((0 + 100 * 2 / 29) / 2)


def test_top5_distance_follows_its_definition_on_full_rankings():
    random = np.random.default_rng(0)
    rankings = np.array([[random.permutation(9) for _ in range(31)] for _ in range(3)], np.int32)
    expected = [
        np.mean([sum(abs(i - min(list(b).index(a[i - 1]) + 1, 6)) for i in range(1, 6)) for a, b in pairwise(frames)])
        for frames in rankings
    ]
    table = predictions_table(Variant("tilt", 1), list("abc"), [Truth()] * 3, rankings[:, :, :5])
    assert STABILITY.measure(Variant("tilt", 1), table, Origin(**SEQUENCES))["top5_distance"] == pytest.approx(expected)


def test_mfr_and_mt5d_count_the_ten_benchmark_sequences(cli):
    names = [name for name, entry in entries("imagenet-p").items() if entry.group == "benchmark"]
    answers = {f"{name}/1": [[0] * (entries("imagenet-p")[name].frames - 1) + [1]] for name in names}
    paint("p", [0], {"clean/0": [0], **answers, "shear/1": [[0, 9] * 15 + [0]]}, **SEQUENCES)
    cli("eval", "p", "--model", MODEL)
    rows = "".join(f"{name},1,0.1,0.5\n" for name in names)
    Path("ref.csv").write_text("perturbation,severity,flip_probability,top5_distance\n" + rows)
    score, flips = cli.json("score", "results.csv", "--reference", "ref.csv"), (9 / 30 + 1 / 40) / 10
    assert (score["mfr"], score["mt5d"]) == pytest.approx((100 * flips / 0.1, 100 * 2 * flips / 0.5))
    assert score["mce"] is None
    assert "mT5D" in cli("score", "results.csv", "--reference", "ref.csv")
    assert cli.json("score", "results.csv")["mfr"] is None


@pytest.mark.parametrize(("suite", "border"), [("imagenet-v2", 0), ("objectnet", 2)])
def test_packed_images_are_prepared_the_standard_way(cli, suite, border):
    photo = np.random.default_rng(0).integers(0, 255, (60, 91, 3), np.uint8)
    stored = np.pad(photo, ((border, border), (border, border), (0, 0)), constant_values=255)
    cli("eval", paint("set", [0], {"clean/0": [stored]}, suite=suite, recipe=None), "--model", MODEL)
    resized = np.asarray(Image.fromarray(photo).resize((388, 256), Image.Resampling.BILINEAR))
    assert np.array_equal(painted.batches[-1][0], resized[16:240, 82:306])


@pytest.mark.parametrize("model", [MODEL, "subset_model:of_two"])
def test_only_the_subsets_classes_compete(cli, model):
    Path("subset_model.py").write_text(
        "from tests.evaluation import painted\nof_two = lambda b: painted.nearest(b)[:, [2, 7]]"
    )
    paint("r", [2, 7, 7, 2], {"clean/0": [0, 9, 5, 6]}, suite="imagenet-r", recipe=None, subset=(2, 7))
    cli("eval", "r", "--model", model)
    assert cli.json("score", "results.csv")["accuracy"] == pytest.approx(75)
    Path("p.csv").write_text("key,prediction\n00000,0\n")
    with pytest.raises(UsageError, match="not among the 2"):
        cli("score", "p.csv", "--dataset", "r")


@pytest.mark.parametrize("classes", ["r", "r.txt"])
def test_clean_accuracy_on_a_subsets_classes(cli, classes):
    paint("r", [2], {"clean/0": [2]}, suite="imagenet-r", recipe=None, subset=(2, 7))
    Path("r.txt").write_text("wnid\nclass7 seven, sieben\nclass2 two, zwei\n")
    paint("inc", [0, 1, 2, 7, 7], {"clean/0": [0, 1, 3, 6, 2], "fog/1": [0] * 5})
    cli("eval", "inc", "--model", MODEL, "--classes", classes, "--corruptions", "clean")
    score = cli.json("score", "results.csv")
    assert (score["clean_error"], score["samples"]) == (pytest.approx(100 / 3), 3)
    assert "only the classes of r compete" in score["reasons"]
    with pytest.raises(UsageError, match="the columns are inc-on-r-classes/clean"):
        cli("compare", "results.csv")


def test_pm_k_needs_every_frame_near_the_anchor_right(cli):
    # (answer, [(anchor, offset)]); 1 and 2 are both right. Clip a is all right, b is wrong 3 frames from
    # its anchor, c is wrong 11 frames from it, and d is wrong at the anchor.
    frames = [
        (1, [("a", 0)]), (2, [("a", -1), ("b", 5)]), (2, [("b", 0)]), (9, [("b", 3), ("c", -11)]),
        (1, [("c", 0)]), (9, [("d", 0)]), (1, [("d", 1)]),
    ]  # fmt: skip
    extras = [{"labels": [1, 2], "anchors": [{"key": k, "offset": o} for k, o in near]} for _, near in frames]
    answers = {"clean/0": [answer for answer, _ in frames]}
    cli(
        "eval",
        paint("v", [1] * 7, answers, extras=extras, suite="ytbb-robust", recipe=None),
        "--model",
        MODEL,
    )
    score = cli.json("score", "results.csv")
    assert (score["accuracy"], score["pm_k"], score["pm_k_accuracy"]) == (75, 10, 50)
    assert [cli.json("score", "results.csv", "--pm-k", k)["pm_k_accuracy"] for k in (2, 3, 11)] == [
        75,
        50,
        25,
    ]
    assert "pm-10 accuracy" in cli("score", "results.csv")

"""Whether a score is the published benchmark's, and how far that was checked."""

from pathlib import Path

import pytest

import build_c
from build_c.scores.tasks import ATTACKS
from build_c.sources.robustbench import validation_numbers
from tests.catalogue import entries
from tests.scores.recorded import benchmark, logits_for, predicted, record, refusal
from tests.support import run

ATTACKED = dict(zip(map(str, ATTACKS), (0.4, 0.1, 0.3, 0.0), strict=True))
COCO = {"suite": "coco", "recipe": "imagecorruptions", "storage": "png", "samples": 5000}


def score_of(*args, **metadata):
    return build_c.score(record("r.csv", *args, **metadata))


@pytest.mark.parametrize(
    ("metadata", "named"),
    [
        ({"storage": "png"}, "lossless"),
        ({"source": "part"}, "whole"),
        ({"suite": "folder"}, "published"),
        ({"altered": True}, "altered"),
        ({"per_class": 5}, "5 per class"),
        ({"classes": "dogs #1f"}, "dogs"),
        ({"digest": "unfinished:77"}, "unfinished"),
        ({"suite": "mine"}, "suite mine"),
        ({"recipe": "mine"}, "recipe mine"),
        ({"data_version": 99}, "data_version 99"),
        ({"recipe": "cifar", "storage": "png"}, "cifar"),
    ],
)
def test_other_conditions_have_a_score_but_no_mce(metadata, named):
    score = score_of(benchmark(), **metadata)
    assert (score["mean_error"], score["mce"], score["standard"]) == (pytest.approx(60), None, False)
    assert [named in reason for reason in score["reasons"]] == [True]


@pytest.mark.parametrize(
    ("metadata", "standard"),
    [({}, True), ({"recipe": "imagecorruptions-bgr"}, True), ({"storage": "jpeg"}, False), ({"samples": 50}, False)],
)
def test_only_lossless_coco_on_all_images_is_standard(metadata, standard):
    score = score_of(benchmark(), "ap", **COCO | metadata)
    assert (score["rpc"], score["standard"]) == (pytest.approx(50), standard)


@pytest.mark.parametrize(
    ("archives", "where"),
    [({"matching_archives": ("blur.tar",)}, "notes"), ({"differing_archives": ("blur.tar",)}, "doubts")],
)
def test_the_released_files_have_mce_without_clean_images_and_name_their_hashes(archives, where):
    score = score_of(benchmark(clean=None), suite="imagenet-c", released=True, **archives)
    assert (score["images"], score["clean_error"], score["relative_mce"]) == ("released", None, None)
    assert score["mce"] == score_of(benchmark())["mce"] > 0
    assert any("blur.tar" in note for note in score[where])
    assert bool(score["doubts"]) == (where == "doubts")


def test_mnist_c_at_another_severity_counts_but_is_not_standard():
    counted = {name: entry for name, entry in entries("mnist").items() if entry.group == "benchmark"}
    values = {
        f"{name}/{3 if name == 'impulse_noise' else counted[name].default_severities[0]}": 0.9 for name in counted
    }
    score = score_of(values, suite="mnist", recipe="mnist", storage="png")
    assert len(score["counted"]) == 15
    assert ["impulse_noise" in reason for reason in score["reasons"]] == [True]


@pytest.mark.parametrize(
    ("suite", "recipe", "storage"), [("imagenet", "imagenet-c-bar", "jpeg"), ("cifar10", "cifar-c-bar", "png")]
)
def test_c_bar_has_a_mean_error_and_never_mce(suite, recipe, storage):
    values = {f"{name}/{severity}": (6 - severity) / 10 for name in entries(recipe) for severity in range(1, 6)}
    rows = "".join(f"{name.replace('/', ',')},{value}\n" for name, value in values.items())
    Path("bare.csv").write_text("corruption,severity,accuracy\n" + rows)
    for file in (record("r.csv", values, suite=suite, recipe=recipe, storage=storage), "bare.csv"):
        score = build_c.score(file, recipe=recipe)
        assert (score["recipe"], score["standard"], score["mean_error"]) == (recipe, True, pytest.approx(70))
        assert (score["mce"], score["indicative_mce"], len(score["counted"])) == (None, None, 50)
    assert "--reference" in refusal("score", "r.csv", "--reference", "bare.csv")


def test_the_json_tells_the_assumed_from_the_checked():
    Path("bare.csv").write_text("corruption,severity,error\nfog,1,30\n")
    bare, built = build_c.score("bare.csv"), score_of(benchmark(), precision="float16")
    everything = ["dataset", "recipe", "storage", "source", "classes"]
    assert (bare["assumed"], bare["checked"], bare["images"]) == (everything, [], None)
    assert (built["assumed"], built["checked"], built["images"]) == ([], everything, "rebuild")
    assert (built["standard"], built["precision"]) == (True, "float16")
    assert build_c.score("r.csv", reference="bare.csv")["assumed"] == ["reference"]


def test_plugins_count_only_in_a_users_own_benchmark():
    score = score_of(benchmark() | {"rain/1": 0, "fog+rain/2": 0, "stylize/1": 0}, plugins=("rain",))
    assert score["mce"] == score_of(benchmark())["mce"]
    groups = [score["corruptions"][name]["group"] for name in ("rain", "fog+rain", "stylize")]
    assert groups == ["plugin", "composite", "on request"]
    assert score_of({"fog/1": 0.5, "rain/1": 0}, suite="folder", plugins=("rain",))["mean_error"] == 75


def test_an_altered_recipe_may_have_more_or_fewer_severities():
    values = {f"fog/{severity}": 0.9 for severity in range(1, 7)} | {"fog/7": 0.2, "rain/6": 0.8}
    score = score_of(values, altered=True, plugins=("rain",))
    assert (score["corruptions"]["fog"]["error"], score["mean_error"]) == pytest.approx((20, 20))
    assert score_of({"contrast/1": 0.5, "contrast/3": 0.5}, altered=True)["reasons"][1].endswith(": contrast/2")


def test_attacks_stand_apart_from_mce():
    score, plain = score_of(benchmark() | ATTACKED), score_of(benchmark())
    assert [score[key] for key in ("mce", "corruptions")] == [plain[key] for key in ("mce", "corruptions")]
    assert (score["attacks"]["pgd.l2.eps0.5"]["accuracy"], score["mean_pgd_accuracy"]) == pytest.approx((10, 20))
    score = score_of({"clean/0": 0.8, "pgd.linf.eps2/1": 0.1})
    assert (score["mean_error"], score["mean_pgd_accuracy"], score["corruptions"]) == (None, None, {})
    packed = record("r.csv", {"clean/0": 0.8} | ATTACKED, suite="imagenet-v2", recipe="packed", edition="top-images")
    printed = run("score", packed).out
    assert "top-images" in printed
    assert ["mean", "20.00"] in [line.split() for line in printed.splitlines()]


def test_robustbenchs_images_are_named():
    keys, zeros = [f"n01440764/ILSVRC2012_val_{number:08}" for number in validation_numbers()], [0] * 5000
    score = build_c.score(predicted("r.csv", {"fog/5": logits_for(zeros)}, zeros, keys=keys, source="part"))
    assert "RobustBench" in score["reasons"][-1]

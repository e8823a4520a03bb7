"""What a score says of its results: which benchmark they are, and how far that was checked."""

from dataclasses import replace
from pathlib import Path

import pytest

from build_c.errors import UsageError
from build_c.recipes.catalogue import RECIPES
from build_c.recipes.recipe import Corruption, Recipe
from build_c.scores.inputs.figure_table import open_results, read_figures
from build_c.scores.metrics import ATTACKS
from build_c.scores.records.origin import Origin
from build_c.sources.datasets.robustbench_subset import validation_numbers
from build_c.suites.catalogue import SUITES
from tests.catalogue import entries
from tests.scores.recorded import BUILD, answering, benchmark, predicted, record

ATTACKED = dict(zip(map(str, ATTACKS), (0.4, 0.1, 0.3, 0.0), strict=True))
COCO = {"suite": "coco", "recipe": "imagecorruptions", "storage": "png", "samples": 5000}


@pytest.mark.parametrize(
    "new",
    [
        {},
        {"precision": "float16"},
        {"per_class": 5},
        {"released": True},
        {"altered": True},
        {"plugins": ("rain", "hail")},
        {"edition": "threshold-0.7"},
        {"data_version": 2},
        {"digest": "unfinished:77"},
    ],
)
def test_only_something_new_makes_a_file_version_2(cli, new):
    path = Path(record("r.csv", {"fog/1": 0.5}, **new))
    assert path.read_text().endswith(",2\n" if new else ",1\n")
    assert read_figures(open_results(path)).origin == Origin(**BUILD | new)


@pytest.mark.parametrize(
    "new", [{"mask_values": "binary"}, {"prompts": "sha256:7a"}, {"matching_archives": ("blur.tar", "noise.tar")}]
)
def test_only_something_newer_makes_it_version_3(cli, new):
    path = Path(record("r.csv", {"fog/1": 0.5}, outputs="logits"))
    assert path.read_text().endswith(",1\n")
    record("r.csv", {"fog/1": 0.5}, outputs="logits", **new)
    assert path.read_text().endswith(",3\n")
    assert read_figures(open_results(path)).origin == Origin(**BUILD | new, outputs="logits")


def test_a_doubt_stays_with_the_score(cli):
    doubts = ['=The classes; "a", b', "Second,\non two lines: é."]
    path = Path(record("r.csv", benchmark(), doubts=doubts))
    score = cli.json("score", path)
    assert score["doubts"] == score["notes"][:2] == doubts
    assert cli.json("score", record("own.csv", benchmark()), "--reference", path)["doubts"][0].endswith(doubts[0])
    path.write_text(path.read_text().replace("doubts", "other"))
    with pytest.raises(UsageError, match="lost its doubts column"):
        cli("score", path)


@pytest.mark.parametrize(
    ("archives", "where", "words"),
    [
        ({}, "notes", "not by its hashes"),
        ({"matching_archives": ("blur.tar",)}, "notes", "hash matches blur.tar"),
        ({"differing_archives": ("blur.tar",)}, "doubts", "hash does not match blur.tar"),
    ],
)
def test_the_score_says_whether_the_download_has_its_published_hash(cli, archives, where, words):
    score = cli.json("score", record("r.csv", benchmark(), suite="imagenet-c", released=True, **archives))
    assert [words in note for note in score[where] if "hash" in note] == [True]


def test_mnist_c_at_other_severities_or_at_none(cli):
    names = [name for name, entry in entries("mnist").items() if entry.group == "benchmark"]
    Path("t.csv").write_text("corruption,accuracy\nidentity,99\n" + "".join(f"{name},90\n" for name in names))
    score = cli.json("score", "t.csv")
    assert (score["recipe"], score["mean_error"], score["reasons"]) == ("mnist", pytest.approx(10), [])
    figures = {name.replace("impulse_noise/4", "impulse_noise/3"): 0.9 for name in score["counted"]}
    score = cli.json("score", record("r.csv", figures, suite="mnist", recipe="mnist", storage="png"))
    assert score["reasons"] == ["at another severity than the benchmark's: impulse_noise (published at 4)"]


@pytest.mark.parametrize(
    ("suite", "recipe", "storage"), [("imagenet", "imagenet-c-bar", "jpeg"), ("cifar10", "cifar-c-bar", "png")]
)
def test_c_bar_has_a_plain_mean_error_and_never_mce(cli, suite, recipe, storage):
    figures = {f"{name}/{level}": level / 10 for name in entries(recipe) for level in range(1, 6)}
    rows = "".join(f"{name.replace('/', ',')},{value}\n" for name, value in figures.items())
    Path("bare.csv").write_text("corruption,severity,accuracy\n" + rows)
    for file in (record("r.csv", figures, suite=suite, recipe=recipe, storage=storage), "bare.csv"):
        score = cli.json("score", file)
        assert (score["recipe"], score["standard"], score["mean_error"]) == (recipe, True, pytest.approx(70))
        assert (score["mce"], score["indicative_mce"], len(score["counted"])) == (None, None, 50)
        assert "CE" not in cli("score", file)
    with pytest.raises(UsageError, match="no score against a reference"):
        cli("score", "r.csv", "--reference", "bare.csv")
    assert not cli.json("score", record("r.csv", figures, suite="folder", recipe=recipe, storage=storage))["standard"]


@pytest.mark.parametrize("column", ["altered", "results_version"])
def test_a_lost_column_of_version_2_is_noticed(cli, column):
    path = Path(record("r.csv", benchmark(), altered=True))
    path.write_text(path.read_text().replace(column, "other"))
    with pytest.raises(UsageError, match=f"lost its {column} column"):
        cli("score", path)


@pytest.mark.parametrize(
    ("origin", "reason"),
    [
        ({"altered": True}, "altered recipe"),
        ({"per_class": 5}, "5 per class"),
        ({"digest": "unfinished:77"}, "unfinished"),
        ({"suite": "mine"}, "does not know the suite mine"),
        ({"recipe": "mine"}, "does not know the recipe mine"),
        ({"data_version": 99}, "at data_version 99"),
        ({"recipe": "cifar", "storage": "png"}, "the recipe is cifar, where the benchmark's is imagenet"),
    ],
)
def test_other_conditions_score_but_are_not_mce(cli, origin, reason):
    score = cli.json("score", record("r.csv", benchmark(), **origin))
    assert (score["mean_error"], score["mce"], score["standard"]) == (pytest.approx(60), None, False)
    assert len(score["reasons"]) == 1
    assert reason in score["reasons"][0]


def test_a_declared_suite_and_recipe_need_no_other_edit(cli, monkeypatch):
    corruptions = (Corruption("dim", "", family="light", severities=(1, 2)), Corruption("tilt", "", group="extra"))
    toy = Recipe("toy", corruptions, None, "jpeg", "")
    monkeypatch.setattr("build_c.recipes.catalogue.RECIPES", [*RECIPES, toy])
    monkeypatch.setitem(SUITES, "toy", replace(SUITES["cifar10"], name="toy", recipe=toy, score_note="A toy."))
    figures = {"dim/1": 0.7, "dim/2": 0.5, "tilt/1": 0}
    score = cli.json("score", record("r.csv", figures, suite="toy", recipe="toy"))
    assert (score["standard"], score["families"]["light"]["error"]) == (True, pytest.approx(40))
    assert "A toy." in score["notes"]
    Path("bare.csv").write_text("corruption,severity,error\ndim,1,30\n")
    assert cli.json("score", "bare.csv")["reasons"] == ["severities missing: dim/2"]


def test_the_json_tells_the_assumed_from_the_checked(cli):
    Path("bare.csv").write_text("corruption,severity,error\nfog,1,30\n")
    bare, built = cli.json("score", "bare.csv"), cli.json("score", record("r.csv", benchmark(), precision="float16"))
    everything = ["dataset", "recipe", "storage", "source", "classes"]
    assert (bare["assumed"], bare["checked"], bare["images"]) == (everything, [], None)
    assert (built["assumed"], built["checked"], built["images"]) == ([], everything, "rebuild")
    assert (built["standard"], built["precision"]) == (True, "float16")
    assert cli.json("score", "r.csv", "--reference", "bare.csv")["assumed"] == ["reference"]


def test_a_table_that_names_another_benchmark_is_not_taken_for_imagenet_c(cli):
    Path("t.csv").write_text("WRN-28 on CIFAR10-C\ncorruption,severity,error\nfog,1,30\n")
    with pytest.raises(UsageError, match="give --recipe cifar or --recipe imagenet"):
        cli("score", "t.csv")
    assert cli.json("score", "t.csv", "--recipe", "cifar")["reference"] is None


def test_the_released_files_have_mce_without_clean_images(cli):
    record("released.csv", benchmark(clean=None), suite="imagenet-c", released=True)
    score, rebuilt = cli.json("score", "released.csv"), cli.json("score", record("r.csv", benchmark()))
    assert (score["images"], score["clean_error"], score["relative_mce"]) == ("released", None, None)
    assert score["mce"] == rebuilt["mce"] > 0
    assert all(words in cli("score", "released.csv") for words in ("the released files", "no clean images"))
    assert "a rebuild" in cli("score", "r.csv")


def test_plugins_count_only_in_a_users_own_benchmark(cli):
    figures = benchmark() | {"rain/1": 0, "fog+rain/2": 0, "stylize/1": 0}
    score = cli.json("score", record("r.csv", figures, plugins=("rain",)))
    assert score["mce"] == cli.json("score", record("plain.csv", benchmark()))["mce"]
    groups = [score["corruptions"][name]["group"] for name in ("rain", "fog+rain", "stylize")]
    assert groups == ["plugin", "composite", "on request"]
    own = record("own.csv", {"fog/1": 0.5, "rain/1": 0}, suite="folder", plugins=("rain",))
    assert cli.json("score", own)["mean_error"] == 75


def test_a_users_own_severities_all_count(cli):
    figures = {f"fog/{level}": 0.9 for level in range(1, 7)} | {"fog/7": 0.2, "rain/6": 0.8}
    score = cli.json("score", record("r.csv", figures, altered=True, plugins=("rain",)))
    assert (score["corruptions"]["fog"]["error"], score["mean_error"]) == pytest.approx((20, 20))


def test_attacks_stand_apart_from_mce(cli):
    score, plain = (cli.json("score", record("r.csv", benchmark() | more)) for more in (ATTACKED, {}))
    assert [score[key] for key in ("mce", "corruptions")] == [plain[key] for key in ("mce", "corruptions")]
    assert (score["attacks"]["pgd.l2.eps0.5"]["accuracy"], score["mean_pgd_accuracy"]) == pytest.approx((10, 20))
    score = cli.json("score", record("r.csv", {"clean/0": 0.8, "pgd.linf.eps2/1": 0.1}))
    assert (score["mean_error"], score["mean_pgd_accuracy"], score["corruptions"]) == (None, None, {})
    packed = record("r.csv", {"clean/0": 0.8} | ATTACKED, suite="imagenet-v2", recipe="packed", edition="top-images")
    assert all(words in cli("score", packed) for words in ("top-images", "pgd.linf.eps2", "mean   ", "20.00"))


@pytest.mark.parametrize("column", ["ap", "mAP (%)", "mIoU"])
def test_p_mpc_and_rpc_of_anyones_table(cli, column):
    rows = [f"{key.replace('/', ',')},{value}" for key, value in benchmark(18, 40).items()]
    Path("t.csv").write_text("\n".join([f"corruption,severity,{column}", *rows, "spatter,1,2"]))
    score = cli.json("score", "t.csv")
    assert (score["p"], score["mpc"], score["rpc"]) == pytest.approx((40, 18, 45))
    assert (score["standard"], score["mce"], score["mean_error"]) == (True, None, None)
    Path("t.csv").write_text("\n".join([f"corruption,severity,{column}", *rows[1:]]))
    assert "There is no rpc: the results lack clean/0." in cli.json("score", "t.csv")["notes"]


@pytest.mark.parametrize(
    ("origin", "reason"),
    [
        ({}, None),
        ({"recipe": "imagecorruptions-bgr"}, None),
        ({"storage": "jpeg"}, "lossy"),
        ({"recipe": "imagenet"}, "recipe is"),
        ({"samples": 50}, "whole"),
    ],
)
def test_only_lossless_coco_under_its_own_recipes_is_standard(cli, origin, reason):
    score = cli.json("score", record("r.csv", benchmark(), "ap", **COCO | origin))
    assert score["rpc"] == pytest.approx(50)
    assert [reason in each for each in score["reasons"]] == ([True] if reason else [])


@pytest.mark.parametrize("suite", ["objectnet", "imagenet-vid-robust", "ytbb-robust"])
def test_a_difference_from_the_testbed_stands_beside_the_score(cli, suite):
    assert "testbed" in cli("score", record("r.csv", {"clean/0": 0.5}, suite=suite, recipe="packed"))


def test_an_altered_corruption_may_end_before_severity_5(cli):
    figures = {"contrast/1": 0.5, "contrast/3": 0.5}
    assert "severities missing: contrast/2" in cli.json("score", record("r.csv", figures, altered=True))["reasons"]


def test_robustbenchs_images_are_named(cli):
    keys, zeros = [f"n01440764/ILSVRC2012_val_{number:08}" for number in validation_numbers()], [0] * 5000
    score = cli.json("score", predicted("r.csv", {"fog/5": answering(zeros)}, zeros, keys=keys, source="part"))
    assert "the source is not the whole standard test set (RobustBench's 5,000 samples)" in score["reasons"]

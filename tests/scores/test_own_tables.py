"""`score` on a user's own table of values."""

import re
from importlib.resources import files
from pathlib import Path

import pytest

import build_c
from tests.catalogue import BENCHMARK, entries
from tests.scores.recorded import benchmark, record, refusal
from tests.support import run

HEADER = "corruption,severity,error\n"


def write(name, clean, error_of, extra=""):
    rows = [f"{each},{severity},{error_of(each, severity)}\n" for each in BENCHMARK for severity in range(1, 6)]
    Path(name).write_text(HEADER + f"clean,0,{clean}\n" + "".join(rows) + extra)


@pytest.fixture(autouse=True)
def _model_and_reference(_isolated):
    """CE is 150/300 and relative CE 100/200 everywhere, except for fog: 150/150 and 100/50."""
    write("model.csv", 10, lambda _, severity: 10 * severity)
    write("ref.csv", 20, lambda name, _: 30 if name == "fog" else 60)


def test_mce_is_the_mean_of_ratios_of_sums():
    score = build_c.score("model.csv", reference="ref.csv")
    assert score["mce"] == pytest.approx((14 * 50 + 100) / 15)
    assert score["relative_mce"] == pytest.approx((14 * 50 + 200) / 15)
    assert (score["mean_error"], score["clean_error"]) == pytest.approx((30, 10))
    assert score["families"]["weather"]["ce"] == pytest.approx((3 * 50 + 100) / 4)
    assert (score["standard"], score["indicative_mce"], score["intervals"]) == (True, None, {})


def test_the_function_gives_the_commands_json_and_a_long_table():
    score = build_c.score(["model.csv", "ref.csv"], recipe="imagenet")
    assert score == run("score", "model.csv", "ref.csv", "--recipe", "imagenet", "--json").json
    errors = score.to_pandas().query("metric == 'error'")
    assert len(errors) == 2 * 76
    means = errors[errors["counted"]].groupby("model")["value"].mean()
    assert means.to_dict() == pytest.approx({name: each["mean_error"] for name, each in score["models"].items()})
    assert errors.query("model == 'ref' and family == 'weather'")["value"].mean() == pytest.approx(52.5)


def test_alexnet_is_the_reference_and_scores_100():
    score = build_c.score(files("build_c.scores") / "alexnet-errors.csv", recipe="imagenet")
    assert score["reference"] == "AlexNet"
    assert (score["mce"], score["relative_mce"], score["clean_error"]) == pytest.approx((100, 100, 43.48))
    assert score["corruptions"]["gaussian_noise"]["error"] == pytest.approx(88.6428)


def test_extras_and_composites_never_count():
    write("more.csv", 10, lambda _, s: 10 * s, extra="spatter,1,99\nfog + motion blur,2,99\nfog:2+snow:4,1,99\n")
    plain, score = (build_c.score(name, recipe="imagenet") for name in ("model.csv", "more.csv"))
    assert (score["mce"], score["mean_error"]) == pytest.approx((plain["mce"], 30))
    assert score["corruptions"]["fog+motion_blur"]["group"] == "composite"
    assert "not counted" in run("score", "more.csv").out


@pytest.mark.parametrize(
    ("dropped", "named", "indicative"), [("fog,", "fog", 50), ("fog,5", "fog/5", (14 * 50 + 100 * 25 / 30) / 15)]
)
def test_an_incomplete_table_does_not_pass_for_mce(dropped, named, indicative):
    lines = Path("model.csv").read_text().splitlines()
    Path("part.csv").write_text("\n".join(line for line in lines if not line.startswith(dropped)))
    score = build_c.score("part.csv", reference="ref.csv")
    assert (score["mce"], score["relative_mce"], score["standard"]) == (None, None, False)
    assert score["reasons"][0].endswith(named)
    assert score["indicative_mce"] == pytest.approx(indicative)


@pytest.mark.parametrize("title", ["", "WRN-28 on CIFAR10-C\n", "ImageNet-C\n"])
def test_there_is_no_ce_until_someone_names_the_benchmark(title):
    Path("t.csv").write_text(title + Path("model.csv").read_text())
    score = build_c.score("t.csv", table="t.md")
    assert (score["mean_error"], score["standard"]) == (pytest.approx(30), False)
    assert [score[key] for key in ("mce", "indicative_mce", "reference", "recipe", "benchmark")] == [None] * 5
    assert "ce" not in score["corruptions"]["fog"]
    assert "--recipe" in score["notes"][0]
    assert not re.search("ImageNet|AlexNet|standard|†", Path("t.md").read_text("utf-8"))


def test_a_recipe_or_a_recorded_reference_names_the_benchmark():
    score = build_c.score("model.csv", recipe="cifar")
    assert (score["standard"], score["mce"], score["benchmark"]) == (True, None, "the cifar recipe")
    assert build_c.score("model.csv", recipe="imagenet")["benchmark"] == "ImageNet-C"
    record("ref.csv", benchmark(0.4), suite="cifar10", recipe="cifar", storage="png")
    score = build_c.score("model.csv", reference="ref.csv")
    assert (score["recipe"], score["mce"]) == ("cifar", pytest.approx(50))
    assert "cifar" in refusal("score", "model.csv", "--reference", "ref.csv", "--recipe", "imagenet")


def test_mnist_c_is_shown_as_accuracy_and_the_json_keeps_its_errors():
    names = [name for name, entry in entries("mnist").items() if entry.group == "benchmark"]
    Path("t.csv").write_text("corruption,accuracy\nidentity,99\n" + "".join(f"{name},90\n" for name in names))
    score = build_c.score("t.csv", recipe="mnist", table="t.md", plot="p.svg", report="r.html")
    assert (score["mean_error"], score["mean_accuracy"], score["standard"]) == pytest.approx((10, 90, True))
    assert score["corruptions"]["fog"]["error"] == pytest.approx(10)
    shown = [Path(name).read_text("utf-8") for name in ("t.md", "p.svg", "r.html")]
    for text in (run("score", "t.csv", "--recipe", "mnist").out, *shown):
        assert ("accuracy" in text, "90.0" in text, "error" in text, "MNIST-C" in text) == (True, True, False, True)


def test_errors_under_the_heading_of_accuracies_are_refused():
    Path("t.csv").write_text(Path("model.csv").read_text().replace("error", "accuracy"))
    assert "--lower-is-better" in refusal("score", "t.csv")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (lambda text: text.replace(",30\n", ",0\n"), "for fog"),
        (lambda text: text.replace("fog,2,30\n", ""), "fog/2"),
    ],
)
def test_a_ratio_that_does_not_exist_is_explained(text, named):
    Path("ref.csv").write_text(text(Path("ref.csv").read_text()))
    score = build_c.score("model.csv", reference="ref.csv")
    assert (score["mce"], score["indicative_mce"]) == (None, None)
    assert any("no mce" in note and named in note for note in score["notes"])
    assert ("ce" in score["corruptions"]["fog"], "ce" in score["corruptions"]["snow"]) == (False, True)


def test_relative_mce_needs_the_clean_error():
    Path("t.csv").write_text(Path("model.csv").read_text().replace("clean,0,10\n", ""))
    score = build_c.score("t.csv", recipe="imagenet")
    assert (score["mce"] > 0, score["relative_mce"]) == (True, None)
    assert any("clean/0" in note for note in score["notes"])


@pytest.mark.parametrize("column", ["mAP (%)", "mIoU"])
def test_p_mpc_and_rpc(column):
    rows = [f"{key.replace('/', ',')},{value}" for key, value in benchmark(18, 40).items()]
    Path("t.csv").write_text("\n".join([f"corruption,severity,{column}", *rows, "spatter,1,2"]))
    score = build_c.score("t.csv", recipe="imagecorruptions")
    assert (score["p"], score["mpc"], score["rpc"]) == pytest.approx((40, 18, 45))
    assert (score["standard"], score["mce"], score["mean_error"]) == (True, None, None)
    Path("t.csv").write_text("\n".join([f"corruption,severity,{column}", *rows[1:]]))
    assert build_c.score("t.csv")["rpc"] is None


@pytest.mark.parametrize(
    "text",
    [
        "corruption,severity,accuracy\nclean,0,0.875\ngaussian_noise,2,0.005\n",
        "corruption,severity,accuracy\nclean,0,87.5\ngaussian_noise,2,0.5\n",
        "ImageNet-C, run 7;;\n\nSeverity;Corruption;Top-1 Error\n0;Clean;12,5 %\n;;\n2,0;Gaussian Noise;99,5%\n",
        'corruption,severity,Accuracy (%),error\nidentity,,"87,5",0.125\ngaussian-noise,2,5E-01,0.995\n',
    ],
)
def test_the_form_of_a_table_does_not_matter(text):
    Path("t.csv").write_text(text, encoding="utf-16")
    score = build_c.score("t.csv")
    assert (score["clean_error"], score["mean_error"]) == pytest.approx((12.5, 99.5))


@pytest.mark.parametrize(
    ("rows", "named"),
    [
        ("fog,1,5\nFog,1,6", "line 3: fog/1"),
        ("fogg,1,5", "'fog'"),
        ("fogg,,5", "'fog'"),
        ("fog,,5", "severity"),
        ("pgd.l2.eps9,1,5", "pgd.l2.eps9"),
        ("fog,6,5", "severity 6"),
        ("fog,1.5,5", "'1.5'"),
        ("clean,2,5", "'2'"),
        ("fog,1,105", "105"),
        ("fog,1,-5", "'-5'"),
        ("fog,1,0,5", "line 2"),
        ("fog,1,50%\nfog,2,0.6", "line 3: 0.6"),
        ("fog,1,0.5\nfog,2,0.6\nfog,3,70", "line 4: 70"),
        ("fog,1,5\nAverage,,5", "line 3"),
        ("fog,1,5\nfog,mean,5", "line 3"),
        ("fog,1,n/a", "t.csv"),
        ("", "t.csv"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(rows, named):
    Path("t.csv").write_text(HEADER + rows)
    assert named in refusal("score", "t.csv")


@pytest.mark.parametrize("other", ["error", "ap,miou"])
def test_columns_that_contradict_each_other_are_refused(other):
    Path("t.csv").write_text(f"corruption,severity,accuracy,{other}\nfog,1,60,30{',30' * other.count(',')}\n")
    assert other.split(",")[-1] in refusal("score", "t.csv")


def test_a_table_may_hold_several_models_but_no_average():
    Path("t.csv").write_text(f"model,{HEADER}Max,fog,1,30\nSD 2.1,fog,1,50\n")
    models = build_c.score("t.csv")["models"]
    assert {name: each["mean_error"] for name, each in models.items()} == pytest.approx({"Max": 30, "SD 2.1": 50})
    Path("t.csv").write_text(f"model,{HEADER}a,fog,1,30\nMean,fog,1,50\n")
    assert "line 3" in refusal("score", "t.csv")

"""`score` on tables of figures."""

import csv
from importlib.resources import files
from pathlib import Path

import pytest
from PIL import Image

from build_c.errors import UsageError
from tests.catalogue import BENCHMARK

HEADER = "corruption,severity,error\n"


def write(name, clean, error_of, names=BENCHMARK, extra=""):
    rows = [f"{each},{level},{error_of(each, level)}\n" for each in names for level in range(1, 6)]
    Path(name).write_text(HEADER + f"clean,0,{clean}\n" + "".join(rows) + extra)


@pytest.fixture
def pair(cli):
    """CE is 150/300 and relative CE 100/200 everywhere, except for fog: 150/150 and 100/50."""
    write("model.csv", 10, lambda _, level: 10 * level)
    write("ref.csv", 20, lambda name, _: 30 if name == "fog" else 60)


@pytest.mark.usefixtures("pair")
def test_mce_is_the_mean_of_ratios_of_sums(cli):
    score = cli.json("score", "model.csv", "--reference", "ref.csv")
    assert score["mce"] == pytest.approx((14 * 50 + 100) / 15)
    assert score["relative_mce"] == pytest.approx((14 * 50 + 200) / 15)
    assert (score["mean_error"], score["clean_error"]) == pytest.approx((30, 10))
    assert score["families"]["weather"]["ce"] == pytest.approx((3 * 50 + 100) / 4)
    assert (score["standard"], score["indicative_mce"], score["intervals"]) == (True, None, {})


def test_alexnet_is_the_reference_and_scores_100(cli):
    path = files("build_c.scores") / "alexnet-errors.csv"
    score = cli.json("score", path)
    assert (score["reference"], score["mce"], score["relative_mce"]) == (
        "AlexNet",
        pytest.approx(100),
        pytest.approx(100),
    )
    assert score["corruptions"]["gaussian_noise"]["error"] == pytest.approx(88.6428)
    assert score["clean_error"] == pytest.approx(43.48)


@pytest.mark.usefixtures("pair")
def test_extras_and_composites_never_count(cli):
    more = "spatter,1,99\nfog + motion blur,2,99\nfog:2+snow:4,1,99\n"
    write("more.csv", 10, lambda _, level: 10 * level, extra=more)
    plain, score = cli.json("score", "model.csv"), cli.json("score", "more.csv")
    assert plain["mce"] is not None
    assert [score[key] for key in ("mce", "mean_error")] == [plain[key] for key in ("mce", "mean_error")]
    assert score["corruptions"]["fog+motion_blur"]["group"] == "composite"
    assert "not counted" in cli("score", "more.csv")


@pytest.mark.usefixtures("pair")
@pytest.mark.parametrize(
    ("dropped", "reason"),
    [("fog,", "1 of the 15 benchmark corruptions"), ("fog,5", "severities missing: fog/5")],
)
def test_an_incomplete_table_does_not_pass_for_mce(cli, dropped, reason):
    lines = Path("model.csv").read_text().splitlines()
    Path("part.csv").write_text("\n".join(line for line in lines if not line.startswith(dropped)))
    score = cli.json("score", "part.csv", "--reference", "ref.csv")
    assert (score["mce"], score["relative_mce"], score["standard"]) == (None, None, False)
    assert reason in score["reasons"][0]
    assert score["indicative_mce"] == pytest.approx(50 if dropped == "fog," else (14 * 50 + 100 * 25 / 30) / 15)
    assert "\nmCE" not in cli("score", "part.csv")


@pytest.mark.usefixtures("pair")
def test_other_recipes_have_mean_error_but_no_alexnet(cli):
    score = cli.json("score", "model.csv", "--recipe", "cifar")
    assert (score["mean_error"], score["mce"], score["indicative_mce"]) == (pytest.approx(30), None, None)
    Path("digits.csv").write_text(HEADER + "stripe,1,0.25\nfog,2,0.75\ninverse,1,0.9\n")
    score = cli.json("score", "digits.csv")
    assert (score["recipe"], score["mean_error"], score["standard"]) == ("mnist", pytest.approx(50), False)


@pytest.mark.usefixtures("pair")
def test_a_ratio_that_does_not_exist_is_explained(cli):
    write("flawless.csv", 0, lambda name, _: 0 if name == "fog" else 100)
    score = cli.json("score", "model.csv", "--reference", "flawless.csv")
    assert (score["mce"], score["indicative_mce"]) == (None, None)
    assert any("not above 0 for fog" in note for note in score["notes"])
    Path("no-clean.csv").write_text(Path("model.csv").read_text().replace("clean,0,10\n", ""))
    score = cli.json("score", "no-clean.csv")
    assert score["mce"] > 0
    assert score["relative_mce"] is None
    assert any("lack clean/0" in note for note in score["notes"])


@pytest.mark.parametrize(
    "text",
    [
        "corruption,severity,accuracy\nclean,0,0.875\ngaussian_noise,2,0.005\n",
        "corruption,severity,accuracy\nclean,0,87.5\ngaussian_noise,2,0.5\n",
        "Run 7, final;;\n\nSeverity;Corruption;Top-1 Error\n0;Clean;12,5 %\n;;\n2,0;Gaussian Noise;99,5%\n",
        'corruption,severity,Accuracy (%),error\nidentity,,"87,5",0.125\ngaussian-noise,2,5E-01,0.995\n',
    ],
)
def test_spellings_of_one_table_agree(cli, text):
    Path("t.csv").write_text(text, encoding="utf-16")
    score = cli.json("score", "t.csv")
    assert (score["clean_error"], score["mean_error"]) == pytest.approx((12.5, 99.5))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("fog,1,5\nFog,1,6", "line 3: fog/1 is a duplicate of line 2"),
        ("fogg,1,5", "line 2: Unknown corruption 'fogg'; did you mean 'fog'"),
        ("fogg,,5", "Unknown corruption 'fogg'"),
        ("fog,,5", "fog has no severity"),
        ("pgd.l2.eps9,1,5", "Unknown attack"),
        ("fog,6,5", "no severity 6"),
        ("fog,1.5,5", "no severity '1.5'"),
        ("clean,2,5", "clean is at 0"),
        ("fog,1,105", "over 100%"),
        ("fog,1,-5", "not a number"),
        ("fog,1,0,5", "decimal comma"),
        ("fog,1,50%\nfog,2,0.6", "fraction or percent"),
        ("fog,1,0.5\nfog,2,0.6\nfog,3,70", "line 4: 70 is over 1 but most figures are not"),
        ("fog,1,n/a", "no figure"),
        ("", "no results"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(cli, rows, message):
    Path("t.csv").write_text(HEADER + rows)
    with pytest.raises(UsageError, match=message):
        cli("score", "t.csv")


VERSION_1 = """\
corruption,severity,accuracy,samples,model,dataset,suite,recipe,storage,source,classes,digest,results_version
clean,0,0.75,4,'=net:run,inc,imagenet,imagenet,png,part,all,sha256:ab12,1
fog,1,0.5,4,'=net:run,inc,imagenet,imagenet,png,part,all,sha256:ab12,1
"""


def test_a_results_file_of_version_1_opens(cli):
    Path("old.csv").write_text(VERSION_1)
    score = cli.json("score", "old.csv")
    assert (score["model"], score["digest"], score["samples"]) == ("=net:run", "ab12", 4)
    assert score["indicative_mce"] == pytest.approx(100 * 0.5 / 0.67474)
    Path("new.csv").write_text(VERSION_1.replace(",1\n", ",5\n"))
    with pytest.raises(UsageError, match="upgrade"):
        cli("score", "new.csv")


def test_dropping_a_column_cannot_make_a_build_standard(cli):
    rows = [row[:8] + row[9:] for row in csv.reader(VERSION_1.splitlines())]
    Path("cut.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(UsageError, match="lost its storage column"):
        cli("score", "cut.csv")


@pytest.mark.usefixtures("pair")
def test_the_plot(cli):
    write("fog.csv", 10, lambda _, level: 10 * level, ["fog", "spatter"])
    cli("score", "fog.csv", "--plot", "figures/errors.svg")
    drawing = Path("figures/errors.svg").read_text()
    assert all(word in drawing for word in ("weather", "spatter", "severity", "not the standard benchmark"))
    Path("one.csv").write_text(HEADER + "fog,3,0.4\n")
    cli("score", "one.csv", "--plot", "bars.png")
    assert Image.open("bars.png").width > 600
    with pytest.raises(UsageError, match=r"\.png, \.pdf or \.svg"):
        cli("score", "model.csv", "--plot", "model.csv")

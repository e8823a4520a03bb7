"""`score --metric`: any metric that a user's own code wrote."""

import re
from pathlib import Path

import pytest

import build_c
from tests.catalogue import BENCHMARK
from tests.scores.recorded import printed, refusal, score_json
from tests.scores.test_paper_tables import markdown


def write(name, heading, clean, fog, more=""):
    Path(name).write_text(f"corruption,severity,{heading}\nclean,0,{clean}\nfog,1,{fog}\n{more}")
    return name


def test_a_metric_keeps_its_name_and_direction_everywhere():
    rows = ["model,corruption,severity,cer"]
    for model, clean in (("SD 2.1", 0.25), ("Max", 0.5)):
        rows.append(f"{model},clean,0,{clean}")
        rows += [f"{model},{name},{level},{clean + level / 4}" for name in BENCHMARK for level in range(1, 6)]
    Path("cer.csv").write_text("\n".join(rows))
    call = ("cer.csv", "--metric", "cer", "--lower-is-better")
    first, second = score_json(*call)["models"].values()
    assert [[each[key] for key in ("p", "mpc", "rpc")] for each in (first, second)] == [
        [0.25, 1, 400],
        [0.5, 1.25, 250],
    ]
    assert (first["metric"], first["families"]["noise"]["cer"], first["mce"]) == ("cer", 1, None)

    said = printed(*call, "--table", "t.md", "--plot", "p.svg", "--report", "r.html")
    found = [[row[key] for key in ("model", "clean cer", "mean cer", "weather: fog")] for row in markdown("t.md")]
    assert found == [["SD 2.1", "**0.25**", "**1.00**", "**1.00**"], ["Max", "0.50", "1.25", "1.25"]]
    assert "SD 2.1 has the lowest mean cer, 1.00" in Path("r.html").read_text("utf-8")
    for text in (said, *(Path(name).read_text("utf-8") for name in ("t.md", "p.svg", "r.html"))):
        assert not re.search("error|AlexNet|standard|[†‡]", text)

    assert "--lower-is-better" in refusal("score", *call[:3])
    assert score_json(*call[:3], "--higher-is-better")["models"]["Max"]["higher_is_better"]
    assert all(word in refusal("score", "cer.csv") for word in ("--metric", "cer"))


@pytest.mark.parametrize(
    ("heading", "values", "lower", "unit", "ce"),
    [
        ("RMSE (m)", (2, 6, 12), True, "m", 50),
        ("NDS", (0.9, 0.8, 0.6), False, None, 50),
        ("AUROC", (90, 80, 60), False, None, 50),
        ("EM", ("0.9%", "0.5%", "20%"), False, "%", 99.5 / 0.8),
    ],
)
def test_ce_divides_the_distances_from_a_perfect_value(heading, values, lower, unit, ce):
    clean, fog, reference = values
    write("ref.csv", heading, clean, reference)
    name = heading.split()[0]
    file = write("t.csv", heading, clean, fog)
    score = build_c.score(file, metric=name.lower(), lower_is_better=lower, reference="ref.csv")
    assert (score["metric"], score["unit"], score["p"]) == (name, unit, float(str(clean).rstrip("%")))
    assert (score["mce"], score["corruptions"]["fog"]["ce"]) == pytest.approx((ce, ce))


def test_a_metric_without_a_perfect_value_has_no_ce():
    file = write("t.csv", "CIDEr", 0.9, 0.5)
    assert "--reference" in refusal("score", file, "--metric", "cider", "--reference", write("r.csv", "CIDEr", 1, 0.4))


def test_own_corruptions_more_severities_and_negative_values():
    file = write("t.csv", "log_lik", -1, -2, "fog,7,-6\nMy rain,1,-4\n")
    score = build_c.score(file, metric="log_lik", plot="p.svg", report="r.html")
    assert (score["mpc"], score["rpc"], list(score["corruptions"])) == (-4, None, ["fog", "my_rain"])


@pytest.mark.parametrize(
    ("heading", "fog", "named"),
    [
        ("bleu4", "3", "'bleu4'"),
        ("bleu (%)", "3", "unit"),
        ("bleu", "3%", "unit"),
        ("bleu", '"1,234"', "1,234"),
        ("bleu", "3\nOverall,1,4", "line 4"),
        ("bleu", "3\noriginal,0,9", "line 4"),
        ("bleu", "high", "'high'"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(heading, fog, named):
    assert named in refusal("score", write("a.csv", "bleu", 9, 5), write("b.csv", heading, 9, fog), "--metric", "bleu")

"""Several models' scores as a paper's table."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest

from build_c.errors import UsageError
from tests.scores.recorded import benchmark, record
from tests.scores.test_compare import ARGS, TABLE

AWKWARD = r"=[a_b] & 50% {#1} \relax $x^2$ |~<b>*`c` β--模型"


@pytest.fixture
def runs(cli):
    """b is better but for clean and fog; c is the best, on a part of the images."""
    fog = {f"fog/{level}": 0.3 for level in range(1, 6)}
    return [
        record("a.csv", benchmark(0.4, 0.8), model="a"),
        record("b.csv", benchmark(0.5, 0.7) | fog, model=AWKWARD),
        record("c.csv", benchmark(0.9, 0.9), model="c", source="part", digest="sha256:cd34"),
    ]


def markdown(path):
    head, _, *rows = (line[2:-2].split(" | ") for line in Path(path).read_text().splitlines() if line[:1] == "|")
    return [dict(zip(head, row, strict=True)) for row in rows]


def test_the_best_standard_score_is_bold_and_the_rest_is_marked(cli, runs):
    report = cli.json("score", *runs, "--table", "t.md")
    assert report["models"]["a"] == cli.json("score", "a.csv")
    a, b, c = markdown("t.md")
    assert (a["clean error"], b["clean error"], c["clean error"]) == ("**20.0**", "30.0", "10.0")
    assert b["mCE"] == f"**{report['models'][AWKWARD]['mce']:.1f}**"
    assert a["weather: fog"] == f"**{report['models']['a']['corruptions']['fog']['ce']:.1f}**"
    assert (c["model"], c["mCE"], a["indicative mean CE"]) == ("c †", "", "")
    assert "† c: Not the standard benchmark: the source is not the whole" in Path("t.md").read_text()
    assert b["model"].startswith(r"\=\[a_b\] \& 50%")


def test_the_csv_keeps_names_as_text_and_says_what_is_standard(cli, runs):
    assert "c †" in cli("score", *runs, "--table", "t.csv")
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [(row["model"], row["standard"]) for row in rows] == [("a", "yes"), (f"'{AWKWARD}", "yes"), ("c", "no")]
    assert float(rows[0]["mCE"]) == pytest.approx(cli.json("score", "a.csv")["mce"])
    with pytest.raises(UsageError, match="--errors 'fog'"):
        cli("compare", "t.csv", "--clean", "clean error", "--shifted", "fog")


def test_a_users_benchmark_has_errors_and_its_plugins(cli):
    own = {"suite": "folder", "altered": True, "plugins": ("rain",)}
    for name, accuracy in (("a", 0.5), ("b", 0.7)):
        record(f"{name}.csv", {"clean/0": 0.9, "fog/1": 0.5, "rain/1": accuracy}, **own)
    cli("score", "a.csv", "b.csv", "--table", "t.md")
    expected = {"clean error": "**10.0**", "mean error": "**40.0**", "weather: fog": "**50.0**"}
    assert markdown("t.md")[1] == {"model": "net (b.csv) †", "plugin: rain": "**30.0**"} | expected


def test_one_table_may_hold_several_detectors(cli):
    rows = "a,clean,0,40\na,fog,1,30\nb,clean,0,50\nb,fog,1,20\nb,Average,,35\nb,mCE,,55\n"
    Path("both.csv").write_text("model,corruption,severity,mAP\n" + rows)
    assert "Line 6 (Average) is left out" in cli("score", "both.csv", "--table", "t.md")
    found = [[row[key] for key in ("P", "mPC", "rPC")] for row in markdown("t.md")]
    assert found == [["40.0", "**30.0**", "**75.0**"], ["**50.0**", "20.0", "40.0"]]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--table", "a.csv"), "one of the files to read"),
        (("--table", "c.csv"), "not a table of models"),
        (("--table", "t.txt"), r"\.tex, \.md or \.csv"),
        (("a.csv",), "given twice"),
        (("ap.csv", "--table", "t.tex"), "different kinds"),
        (("--plot", "p.png"), "one model"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(cli, runs, more, message):
    record("ap.csv", benchmark(), "ap")
    with pytest.raises(UsageError, match=message):
        cli("score", *runs[:2], *more)


def test_names_stay_text_in_latex(cli, runs):
    cli("score", *runs, "--table", "t.tex")
    Path("models.csv").write_text(TABLE.replace("robust", "ro_bust%"))
    cli("compare", "models.csv", *ARGS, "--out", "c.tex")
    assert r"{=[a\_b] \& 50\% \textbraceleft{}\#1\textbraceright{} \textbackslash{}relax" in Path("t.tex").read_text()
    assert r"{ro\_bust\%} & \textbf{80.00} & \textbf{60.00} & \textbf{+10.00} \\" in Path("c.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_alone_and_in_a_paper(cli, runs):
    cli("score", *runs, "--table", "t.tex")
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{t}\typeout{after}\stop"
    Path("paper.tex").write_text(paper)
    for name in ("t", "paper"):
        done = subprocess.run(["pdflatex", "-halt-on-error", name], capture_output=True, input=b"", check=True)
        assert f"{name}.pdf (1 page".encode() in done.stdout
    assert b"\nafter" in done.stdout

"""Several models' scores as a paper's table."""

import csv
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from build_c.errors import UsageError
from build_c.recipes.c_bar import CIFAR_C_BAR
from build_c.scores.records.origin import Origin
from build_c.scores.records.results import Results
from build_c.scores.records.results_file import write_results
from tests.catalogue import BENCHMARK
from tests.scores.recorded import BUILD, SEQUENCE, answering, benchmark, predicted, record, steps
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


def tables(path):
    blocks = [block for block in Path(path).read_text().split("\n\n") if block[:1] == "|"]
    return [[line[2:-2].split(" | ") for line in block.splitlines() if line[:3] != "| :"] for block in blocks]


def markdown(path):
    ((head, *rows),) = tables(path)
    return [dict(zip(head, row, strict=True)) for row in rows]


def adapted(model, names, accuracy, **origin):
    """Results under a protocol. `accuracy` is a function of the step."""
    origin = Origin(**BUILD | SEQUENCE | origin | {"model": model})
    measures = {step: {"accuracy": np.array([accuracy(step)])} for step in steps(names, origin.rounds)}
    write_results(Path(f"{model}.csv"), Results(origin, samples=4, steps=measures))
    return f"{model}.csv"


def gradual(rounds):
    names = [f"{name}/{level}" for name in BENCHMARK for level in (1, 2, 3, 4, 5, 4, 3, 2, 1)]
    origin = {"protocol": "gradual", "rounds": rounds}
    return adapted("gradual", names, lambda step: 1 - 0.09 * step.variant.severity - 0.01 * step.round, **origin)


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


def test_the_table_can_show_raw_errors_and_intervals(cli):
    labels = np.arange(50) % 10
    predicted("a.csv", {"fog/1": answering(np.where(labels < 2, 9, labels))}, labels)
    fog = cli.json("score", "a.csv", "--table", "t.md", "--raw", "--intervals")["corruptions"]["fog"]
    low, high = fog["intervals"]["error"]
    assert markdown("t.md")[0]["weather: fog"] == f"20.0 ({low:.1f} to {high:.1f})"
    cli("score", "a.csv", "--table", "t.csv", "--intervals")
    (row,) = csv.DictReader(Path("t.csv").read_text().splitlines())
    assert [float(row[f"fog{end}"]) for end in ("", " low", " high")] == pytest.approx(
        [fog["ce"], *fog["intervals"]["ce"]]
    )


def test_c_bar_has_its_papers_columns_and_no_mce(cli):
    figures = {f"{name}/{level}": 0.75 for name in CIFAR_C_BAR.by_name for level in range(1, 6)}
    record("r.csv", figures, suite="cifar10", recipe="cifar-c-bar", storage="png")
    said = cli("score", "r.csv", "--table", "t.md", "--report", "r.html")
    assert " ".join(markdown("t.md")[0]) == "model mean error BSmpl Ckbd Brwn Sprk ISprk CBlur Line P\\&T Rppl TCA"
    assert "mCE" not in said + Path("t.md").read_text() + Path("r.html").read_text("utf-8")


def test_each_sequence_has_its_steps_in_the_order_run_beside_the_frozen_model(cli):
    record("frozen.csv", benchmark(0.9) | {"snow/5": 0.2, "fog/5": 0.4}, model="frozen")
    names = ["snow/5", "fog/5"]
    adapted("tent", names, lambda step: (0.5, 0.3)[step.index])
    adapted("other", names, lambda _: 0.1, sequence_digest="6f0")
    cli("score", "frozen.csv", "tent.csv", "other.csv", "--table", "t.md")
    head = ["model", "snow", "fog", "mean error"]
    assert tables("t.md") == [
        [head, ["frozen †§", "80.0", "**60.0**", "70.0"], ["tent †", "**50.0**", "70.0", "**60.0**"]],
        [head, ["frozen †§", "**80.0**", "**60.0**", "**70.0**"], ["other †", "90.0", "90.0", "90.0"]],
    ]
    assert all(words in Path("t.md").read_text() for words in ("(sequence 2)", "§ frozen: Run without a protocol"))


def test_a_frozen_model_that_lacks_a_step_stands_apart(cli):
    record("frozen.csv", {"fog/1": 0.9}, model="frozen")
    cli("score", "frozen.csv", adapted("tent", ["fog/5"], lambda _: 0.5), "--table", "t.md")
    assert [[row[0] for row in table] for table in tables("t.md")] == [["model", "tent †"], ["model", "frozen †"]]


@pytest.mark.parametrize(
    ("rounds", "first", "error", "columns"), [(1, "gaussian_noise", "26.0", 15), (6, "round 1", "26.0", 6)]
)
def test_a_long_sequence_is_folded_except_in_csv(cli, rounds, first, error, columns):
    cli("score", gradual(rounds), "--table", "t.md")
    ((head, row),) = tables("t.md")
    assert (head[1], row[1], head[1 + columns :]) == (first, error, ["mean error", "mean error at severity 5"])
    cli("score", "gradual.csv", "--table", "t.csv")
    assert f",{135 * rounds} jpeg_compression/1," in Path("t.csv").read_text()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--table", "a.csv"), "one of the files to read"),
        (("--table", "c.csv"), "not a table of models"),
        (("--table", "t.txt"), r"\.tex, \.md or \.csv"),
        (("a.csv",), "given twice"),
        (("ap.csv", "--table", "t.tex"), "different kinds"),
        (("--report", "r.pdf"), r"\.html or \.htm"),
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
    doubted = record("d.csv", benchmark(), model="d", doubts=["Is 1_000 > 10%?"])
    cli("score", *runs, doubted, "--table", "t.tex")
    cli("score", runs[0], gradual(2), "--table", "steps.tex", "--intervals")
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{t}\typeout{after}\stop"
    Path("paper.tex").write_text(paper)
    for name in ("t", "steps", "paper"):
        done = subprocess.run(["pdflatex", "-halt-on-error", name], capture_output=True, input=b"", check=True)
        assert f"{name}.pdf (1 page".encode() in done.stdout
    assert b"\nafter" in done.stdout

"""Several models' scores as a paper's table."""

import csv
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from build_c.recipes.c_bar import CIFAR_C_BAR
from tests.catalogue import BENCHMARK
from tests.scores.recorded import (
    SEQUENCE,
    benchmark,
    logits_for,
    predicted,
    printed,
    record,
    refusal,
    score_json,
    steps,
)
from tests.scores.test_compare import ARGS, TABLE
from tests.support import run

AWKWARD = r"=[a_b] & 50% {#1} \relax $x^2$ |~<b>*`c` β--模型"


@pytest.fixture
def runs():
    """b is better but for clean and fog; c is the best, on a part of the images."""
    fog = {f"fog/{level}": 0.3 for level in range(1, 6)}
    return [
        record("a.csv", benchmark(0.4, 0.8), model="a"),
        record("b.csv", benchmark(0.5, 0.7) | fog, model=AWKWARD),
        record("c.csv", benchmark(0.9, 0.9), model="c", source="part", digest="sha256:cd34"),
    ]


def cells(line):
    return [cell.strip() for cell in line[2:-2].split(" | ")]


def tables(path):
    blocks = [block for block in Path(path).read_text("utf-8").split("\n\n") if block[:1] == "|"]
    return [[cells(line) for line in block.splitlines() if not line.startswith("|:")] for block in blocks]


def markdown(path):
    ((head, *rows),) = tables(path)
    return [dict(zip(head, row, strict=True)) for row in rows]


def adapted(model, names, accuracy, **metadata):
    """Results under a protocol. `accuracy` is a function of the step."""
    values = {step: accuracy(step) for step in steps(names, metadata.get("rounds", 1))}
    return record(f"{model}.csv", values, model=model, **SEQUENCE | metadata)


def gradual(rounds):
    names = [f"{name}/{level}" for name in BENCHMARK for level in (1, 2, 3, 4, 5, 4, 3, 2, 1)]
    metadata = {"protocol": "gradual", "rounds": rounds}
    return adapted("gradual", names, lambda step: 1 - 0.09 * step.variant.severity - 0.01 * step.round, **metadata)


def test_the_best_standard_score_is_bold_and_the_rest_is_marked(runs):
    report = score_json(*runs, "--table", "t.md")
    assert report["models"]["a"] == score_json("a.csv")
    a, b, c = markdown("t.md")
    assert (a["clean error"], b["clean error"], c["clean error"]) == ("**20.0**", "30.0", "10.0")
    assert b["mCE"] == f"**{report['models'][AWKWARD]['mce']:.1f}**"
    assert a["weather: fog"] == f"**{report['models']['a']['corruptions']['fog']['ce']:.1f}**"
    assert (c["model"], c["mCE"], a["indicative mean CE"]) == ("c †", "", "")
    assert "† c: " in Path("t.md").read_text("utf-8")
    assert "ImageNet-C (a rebuild), 15 corruptions at severities 1–5, 4 samples" in Path("t.md").read_text("utf-8")
    assert b["model"].startswith(r"\=\[a_b\] \& 50%")


def test_the_csv_keeps_names_as_text_and_says_what_is_standard(runs):
    assert "c †" in printed(*runs, "--table", "t.csv")
    rows = list(csv.DictReader(Path("t.csv").read_text("utf-8").splitlines()))
    assert [(row["model"], row["standard"]) for row in rows] == [("a", "yes"), (f"'{AWKWARD}", "yes"), ("c", "no")]
    assert float(rows[0]["mCE"]) == pytest.approx(score_json("a.csv")["mce"])
    assert "--errors 'fog'" in refusal("compare", "t.csv", "--clean", "clean error", "--shifted", "fog")


def test_a_users_benchmark_has_errors_and_its_plugins():
    own = {"suite": "folder", "altered": True, "plugins": ("rain",), "title": "Pets-C"}
    for name, accuracy in (("a", 0.5), ("b", 0.7)):
        record(f"{name}.csv", {"clean/0": 0.9, "fog/1": 0.5, "rain/1": accuracy}, **own)
    run("score", "a.csv", "b.csv", "--table", "t.md")
    expected = {"clean error": "**10.0**", "mean error": "**40.0**", "weather: fog": "**50.0**"}
    assert markdown("t.md")[1] == {"model": "net (b.csv)", "plugin: rain": "**30.0**"} | expected
    said = printed("a.csv", "--table", "t.csv", "--report", "r.html")
    for text in (said, *(Path(name).read_text("utf-8") for name in ("t.md", "t.csv", "r.html"))):
        assert "Pets-C (an altered imagenet recipe)" in text
        assert not re.search("rebuild|standard|†", text)


def test_one_table_may_hold_several_detectors():
    rows = "a,clean,0,40\na,fog,1,30\nb,clean,0,50\nb,fog,1,20\n"
    Path("both.csv").write_text("model,corruption,severity,mAP\n" + rows)
    printed("both.csv", "--table", "t.md")
    found = [[row[key] for key in ("P", "mPC", "rPC")] for row in markdown("t.md")]
    assert found == [["40.0", "**30.0**", "**75.0**"], ["**50.0**", "20.0", "40.0"]]


def test_the_table_can_show_raw_errors_and_intervals():
    labels = np.arange(50) % 10
    predicted("a.csv", {"fog/1": logits_for(np.where(labels < 2, 9, labels))}, labels)
    fog = score_json("a.csv", "--table", "t.md", "--raw", "--intervals")["corruptions"]["fog"]
    low, high = fog["intervals"]["error"]
    assert markdown("t.md")[0]["weather: fog"] == f"20.0 ({low:.1f} to {high:.1f})"
    run("score", "a.csv", "--table", "t.csv", "--intervals")
    (row,) = csv.DictReader(Path("t.csv").read_text("utf-8").splitlines())
    assert [float(row[f"fog{end}"]) for end in ("", " low", " high")] == pytest.approx(
        [fog["ce"], *fog["intervals"]["ce"]]
    )


def test_c_bar_has_its_papers_columns_and_no_mce():
    values = {f"{name}/{level}": 0.75 for name in CIFAR_C_BAR.by_name for level in range(1, 6)}
    record("r.csv", values, suite="cifar10", recipe="cifar-c-bar", storage="png")
    said = printed("r.csv", "--table", "t.md", "--report", "r.html")
    assert " ".join(markdown("t.md")[0]) == "model mean error BSmpl Ckbd Brwn Sprk ISprk CBlur Line P\\&T Rppl TCA"
    assert "mCE" not in said + Path("t.md").read_text("utf-8") + Path("r.html").read_text("utf-8")


def test_each_sequence_has_its_steps_in_the_order_run_beside_the_frozen_model():
    record("frozen.csv", benchmark(0.9) | {"snow/5": 0.2, "fog/5": 0.4}, model="frozen")
    names = ["snow/5", "fog/5"]
    adapted("tent", names, lambda step: (0.5, 0.3)[step.index])
    adapted("other", names, lambda _: 0.1, sequence_digest="6f0")
    run("score", "frozen.csv", "tent.csv", "other.csv", "--table", "t.md")
    head = ["model", "snow", "fog", "mean error"]
    assert tables("t.md") == [
        [head, ["frozen †§", "80.0", "**60.0**", "70.0"], ["tent †", "**50.0**", "70.0", "**60.0**"]],
        [head, ["frozen †§", "**80.0**", "**60.0**", "**70.0**"], ["other †", "90.0", "90.0", "90.0"]],
    ]
    assert all(words in Path("t.md").read_text("utf-8") for words in ("(sequence 2)", "§ frozen: "))


def test_a_frozen_model_that_lacks_a_step_stands_apart():
    record("frozen.csv", {"fog/1": 0.9}, model="frozen")
    run("score", "frozen.csv", adapted("tent", ["fog/5"], lambda _: 0.5), "--table", "t.md")
    assert [[row[0] for row in table] for table in tables("t.md")] == [["model", "tent †"], ["model", "frozen †"]]


@pytest.mark.parametrize(
    ("rounds", "first", "error", "columns"), [(1, "gaussian_noise", "26.0", 15), (6, "round 1", "26.0", 6)]
)
def test_a_long_sequence_is_folded_except_in_csv(rounds, first, error, columns):
    run("score", gradual(rounds), "--table", "t.md")
    ((head, row),) = tables("t.md")
    assert (head[1], row[1], head[1 + columns :]) == (first, error, ["mean error", "mean error at severity 5"])
    run("score", "gradual.csv", "--table", "t.csv")
    assert f",{135 * rounds} jpeg_compression/1," in Path("t.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (("--table", "a.csv"), "--table"),
        (("--table", "c.csv"), "--table"),
        (("--table", "t.txt"), ".tex"),
        (("--plot", "c.csv"), ".png"),
        (("--report", "r.pdf"), ".html"),
        (("--predictions", "words"), "--predictions"),
        (("a.csv",), "a.csv"),
        (("--table", "t.tex", "--label", "a}b"), "--label"),
        (("--table", "t.md", "--label", "b"), "--label"),
        (("--rename", "z=y"), "--rename"),
        (("--rename", f"{AWKWARD}=a"), "'a'"),
        (("--report", "r.html", "--picture", "a.csv"), "--picture"),
        (("--lower-is-better",), "--metric"),
        (("ap.csv", "--table", "t.tex"), "compare"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(runs, more, named):
    record("ap.csv", benchmark(), "ap")
    assert named in refusal("score", *runs[:2], *more)


def test_names_stay_text_in_latex(runs):
    run("score", *runs, "--table", "t.tex")
    Path("models.csv").write_text(TABLE.replace("robust", "ro_bust%"))
    run("compare", "models.csv", *ARGS, "--table", "c.tex")
    assert r"\textbackslash{}relax" in Path("t.tex").read_text("utf-8")
    assert r"{ro\_bust\%} & \textbf{80.00} & \textbf{60.00} & \textbf{+10.00} \\" in Path("c.tex").read_text("utf-8")


def test_a_table_takes_a_caption_a_label_and_other_names(runs):
    more = ("--caption", "50% ours", "--label", "tab:c_1", "--rename", f"{AWKWARD}=Ours")
    assert "Ours" in printed(*runs, "--table", "t.tex", *more)
    text = Path("t.tex").read_text("utf-8")
    assert r"\caption{50\% ours}\label{tab:c_1}" in text
    assert all(words in text for words in ("{Ours}", "against AlexNet", "ImageNet-C"))


def test_no_control_character_reaches_the_reader():
    files = [record(f"{code}.csv", {"fog/1": 0.5}, model=f"a{chr(code)}[2Jb") for code in (0x1B, 0x202E)]
    said = printed(*files, "--table", "t.md", "--report", "r.html", "--plot", "p.svg")
    for text in (said, *(Path(name).read_text("utf-8") for name in ("t.md", "r.html", "p.svg"))):
        assert ("U+001B" in text, re.search("[\x1b\u202e]", text)) == (True, None)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_alone_and_unshrunk_in_a_narrow_column(runs):
    warned = record("d.csv", benchmark(), model="d", warnings=["Is 1_000 > 10%?"])
    run("score", *runs[::2], warned, "--table", "t.tex")
    run("score", runs[0], gradual(2), "--table", "steps.tex", "--intervals")
    paper = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}\input{t}\typeout{after}\stop"
    Path("paper.tex").write_text(paper)  # without graphicx, a table that had to shrink would fail
    for name in ("t", "steps", "paper"):
        done = subprocess.run(["pdflatex", "-halt-on-error", name], capture_output=True, input=b"", check=True)
        assert f"{name}.pdf (".encode() in done.stdout
    assert b"\nafter" in done.stdout

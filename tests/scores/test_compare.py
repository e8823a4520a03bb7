"""`compare`, on tables whose odds make the fit exact."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import build_c
from build_c.scores.tasks import ATTACKS
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import (
    SEQUENCE,
    benchmark,
    logits_for,
    predicted,
    record,
    refusal,
    steps,
)
from tests.support import run

# On `hard`, the baseline's odds are a quarter of the clean odds: 1 -> 1/4, 4 -> 1, 3/2 -> 3/8.
TABLE = f"""\
model,kind,clean,hard,other
a,standard,50,20,50
b,standard,80,50,80
c,standard,60,{300 / 11},60
robust,new,80,60,75
brittle,new,50,15,52.5
middling,new,80,52,79
"""
ARGS = ("--clean", "clean", "--shifted", "hard", "--baseline", "kind=standard")


def compare_json(*args):
    return run("compare", *args, "--json").json


@pytest.fixture
def table():
    Path("t.csv").write_text(TABLE)
    return Path("t.csv")


def test_effective_and_relative_robustness(table):
    report = compare_json(table, *ARGS, "--against", "b")
    assert (report["slope"], report["intercept"]) == pytest.approx((1, -np.log(4)))
    effective = {name: model["effective_robustness"] for name, model in report["models"].items()}
    assert effective == pytest.approx({"a": 0, "b": 0, "c": 0, "robust": 10, "brittle": -5, "middling": 2}, abs=1e-9)
    assert report["models"]["brittle"]["relative_robustness"] == pytest.approx(-35)
    assert run("compare", table, *ARGS).out.splitlines()[4].split()[:4] == ["robust", "80.00", "60.00", "+10.00"]

    result = build_c.compare(table, clean="clean", shifted="hard", baseline="kind=standard", against="b")
    assert result == report
    assert result.to_pandas().set_index("model")["effective_robustness"].to_dict() == effective


def test_transfer_is_over_the_models_outside_the_baseline(table):
    report = compare_json(table, *ARGS, "--shifted", "other")
    assert report["correlations"] == [{"shifts": ["hard", "other"], "r": pytest.approx(-1), "models": 3}]
    assert report["shifts"]["other"]["intercept"] == pytest.approx(0, abs=1e-9)


def test_the_fit_and_its_seeded_band_agree_with_scipy():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 200)
    y = 0.9 * x - 0.5 + rng.normal(0, 0.1, 200)
    rows = (f"m{i},{a},{b}" for i, (a, b) in enumerate(special.expit([x, y]).T))
    Path("t.csv").write_text("model,clean,hard\n" + "\n".join(rows))
    report, fit = compare_json("t.csv", *ARGS[:4]), stats.linregress(x, y)
    assert (report["slope"], report["intercept"]) == pytest.approx((fit.slope, fit.intercept))
    assert np.diff(report["slope_interval"])[0] == pytest.approx(2 * 1.96 * fit.stderr, rel=0.2)
    low, high = report["models"]["m0"]["interval"]
    assert low < report["models"]["m0"]["effective_robustness"] < high
    assert compare_json("t.csv", *ARGS[:4]) == report
    assert compare_json("t.csv", *ARGS[:4], "--seed", 1)["slope_interval"] != report["slope_interval"]


def test_empty_cells_and_accuracies_of_0_or_100_stay_out_of_the_fit(table):
    table.write_text(TABLE + "gap,standard,70,,1\nzero,standard,80,0,1\nperfect,standard,100,90,1\n")
    report = compare_json(table, *ARGS)
    assert (report["slope"], report["baseline_models"]) == (pytest.approx(1), 3)
    assert report["models"]["zero"]["effective_robustness"] == pytest.approx(-50)
    assert report["models"]["perfect"]["effective_robustness"] is None
    assert [note.rpartition(": ")[2] for note in report["notes"]] == ["gap.", "perfect.", "zero."]


def test_a_spreadsheets_copy_gives_the_same(table):
    saved = "Results, 2nd try;;\n;;\nModel;Kind;Clean (%);Hard\na;Standard;50;20,0%\nb;standard.;80;50,0 %\n"
    Path("saved.csv").write_text(saved + "robust;new;80,00;60%\n", encoding="utf-8-sig")
    assert compare_json("saved.csv", *ARGS)["models"]["robust"]["effective_robustness"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "more", "named"),
    [
        (TABLE + "a,new,1,1,1", (), "line 8"),
        (TABLE.replace("hard", "harder"), (), "'harder'"),
        (TABLE.replace("other", "hard"), (), "'hard'"),
        (TABLE.replace("standard", "standart"), (), "'standart'"),
        (TABLE.replace("standard", "x", 2), (), "--baseline"),
        ("model,kind,clean,hard\na,standard,50,0.2\nb,standard,80,0.5", (), "hard"),
        (TABLE, ("--against", "robost"), "'robust'"),
        (TABLE, ("--baseline", "kind"), "COLUMN=VALUE"),
        (TABLE, ("--clean", "other"), "--clean"),
        (TABLE, ("--out", "t.csv"), "--out"),
        (TABLE, ("--out", "t.tex"), "--table"),
        (TABLE, ("--xlabel", "x"), "--plot"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(text, more, named):
    Path("t.csv").write_text(text)
    assert named in refusal("compare", "t.csv", *ARGS, *more)


def test_results_of_several_models_and_datasets_join():
    labels = [0, 1, 2, 3]
    paint("inc", labels, {"clean/0": [0, 1, 2, 9], "fog/1": [0, 1, 9, 9], "fog/2": [0, 9, 9, 9]})
    paint("sketch", labels, {"clean/0": [0, 1, 9, 9]}, suite="imagenet-sketch", recipe=None)
    runs = []
    for folder in ("inc", "sketch"):
        for model in (MODEL, MODEL.replace("nearest", "always_zero")):
            runs.append(f"{len(runs)}.csv")
            run("eval", folder, "--model", model, "--out", runs[-1])
    Path("kinds.csv").write_text(f"model,kind\n{MODEL},=1+1\n")
    run("compare", *runs, "kinds.csv", "--out", "table.csv")
    first = next(csv.DictReader(Path("table.csv").read_text().splitlines()))
    expected = {
        "kind": "'=1+1",
        "inc/clean (%)": "75",
        "inc (%)": "37.5",
        "inc/fog/2 (%)": "25",
        "sketch (%)": "50",
    }
    assert first.items() >= expected.items()
    args = ("--clean", "inc/clean", "--shifted", "sketch", "--against", MODEL)
    direct = compare_json(*runs, *args, "--plot", "scatter.svg")
    assert [model["relative_robustness"] for model in direct["models"].values()] == pytest.approx([0, -25])
    assert direct["models"] == compare_json("table.csv", *args)["models"]
    assert "inc is not the standard benchmark" in direct["table_notes"][1]
    assert "always_zero" in Path("scatter.svg").read_text()

    paint("elsewhere/inc", labels, {"clean/0": labels})
    run("eval", "elsewhere/inc", "--model", MODEL, "--out", "other.csv")
    assert "other.csv" in refusal("compare", *runs, "other.csv", *args)


def as_errors(columns, heading=str):
    head, *rows = (line.split(",") for line in TABLE.splitlines())
    rows = [[str(100 - float(v)) if name in columns else v for name, v in zip(head, row, strict=True)] for row in rows]
    return "\n".join(map(",".join, [[heading(name) if name in columns else name for name in head], *rows]))


@pytest.mark.parametrize("heading", ["hard error", "hard_top1_err", "hardError", "Error rate on hard"])
def test_a_column_headed_as_errors_is_read_as_errors(table, heading):
    table.write_text(as_errors(["hard"], lambda _: heading))
    args = (table, *ARGS[:3], heading, *ARGS[4:])
    assert "--accuracies 'clean'" in refusal("compare", *args)
    report = compare_json(*args, "--accuracies", "clean")
    assert report["models"]["robust"]["effective_robustness"] == pytest.approx(10)
    assert "holds errors" in report["table_notes"][0]


def test_a_table_of_errors_without_such_headings_needs_a_flag(table):
    table.write_text(as_errors(["clean", "hard"]))
    assert "--errors" in refusal("compare", table, *ARGS)
    models = compare_json(table, *ARGS, "--errors", "clean", "--errors", "hard", "--out", "joined.csv")["models"]
    assert models["robust"]["effective_robustness"] == pytest.approx(10)
    assert "hard error (%)" in Path("joined.csv").read_text()
    assert compare_json(table, *ARGS, "--accuracies", "clean", "--accuracies", "hard")["table_notes"] == []


@pytest.mark.parametrize("column", ["clean", "hard"])
def test_unlabelled_errors_beside_accuracies_need_a_flag(table, column):
    table.write_text(as_errors([column]))
    assert all(flag in refusal("compare", table, *ARGS) for flag in ("--errors", "--accuracies"))
    other = ("--accuracies", "hard" if column == "clean" else "clean")
    models = compare_json(table, *ARGS, "--errors", column, *other, "--rename", "robust=ours")["models"]
    assert models["ours"]["effective_robustness"] == pytest.approx(10)


@pytest.mark.parametrize("name", ["mean", "Average", "Total"])
def test_a_row_called_just_mean_is_asked_about(table, name):
    table.write_text(f"{TABLE}{name},new,66,37,66")
    assert "--keep" in refusal("compare", table, *ARGS)
    assert name in compare_json(table, *ARGS, "--keep", name)["models"]


def test_mce_is_neither_an_accuracy_nor_an_error(table):
    table.write_text(TABLE.replace("hard", "mCE"))
    assert "--errors 'mCE'" in refusal("compare", table, *ARGS[:3], "mCE")


def test_models_with_names_like_a_summarys_or_an_apostrophe_stay(table):
    names = ["Mean Teacher", "Max", "SD 2.1", "'tis", "'19", "19", "''"]
    table.write_text(TABLE + "".join(f"{name},new,70,40,60\n" for name in names))
    report = compare_json(table, *ARGS, "--out", "joined.csv")
    assert list(report["models"])[6:] == names
    assert compare_json("joined.csv", *ARGS)["models"].keys() == report["models"].keys()


def test_attacks_and_released_files_are_shifts():
    for name, clean, shifted in (("a", 0.5, 0.2), ("b", 0.8, 0.5)):
        attacked = {"clean/0": clean} | dict.fromkeys(map(str, ATTACKS), shifted)
        record(f"{name}1.csv", attacked, model=name, per_class=5)
        record(f"{name}2.csv", benchmark(shifted, None), model=name, dataset="c", suite="imagenet-c", released=True)
    shifts = [word for name in ("pgd.linf.eps2", "inc/pgd", "c") for word in ("--shifted", name)]
    labels = ("--plot", "p.svg", "--xlabel", "ImageNet $1", "--ylabel", "under attack")
    report = compare_json("a1.csv", "a2.csv", "b1.csv", "b2.csv", "--clean", "clean", *shifts, *labels)
    assert [shift["intercept"] for shift in report["shifts"].values()] == pytest.approx([-np.log(4)] * 3)
    assert "c was measured on ImageNet-C (the released files)." in report["table_notes"]
    assert [Path("p.svg").read_text().count(label) for label in labels[3::2]] == [3, 3]


def test_two_sequences_in_one_column_are_told_apart():
    for name, digest in (("a", "5e9"), ("b", "7f1")):
        logits = dict.fromkeys(steps(["clean/0", "fog/5"]), logits_for([0, 1, int(name == "a"), 3]))
        predicted(f"{name}.csv", logits, [0, 1, 1, 2], model=name, **SEQUENCE | {"sequence_digest": digest})
    notes = compare_json("a.csv", "b.csv", "--clean", "inc/clean", "--shifted", "inc")["table_notes"]
    assert any("b.csv" in note and "7f1" in note for note in notes)


def test_a_download_that_differs_from_the_published_one_gets_a_warning():
    files = [
        record(f"{clean}.csv", benchmark(0.2, clean), model=f"m{clean}", differing_archives=("blur.tar",))
        for clean in (0.5, 0.8)
    ]
    doubts = compare_json(*files, "--clean", "inc/clean", "--shifted", "inc")["doubts"]
    assert "does not match blur.tar" in doubts["m0.5"][0]


def test_compare_starts_without_pandas(table):
    imports = run("compare", table, *ARGS, env={"PYTHONPROFILEIMPORTTIME": "1"}).err.split()
    assert ("numpy" in imports, "pandas" in imports) == (True, False)

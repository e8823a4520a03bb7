"""`compare`, on tables whose odds make the fit exact."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from build_c.errors import UsageError
from build_c.scores.metrics import ATTACKS
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import SEQUENCE, answering, benchmark, predicted, record, steps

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


@pytest.fixture
def table(cli):
    Path("t.csv").write_text(TABLE)
    return Path("t.csv")


def test_effective_and_relative_robustness(cli, table):
    report = cli.json("compare", table, *ARGS, "--against", "b")
    assert (report["slope"], report["intercept"]) == pytest.approx((1, -np.log(4)))
    effective = {name: model["effective_robustness"] for name, model in report["models"].items()}
    assert effective == pytest.approx({"a": 0, "b": 0, "c": 0, "robust": 10, "brittle": -5, "middling": 2}, abs=1e-9)
    assert report["models"]["brittle"]["relative_robustness"] == pytest.approx(-35)
    assert cli("compare", table, *ARGS).splitlines()[4].split()[:4] == ["robust", "80.00", "60.00", "+10.00"]


def test_transfer_is_over_the_models_outside_the_baseline(cli, table):
    report = cli.json("compare", table, *ARGS, "--shifted", "other")
    assert report["correlations"] == [{"shifts": ["hard", "other"], "r": pytest.approx(-1), "models": 3}]
    assert report["shifts"]["other"]["intercept"] == pytest.approx(0, abs=1e-9)


def test_the_fit_and_its_seeded_band_agree_with_scipy(cli):
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 200)
    y = 0.9 * x - 0.5 + random.normal(0, 0.1, 200)
    rows = (f"m{i},{a},{b}" for i, (a, b) in enumerate(special.expit([x, y]).T))
    Path("t.csv").write_text("model,clean,hard\n" + "\n".join(rows))
    report, fit = cli.json("compare", "t.csv", *ARGS[:4]), stats.linregress(x, y)
    assert (report["slope"], report["intercept"]) == pytest.approx((fit.slope, fit.intercept))
    assert np.diff(report["slope_interval"])[0] == pytest.approx(2 * 1.96 * fit.stderr, rel=0.2)
    low, high = report["models"]["m0"]["interval"]
    assert low < report["models"]["m0"]["effective_robustness"] < high
    assert cli.json("compare", "t.csv", *ARGS[:4]) == report
    assert cli.json("compare", "t.csv", *ARGS[:4], "--seed", 1)["slope_interval"] != report["slope_interval"]


def test_empty_cells_and_accuracies_of_0_or_100_stay_out_of_the_fit(cli, table):
    table.write_text(TABLE + "gap,standard,70,,1\nzero,standard,80,0,1\nperfect,standard,100,90,1\n")
    report = cli.json("compare", table, *ARGS)
    assert (report["slope"], report["baseline_models"]) == (pytest.approx(1), 3)
    assert report["models"]["zero"]["effective_robustness"] == pytest.approx(-50)
    assert report["models"]["perfect"]["effective_robustness"] is None
    assert [note.rpartition(": ")[2] for note in report["notes"]] == ["gap.", "perfect.", "zero."]


def test_a_spreadsheets_copy_gives_the_same(cli, table):
    saved = "Results, 2nd try;;\n;;\nModel;Kind;Clean (%);Hard\na;Standard;50;20,0%\nb;standard.;80;50,0 %\n"
    Path("saved.csv").write_text(saved + "robust;new;80,00;60%\n", encoding="utf-8-sig")
    assert cli.json("compare", "saved.csv", *ARGS)["models"]["robust"]["effective_robustness"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        (TABLE + "a,new,1,1,1", (), "line 8: the model 'a' is a duplicate of line 2"),
        (TABLE.replace("hard", "harder"), (), "did you mean 'harder'"),
        (TABLE.replace("other", "hard"), (), "more than one column named 'hard'"),
        (TABLE.replace("standard", "standart"), (), "did you mean 'standart'"),
        (TABLE.replace("standard", "x", 2), (), "needs two baseline models"),
        ("model,kind,clean,hard\na,standard,50,0.2\nb,standard,80,0.5", (), "hard is never over 1"),
        (TABLE, ("--against", "robost"), "did you mean 'robust'"),
        (TABLE, ("--baseline", "kind"), "COLUMN=VALUE"),
        (TABLE, ("--clean", "other"), "once for each"),
        (TABLE, ("--out", "t.csv"), "exists already"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(cli, text, more, message):
    Path("t.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        cli("compare", "t.csv", *ARGS, *more)


def test_results_of_several_models_and_datasets_join(cli):
    labels = [0, 1, 2, 3]
    paint("inc", labels, {"clean/0": [0, 1, 2, 9], "fog/1": [0, 1, 9, 9], "fog/2": [0, 9, 9, 9]})
    paint("sketch", labels, {"clean/0": [0, 1, 9, 9]}, suite="imagenet-sketch", recipe=None)
    runs = []
    for folder in ("inc", "sketch"):
        for model in (MODEL, MODEL.replace("nearest", "always_zero")):
            runs.append(f"{len(runs)}.csv")
            cli("eval", folder, "--model", model, "--out", runs[-1])
    Path("kinds.csv").write_text(f"model,kind\n{MODEL},=1+1\n")
    cli("compare", *runs, "kinds.csv", "--out", "table.csv")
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
    direct = cli.json("compare", *runs, *args, "--plot", "scatter.svg")
    assert [model["relative_robustness"] for model in direct["models"].values()] == pytest.approx([0, -25])
    assert direct["models"] == cli.json("compare", "table.csv", *args)["models"]
    assert "inc is not the standard benchmark" in direct["table_notes"][0]
    assert "always_zero" in Path("scatter.svg").read_text()

    paint("elsewhere/inc", labels, {"clean/0": labels})
    cli("eval", "elsewhere/inc", "--model", MODEL, "--out", "other.csv")
    with pytest.raises(UsageError, match="different datasets"):
        cli("compare", *runs, "other.csv", *args)


def as_errors(columns, heading=str):
    head, *rows = (line.split(",") for line in TABLE.splitlines())
    rows = [[str(100 - float(v)) if name in columns else v for name, v in zip(head, row, strict=True)] for row in rows]
    return "\n".join(map(",".join, [[heading(name) if name in columns else name for name in head], *rows]))


@pytest.mark.parametrize("heading", ["hard error", "hard_top1_err", "hardError", "Error rate on hard"])
def test_a_column_headed_as_errors_is_read_as_errors(cli, table, heading):
    table.write_text(as_errors(["hard"], lambda _: heading))
    report = cli.json("compare", table, *ARGS[:3], heading, *ARGS[4:])
    assert report["models"]["robust"]["effective_robustness"] == pytest.approx(10)
    assert "holds errors" in report["table_notes"][0]


@pytest.mark.parametrize(
    ("title", "columns", "cause"),
    [
        ("Top-1 error\n", ["clean", "hard"], "speaks of errors"),
        ("", ["clean", "hard"], "hard is above clean"),
        ("", ["hard"], "hard falls as clean rises"),
    ],
)
def test_columns_that_may_hold_errors_need_a_flag(cli, table, title, columns, cause):
    table.write_text(title + as_errors(columns))
    with pytest.raises(UsageError, match=f"{cause}.*--errors.*--accuracies"):
        cli("compare", table, *ARGS)
    flags = [word for name in columns for word in ("--errors", name)]
    models = cli.json("compare", table, *ARGS, *flags, "--out", "joined.csv")["models"]
    assert models["robust"]["effective_robustness"] == pytest.approx(10)
    assert "hard error (%)" in Path("joined.csv").read_text()
    assert cli.json("compare", table, *ARGS, "--accuracies", "clean", "--accuracies", "hard")["table_notes"] == []


def test_mce_is_neither_an_accuracy_nor_an_error(cli, table):
    table.write_text(TABLE.replace("hard", "mCE"))
    with pytest.raises(UsageError, match="mCE does not seem to be an accuracy"):
        cli("compare", table, *ARGS[:3], "mCE")


@pytest.mark.parametrize(
    "row",
    [
        "Average,,66,37,66",
        "AVG.,standard,9,9,9",
        "Total,,400,224,396",
        "new mean,,1,1,1",
        "Keskiarvo,,66.7,37.4,66.1",
        "All models,,9,9,9",
    ],
)
def test_a_summary_row_is_no_model(cli, table, row):
    expected = cli.json("compare", table, *ARGS[:4])
    table.write_text(TABLE + row)
    report = cli.json("compare", table, *ARGS[:4])
    assert report["models"] == expected["models"]
    assert "line 8" in report["table_notes"][0]


def test_models_with_names_like_a_summarys_or_an_apostrophe_stay(cli, table):
    names = ["Mean Teacher", "Max", "'tis", "'19", "19", "''"]
    table.write_text(TABLE + "".join(f"{name},new,70,40,60\n" for name in names))
    report = cli.json("compare", table, *ARGS, "--keep", "Max", "--out", "joined.csv")
    assert list(report["models"])[6:] == names
    assert cli.json("compare", "joined.csv", *ARGS, "--keep", "Max")["models"].keys() == report["models"].keys()


def test_attacks_and_released_files_are_shifts(cli):
    for name, clean, shifted in (("a", 0.5, 0.2), ("b", 0.8, 0.5)):
        attacked = {"clean/0": clean} | dict.fromkeys(map(str, ATTACKS), shifted)
        record(f"{name}1.csv", attacked, model=name, per_class=5)
        record(f"{name}2.csv", benchmark(shifted, None), model=name, dataset="c", suite="imagenet-c", released=True)
    shifts = [word for name in ("pgd.linf.eps2", "inc/pgd", "c") for word in ("--shifted", name)]
    labels = ("--plot", "p.svg", "--xlabel", "ImageNet $1", "--ylabel", "under attack")
    report = cli.json("compare", "a1.csv", "a2.csv", "b1.csv", "b2.csv", "--clean", "clean", *shifts, *labels)
    assert [shift["intercept"] for shift in report["shifts"].values()] == pytest.approx([-np.log(4)] * 3)
    assert "Measured on c (the released files)." in report["table_notes"]
    assert [Path("p.svg").read_text().count(label) for label in labels[3::2]] == [3, 3]


def test_two_sequences_in_one_column_are_told_apart(cli):
    for name, digest in (("a", "5e9"), ("b", "7f1")):
        logits = dict.fromkeys(steps(["clean/0", "fog/5"]), answering([0, 1, int(name == "a"), 3]))
        predicted(f"{name}.csv", logits, [0, 1, 1, 2], model=name, **SEQUENCE | {"sequence_digest": digest})
    notes = cli.json("compare", "a.csv", "b.csv", "--clean", "inc/clean", "--shifted", "inc")["table_notes"]
    assert "b.csv was run under the protocol continual (sequence 7f1)." in notes


def test_a_download_that_differs_from_the_published_one_is_a_doubt(cli):
    files = [
        record(f"{clean}.csv", benchmark(0.2, clean), model=f"m{clean}", differing_archives=("blur.tar",))
        for clean in (0.5, 0.8)
    ]
    doubts = cli.json("compare", *files, "--clean", "inc/clean", "--shifted", "inc")["doubts"]
    assert "does not match blur.tar" in doubts["m0.5"][0]

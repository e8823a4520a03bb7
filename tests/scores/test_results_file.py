"""The results file and the predictions folder."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import build_c
from build_c.scores.metadata import RunMetadata
from build_c.scores.results import RESULTS_VERSION, Results, write_results
from build_c.scores.results_reader import read_results
from tests.evaluation.painted import MODEL, paint
from tests.scores.recorded import BUILD, SEQUENCE, benchmark, logits_for, predicted, record, refusal, steps
from tests.support import run

VERSION_1 = """\
corruption,severity,accuracy,samples,model,dataset,suite,recipe,storage,source,classes,digest,results_version
clean,0,0.75,4,'=net:run,inc,imagenet,imagenet,png,part,all,sha256:ab12,1
"""


def test_everything_that_is_written_is_read_back():
    metadata = RunMetadata(**BUILD | SEQUENCE, precision="float16", per_class=5, altered=True, plugins=("rain", "hail"))
    metadata = replace(metadata, model="=1+1", matching_archives=("blur.tar",), data_version=2, prompts="1e5")
    values = dict.fromkeys(steps(["rain/7", "clean/0"]), {"accuracy": 0.25})  # noqa: RUF024
    results = Results(metadata, values, 50_000, ['=The classes; "a", b', "Second,\non two lines: é."])
    write_results(Path("r.csv"), results)
    assert read_results(Path("r.csv")) == results
    assert Path("r.csv").read_text("utf-8").endswith(f",{RESULTS_VERSION}\n")


def test_version_1_gets_the_later_columns_and_a_future_version_is_refused():
    Path("old.csv").write_text(VERSION_1)
    expected = BUILD | {"model": "=net:run", "storage": "png", "source": "part"}
    assert read_results(Path("old.csv")).metadata == RunMetadata(**expected)
    Path("new.csv").write_text(VERSION_1.replace(",1\n", f",{RESULTS_VERSION + 1}\n"))
    assert "results_version" in refusal("score", "new.csv")


@pytest.mark.parametrize("column", ["storage", "altered", "doubts", "results_version"])
def test_dropping_a_column_cannot_make_a_score_standard(column):
    path = Path(record("r.csv", {"fog/1": 0.5}, altered=True))
    path.write_text(path.read_text().replace(column, "other"))
    assert column in refusal("score", path)


def test_a_warning_stays_with_the_score():
    record("r.csv", benchmark(), warnings=["Too good."])
    score = build_c.score("r.csv")
    assert score["doubts"] == score["notes"][:1] == ["Too good."]
    assert build_c.score(record("own.csv", benchmark()), reference="r.csv")["doubts"][0].endswith("Too good.")


@pytest.mark.parametrize("fault", ["missing", "other size", "damaged"])
def test_predictions_that_are_missing_or_damaged_are_not_used(fault):
    logits = {"clean/0": logits_for([0] * 40), "fog/1": logits_for([0, 1] * 20)}
    file = Path("r.predictions/fog.1.parquet")
    assert build_c.score(predicted("r.csv", logits, [0] * 40))["intervals"]
    if fault == "missing":
        shutil.rmtree(file.parent)
    elif fault == "damaged":
        file.write_bytes(b"PAR1" + bytes(700) + file.read_bytes()[704:])
    else:
        predicted("other.csv", {"fog/1": logits_for([0, 1])}, [0, 0])
        Path("other.predictions/fog.1.parquet").replace(file)
    score = build_c.score("r.csv")
    assert (score["mean_error"], score["intervals"]) == (50, {})
    assert "r.predictions" in score["notes"][0]


def test_an_edited_value_stops_until_eval_restores_it():
    command = ("eval", paint("set", [0] * 4, {"clean/0": [0] * 4, "fog/1": [0, 1, 1, 1]}), "--model", MODEL)
    run(*command, "--out", "r.csv")
    text = Path("r.csv").read_text()
    Path("r.csv").write_text(text.replace("fog,1,0.25", "fog,1,0.99"))
    assert "fog/1" in refusal("score", "r.csv")
    assert "fog/1" in refusal("compare", "r.csv", "--out", "joined.csv")
    run(*command, "--out", "r.csv")
    assert Path("r.csv").read_text() == text

    Path("r.csv").write_text(text.replace("fog,1,", "fog,5,"))
    assert "fog/5" in refusal("score", "r.csv")
    Path("r.csv").write_text(text[: text.index("fog,1,0.25") + 9])
    assert "line 3" in refusal("score", "r.csv")


def test_no_mean_stands_beside_one_of_other_variants():
    logits = {"clean/0": [0] * 8, "fog/1": [0] * 7 + [1], "snow/1": [0] * 5 + [1] * 3, "snow/2": [1] * 8}
    for name in ("cut", "whole"):
        outputs = {key: logits_for(each) for key, each in logits.items()}
        predicted(f"{name}.csv", outputs, [0] * 8, model=name, suite="folder")
    Path("cut.csv").write_text("".join(Path("cut.csv").read_text().splitlines(keepends=True)[:-1]))
    said = run("score", "cut.csv", "whole.csv", "--table", "t.csv", "--report", "r.html", "--plot", "p.svg").out
    table = pd.read_csv("t.csv", index_col="model")[["mean error", "fog", "snow"]].fillna(-1)
    assert table.to_numpy().tolist() == [[-1, 12.5, -1], [50, 12.5, 68.75]]
    assert "lacks 1 " in said
    assert not any(" 25.0" in text or ">25.0" in text for text in (said, Path("r.html").read_text("utf-8")))


def test_score_and_its_report_load_no_kernel_model_or_plotting_library():
    predicted("r.csv", {"fog/1": logits_for([0, 1])}, [0, 0])
    imports = run("score", "r.csv", "--report", "r.html", env={"PYTHONPROFILEIMPORTTIME": "1"}).err.split()
    assert "pandas" in imports
    assert not {"numba", "torch", "matplotlib"} & set(imports)

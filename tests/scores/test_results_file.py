"""The results file and the predictions folder."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import build_c
from build_c.scores.metadata import RunMetadata
from build_c.scores.results import RESULTS_VERSION, Results, write_results
from build_c.scores.results_reader import read_results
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


@pytest.mark.parametrize("fault", ["missing", "other run", "other size", "damaged"])
def test_predictions_that_do_not_give_the_files_values_are_not_used(fault):
    logits = {"clean/0": logits_for([0] * 40), "fog/1": logits_for([0, 1] * 20)}
    file = Path("r.predictions/fog.1.parquet")
    assert build_c.score(predicted("r.csv", logits, [0] * 40))["intervals"]
    if fault == "missing":
        shutil.rmtree(file.parent)
    elif fault == "damaged":
        file.write_bytes(b"PAR1" + bytes(700) + file.read_bytes()[704:])
    else:
        other = [1] * 40 if fault == "other run" else [0, 1]
        predicted("other.csv", {"fog/1": logits_for(other)}, [0] * len(other))
        Path("other.predictions/fog.1.parquet").replace(file)
    score = build_c.score("r.csv")
    assert (score["mean_error"], score["intervals"]) == (50, {})
    assert "r.predictions" in score["notes"][0]


def test_score_loads_no_kernel_model_or_plotting_library():
    predicted("r.csv", {"fog/1": logits_for([0, 1])}, [0, 0])
    imports = run("score", "r.csv", env={"PYTHONPROFILEIMPORTTIME": "1"}).err.split()
    assert "pandas" in imports
    assert not {"numba", "torch", "matplotlib"} & set(imports)

"""Scores of streams and of difficulties, from results files of the full size."""

import csv
from itertools import product
from pathlib import Path

import pytest

import build_c
from build_c.scores.charts import stream_charts
from build_c.scores.metadata import RunMetadata
from build_c.scores.results import Results, Step, write_results
from build_c.scores.scoring import score_files
from build_c.scores.stream_parts import stream_parts
from build_c.variants import WHOLE_STREAM
from tests.support import run

WHOLE = 7_500_000


def results(model, stream, accuracy, samples=WHOLE, **metadata):
    """`accuracy` is a number, or a function of how much of the stream has passed."""
    fixed = {"dataset": "ccc", "suite": "ccc", "recipe": "ccc", "storage": "jpeg", "classes": "all", "rounds": 1}
    fixed |= {"source": "whole", "protocol": "continual", "batch_size": 64, "digest": "sha256:ab"}
    metadata = RunMetadata(model, stream=stream, sequence_digest=f"of {stream} {samples}", **(fixed | metadata))
    values = {
        Step(WHOLE_STREAM, 1, index): {"accuracy": accuracy(part.start / samples) if callable(accuracy) else accuracy}
        for index, part in enumerate(stream_parts(samples, metadata.batch_size))
    }
    path = Path(f"{len(list(Path().glob('*.csv')))}.csv")
    write_results(path, Results(metadata, values, samples))
    return path


def test_the_parts_never_change():
    assert stream_parts(150, 64) == [range(64), range(64, 128), range(128, 150)]
    parts = stream_parts(WHOLE, 64)
    assert (len(parts), parts[0], parts[-1]) == (251, range(30_016), range(WHOLE - 32, WHOLE))


def test_a_difficulty_is_the_mean_of_its_nine_streams():
    nine = product((1000, 2000, 5000), (43, 44, 45))
    files = [results("a", f"medium/{speed}/{seed}", speed / 10_000 + seed / 1000) for speed, seed in nine]
    score = build_c.score(files, table="table.md")
    assert score["mean_accuracy"] == score["difficulties"]["medium"]["mean_accuracy"] == pytest.approx(80 / 3 + 4.4)
    assert score["streams"]["baseline_20_transition+speed_2000_seed_45"]["mean_accuracy"] == pytest.approx(24.5)
    assert score["standard"]
    table = Path("table.md").read_text("utf-8")
    assert all(words in table for words in ("all 9 streams", "31.1", "another schedule"))
    assert "seed" not in table

    alone = build_c.score(files[0])
    assert (alone["standard"], alone["difficulties"]["medium"]["standard"]) == (True, False)
    assert alone.to_pandas()["batches"].sum() == 117_188
    mixed = build_c.score([*files[:2], results("a", "hard/1000/43", 0.01)])
    assert (mixed["mean_accuracy"], mixed["standard"], list(mixed["difficulties"])) == (None, False, ["medium", "hard"])


@pytest.mark.parametrize(
    ("stream", "change"),
    [
        ("easy/1000/43", {"samples": 2000}),
        ("easy/1000/43", {"source": "part"}),
        ("easy/1000/43", {"batch_size": 32}),
        ("easy/10/43", {}),
        ("easy/1000/0", {}),
    ],
)
def test_another_stream_is_not_standard(stream, change):
    score = build_c.score(results("a", stream, 0.3, **change))
    assert (score["standard"], len(score["reasons"])) == (False, 1)


def test_models_are_compared_only_on_the_same_batches():
    files = [
        results("steady", "medium/1000/43", 0.2),
        results("falls", "medium/1000/43", lambda passed: 0.3 if passed < 0.5 else 0),
        results("short", "medium/1000/43", 0.9, samples=640),
    ]
    run("score", *files, "--table", "table.csv", "--plot", "plot.png", "--report", "report.html")
    with Path("table.csv").open(encoding="utf-8") as file:
        rows = {row["model"]: row for row in csv.DictReader(file)}
    assert [row["medium, speed 1000, seed 43"][:4] for row in rows.values()] == ["20", "15.0", ""]
    assert "not ranked" in Path("report.html").read_text("utf-8")
    (chart,) = stream_charts(score_files(files[:2], {}))
    falls = {x: y.value for x, y in chart.curves[1].points}
    assert (falls[0], falls[WHOLE]) == (pytest.approx(30), 0)


def test_files_of_one_name_are_joined_only_if_they_can_be_one_model():
    frozen, again = (results("a", "easy/1000/43", 0.3, mode="eval") for _ in range(2))
    adapting = results("a", "easy/1000/44", 0.4, mode="train")
    assert len(build_c.score([frozen, adapting])["models"]) == len(build_c.score([frozen, again])["models"]) == 2


def test_wrong_calls():
    stream = results("a", "easy/1000/43", 0.3, samples=640)
    Path("own.csv").write_text("corruption,severity,accuracy\nfog,1,0.5\n")
    assert "own.csv" in run("score", stream, "own.csv", status=2).err
    assert str(stream) in run("score", "own.csv", stream, status=2).err
    assert str(stream) in run("compare", stream, status=2).err
    assert "--reference" in run("score", stream, "--reference", "own.csv", status=2).err
    stream.write_text("".join(stream.read_text().splitlines(keepends=True)[:-1]))
    assert str(stream) in run("score", stream, status=2).err

"""The seam of metrics."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from build_c.scores.metrics import METRICS, Figure, Measure, Metric
from build_c.scores.metrics.metric import ROW_NAMES
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import PredictionStore, Stamp
from build_c.scores.records.results import Results
from build_c.scores.records.results_file import write_results
from tests.scores.recorded import BUILD, variant


def distances(variant, table, origin):
    """`worst` came later than `miss`."""
    return {name: np.asarray(table[name]) for name in ("miss", "worst") if not table[name].null_count}


DISTANCE = Metric(
    "distance",
    "unused:Evaluator",
    pa.schema(ROW_NAMES | {"miss": pa.float64(), "worst": pa.float64()}),
    distances,
    measures=(Measure("miss", is_share=False), Measure("worst", is_share=False)),
    figures=(Figure("miss", "miss", "mean_miss", "clean_miss"), Figure("worst", "worst", "mean_worst")),
    labels={name: name.replace("_", " ") for name in ("miss", "mean_miss", "clean_miss", "worst", "mean_worst")},
    axis="miss (pixels)",
)


@pytest.fixture(autouse=True)
def _declared():
    METRICS.append(DISTANCE)
    yield
    METRICS.remove(DISTANCE)


def measured(name, **columns):
    results, store = Results(Origin(**BUILD | {"model": name}), samples=3), PredictionStore.beside(Path(f"{name}.csv"))
    for row, factor in ((variant("clean/0"), 1.0), (variant("fog/1"), 2.0)):
        names = {"corruption": [row.corruption] * 3, "severity": [row.severity] * 3, "key": list("abc")}
        table = pa.table(names | {column: factor * np.array(values) for column, values in columns.items()})
        store.write(row, table, Stamp(name, "", BUILD["digest"], "all"))
        results.put(row, DISTANCE.measure(row, store.read(row, DISTANCE.schema)[0], results.origin))
    write_results(Path(f"{name}.csv"), results)
    return f"{name}.csv"


def test_a_declared_metric_scores_with_no_other_edit_and_its_older_predictions_read(cli):
    files = measured("old", miss=[1, 2, 3]), measured("new", miss=[2, 3, 7], worst=[5, 5, 8])
    old, new = cli.json("score", *files, "--table", "t.md")["models"].values()
    assert (old["metric"], old["mean_miss"], old["mean_worst"], new["mean_worst"]) == ("distance", 4, None, 12)
    assert old["intervals"]["mean_miss"][0] < 4
    assert new["against_first"]["difference"] == pytest.approx(4)
    assert "mean miss" in Path("t.md").read_text()
    assert "clean miss" in cli("score", "old.csv")

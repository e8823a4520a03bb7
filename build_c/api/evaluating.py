# ruff: noqa
# type: ignore
import tempfile  # SHIM: until api/scoring.py and commands/scoring.py call `loop.evaluate` themselves
from pathlib import Path

from build_c.evaluation import loop
from build_c.options import given
from build_c.scores.loading import score_file


def evaluate(model, dataset=None, *, out=None, **options):
    with tempfile.TemporaryDirectory(prefix="build-c-") as folder:
        results = out or Path(folder, "results.csv")
        run_evaluation(model, dataset, results, **options)
        return score_file(results).as_json()


def run_evaluation(model, dataset, out, **options):
    loop.evaluate(model, out, given({"dataset": dataset, **options}))

"""Models from users' own code, and a kind of model that a user registers."""

import sys
from pathlib import Path

import numpy as np
import pytest

import build_c
from build_c.evaluation.models import registry
from tests.evaluation.painted import nearest, paint
from tests.support import run

CODE = """\
import sys
from tests.evaluation.painted import nearest
def build(pretrained=True):
    print("built")
    return nearest
def optional(weights=None): return nearest if not weights else None
def needs(classes): return nearest
def forgets(): pass
def leaves(batch): sys.exit()
"""


@pytest.fixture
def dataset():
    return paint("inc", [0, 1, 2], {"clean/0": [0, 1, 2], "fog/5": [0, 0, 0]}, shard_size=3)


def test_a_function_that_builds_a_model_is_called_once(dataset, capsys):
    Path("mine.py").write_text(CODE)
    assert build_c.evaluate("mine.py:build", dataset)["clean_error"] == 0
    assert capsys.readouterr().out == "built\n"


def test_a_model_imports_from_its_folder_while_it_runs_and_the_path_is_restored(dataset):
    Path("code").mkdir()
    Path("code/late_helper.py").write_text("from tests.evaluation.painted import nearest")
    Path("code/mine.py").write_text("def model(batch): return __import__('late_helper').nearest(batch)")
    before = list(sys.path)
    assert build_c.evaluate("code/mine.py:model", dataset)["clean_error"] == 0
    assert sys.path == before


@pytest.mark.parametrize(
    ("name", "more_code", "status", "named"),
    [
        ("optional", "", 1, "builds a model"),
        ("needs", "", 2, "returns a model"),
        ("forgets", "", 2, "NoneType"),
        ("leaves", "", 1, "exit(None)"),
        ("build", "sys.exit(0)", 2, "exit(0)"),
        ("biuld", "", 2, "'biuld'"),
    ],
)
def test_code_that_is_no_model_or_exits_is_refused(dataset, name, more_code, status, named):
    Path("mine.py").write_text(CODE + more_code)
    assert named in run("eval", dataset, "--model", f"mine.py:{name}", status=status).err


def test_a_registered_kind_is_loaded_reset_fingerprinted_and_closed(dataset, monkeypatch):
    events = []

    class Shifted(build_c.Model):
        def __init__(self, spec):
            super().__init__(spec)
            self.fingerprint = Path(spec.source.removeprefix("shifted:")).read_text()

        def predict(self, images):
            return np.roll(nearest(images), int(self.fingerprint), axis=1)

        def reset(self):
            events.append("reset")

        def close(self):
            events.append("close")

    monkeypatch.setattr(registry, "_REGISTERED", {})
    build_c.register_model_kind("shifted", lambda spec: spec.name.startswith("shifted:"), Shifted)
    options = {"model": "shifted:weights", "dataset": dataset, "protocol": "continual", "out": "results.csv"}
    Path("weights").write_text("1")
    score = build_c.evaluate(**options)
    assert (score["mean_error"], score["doubts"], events) == (pytest.approx(200 / 3), [], ["reset", "close"])
    Path("weights").write_text("2")
    with pytest.raises(ValueError, match="weights 1 instead of 2"):
        build_c.evaluate(**options)

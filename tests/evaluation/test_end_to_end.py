"""The installed command, on a real build."""

import json
import subprocess
import sys

import pytest

from tests.support import run_cli

MODEL = """\
import sys
import numpy as np
print("loading")
def first(batch):
    assert not {"numba", "torch"} & set(sys.modules)
    assert batch.dtype == np.uint8 and batch.shape[1:] == (224, 224, 3)
    return np.tile(-np.arange(1000), (len(batch), 1))
"""
SCORE_AND_LIST_MODULES = """\
import sys
from build_c.cli import application
application()(["score", "results.csv", "--json"], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def test_a_function_in_the_current_folder_is_scored_without_numba_or_torch(built, tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    done = run_cli("eval", built, "--model", "mine:first", "--out", "results.csv", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    done = subprocess.run(
        [sys.executable, "-c", SCORE_AND_LIST_MODULES],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert not {"numba", "torch", "matplotlib"} & set(done.stderr.split())
    score = json.loads(done.stdout)
    assert (score["samples"], score["mce"], len(score["counted"])) == (12, None, 4)
    assert score["mean_error"] == pytest.approx(score["clean_error"])
    assert score["indicative_mce"] > 0

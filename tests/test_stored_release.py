"""What release 0.1.0 wrote, and a program written against it. See stored/README.md."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import build_c
from tests.hub_standin import StandInHub
from tests.support import shard_bytes

RELEASE = Path(__file__).parent / "stored/release-0.1.0"
OPTIONS = json.loads((RELEASE / "reproduce-options.json").read_bytes())


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command in this process, as (exit status, stdout, stderr)."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["build-c", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module("build_c", run_name="__main__")
        return stop.value.code or 0, *capsys.readouterr()

    return run


def reproduce(cli, name, out):
    options = [word for flag, path in OPTIONS[name].items() for word in (f"--{flag}", RELEASE / "sources" / path)]
    return cli("reproduce", RELEASE / name, *options, "--out", out, "--workers", 1)


def assert_rebuilt(name, out):
    stored, rebuilt = json.loads((RELEASE / name).read_bytes()), build_c.verify(out)
    assert (rebuilt.problems, rebuilt.digest, rebuilt.shards) == ((), stored["digest"], len(stored["shards"]))


@pytest.mark.parametrize("name", [name for name in OPTIONS if name.startswith("manifests/") and "demo" not in name])
def test_a_manifest_is_rebuilt(name, cli, tmp_path):
    status, _, messages = reproduce(cli, name, tmp_path)
    assert status == 0, messages
    assert_rebuilt(name, tmp_path)


def test_the_demo_keeps_its_digest(tmp_path):
    assert_rebuilt("manifests/demo.json", build_c.build("demo", out=tmp_path, workers=1))
    assert build_c.verify(tmp_path).digest.startswith("b48af5e51cd0")


@pytest.mark.parametrize("name", [name for name in OPTIONS if name.startswith("misread/")])
def test_a_misread_source_is_rebuilt_or_the_difference_is_explained(name, cli, tmp_path):
    status, _, messages = reproduce(cli, name, tmp_path)
    if status == 0:
        assert_rebuilt(name, tmp_path)
    else:
        assert "now reads" in messages.partition("Error: ")[2], messages


def test_a_partial_copy_opens_and_is_rebuilt(cli, tmp_path):
    copy = RELEASE / "partial-copy"
    assert build_c.verify(copy).problems == ()
    labels = {key: label for key, _, label in build_c.load(copy, "contrast", 3)}
    assert labels == {"ant/1": 0, "ant/a%2Eb": 0, "bee/1": 1, "cat/1": 2}
    with pytest.raises(ValueError, match="gaussian_noise"):
        build_c.load(copy, "gaussian_noise", 3)
    source = ("--source", RELEASE / "sources/folder", "--workers", 1)
    assert cli("reproduce", copy, *source, "--out", tmp_path / "again", "--corruptions", "contrast")[0] == 0
    assert shard_bytes(tmp_path / "again") == shard_bytes(copy)

    completed = shutil.copytree(copy, tmp_path / "completed")
    assert cli("reproduce", copy, *source, "--out", completed)[0] == 0
    assert_rebuilt("manifests/folder.json", completed)


def figures(value, above=""):
    """Every number and null of a report, by its path."""
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {path: figure for name, part in parts for path, figure in figures(part, f"{above}/{name}").items()}
    return {} if isinstance(value, str) else {above: value}


def test_a_results_file_gives_the_same_scores_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE / "results", tmp_path / "results"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    stored = figures(json.loads(Path("score.json").read_bytes()))
    assert reproduce(cli, "manifests/folder.json", "folder")[0] == 0
    for _ in ("as stored", "after a rerun of eval"):
        scored = figures(json.loads(cli("score", "results.csv", "--json")[1]))
        assert {path: scored[path] for path in stored} == pytest.approx(stored)
        status, _, messages = cli("eval", "folder", "--model", "stored_model:predict", "--out", "results.csv")
        assert status == 0, messages


def test_a_program_runs_unchanged(tmp_path):
    (tmp_path / "work").mkdir()
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    )
    with StandInHub() as hub, cluster:
        done = subprocess.run(
            [sys.executable, RELEASE / "program.py", cluster.scheduler_address],
            env=os.environ | hub.env(tmp_path / "home"),
            cwd=tmp_path / "work",
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert (done.returncode, done.stdout) == (0, "Every call worked.\n"), done.stderr

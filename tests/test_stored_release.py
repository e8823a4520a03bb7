"""What each release wrote, and a program written against it. See stored/README.md."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import build_c
from tests.hub_standin import StandInHub
from tests.support import shard_bytes

STORED = Path(__file__).parent / "stored"
FIRST, SECOND = STORED / "release-0.1.0", STORED / "release-0.2.0"
OPTIONS = {
    f"{release.name}/{name}": options
    for release in (FIRST, SECOND)
    for name, options in json.loads((release / "reproduce-options.json").read_bytes()).items()
}
EVALS = json.loads((SECOND / "results/eval-commands.json").read_bytes())


@pytest.fixture
def cli(monkeypatch, capsys):
    """The command in this process, as (exit status, stdout, stderr)."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["build-c", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module("build_c", run_name="__main__")
        return stop.value.code or 0, *capsys.readouterr()

    return run


def reproduce(cli, name, out):
    sources = (STORED / name).parents[1] / "sources"
    options = [word for flag, path in OPTIONS[name].items() for word in (f"--{flag}", sources / path)]
    return cli("reproduce", STORED / name, *options, "--out", out, "--workers", 1)


def assert_rebuilt(name, out):
    stored, rebuilt = json.loads((STORED / name).read_bytes()), build_c.verify(out)
    assert (rebuilt.problems, rebuilt.digest, rebuilt.shards) == ((), stored["digest"], len(stored["shards"]))


@pytest.mark.parametrize("name", [name for name in OPTIONS if "/manifests/" in name and "demo" not in name])
def test_a_manifest_is_rebuilt(name, cli, tmp_path):
    status, _, messages = reproduce(cli, name, tmp_path)
    assert status == 0, messages
    assert_rebuilt(name, tmp_path)


def test_the_demo_keeps_its_digest(tmp_path):
    assert_rebuilt("release-0.1.0/manifests/demo.json", build_c.build("demo", out=tmp_path, workers=1))
    assert build_c.verify(tmp_path).digest.startswith("b48af5e51cd0")


@pytest.mark.parametrize("name", [name for name in OPTIONS if "/misread/" in name])
def test_a_misread_source_is_rebuilt_or_the_difference_is_explained(name, cli, tmp_path):
    status, _, messages = reproduce(cli, name, tmp_path)
    if status == 0:
        assert_rebuilt(name, tmp_path)
    else:
        assert "now reads" in messages.partition("Error: ")[2], messages


def test_a_partial_copy_opens_and_is_rebuilt(cli, tmp_path):
    copy = FIRST / "partial-copy"
    assert build_c.verify(copy).problems == ()
    labels = {key: label for key, _, label in build_c.load(copy, "contrast", 3)}
    assert labels == {"ant/1": 0, "ant/a%2Eb": 0, "bee/1": 1, "cat/1": 2}
    with pytest.raises(ValueError, match="gaussian_noise"):
        build_c.load(copy, "gaussian_noise", 3)
    source = ("--source", FIRST / "sources/folder", "--workers", 1)
    assert cli("reproduce", copy, *source, "--out", tmp_path / "again", "--corruptions", "contrast")[0] == 0
    assert shard_bytes(tmp_path / "again") == shard_bytes(copy)

    completed = shutil.copytree(copy, tmp_path / "completed")
    assert cli("reproduce", copy, *source, "--out", completed)[0] == 0
    assert_rebuilt("release-0.1.0/manifests/folder.json", completed)


def figures(value, above=""):
    """Every number and null of a report, by its path."""
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {path: figure for name, part in parts for path, figure in figures(part, f"{above}/{name}").items()}
    return {} if isinstance(value, str) else {above: value}


def assert_scores_as_stored(cli, results, stored):
    status, printed, messages = cli("score", results, "--json")
    assert status == 0, messages
    expected, scored = figures(json.loads(Path(stored).read_bytes())), figures(json.loads(printed))
    assert {path: scored[path] for path in expected} == pytest.approx(expected)


def test_results_of_version_1_give_the_same_scores_and_resume(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIRST / "results", tmp_path / "results"))
    assert reproduce(cli, "release-0.1.0/manifests/folder.json", "folder")[0] == 0
    assert_scores_as_stored(cli, "results.csv", "score.json")
    status, _, messages = cli("eval", "folder", "--model", "stored_model:predict", "--out", "results.csv")
    assert status == 0, messages
    assert_scores_as_stored(cli, "results.csv", "score.json")


@pytest.mark.parametrize("name", [name for name in EVALS if name != "unfinished"])
def test_results_of_version_2_give_the_same_scores(name, cli):
    assert_scores_as_stored(cli, SECOND / f"results/{name}.csv", SECOND / f"results/{name}.json")


@pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.torch) if n == "attack" else n for n in EVALS])
def test_a_rerun_takes_up_results_of_version_2(name, cli, tmp_path, monkeypatch):
    if name == "attack":
        pytest.importorskip("torch")
    monkeypatch.chdir(shutil.copytree(SECOND, tmp_path / "release") / "results")
    status, _, messages = cli("eval", *shlex.split(EVALS[name]), "--out", f"{name}.csv")
    assert status == 0, messages
    assert_scores_as_stored(cli, f"{name}.csv", f"{name}.json")


def test_a_dataset_of_format_2_opens_whole():
    assert build_c.verify(SECOND / "masks-c").problems == ()
    samples = build_c.load(SECOND / "masks-c", "contrast", 3, extras=True)
    assert {key: extras["mask.png"].shape for key, _, _, extras in samples} == dict.fromkeys("abcd", (24, 32))


def assert_runs(program, argument, folder, env=None):
    folder.mkdir()
    command, env = [sys.executable, program, argument], os.environ | (env or {})
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, "Every call worked.\n"), done.stderr[-3000:]


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda path: path.name)
def test_a_program_runs_unchanged(release, tmp_path):
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    )
    with StandInHub() as hub, cluster:
        assert_runs(release / "program.py", cluster.scheduler_address, tmp_path / "work", hub.env(tmp_path / "home"))


@pytest.mark.torch
def test_a_program_with_a_network_runs_unchanged(tmp_path):
    pytest.importorskip("torch")
    assert_runs(SECOND / "program.py", "torch", tmp_path / "work")

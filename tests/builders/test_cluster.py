"""Builds on a real Dask cluster on loopback."""

import os
import signal
import socket

import pytest
from distributed import Client, LocalCluster

import build_c
from build_c.builders import renderer, workers
from build_c.errors import BuildCError
from tests.builders.running import building, files, finished_tasks, wait_until
from tests.conftest import BUILT_OPTIONS
from tests.support import small_streams


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with LocalCluster(**options) as local, Client(local, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def address(client):
    client.wait_for_workers(2)
    return client.scheduler.address


def test_the_same_bytes_and_no_image_through_the_client(address, photos, built, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(renderer, "decode", None)  # in this process only
    build_c.build(source=photos, out=tmp_path, scheduler=address, **BUILT_OPTIONS)
    assert files(tmp_path) == files(built)
    assert "Building: 100%" in capsys.readouterr().err


def test_a_stream(address, photos):
    options = {"source": photos, "difficulty": "hard", "speed": 4}
    with small_streams():
        remote = build_c.build("ccc", out="remote", scheduler=address, **options)
        assert files(remote) == files(build_c.build("ccc", workers=1, **options))


def test_a_worker_killed_in_mid_task(client, address, many_photos, undisturbed, tmp_path):
    victim = next(iter(client.run(os.getpid).values()))
    with building(many_photos, tmp_path, "--scheduler", address) as process:
        wait_until(lambda: finished_tasks(tmp_path) >= 3 and len(list(tmp_path.glob(".build-c/scratch/*/*.task"))) == 2)
        os.kill(victim, signal.SIGKILL)
        stderr = process.communicate(timeout=120)[1]
    assert process.returncode == 0, stderr
    assert files(tmp_path) == files(undisturbed)


def test_a_worker_of_another_version(client, address, photos, tmp_path):
    def pretend(version):
        from importlib import metadata
        from types import SimpleNamespace

        from build_c.builders import workers

        workers.metadata = SimpleNamespace(version=lambda _: version) if version else metadata

    odd_one = next(iter(client.nthreads()))
    client.run(pretend, "9.0", workers=[odd_one])
    try:
        with pytest.raises(BuildCError, match=f"{odd_one}.*9.0"):
            build_c.build(source=photos, out=tmp_path / "out", scheduler=address, **BUILT_OPTIONS)
    finally:
        client.run(pretend, None)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not os.access("/proc/self/cwd", os.R_OK), reason="needs /proc")
@pytest.mark.parametrize(("hidden", "message"), [("source", "source"), ("out", "output")])
def test_a_worker_that_cannot_see_the_files(hidden, message, address, photos, tmp_path, monkeypatch):
    # A path through /proc/self/cwd leads somewhere else for the workers.
    (tmp_path / "source").symlink_to(photos)
    monkeypatch.chdir(tmp_path)
    paths = {"source": tmp_path / "source", "out": tmp_path / "out", hidden: f"/proc/self/cwd/{hidden}"}
    with pytest.raises(BuildCError, match=message):
        build_c.build(**paths, scheduler=address, **BUILT_OPTIONS)
    assert not (tmp_path / "out").exists()


def test_no_scheduler_at_the_address(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(BuildCError, match="scheduler"):
            build_c.build(source=photos, out=tmp_path, scheduler=f"127.0.0.1:{reserved.getsockname()[1]}")


def test_every_task_run_twice_at_once(client, address, photos, built, tmp_path, monkeypatch):
    submit, twins = workers.TaskGroup.submit, []

    def submit_after_twins(group, function):
        pair = [client.submit(function, group.folder, 0, workers=[at], pure=False) for at in client.nthreads()]
        twins.append(client.gather(pair))
        submit(group, function)

    monkeypatch.setattr(workers.TaskGroup, "submit", submit_after_twins)
    build_c.build(source=photos, out=tmp_path, scheduler=address, **BUILT_OPTIONS)
    assert [first == second for first, second in twins] == [True] * 3
    assert files(tmp_path) == files(built)


def test_a_scheduler_without_build_c(address, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(workers.WorkerRequirements, "__reduce__", lambda _: (__import__, ("build_c_is_missing",)))
    with pytest.raises(BuildCError, match=r"scheduler.*build_c_is_missing"):
        build_c.build(source=photos, out=tmp_path, scheduler=address, **BUILT_OPTIONS)


def test_a_scheduler_that_dies(photos, tmp_path, monkeypatch):
    submit = workers.TaskGroup.submit
    with LocalCluster(host="127.0.0.1", protocol="tcp", dashboard_address=None, n_workers=1, processes=False) as dying:

        def submit_after_its_end(group, function):
            dying.close()
            submit(group, function)

        monkeypatch.setattr(workers.TaskGroup, "submit", submit_after_its_end)
        with pytest.raises(BuildCError, match=r"scheduler.*resume"):
            build_c.build(source=photos, out=tmp_path, scheduler=dying.scheduler_address, **BUILT_OPTIONS)

"""A build that lasts long enough to be disturbed, in a process of its own."""

import hashlib
import json
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from functools import partial

import psutil

from tests.support import CLI

OPTIONS = {"corruptions": "noise,zoom_blur,fog", "shard_size": 4}
ARGUMENTS = ["imagenet", "--corruptions", "noise,zoom_blur,fog", "--shard-size", "4"]
IMAGES = 48


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finished_tasks(out):
    return len(list(out.glob(".build-c/checkpoints/[0-9]*")))


@contextmanager
def building(source, out, *options):
    """Start the build, and yield its process once it has begun."""
    command = [*CLI, *ARGUMENTS, "--source", source, "--out", out, *(options or ("--workers", "2"))]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with psutil.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        try:
            wait_until(lambda: (out / ".build-c/job.json").exists() or process.poll() is not None)
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def all_gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def assert_only_whole_shards(out, undisturbed):
    hashes = {
        shard["path"]: shard["sha256"] for shard in json.loads((undisturbed / "manifest.json").read_bytes())["shards"]
    }
    for path in out.glob("data/*/*/*"):
        assert hashlib.sha256(path.read_bytes()).hexdigest() == hashes[path.relative_to(out).as_posix()]


def files(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def write_times(root):
    return {path: path.stat().st_mtime_ns for path in root.rglob("*") if path.is_file()}

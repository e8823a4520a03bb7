"""A model or a plugin cannot write into a command's result, nor end the command as if it had succeeded."""

import json
import os

import pytest

from tests.support import run_cli

NOISY = """
import atexit, ctypes, os, subprocess, sys
import build_c

def shout():
    print("from Python")
    print("from Python", file=sys.__stdout__)
    os.write(1, b"from the descriptor")
    subprocess.run("echo from a child", shell=True)
    if os.name == "posix":
        ctypes.CDLL(None).printf(b"from C")

shout()
atexit.register(print, "at exit")

@build_c.corruption
def loud(image, random):
    shout()
    return image
"""
EXITING = """
import sys

def model(batch):
    sys.exit(0)
"""


@pytest.mark.parametrize("command", ["list", "folder"])
def test_what_a_plugin_prints_goes_to_stderr(command, photos, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    building = ["--source", photos, "--limit", 2, "--corruptions", "loud", "--severities", 1, "--workers", 2]
    options = building if command == "folder" else []
    done = run_cli(command, *options, "--plugin", "noisy.py", "--json", cwd=tmp_path, env={"PYTHONUNBUFFERED": ""})
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)
    assert all(words in done.stderr for words in ("from Python", "from the descriptor", "from a child", "at exit"))
    assert os.name != "posix" or "from C" in done.stderr


def test_a_model_that_exits_has_failed(built, tmp_path):
    (tmp_path / "exiting.py").write_text(EXITING)
    done = run_cli("eval", built, "--model", "exiting.py:model", cwd=tmp_path)
    assert done.returncode == 1
    assert "exit" in done.stderr.partition("Error: ")[2].lower()

"""A user's code cannot write into a command's result."""

import os
from pathlib import Path

import pytest

from tests.support import run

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


@pytest.mark.parametrize("command", ["list", "folder"])
def test_what_a_plugin_prints_goes_to_stderr(command, photos):
    Path("noisy.py").write_text(NOISY)
    building = ["--source", photos, "--limit", 2, "--corruptions", "loud", "--severities", 1, "--workers", 2]
    options = building if command == "folder" else []
    done = run(command, *options, "--plugin", "noisy.py", "--json", env={"PYTHONUNBUFFERED": ""})
    assert done.json
    assert all(words in done.err for words in ("from Python", "from the descriptor", "from a child", "at exit"))
    assert os.name != "posix" or "from C" in done.err

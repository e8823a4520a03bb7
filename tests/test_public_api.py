"""What programs may rely on. A line here may gain options, but none is removed or changed."""

import inspect
import subprocess
import sys

import pytest
import typer

import build_c
from build_c.cli import application

FUNCTIONS = {
    "corrupt": "(image, name, severity, *, recipe='imagenet', seed=0, key='')",
    "build": "(suite='imagenet', *, source=None, out=None, corruptions=None, severities=None, seed=0, format=None, "
    "limit=None, subset=None, shard_size=None, workers=None, scheduler=None, skip_bad=False, labels=None, "
    "annotations=None, split=None, resolution=None, recipe=None, noise_matrix=None)",
    "verify": "(dir)",
    "load": "(dir_or_repo, corruption, severity=None, *, rank=0, world_size=1, revision=None)",
}
STORING = "out limit subset shard-size workers scheduler skip-bad json"
CORRUPTING = f"corruptions severities seed format {STORING}"
COMMANDS = {
    "demo": CORRUPTING,
    "imagenet": f"source labels resolution {CORRUPTING}",
    "tiny-imagenet": f"source labels split {CORRUPTING}",
    "cifar10": f"source split {CORRUPTING}",
    "cifar100": f"source split {CORRUPTING}",
    "mnist": f"source split noise-matrix {CORRUPTING}",
    "folder": f"source recipe noise-matrix {CORRUPTING}",
    "coco": f"source annotations {CORRUPTING}",
    "imagenet-p": f"source labels {CORRUPTING}",
    "pack": f"as source {STORING}",
    "reproduce": "source out corruptions severities revision labels annotations noise-matrix workers scheduler json",
    "list": "recipe json",
    "preview": "out recipe corruptions severities seed",
    "info": "json",
    "verify": "against json",
    "export": "out",
    "push": "public accept-imagenet-terms manifest-only dry-run json",
    "pull": "out corruptions severities revision digest json",
    "eval": "model out corruptions severities classes batch-size",
    "score": "reference dataset recipe difficulty pm-k plot json",
    "compare": "clean shifted baseline against seed plot out json",
}


def without_annotations(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_the_functions():
    assert {name: without_annotations(getattr(build_c, name)) for name in build_c.__all__} == FUNCTIONS


def test_the_commands():
    found = {
        name: {flag[2:] for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        for name, command in typer.main.get_command(application()).commands.items()
    }
    assert found == {name: set(flags.split()) for name, flags in COMMANDS.items()}


@pytest.mark.parametrize("arguments", [["--help"], ["imagenet", "--help"], ["verify", "."], ["info", "."]], ids=str)
def test_reading_does_not_load_numba(arguments, built):
    command = [sys.executable, "-X", "importtime", "-m", "build_c", *arguments]
    done = subprocess.run(command, cwd=built, capture_output=True, check=True)
    assert b"typer" in done.stderr
    assert b"numba" not in done.stderr

"""What programs may rely on. A line here may gain options, but none is removed or changed."""

import inspect
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

import build_c
from build_c.cli import application
from tests.support import call

FUNCTIONS = {
    "corrupt": "(image, name, severity, *, recipe='imagenet', seed=0, key='')",
    "build": "(suite='imagenet', *, source=None, out=None, corruptions=None, severities=None, seed=0, format=None, "
    "limit=None, subset=None, shard_size=None, workers=None, scheduler=None, skip_bad=False, labels=None, "
    "annotations=None, split=None, resolution=None, recipe=None, noise_matrix=None, manifest_only=False, "
    "plugin=None, title=None, license=None, author=None, description=None, **options)",
    "verify": "(dir)",
    "load": "(dir_or_repo, corruption, severity=None, *, rank=0, world_size=1, revision=None, transform=None, "
    "extras=False)",
    "generate": "(suite, corruption, severity=None, *, source=None, transform=None, extras=False, rank=0, "
    "world_size=1, **options)",
    "evaluate": "(model, dataset=None, *, out=None, **options)",
    "batches": "(dataset=None, *, protocol, batch_size=None, transform=None, **options)",
    "Corrupt": "(names, severities, *, recipe='imagenet', seed=0)",
    "corruption": "(function=None, /, **strengths)",
}
STORING = "out limit subset shard-size workers scheduler skip-bad json manifest-only title license author description"
SEQUENCES = f"corruptions severities seed format {STORING}"
CORRUPTING = f"plugin {SEQUENCES}"
STYLES = "styles style-weights"
INPUTS = f"source labels annotations masks clean plugin noise-matrix {STYLES}"
COMMANDS = {
    "demo": f"{STYLES} {CORRUPTING}",
    "imagenet": f"source labels resolution recipe {STYLES} {CORRUPTING}",
    "tiny-imagenet": f"source labels split {CORRUPTING}",
    "cifar10": f"source split recipe {CORRUPTING}",
    "cifar100": f"source split recipe {CORRUPTING}",
    "mnist": f"source split noise-matrix {CORRUPTING}",
    "folder": f"source recipe keep-size noise-matrix labels masks exif label-column image-member {STYLES} {CORRUPTING}",
    "coco": f"source annotations recipe exif {STYLES} {CORRUPTING}",
    "imagenet-p": f"source labels {SEQUENCES}",
    "pack": f"as source clean labels split edition corruptions severities {STORING}",
    "reproduce": f"{INPUTS} out corruptions severities revision workers scheduler json",
    "list": "recipe plugin json",
    "preview": "out recipe plugin corruptions severities seed",
    "info": "json",
    "verify": "against json",
    "export": "out no-empty-folders",
    "push": "public accept-imagenet-terms manifest-only dry-run json",
    "pull": "out corruptions severities revision digest json",
    "eval": "model out corruptions severities classes batch-size suite attacks per-class metric ignore-label name "
    f"device precision revision {INPUTS} label-column image-member exif edition split resolution recipe seed format "
    "limit subset shard-size skip-bad workers scheduler protocol rounds mask-values prompts keep-size",
    "score": "reference dataset recipe difficulty pm-k plot json predictions table report intervals raw",
    "compare": "clean shifted baseline against seed plot out json errors accuracies keep table xlabel ylabel",
}


def without_annotations(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_the_functions():
    assert {name: without_annotations(getattr(build_c, name)) for name in FUNCTIONS} == FUNCTIONS
    assert set(build_c.__all__) == {*FUNCTIONS, "BuildCError"}
    assert build_c.imagecorruptions.__all__ == ["corrupt", "get_corruption_names"]
    assert build_c.robustbench.__all__ == ["CORRUPTIONS", "load_cifar10c", "load_cifar100c", "load_imagenetc"]
    assert call("--version") == f"build-c {build_c.__version__}\n" == f"build-c {version('build-c')}\n"


def test_the_commands():
    found = {
        name: {flag[2:] for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        for name, command in typer.main.get_command(application()).commands.items()
    }
    assert found == {name: set(flags.split()) for name, flags in COMMANDS.items()}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_has_an_example_and_no_types(command):
    text = call(*command.split(), "--help")
    assert f"build-c {command}" in text.partition("Example:")[2]
    assert not re.search(r"<(bool|str|int|path|list)", text)


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["verify", "."], ["info", "."]], ids=str)
def test_reading_does_not_load_numba(arguments, built):
    command = [sys.executable, "-X", "importtime", "-m", "build_c", *arguments]
    done = subprocess.run(command, cwd=built, capture_output=True, check=True)
    assert b"typer" in done.stderr
    assert b"numba" not in done.stderr

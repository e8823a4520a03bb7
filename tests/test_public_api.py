"""What programs may rely on. A line here may gain options, but none is removed."""

import inspect
import logging
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer

import build_c
from build_c.cli import application
from tests.support import run

OUT = "out public accept-imagenet-terms"
CARD = "title license author description"
STORING = f"{OUT} limit subset shard-size workers scheduler skip-bad json manifest-only {CARD}"
SEQUENCES = f"corruptions severities seed format {STORING}"
CORRUPTING = f"plugin {SEQUENCES}"
OWN = "exif range background"
STYLES = "styles style-weights"
INPUTS = f"source labels annotations masks clean plugin noise-matrix {STYLES}"
COMMANDS = {
    "demo": f"{STYLES} {CORRUPTING}",
    "imagenet": f"source labels resolution recipe {STYLES} {CORRUPTING}",
    "tiny-imagenet": f"source labels split {CORRUPTING}",
    "cifar10": f"source split recipe {CORRUPTING}",
    "cifar100": f"source split recipe {CORRUPTING}",
    "mnist": f"source split noise-matrix {CORRUPTING}",
    "folder": "source split recipe keep-size noise-matrix labels masks label-column image-member "
    f"{OWN} {STYLES} {CORRUPTING}",
    "coco": f"source annotations recipe {OWN} {STYLES} {CORRUPTING}",
    "corrupt": f"source images quality recipe split range noise-matrix {STYLES} "
    + CORRUPTING.replace(" format", "").replace(" subset", ""),
    "imagenet-p": f"source labels {SEQUENCES}",
    "ccc": f"source labels difficulty speed seed {STORING}".replace(" shard-size", ""),
    "pack": f"as source clean labels split edition corruptions severities {STORING}",
    "reproduce": f"{INPUTS} {OUT} corruptions severities revision workers scheduler json",
    "calibrate": "source out ssim retain model plot corruptions suite images labels annotations masks split exif range "
    "label-column image-member background limit subset skip-bad recipe keep-size seed plugin format quality device "
    "precision normalize input-size skip-checks batch-size prompts metric mask-values ignore-label workers json",
    "list": "recipe plugin json",
    "preview": "out recipe plugin corruptions severities seed range background",
    "info": "revision json",
    "verify": "against revision json",
    "export": "out partial no-empty-folders",
    "push": "public accept-imagenet-terms manifest-only dry-run json",
    "pull": "out corruptions severities revision digest json",
    "eval": "model out corruptions severities classes batch-size suite attacks per-class metric ignore-label name "
    f"device precision revision {INPUTS} label-column image-member {OWN} edition split resolution recipe seed format "
    "limit subset shard-size skip-bad workers scheduler protocol rounds mask-values prompts keep-size "
    "normalize input-size mode skip-checks difficulty speed",
    "score": "reference dataset recipe difficulty pm-k plot json predictions table report intervals raw "
    "caption label rename picture metric lower-is-better higher-is-better",
    "compare": "clean shifted baseline against seed plot out json errors accuracies keep table xlabel ylabel "
    "caption label rename",
}
# The function of each command that is not a build, and the parameters that may be given by position.
FUNCTIONS = {
    "reproduce": "reproduce manifest",
    "calibrate": "calibrate",
    "list": "list_corruptions",
    "preview": "preview image",
    "info": "info dir",
    "verify": "verify dir",
    "export": "export dir",
    "push": "push dir repo",
    "pull": "pull repo",
    "eval": "evaluate model dataset",
    "score": "score files",
    "compare": "compare files",
}
OTHER_FUNCTIONS = [
    "corrupt image name severity",
    "Corrupt names severities",
    "load dir_or_repo corruption severity",
    "generate suite corruption severity",
    "batches dataset",
]


def parameters(name):
    return inspect.signature(getattr(build_c, name)).parameters


def keywords(flags):
    return {flag.replace("-", "_") for flag in flags.split()} - {"json", "as"}


@pytest.mark.parametrize("line", [*FUNCTIONS.values(), *OTHER_FUNCTIONS, "build suite"])
def test_a_function_names_and_documents_every_parameter(line):
    name, *positional = line.split()
    kinds = {keyword: each.kind.name for keyword, each in parameters(name).items()}
    assert [keyword for keyword, kind in kinds.items() if kind != "KEYWORD_ONLY"] == positional
    documentation = getattr(build_c, name).__doc__
    assert re.findall(r"^ +(\w+): ", documentation.partition("Args:")[2], re.MULTILINE) == list(kinds)
    assert "Example:" in documentation


def test_every_command_has_its_flags_and_a_function_with_the_same_keywords():
    found = {
        name: {flag[2:] for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
        for name, command in typer.main.get_command(application()).commands.items()
    }
    assert found == {name: set(flags.split()) for name, flags in COMMANDS.items()}
    for name, flags in COMMANDS.items():
        assert keywords(flags) <= parameters(FUNCTIONS.get(name, "build").split()[0]).keys()


@pytest.mark.parametrize("name", ["generate", "evaluate", "batches"])
def test_computing_takes_every_option_that_decides_a_builds_pixels(name):
    others = keywords(f"{OUT} manifest-only {CARD} workers scheduler corruptions severities")
    if name == "generate":  # it gives no stream
        others |= {"difficulty", "speed"}
    assert parameters("build").keys() - others - {"layout", "images", "quality"} <= parameters(name).keys()


def test_every_public_name_can_be_imported():
    assert all(getattr(build_c, name).__doc__ for name in build_c.__all__)
    assert build_c.imagecorruptions.__all__ == ["corrupt", "get_corruption_names"]
    assert build_c.robustbench.__all__ == ["CORRUPTIONS", "load_cifar10c", "load_cifar100c", "load_imagenetc"]
    assert run("--version").out == f"build-c {build_c.__version__}\n" == f"build-c {version('build-c')}\n"


def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_command():
    with pytest.raises(ValueError, match="`shard_size`") as raised:
        build_c.build("demo", shard_size=0)
    assert isinstance(raised.value, build_c.BuildCError)
    assert "--shard-size" in run("demo", "--shard-size", 0, status=2).err


def test_a_command_or_a_quoted_name_in_a_message_stays_as_it_is():
    error = build_c.BuildCError("Give --recipe=cifar for 'a --b', or run `build-c push --public`.")
    assert str(error) == "Give `recipe='cifar'` for 'a --b', or run `build-c push --public`."


def test_a_function_logs_and_prints_nothing(built, caplog, capsys):
    with caplog.at_level(logging.INFO, "build_c"):
        build_c.export(built, out="exported", partial=True)
    assert "exported" in caplog.text
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_help_has_an_example_and_no_types(command):
    text = run(*command.split(), "--help").out
    assert f"build-c {command}" in text.partition("Example:")[2]
    assert not re.search(r"<(bool|str|int|path|list)", text)


def test_reading_does_not_load_numba_or_pandas(built):
    calls = "; ".join(f"run({words})" for words in (["--help"], ["list"], ["verify", "."], ["info", "."]))
    program = f"import sys; from build_c.cli import run; {calls}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], cwd=built, capture_output=True, check=True, text=True)
    assert {"typer", "numba", "pandas"} & set(done.stdout.splitlines()[-1].split()) == {"typer"}

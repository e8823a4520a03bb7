"""What a command writes to stdout: its result or its help, and nothing else."""

import atexit
import ctypes
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import typer

from build_c.errors import BuildCError

_STDOUT, _STDERR = 1, 2


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))


def example(*commands: str) -> str:
    """The end of a command's help. Typer keeps a line break only where there are two."""
    return "\n\n".join(["Example:", *commands])


@contextmanager
def running_users_code() -> Iterator[None]:
    """Whatever a model or a plugin prints goes to stderr, be it from C or a child process, and its exit is an error."""
    stdout = os.dup(_STDOUT)
    _divert_stdout()
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SystemExit as stop:
        raise BuildCError(f"The model or a plugin called exit({stop.code!r}) before the work was done.") from None
    finally:
        _flush()
        os.dup2(stdout, _STDOUT)
        os.close(stdout)
        atexit.register(_divert_stdout)  # runs before any handler that they registered


def _divert_stdout() -> None:
    _flush()
    os.dup2(_STDERR, _STDOUT)


def _flush() -> None:
    if sys.__stdout__ and not sys.__stdout__.closed:
        sys.__stdout__.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # C has a buffer of its own

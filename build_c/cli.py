"""The `build-c` command: gathers the commands, and turns errors into a sentence and an exit code."""

import gc
import io
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

import build_c
from build_c.commands import build, evaluation, export, inspect, scoring, share
from build_c.console import say
from build_c.errors import BuildCError


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"build-c {build_c.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Build frozen corruption benchmarks for image models: ImageNet-C and its relatives."""


def application() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for group in (build.commands(), inspect.app, export.app, share.app, evaluation.app, scoring.app):
        app.add_typer(group)
    return app


def _terminate(number: int, _frame: FrameType | None) -> None:
    # Unwinding, as for Ctrl-C, stops the workers and clears half-written files.
    raise SystemExit(128 + number)


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has × or a class's letters
    gc.set_threshold(50_000)  # loading Numba makes many objects, and none is garbage
    try:
        application()(prog_name="build-c")
    except BuildCError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except OSError as error:
        say(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        sys.exit(2 if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError) else 1)
    except MemoryError:
        say(
            "Error: there is not enough memory. Close other programs, or use fewer --workers or a smaller --batch-size."
        )
        sys.exit(1)
    finally:
        gc.freeze()  # or collecting them at exit takes a third of a second

"""The `build-c` command: gathers the commands, and turns errors into a sentence and an exit code."""

import gc
import io
import logging
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Annotated, Any

import typer
from tqdm import tqdm
from typer.core import TyperGroup

import build_c
from build_c.commands import calibration, datasets, inspection, scoring
from build_c.commands.common import examples, without_types
from build_c.console import log
from build_c.errors import BuildCError, BuildCWarning


class _Root(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return without_types(super().get_params(ctx))


def _print_version(is_given: bool) -> None:
    if is_given:
        typer.echo(f"build-c {build_c.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Build frozen corruption benchmarks, and score image models on them: ImageNet-C and its relatives."""


def application() -> typer.Typer:
    app = typer.Typer(
        cls=_Root,
        callback=_root,
        no_args_is_help=True,
        epilog=examples(
            "build-c demo", "build-c eval --suite imagenet --source val --model resnet50", "build-c score results.csv"
        ),
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for group in (scoring, datasets, calibration, inspection):
        app.add_typer(group.app)
    return app


class _Terminated(BaseException):
    """Raised on SIGTERM. Like Ctrl-C, it stops the workers and removes half-written files."""


def _terminate(_number: int, _frame: FrameType | None) -> None:
    raise _Terminated


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(record.getMessage(), file=sys.stderr)


def _show_warning(message: Warning | str, *_: object) -> None:
    log.warning(f"Warning: {message.message if isinstance(message, BuildCWarning) else message}")


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    handler = _Stderr()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # a model's file may set up logging too
    try:
        with warnings.catch_warnings(action="default", category=BuildCWarning):
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    with _messages_on_stderr():
        try:
            application()(list(arguments), prog_name="build-c")
        except SystemExit as stop:
            return int(stop.code or 0)
        except _Terminated:
            return 128 + signal.SIGTERM
        except BuildCError as error:
            log.error(f"Error: {error.message}")
            return error.exit_code
        except OSError as error:
            log.error(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
            return 2 if isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError) else 1
        except MemoryError:
            log.error("Error: there is not enough memory. Use fewer --workers or a smaller --batch-size.")
            return 1
    return 0


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has × or a class's letters
    gc.set_threshold(50_000)  # loading Numba makes many objects, and none is garbage
    status = run(sys.argv[1:])
    gc.freeze()  # or collecting them at exit takes a third of a second
    sys.exit(status)

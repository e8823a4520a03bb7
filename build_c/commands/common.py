"""What all commands share: making flags from a public function, and keeping stdout for the result."""

import atexit
import ctypes
import inspect
import json
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from build_c import checks
from build_c.errors import BuildCError
from build_c.options import Option, checked, declared_options, given

Command = Callable[..., None]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A dataset's folder.")]

_STDOUT, _STDERR = 1, 2


def without_types(parameters: list[Any]) -> list[Any]:
    """Hide the Python type, such as <bool>, that Typer shows beside each flag and argument."""
    for parameter in parameters:
        if parameter.param_type_name == "argument" or parameter.is_flag:
            parameter.display_type_rich = lambda ctx: None
    return parameters


class _PlainCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return without_types(super().get_params(ctx))


def examples(*commands: str) -> str:
    """Make the end of a help text. Typer keeps a line break only where there are two."""
    return "\n\n".join(["Example:", *commands])


def command(
    app: typer.Typer,
    name: str,
    function: Callable[..., Any],
    heading: str,
    *example: str,
    without: Collection[str] = (),
    help: str | None = None,
) -> Callable[[Command], Command]:
    """Add a command that has a flag for each keyword-only parameter of the public `function`, except `without`.

    The decorated function declares the arguments and any other flags. It gets the options that the user gave, checked,
    in its `**options`. The default help is the first line of the public function's docstring.
    """

    def register(body: Command) -> Command:
        own = inspect.signature(body).parameters
        declared = declared_options(function)
        flags = {
            keyword: _flag(parameter, declared[keyword])
            for keyword, parameter in inspect.signature(function).parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY and keyword not in own and keyword not in without
        }

        def run(**values: Any) -> None:
            options = {keyword: values.pop(keyword) for keyword in flags}
            body(**values, **given(checked(declared, options)))

        first = [each for each in own.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        last = [each for each in own.values() if each.kind is each.KEYWORD_ONLY]
        run.__signature__ = inspect.Signature([*first, *flags.values(), *last])  # type: ignore[attr-defined]
        summary = help or (function.__doc__ or "").partition("\n")[0]
        app.command(name, cls=_PlainCommand, help=summary, epilog=examples(*example), rich_help_panel=heading)(run)
        return body

    return register


def _flag(parameter: inspect.Parameter, option: Option) -> inspect.Parameter:
    flag = typer.Option(
        checks.flag(parameter.name), metavar=option.metavar, help=option.help, rich_help_panel=option.heading
    )
    is_required = parameter.default is parameter.empty
    return parameter.replace(
        annotation=Annotated[option.type.parsed_as | None, flag], default=parameter.empty if is_required else None
    )


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False))


@contextmanager
def running_users_code() -> Iterator[None]:
    """Send all that a model or plugin prints to stderr, also from C or a child process. Its exit is an error."""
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

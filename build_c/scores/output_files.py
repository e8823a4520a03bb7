"""The files of `--table`, `--plot` and `--report`: checking their paths, and writing them."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from build_c.console import log
from build_c.errors import UsageError, one_of, some_of
from build_c.files import write_atomic
from build_c.markup import one_line
from build_c.options import Options

if TYPE_CHECKING:
    from build_c.scores.formats import PaperTable

_SUFFIXES = {"table": (".tex", ".md", ".csv"), "plot": (".png", ".pdf", ".svg"), "report": (".html", ".htm")}


def check_paths(options: Options, inputs: Sequence[Path | None]) -> None:
    """Refuse a wrong suffix, or a path that would overwrite a user's data. Call this before any work is done."""
    if "caption" in options and not options.keys() & {"table", "report"}:
        raise UsageError("--caption is for --table or --report; give one of them too.")
    if "picture" in options and "report" not in options:
        raise UsageError("--picture is for --report; give that too.")
    if "label" in options and options.get("table", Path()).suffix.lower() != ".tex":
        raise UsageError("--label is for a LaTeX table; give --table with a .tex file.")
    if not re.fullmatch(r"[A-Za-z0-9_:.+/-]*", options.get("label", "")):
        raise UsageError("--label takes letters, digits and _:.+/-, as in tab:imagenet-c.")
    for name, suffixes in _SUFFIXES.items():
        path = options.get(name)
        if not path:
            continue
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise UsageError(f"--{name} takes a {one_of(suffixes)} file, not {path.name}.")
        if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
            raise UsageError(f"{path} is one of the files to read; choose another for --{name}.")
        if path.is_file() and path.suffix.lower() == ".csv":
            with path.open("rb") as file:
                if file.read(6) not in (b"model,", b""):
                    raise UsageError(f"{path} exists and is not a table of models; choose another for --{name}.")


def renamed(names: list[str], options: Options) -> list[str]:
    """Apply each `--rename OLD=NEW` to the models' names. Either name may hold an equals sign."""
    new_names = {}
    for change in options.get("rename", []):
        old = max((name for name in names if change.startswith(f"{name}=")), key=len, default=None)
        if old is None or not one_line(change[len(old) + 1 :]):
            raise UsageError(f"--rename takes OLD=NEW, and the models are {some_of(names, 12)}; got {change!r}.")
        new_names[old] = one_line(change[len(old) + 1 :])
    names = [new_names.get(name, name) for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"Two models are called {repeated[0]!r}; give each its own name.")
    return names


def write_table(path: Path, table: "PaperTable") -> None:
    from build_c.scores.formats import as_csv, as_markdown  # these import pandas
    from build_c.scores.latex import as_latex

    as_text = {".tex": as_latex, ".md": as_markdown, ".csv": as_csv}[path.suffix.lower()]
    write(path, as_text(table).encode(errors="replace"))


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, content)
    log.info(f"Wrote {path}.")

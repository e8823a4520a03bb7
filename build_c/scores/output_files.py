"""The files of `--table`, `--plot` and `--report`: checking their paths, and writing them."""

from collections.abc import Sequence
from pathlib import Path

from build_c.console import log
from build_c.errors import UsageError, one_of
from build_c.files import write_atomic
from build_c.options import Options
from build_c.scores.formats import TABLE_FORMATS, PaperTable

_SUFFIXES = {"table": tuple(TABLE_FORMATS), "plot": (".png", ".pdf", ".svg"), "report": (".html", ".htm")}


def check_paths(options: Options, inputs: Sequence[Path | None]) -> None:
    """Refuse a wrong suffix, or a path that would overwrite a user's data. Call this before any work is done."""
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


def write_table(path: Path, table: PaperTable) -> None:
    write(path, TABLE_FORMATS[path.suffix.lower()](table).encode(errors="replace"))


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, content)
    log.info(f"Wrote {path}.")

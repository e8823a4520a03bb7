"""An evaluation's hold on its results file, and on the predictions beside it."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from build_c.console import log
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.resume.unfinished import open_unfinished
from build_c.scores.inputs.figure_table import open_results, read_figures
from build_c.scores.records.predictions import PredictionStore
from build_c.scores.records.results import Results


@contextmanager
def claimed(out: Path) -> Iterator[PredictionStore]:
    """The folder for `out`'s predictions. A run that ends before its first prediction leaves nothing."""
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder; name a file, such as results.csv.")
    store = PredictionStore.beside(out)
    bare = out.name.removesuffix(".csv")  # `a` and `a.csv` have the same predictions folder
    with _locked(out, out.with_name(f".{bare}.csv.lock")):
        if store.folder.exists() and not out.exists():
            if (twin := out.with_name(f"{bare}.csv" if out.name == bare else bare)).is_file():
                raise UsageError(f"{store.folder} belongs to {twin}; resume that, or choose another --out.")
            _set_aside(store, out)
        store.folder.mkdir(exist_ok=True)
        try:
            yield store
        finally:
            if not out.exists():
                shutil.rmtree(store.work, ignore_errors=True)
            with suppress(OSError):  # unless it holds something
                store.folder.rmdir()


def earlier_results(out: Path) -> Results | None:
    if not out.exists() or not out.stat().st_size:
        return None
    try:
        sheet = open_results(out)
        if sheet.column("results_version") is None:
            raise UsageError("eval did not write it.")
        return read_figures(sheet) if any(open_results(out).rows) else None
    except UsageError as error:
        raise UsageError(f"{out} exists and cannot be resumed, so choose another --out: {error}") from None


@contextmanager
def _locked(out: Path, file: Path) -> Iterator[None]:
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise BuildCError(f"{out} is in use by another eval; wait for it or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            file.unlink()


def _set_aside(store: PredictionStore, out: Path) -> None:
    """Deleting the results file asks for a fresh run, but it may only have been renamed."""
    with open_unfinished(store.folder):  # which removes its file if that is empty
        pass
    if set(store.folder.iterdir()) <= {store.work}:
        shutil.rmtree(store.folder)
        return
    free = next(path for n in itertools.count(1) if not (path := Path(f"{store.folder}.old{n}")).exists())
    store.folder.rename(free)
    log.info(f"{out} is gone, so its old predictions are moved to {free}.")

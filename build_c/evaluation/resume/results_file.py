"""An evaluation's hold on its results file: the lock, and the refusal to continue another evaluation's work."""

import itertools
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from build_c.console import say
from build_c.errors import BuildCError, UsageError
from build_c.evaluation.resume.unfinished import open_unfinished
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import PredictionStore, Stamp
from build_c.scores.records.results import Results, open_results, read_figures


@contextmanager
def claimed(out: Path) -> Iterator[PredictionStore]:
    """The folder for `out`'s predictions. A run that ends before its first prediction leaves nothing."""
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder; name a file, such as results.csv.")
    store = PredictionStore.beside(out)
    with _locked(out):
        if store.folder.exists() and not out.exists():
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
        return read_figures(sheet) if next(open_results(out).rows, None) else None
    except UsageError as error:
        raise UsageError(f"{out} exists and cannot be resumed, so choose another --out: {error}") from None


def stamp_of(origin: Origin) -> Stamp:
    return Stamp(origin.model, "", origin.digest, origin.classes, 0, origin.precision, origin.per_class)


def refuse_other_results(out: Path, before: Origin, now: Origin) -> None:
    if PredictionStore.beside(out).belongs_to(now.digest, before.digest):
        before = replace(before, digest=now.digest)
    refuse_other(out, stamp_of(before), stamp_of(now))


def refuse_other(out: Path, before: Stamp, now: Stamp) -> None:
    for differs, what in (
        (before.digest != now.digest, f"another dataset ({before.digest[:19]}…)"),
        (before.classes != now.classes, f"other --classes ({before.classes})"),
        (before.per_class != now.per_class, f"another --per-class ({before.per_class or 'none'})"),
        (before.model != now.model, f"another model ({before.model})"),
        (before.precision != now.precision, f"another --precision ({before.precision or 'float32'})"),
        (before.evaluator != now.evaluator, "another --metric or --ignore-label"),
        (before.weights != now.weights, f"other weights of {now.model}"),
    ):
        if differs:
            raise UsageError(f"{out} was begun with {what}; choose another --out.")


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    lock = FileLock(out.with_name(f".{out.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise BuildCError(f"{out} is in use by another eval; wait for it or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def _set_aside(store: PredictionStore, out: Path) -> None:
    """Deleting the results file asks for a fresh run, but it may only have been renamed."""
    with open_unfinished(store.folder):  # which removes its file if that is empty
        pass
    if set(store.folder.iterdir()) <= {store.work}:
        shutil.rmtree(store.folder)
        return
    free = next(path for n in itertools.count(1) if not (path := Path(f"{store.folder}.old{n}")).exists())
    store.folder.rename(free)
    say(f"{out} is gone, so its old predictions are moved to {free}.")

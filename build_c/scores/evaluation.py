"""`eval`: a model over a dataset's variants, with checkpoints that make a rerun a resume."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from build_c.console import progress_bar, say
from build_c.corruptions.catalogue import SEQUENCE_RECIPE
from build_c.corruptions.variants import Variant, choose_among
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.scores.inference import Inference
from build_c.scores.models import load_model
from build_c.scores.predictions import PredictionStore, Stamp, measure
from build_c.scores.results import ALL_CLASSES, Origin, Results, open_results, read_figures, write_results
from build_c.tables import read_rows

_CHECKPOINT_SECONDS = 10


def evaluate(
    folder: Path,
    model_name: str,
    out: Path,
    *,
    corruptions: str | None,
    severities: str | None,
    classes: Path | None,
    batch_size: int,
) -> None:
    """Write a row per variant to `out`, and the predictions to the folder beside it."""
    dataset = open_dataset(folder)
    manifest, settings = dataset.manifest, dataset.manifest.settings
    if not manifest.classes and settings.recipe != SEQUENCE_RECIPE:
        raise UsageError(
            f"{folder} has no class labels, so there is no accuracy; build it from labelled images."
        )
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder; name a file, such as results.csv.")
    chosen = choose_among(settings.recipe, dataset.variants, corruptions, severities)
    competing, classes_name = _competing(dataset, classes)
    origin = Origin.of(dataset, model_name, classes_name)
    with _locked(out):
        listed = _listed_already(out, origin)
        model = load_model(model_name)
        inference = Inference(dataset, model, competing, batch_size)
        store, results = PredictionStore.beside(out), Results(origin, {})
        stamp = Stamp(model.name, model.weights, origin.digest, origin.classes)
        if store.folder.exists() and not out.exists():
            _set_aside(store.folder, out)

        def record(variant: Variant, table: pa.Table) -> None:
            if not len(table):
                raise UsageError(f"{folder} has no sample of the classes in {classes}.")
            means = {name: np.array([values.mean()]) for name, values in measure(variant, table).items()}
            measures = results.measures | {variant: means}
            results.measures = {v: measures[v] for v in manifest.variants if v in measures}
            results.samples = len(table)

        left = {variant: len(dataset.shards_by_variant[variant]) for variant in chosen}
        for variant in manifest.variants:
            if stored := store.read(variant):
                if stored[1] != stamp:
                    raise UsageError(
                        f"{out} was begun with {_difference(stored[1], stamp)}; choose another --out."
                    )
                if variant in left:
                    left[variant] = stored[1].shards_left
                if not stored[1].shards_left:
                    record(variant, stored[0])
        if lost := listed - results.measures.keys() - left.keys():
            raise UsageError(f"{store.folder} lacks {min(lost)}, which {out} lists; choose another --out.")

        def save() -> None:
            if not out.exists() or listed < results.measures.keys():  # never drop a row, nor rewrite in vain
                write_results(out, results)

        to_do = [
            shard for v, count in left.items() if count for shard in dataset.shards_by_variant[v][-count:]
        ]
        if store.folder.exists():
            say(f"Resuming: {list(left.values()).count(0)} of {len(left)} variants are done.")
            save()
        images = sum(shard.samples * len(settings.image_members(shard.variant)) for shard in to_do)
        with progress_bar("Evaluating", images, " images", delay=0.01) as bar:
            for variant in (variant for variant in chosen if left[variant]):
                bar.set_description(str(variant), refresh=False)
                record(variant, _run_variant(inference, variant, store, stamp, bar.update, save))
                save()


def _run_variant(
    inference: Inference,
    variant: Variant,
    store: PredictionStore,
    stamp: Stamp,
    done: Callable[[int], object],
    save_results: Callable[[], None],
) -> pa.Table:
    shards = inference.dataset.shards_by_variant[variant]
    stored = store.read(variant)
    tables, left = ([stored[0]], stored[1].shards_left) if stored else ([], len(shards))
    saved_left, saved_at = left, time.monotonic()

    def checkpoint() -> None:
        nonlocal saved_left, saved_at
        if left < saved_left:
            save_results()  # first, since predictions without their results file count as abandoned
            store.write(variant, pa.concat_tables(tables), replace(stamp, shards_left=left))
            saved_left, saved_at = left, time.monotonic()

    try:
        for shard in shards[-left:]:
            tables, left = [*tables, inference.run(shard, done)], left - 1
            if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                checkpoint()
    finally:
        checkpoint()
    return pa.concat_tables(tables)


def _competing(dataset: Dataset, path: Path | None) -> tuple[tuple[int, ...] | None, str]:
    """The classes that compete, and what the results file calls them."""
    own = dataset.manifest.class_subset
    if path is None:
        return own and tuple(sorted(own)), ALL_CLASSES
    indices = {name: index for index, name in enumerate(dataset.manifest.classes)}
    names: Sequence[str]
    if path.is_dir():
        other = open_dataset(path).manifest
        if not other.class_subset:
            raise UsageError(f"All classes compete in {path}, so --classes has nothing to take from it.")
        names = [other.classes[index] for index in other.class_subset]
    else:
        lines = [row.cells[0] for row in read_rows(path)]
        names = [line if line in indices else line.partition(" ")[0] for line in lines]  # an id, then words
        names = names[next((i for i, name in enumerate(names[:3]) if name in indices), 0) :]  # title, header
    if unknown := [name for name in names if name not in indices]:
        raise UsageError(f"{dataset.root} has no class {unknown[0]!r}, which {path} lists.")
    chosen = tuple(sorted({indices[name] for name in names}.intersection(own or indices.values())))
    if len(chosen) < 2:
        raise UsageError(f"{path} leaves fewer than two classes to compete.")
    name = path.resolve().name if path.is_dir() else path.stem
    return chosen, f"{name} #{hashlib.sha256(str(chosen).encode()).hexdigest()[:12]}"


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


def _listed_already(out: Path, origin: Origin) -> set[Variant]:
    """The variants in an earlier results file, which has to be of this very evaluation."""
    if not out.exists() or not out.stat().st_size:
        return set()
    try:
        sheet = open_results(out)
        if sheet.column("results_version") is None:
            raise UsageError("eval did not write it.")
        if not next(open_results(out).rows, None):
            return set()
        earlier = read_figures(sheet)
    except UsageError as error:
        raise UsageError(f"{out} exists and cannot be resumed, so choose another --out: {error}") from None
    before, now = (Stamp(each.model, "", each.digest, each.classes) for each in (earlier.origin, origin))
    if before != now:
        raise UsageError(f"{out} was begun with {_difference(before, now)}; choose another --out.")
    return set(earlier.measures)


def _difference(before: Stamp, now: Stamp) -> str:
    if before.digest != now.digest:
        return f"another dataset ({before.digest[:19]}…)"
    if before.classes != now.classes:
        return f"other --classes ({before.classes})"
    return f"another model ({before.model})" if before.model != now.model else f"other weights of {now.model}"


def _set_aside(folder: Path, out: Path) -> None:
    """Deleting the results file asks for a fresh run, but it may only have been renamed."""
    free = next(path for n in itertools.count(1) if not (path := Path(f"{folder}.old{n}")).exists())
    folder.rename(free)
    say(f"{out} is gone, so its old predictions are moved to {free}.")

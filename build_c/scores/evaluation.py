"""`eval`: a model over a dataset's variants, with checkpoints that make a rerun a resume."""

import hashlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from build_c.console import progress_bar, say
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.manifest import Shard
from build_c.scores.inference import Inference
from build_c.scores.models import load_model
from build_c.scores.predictions import PredictionStore, Stamp, measure
from build_c.scores.recipes import SEQUENCE_RECIPE, choose_among
from build_c.scores.results import ALL_CLASSES, Origin, Results, open_results, read_figures, write_results
from build_c.tables import read_rows
from build_c.variants import Variant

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
        raise UsageError(f"{folder} has no class labels, so there is no accuracy; build it from labelled images.")
    if out.is_dir():
        raise UsageError(f"--out {out} is a folder; name a file, such as results.csv.")
    chosen = choose_among(settings.recipe, dataset.variants, corruptions, severities)
    competing, classes_name = _competing(dataset, classes)
    origin = Origin.of(dataset, model_name, classes_name)
    with _locked(out):
        listed = _listed_already(out, origin)
        model = load_model(model_name)
        store = PredictionStore.beside(out)
        if store.folder.exists() and not out.exists():
            _set_aside(store.folder, out)
        stamp = Stamp(model.name, model.weights, origin.digest, origin.classes)
        inference = Inference(dataset, model, competing, batch_size)
        _Job(inference, out, store, stamp, Results(origin, {}), listed).run(chosen)


@dataclass
class _Job:
    """`results` holds the finished variants, and `listed` those that the results file had at the start."""

    inference: Inference
    out: Path
    store: PredictionStore
    stamp: Stamp
    results: Results
    listed: set[Variant]

    def run(self, chosen: Sequence[Variant]) -> None:
        to_do, settings = self._resume(chosen), self.inference.dataset.manifest.settings
        images = sum(
            shard.samples * len(settings.image_members(variant)) for variant in to_do for shard in to_do[variant]
        )
        if not images:
            return
        with progress_bar("Evaluating", images, " images") as bar:
            for variant, shards in to_do.items():
                bar.set_description(str(variant), refresh=False)
                self._record(variant, self._run_variant(variant, shards, bar.update))
                self._save_results()

    def _resume(self, chosen: Sequence[Variant]) -> dict[Variant, list[Shard]]:
        """Take in the stored predictions, and return the shards that are still to do."""
        dataset = self.inference.dataset
        to_do = {variant: dataset.shards_by_variant[variant] for variant in chosen}
        for variant in dataset.manifest.variants:
            if stored := self.store.read(variant):
                table, stamp = stored
                _refuse_other(self.out, stamp, self.stamp)
                if not stamp.shards_left:
                    self._record(variant, table)
                    to_do.pop(variant, None)
                elif variant in to_do:
                    to_do[variant] = to_do[variant][-stamp.shards_left :]
        if lost := self.listed - self.results.measures.keys() - to_do.keys():
            raise UsageError(f"{self.store.folder} lacks {min(lost)}, which {self.out} lists; choose another --out.")
        if self.store.folder.exists():
            say(f"Resuming: {len(chosen) - len(to_do)} of {len(chosen)} variants are done.")
        if self.results.measures.keys() != self.listed:
            self._save_results()
        return to_do

    def _run_variant(self, variant: Variant, shards: list[Shard], done: Callable[[int], object]) -> pa.Table:
        stored = self.store.read(variant)
        earlier, new = [stored[0]] if stored else [], list[pa.Table]()
        saved_at = time.monotonic()

        def checkpoint() -> None:
            if not self.out.exists():  # predictions without a results file count as abandoned
                self._save_results()
            stamp = replace(self.stamp, shards_left=len(shards) - len(new))
            self.store.write(variant, pa.concat_tables(earlier + new), stamp)

        try:
            for shard in shards:
                if new and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    checkpoint()
                    saved_at = time.monotonic()
                new.append(self.inference.run(shard, done))
        finally:
            if any(map(len, earlier + new)):
                checkpoint()
        return pa.concat_tables(earlier + new)

    def _record(self, variant: Variant, table: pa.Table) -> None:
        dataset = self.inference.dataset
        if not len(table):
            raise UsageError(f"{dataset.root} has no sample of the classes that --classes gives.")
        means = {name: np.array([values.mean()]) for name, values in measure(variant, table).items()}
        measures = self.results.measures | {variant: means}
        self.results.measures = {v: measures[v] for v in dataset.shards_by_variant if v in measures}
        self.results.samples = len(table)

    def _save_results(self) -> None:
        if self.listed <= self.results.measures.keys():  # else a row would be lost until it is redone
            write_results(self.out, self.results)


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
    _refuse_other(out, before, now)
    return set(earlier.measures)


def _refuse_other(out: Path, before: Stamp, now: Stamp) -> None:
    for differs, what in (
        (before.digest != now.digest, f"another dataset ({before.digest[:19]}…)"),
        (before.classes != now.classes, f"other --classes ({before.classes})"),
        (before.model != now.model, f"another model ({before.model})"),
        (before.weights != now.weights, f"other weights of {now.model}"),
    ):
        if differs:
            raise UsageError(f"{out} was begun with {what}; choose another --out.")


def _set_aside(folder: Path, out: Path) -> None:
    """Deleting the results file asks for a fresh run, but it may only have been renamed."""
    free = next(path for n in itertools.count(1) if not (path := Path(f"{folder}.old{n}")).exists())
    folder.rename(free)
    say(f"{out} is gone, so its old predictions are moved to {free}.")

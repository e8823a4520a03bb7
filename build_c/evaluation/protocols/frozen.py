"""The protocol of a frozen model. Order and batches do not matter to it, so it sees whatever is ready first."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Self

from build_c.console import log, progress_bar
from build_c.errors import UsageError
from build_c.evaluation.evaluators.evaluator import Asked
from build_c.evaluation.job import Batch, Job
from build_c.evaluation.protocols.dependence import DependenceProbe
from build_c.evaluation.protocols.gathering import Gatherer, Portion
from build_c.evaluation.protocols.protocol import Protocol, Run
from build_c.evaluation.resume.progress import Progress
from build_c.evaluation.resume.rechecking import recheck
from build_c.evaluation.resume.unfinished import open_unfinished
from build_c.evaluation.selection import chosen_samples
from build_c.readers.feed import DatasetFacts, Parcel, Reader, ShardsEnd
from build_c.recipes.recipe import Recipe
from build_c.variants import CLEAN, Names, Severities, Variant


class Frozen(Protocol):
    name, adapts = "", False

    def chosen(self, corruptions: Names, severities: Severities, rounds: object) -> Self:
        if rounds is not None:
            raise UsageError("--rounds repeats the sequence of a --protocol; give one.")
        return self

    def variants(self, recipe: Recipe | None, offered: Sequence[Variant]) -> Sequence[Variant]:
        return offered

    def check(self, facts: DatasetFacts, attacks: Sequence[Variant]) -> None:
        """It applies to everything."""

    def batch_size(self, facts: DatasetFacts) -> None:
        return None

    @contextmanager
    def run(self, job: Job) -> Iterator[Run]:
        with open_unfinished(job.store.folder) as unfinished:
            progress, wanted = Progress(job, unfinished), defaultdict[Variant, set[int]](set)
            for row, blocks in progress.to_do.items():
                wanted[CLEAN if row in job.spec.attacks else row] |= blocks
            with job.images.feed.opened(wanted) as reader:
                if recheck(job, progress, reader):
                    rows = len(job.images.chosen) + len(job.spec.attacks)
                    log.info(f"Resuming: {rows - len(progress.to_do)} of {rows} variants are done.")
                yield _FrozenRun(job, progress, reader)


class _FrozenRun(Run):
    """A batch's answers are read only when the next is under way, so that a GPU does not wait."""

    def __init__(self, job: Job, progress: Progress, reader: Reader) -> None:
        self._job, self._progress, self._reader = job, progress, reader
        self._gatherer, self._probe = Gatherer(job.batch_size), DependenceProbe(job)
        self._unread: tuple[Portion, Sequence[Asked]] | None = None

    def batches(self) -> Generator[Batch, None, None]:
        job, progress, facts = self._job, self._progress, self._job.images.feed.facts
        keys = None
        if progress.to_do and (job.spec.classes or job.spec.per_class):
            chosen = chosen_samples(facts, self._reader.labelled(), job.evaluator.rules.competing, job.spec.per_class)
            keys = {sample.key for sample in chosen}
        total = sum(facts.blocks[block] for blocks in progress.to_do.values() for block in blocks)
        if keys is not None:
            total = total * len(keys) // sum(facts.blocks.values())
        with (
            closing(self._reader.parcels(job.batch_size, keys)) as events,
            progress_bar("Evaluating", total, " samples", delay=0 if total else 3600) as self._bar,
        ):
            try:
                for event in events:
                    for portion in self._portions(event) if isinstance(event, Parcel) else self._end(event):
                        self._probe.before(portion)
                        yield portion
            finally:
                self._read()
                progress.checkpoint()

    def take(self, batch: Batch, asked: Sequence[Asked]) -> None:
        assert isinstance(batch, Portion)
        self._read()
        self._unread = batch, asked

    def finish(self) -> None:
        self._progress.finish(self._probe.doubts())

    def _portions(self, parcel: Parcel) -> Iterator[Portion]:
        keys = [sample.key for sample in parcel.samples]
        samples = dict(zip(keys, parcel.samples, strict=True))  # a few, each in several variants
        by_key = {key: self._job.evaluator.truth(sample) for key, sample in samples.items()}
        self._progress.enter(parcel.block, [key for key, truth in by_key.items() if truth is not None])
        truths = [by_key[key] for key in keys]
        counted = [at for at, truth in enumerate(truths) if truth is not None]
        for attack in (None, *self._job.spec.attacks):
            rows = [attack] * len(keys) if attack else parcel.variants
            shown = [at for at in counted if not attack or parcel.variants[at] == CLEAN]
            needed = [at for at in shown if self._progress.needs(rows[at], parcel.block, keys[at], parcel.hashes[at])]
            entries = [(row, parcel.block, members) for row, members in zip(rows, parcel.hashes, strict=True)]
            yield from self._gatherer.add(Portion(parcel.images, keys, truths, attack, entries=entries).part(needed))

    def _end(self, shards: ShardsEnd) -> Iterator[Portion]:
        yield from self._gatherer.rest()
        self._read()
        attacks = self._job.spec.attacks if CLEAN in shards.variants else ()
        self._progress.end_shards(shards.block, (*shards.variants, *attacks))
        if not any(self._progress.to_do.values()):  # hashing may follow, with a bar of its own
            self._bar.total = self._bar.n  # less those that were skipped, or done before
            self._bar.close()

    def _read(self) -> None:
        if self._unread:
            (portion, asked), self._unread = self._unread, None
            records = self._job.evaluator.records(portion.truths, asked)
            self._probe.after(portion, records)
            self._progress.add(portion.entries, portion.keys, records)
            self._bar.update(len(records))

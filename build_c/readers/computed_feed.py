"""A dataset's samples, computed from the source by workers and hashed as their shards would be."""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import msgspec
import numpy as np

from build_c.builders.execution.computation import Computation, computing
from build_c.builders.execution.maker import Maker
from build_c.builders.execution.receipts import ReceiptFolder
from build_c.builders.execution.task import Task, unusable
from build_c.builders.planning.draft import EarlierWork, ManifestDraft, extra_kinds
from build_c.builders.planning.spec import BuildSpec, Execution
from build_c.builders.storage.sinks import Sink
from build_c.errors import BuildCError
from build_c.files import naming
from build_c.manifests.manifest import Manifest
from build_c.manifests.shards import StoredSample
from build_c.readers.decoding import frames_of
from build_c.readers.feed import DatasetFacts, Parcel, Pick, Picked, ShardsEnd, Wanted, in_turn
from build_c.readers.handover import Handover, Inbox
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.listing import Sample
from build_c.variants import Variant


@contextmanager
def computed_feed(
    name: str, spec: BuildSpec, execution: Execution, work: Path, *, revisits: bool = False
) -> Iterator["ComputedFeed"]:
    """`work` keeps the shards' hashes from run to run, so that a rerun need not make them all again.

    For a reader that `revisits` each source image, variant after variant, the prepared images are kept there meanwhile.
    """
    work = work.absolute()  # a cluster's workers have another current folder
    receipts, scratch = ReceiptFolder(work), work / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        if receipts.is_empty():
            receipts.end()
        draft = ManifestDraft(spec, EarlierWork(work.parent, None, receipts.unfinished(), receipts.receipts()), scratch)
        if revisits and draft.maker.preparation:
            (kept := scratch / "prepared").mkdir()
            draft.maker = replace(draft.maker, kept=kept)
        yield ComputedFeed(name, draft, execution, receipts)
    except BuildCError:
        receipts.give_up()
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class ComputedFeed:
    def __init__(self, name: str, draft: ManifestDraft, execution: Execution, receipts: ReceiptFolder) -> None:
        self._name, self._draft, self._execution, self._receipts = name, draft, execution, receipts
        self._deviations: Sequence[str] = ()

    @cached_property
    def facts(self) -> DatasetFacts:
        draft, listing = self._draft, self._draft.listing
        if draft.spec.reproduces:
            return DatasetFacts.of(self._name, draft.spec.reproduces, draft.variants)
        # Outside files and plugins may join as corruptions are added; the draft refuses any that change.
        lasting = msgspec.structs.replace(draft.settings, plugins=(), assets={}, machine_dependent=())
        begun = msgspec.structs.replace(draft.unfinished(), variants=(), settings=lasting)
        return DatasetFacts(
            self._name,
            draft.settings,
            draft.spec.data_version,
            draft.variants,
            {index: len(samples) for index, samples in draft.blocks.items()},
            listing.classes,
            listing.class_subset,
            listing.annotation_header,
            extra_kinds(draft.samples),
            hashlib.sha256(msgspec.json.encode(begun)).hexdigest(),
            None,
            listing.doubts,
        )

    def check_archives(self) -> None:
        self._draft.check_archives()

    def carried(self) -> Iterator[StoredSample]:
        return (StoredSample(sample.key, sample.carried()) for sample in self._draft.samples)

    @contextmanager
    def opened(self, wanted: Wanted) -> Iterator["_Reader"]:
        draft, work, is_local = self._draft, self._receipts.work, self._execution.scheduler is None
        fed = {index: [each for each in draft.variants if index in wanted.get(each, ())] for index in draft.blocks}
        fed = {index: variants for index, variants in fed.items() if variants}
        unknown = draft.unknown()
        needed = {index: [*fed.get(index, ()), *unknown.get(index, ())] for index in draft.blocks}
        with (
            # Pixels stay off the results' file system, which may be a network's, unless a cluster needs them there.
            tempfile.TemporaryDirectory(
                prefix="build-c-", dir=None if is_local else work / "scratch", ignore_cleanup_errors=True
            ) as exchange,
            computing(draft, needed, self._execution, work, decoding=True) as computation,
        ):
            Path(exchange).chmod(0o700 if is_local else work.stat().st_mode)  # a cluster's workers may be other users
            self._deviations = computation.deviations
            self._receipts.begin(draft.unfinished())
            yield _Reader(computation, fed, self._receipts, Path(exchange), is_local)

    def manifest(self) -> Manifest:
        return self._draft.manifest(self._deviations)


@dataclass(frozen=True)
class _Reader:
    """`fed` has the wanted variants of each block."""

    computation: Computation
    fed: dict[int, list[Variant]]
    receipts: ReceiptFolder
    exchange: Path
    is_local: bool

    def labelled(self) -> list[StoredSample]:
        draft, skipped = self.computation.draft, set[str]()
        if draft.spec.skip_bad:
            tasks = [Task(draft.maker, index, samples, skip_bad=True) for index, samples in draft.blocks.items()]
            readings = self.computation.workers.run("Reading the source", tasks, self.receipts.work)
            skipped = {skip.key for reading in readings for skip in reading.skipped}
        kept = (sample for sample in draft.samples if sample.key not in skipped)
        return [StoredSample(sample.key, sample._replace(extras=()).carried()) for sample in kept]

    def parcels(self, batch_size: int, keys: Collection[str] | None) -> Generator[Parcel | ShardsEnd, None, None]:
        """Workers make every wanted variant of an image from one decoding."""
        draft, tasks = self.computation.draft, []
        for task in self.computation.tasks(self.fed, Sink, self.receipts):
            own_keys = None if keys is None else {sample.key for sample in task.samples if sample.key in keys}
            tasks.append(replace(task, sink=partial(Handover, draft.settings, task.block, batch_size, own_keys)))
        with self.computation.workers.started(tasks, self.exchange) as running:
            inbox = Inbox(running.scratch, shared=self.is_local)
            while running.futures:
                is_idle = True
                for parcel in inbox.parcels():
                    is_idle = False
                    yield parcel
                for task, receipt in running.finished(timeout=0.04 if is_idle else 0):
                    draft.enter([receipt])
                    yield ShardsEnd(task.block, task.variants)
        self._hash(draft.unknown())  # the digest is of every variant, also those that no model is to see

    def check(self) -> None:
        draft = self.computation.draft
        self._hash(self.fed if draft.spec.reproduces else draft.unknown())

    def picked(self, batches: Iterable[Sequence[Pick]]) -> Generator[list[Picked], None, None]:
        draft, workers = self.computation.draft, self.computation.workers
        by_key, ahead = {sample.key: sample for sample in draft.samples}, workers.count + 1

        def slot(number: int) -> Path:
            return self.exchange / f"{number % (ahead + 1)}.pixels"

        jobs = (
            workers.executor.submit(
                _make, draft.maker, [(variant, by_key[key]) for variant, key in batch], slot(number)
            )
            for number, batch in enumerate(batches)
        )
        for number, made in enumerate(in_turn(jobs, ahead)):
            sizes = [math.prod(shape) for _, shape in made]
            pixels = np.split(np.fromfile(slot(number), np.uint8, sum(sizes)), np.cumsum(sizes[:-1], dtype=int))
            yield [Picked(sample, own.reshape(shape)) for (sample, shape), own in zip(made, pixels, strict=True)]

    def _hash(self, wanted: dict[int, list[Variant]]) -> None:
        tasks = self.computation.tasks(wanted, Sink, self.receipts)
        self.computation.draft.enter(self.computation.workers.run("Hashing", tasks, self.receipts.work))


def _make(
    maker: Maker, picks: Sequence[tuple[Variant, Sample]], slot: Path
) -> list[tuple[StoredSample, tuple[int, ...]]]:
    """In a worker. The samples' frames go into the file `slot`, which is quicker than a pipe; their shapes return."""
    make, found = cache(lambda variant: maker.for_variants([variant], decoding=True)), []
    with naming(slot), slot.open("r+b" if slot.exists() else "wb") as file:
        for variant, sample in picks:
            try:
                made = next(make(variant)(sample, maker.read(sample)))
                whole = StoredSample(sample.key, made.images | sample.carried())
            except UnreadableImage as error:
                raise unusable(error) from None
            frames = frames_of(maker.settings, variant, whole, made.decoded)
            file.write(frames.data)
            found.append((whole, frames.shape))
    return found

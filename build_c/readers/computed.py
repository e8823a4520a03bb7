"""Samples computed from the source, with exactly the members that their shards would hold."""

import hashlib
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import getpid
from pathlib import Path

import msgspec

from build_c.builders.execution.computation import Computation, computing
from build_c.builders.execution.maker import Maker, Making
from build_c.builders.execution.receipts import ReceiptFolder
from build_c.builders.planning.changes import readable
from build_c.builders.planning.draft import EarlierWork, ManifestDraft, extra_kinds
from build_c.builders.planning.spec import BuildSpec, Execution
from build_c.builders.storage.sinks import Handover, Sink, handed_over
from build_c.console import say
from build_c.errors import some_of
from build_c.manifests.manifest import Manifest
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts, Fed, ShardEnd, Wanted
from build_c.sources.listing import Sample
from build_c.variants import Variant


class Scratch:
    """A folder for what a source offers only as a stream. It goes with its last user in the process that made it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="build-c-"))
        weakref.finalize(self, _remove, self.path, getpid())


def _remove(folder: Path, owner: int) -> None:
    if getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass
class ComputedRun:
    """Makes a sample when it is asked for, in the process that asks."""

    variant: Variant
    maker: Maker
    samples: Sequence[Sample]
    scratch: Scratch

    def __len__(self) -> int:
        return len(self.samples)

    def read(self, position: int) -> StoredSample:
        sample = self.samples[position]
        return StoredSample(sample.key, next(self._make(sample, self.maker.read(sample))).images | sample.carried())

    @cached_property
    def _make(self) -> Making:
        return self.maker.making([self.variant])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_make"}


def listed(spec: BuildSpec, scratch: Scratch) -> tuple[ManifestDraft, list[Sample]]:
    """The build that `spec` describes, and the samples that it would keep."""
    draft = ManifestDraft(spec, EarlierWork(scratch.path), scratch.path)
    if not spec.skip_bad:
        return draft, draft.samples
    kept = readable(draft.samples, draft.maker)
    if skipped := sorted({sample.key for sample in draft.samples} - {sample.key for sample in kept}):
        say(f"Leaving out {len(skipped):,} unreadable image(s): {some_of(skipped)}.")
    return draft, kept


class ComputedFeed:
    """Workers make every wanted variant of an image from one decoding, and wait while the reader is behind."""

    def __init__(self, name: str, draft: ManifestDraft, execution: Execution, receipts: ReceiptFolder) -> None:
        self._name, self._draft, self._execution, self._receipts = name, draft, execution, receipts
        self._deviations: Sequence[str] = ()

    @cached_property
    def facts(self) -> DatasetFacts:
        draft, listing = self._draft, self._draft.listing
        if draft.spec.reproduces:
            return DatasetFacts.of(self._name, draft.spec.reproduces, draft.variants)
        # Outside files and plugins may join as corruptions are added; the draft refuses any that change.
        lasting = msgspec.structs.replace(draft.settings, plugins=(), outside_files={}, machine_dependent=())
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
        )

    def samples(self, wanted: Wanted) -> Iterator[Fed | ShardEnd]:
        draft, work = self._draft, self._receipts.work
        fed = {index: [each for each in draft.variants if index in wanted.get(each, ())] for index in draft.blocks}
        fed = {index: variants for index, variants in fed.items() if variants}
        unknown = draft.unknown()
        needed = {index: [*fed.get(index, ()), *unknown.get(index, ())] for index in draft.blocks}
        with computing(draft, needed, self._execution, work) as computation:
            self._deviations = computation.deviations
            self._receipts.begin(draft.unfinished())
            yield from self._handed_over(computation, fed)
            # The digest is of every variant, also those that no model is to see.
            draft.enter(
                computation.workers.run("Hashing", computation.tasks(draft.unknown(), Sink, self._receipts), work)
            )

    def manifest(self) -> Manifest:
        return self._draft.manifest(self._deviations)

    def _handed_over(self, computation: Computation, fed: dict[int, list[Variant]]) -> Iterator[Fed | ShardEnd]:
        tasks = [
            replace(task, sink=partial(Handover, task.block)) for task in computation.tasks(fed, Sink, self._receipts)
        ]
        given = defaultdict[ShardEnd, set[str]](set)  # a cluster may run a task twice
        unfinished = {ShardEnd(variant, block) for block, variants in fed.items() for variant in variants}
        with computation.workers.started(tasks, self._receipts.work) as running:
            while running.futures:
                idle = True
                for block, variant, key, members in handed_over(running.scratch):
                    idle, shard = False, ShardEnd(variant, block)
                    if shard in unfinished and key not in given[shard]:
                        given[shard].add(key)
                        yield Fed(variant, block, StoredSample(key, members))
                for task, receipt in running.finished(timeout=0.01 if idle else 0):
                    self._draft.enter([receipt])
                    for shard in (ShardEnd(variant, task.block) for variant in task.variants):
                        unfinished.remove(shard)
                        given.pop(shard, None)
                        yield shard


@contextmanager
def computed_feed(name: str, spec: BuildSpec, execution: Execution, work: Path) -> Iterator[ComputedFeed]:
    """`work` keeps the shards' hashes from run to run, so that a rerun need not make them all again."""
    receipts, scratch = ReceiptFolder(work), work / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        if receipts.is_empty():
            receipts.end()
        earlier = EarlierWork(work.parent, None, receipts.unfinished(), receipts.receipts())
        draft = ManifestDraft(spec, earlier, scratch)
        yield ComputedFeed(name, draft, execution, receipts)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)

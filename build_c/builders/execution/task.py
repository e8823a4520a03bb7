"""The unit of work: one block of samples, each decoded once and made into some variants for a sink.

A task is safe to run twice, even at once: it works in a folder of its own.
"""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from build_c.builders.execution.maker import Maker, Pixels
from build_c.builders.execution.receipts import Receipt, ReceiptFolder
from build_c.builders.storage.shard_writer import PixelDigest, ShardWriter, tar_entries
from build_c.builders.storage.sinks import Sink
from build_c.errors import BuildCError
from build_c.manifests.differences import shard_difference
from build_c.manifests.manifest import Shard, Skipped, shard_path
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.listing import Sample
from build_c.variants import Variant

_GROUP, _GROUP_BYTES = 8, 1_200_000


@dataclass(frozen=True)
class Task:
    """With no `variants` it only reads its block. `expected` are shards whose bytes are known beforehand.

    `sink` is called with the running task's folder.
    """

    maker: Maker
    block: int
    samples: list[Sample]
    variants: tuple[Variant, ...] = ()
    sink: Callable[[Path], Sink] = Sink
    expected: tuple[Shard, ...] = ()
    skip_bad: bool = False
    receipts: ReceiptFolder | None = None

    @property
    def steps(self) -> int:
        return len(self.samples) * max(1, len(self.variants))


class _Heartbeat:
    """Reports progress as the size of a file, which works alike in a pool and on a cluster.

    The build stops its tasks by taking the file away.
    """

    def __init__(self, file: Path) -> None:
        self._file, self._steps, self._due = file, 0, 0.0
        file.touch()

    def step(self, count: int) -> None:
        self._steps += count
        if time.monotonic() > self._due:
            os.truncate(self._file, self._steps)
            self._due = time.monotonic() + 0.2


def run_task(task: Task, number: int, scratch: Path) -> Receipt:
    folder = scratch / f"{number}-{uuid.uuid4().hex}"
    folder.mkdir()
    try:
        return _Run(task, folder).to_the_end()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def unusable(error: UnreadableImage) -> BuildCError:
    return BuildCError(
        f"Cannot use {error.name}: {error.reason}. Replace it, or add --skip-bad "
        "to leave it out of every variant; finished shards are kept either way."
    )


class _Read(NamedTuple):
    sample: Sample
    source: Pixels
    carried: dict[str, bytes]


class _Run:
    def __init__(self, task: Task, folder: Path) -> None:
        self._task, self._sink = task, task.sink(folder)
        self._heartbeat = _Heartbeat(folder / "progress")
        paths = [shard_path(variant, task.block) for variant in task.variants]
        self._writers = [ShardWriter(path, partial(self._sink.take_bytes, path)) for path in paths]
        self._make = (
            task.maker.for_variants(task.variants, decoding=self._sink.wants_decoded) if task.variants else None
        )
        self._source = PixelDigest()
        self._skipped: list[Skipped] = []
        self._current = task.samples[0]

    def to_the_end(self) -> Receipt:
        task = self._task
        try:
            for group in self._groups():
                self._make_variants(group)
        except MemoryError:
            raise BuildCError(
                f"There is not enough memory for {self._current.location.describe()}. Run the same command again "
                "with fewer --workers to resume; if one is too many, remove the image and choose another --out."
            ) from None
        kept = len(task.samples) - len(self._skipped)
        shards = self._checked_shards() if kept else ()
        self._sink.finish(shards)
        receipt = Receipt(task.block, kept, self._source.hexdigest(), tuple(self._skipped), shards)
        if task.receipts:
            task.receipts.record(receipt)
        return receipt

    def _groups(self) -> Iterator[list[_Read]]:
        """A few small images go through each variant together, which keeps its code and tables in the cache."""
        group: list[_Read] = []
        for sample in self._task.samples:
            self._current = sample
            if read := self._read(sample):
                group.append(read)
            if len(group) == _GROUP or sum(each.source.nbytes for each in group) > _GROUP_BYTES:
                yield group
                group = []
        yield group

    def _read(self, sample: Sample) -> _Read | None:
        try:
            source, carried = self._task.maker.read(sample), sample.carried()
        except UnreadableImage as error:
            if not self._task.skip_bad:
                raise unusable(error) from None
            self._skipped.append(Skipped(sample.key, error.reason))
            return None
        self._source.add(source)
        for kind, _ in sample.extras:
            self._source.add(np.frombuffer(carried[kind], np.uint8))
        return _Read(sample, source, carried)

    def _make_variants(self, group: list[_Read]) -> None:
        if self._make is None:
            self._heartbeat.step(len(group))
            return
        begun = [
            (sample, self._make(sample, source), carried, tar_entries(sample.key, carried))
            for sample, source, carried in group
        ]
        for variant, writer in zip(self._task.variants, self._writers, strict=True):
            for sample, variants, carried, carried_entries in begun:
                self._current = sample
                made = next(variants)
                writer.add(made.pixels, tar_entries(sample.key, made.images), carried_entries)
                self._sink.take_sample(variant, sample.key, made, carried)
            self._heartbeat.step(len(group))

    def _checked_shards(self) -> tuple[Shard, ...]:
        shards = tuple(writer.finish() for writer in self._writers)
        expected = {shard.path: shard for shard in self._task.expected}
        for shard in shards:
            difference = shard_difference(expected.get(shard.path, shard), shard)
            if difference and self._task.maker.settings.is_portable(shard.variant):
                raise BuildCError(f"{shard.path} does not come out as the manifest has it: {difference}.")
        return shards

"""The unit of work: one block of samples, each decoded once and made into some variants for a sink.

A task is safe to run twice, even at once: it works in a folder of its own.
"""

import os
import shutil
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from build_c.builders.making import Maker
from build_c.builders.receipts import Receipt, ReceiptFolder
from build_c.builders.shard_writer import PixelDigest, ShardWriter, tar_entries
from build_c.builders.sinks import Sink
from build_c.errors import BuildCError
from build_c.manifests.differences import shard_difference
from build_c.manifests.manifest import Shard, Skipped, shard_path
from build_c.sources.images import UnreadableImage
from build_c.sources.listing import Sample
from build_c.variants import Variant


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

    def step(self) -> None:
        self._steps += 1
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


class _Run:
    def __init__(self, task: Task, folder: Path) -> None:
        self._task, self._sink = task, task.sink(folder)
        self._heartbeat = _Heartbeat(folder / "progress")
        paths = [shard_path(variant, task.block) for variant in task.variants]
        self._writers = [ShardWriter(path, partial(self._sink.take_bytes, path)) for path in paths]
        self._make = task.maker.making(task.variants) if task.variants else None
        self._source = PixelDigest()
        self._skipped: list[Skipped] = []

    def to_the_end(self) -> Receipt:
        task = self._task
        for sample in task.samples:
            try:
                self._add(sample)
            except MemoryError:
                raise BuildCError(
                    f"There is not enough memory for {sample.location.describe()}. Run the same command again with "
                    "fewer --workers to resume; if one is too many, make the image smaller or leave it out."
                ) from None
        kept = len(task.samples) - len(self._skipped)
        shards = self._checked_shards() if kept else ()
        self._sink.finish(shards)
        receipt = Receipt(task.block, kept, self._source.hexdigest(), tuple(self._skipped), shards)
        if task.receipts:
            task.receipts.record(receipt)
        return receipt

    def _add(self, sample: Sample) -> None:
        task, key = self._task, sample.key
        try:
            source, carried = task.maker.read(sample), sample.carried()
        except UnreadableImage as error:
            if not task.skip_bad:
                raise BuildCError(
                    f"Cannot use {error.name}: {error.reason}. Replace it, or add --skip-bad "
                    "to leave it out of every variant; finished shards are kept either way."
                ) from None
            self._skipped.append(Skipped(key, error.reason))
            return
        self._source.add(source)
        for kind, _ in sample.extras:
            self._source.add(np.frombuffer(carried[kind], np.uint8))
        if self._make is None:
            self._heartbeat.step()
            return
        carried_entries = tar_entries(key, carried)
        for variant, writer, made in zip(task.variants, self._writers, self._make(sample, source), strict=True):
            writer.add(made.pixels, tar_entries(key, made.images), carried_entries)
            self._sink.take_sample(variant, key, made.images, carried)
            self._heartbeat.step()

    def _checked_shards(self) -> tuple[Shard, ...]:
        shards = tuple(writer.finish() for writer in self._writers)
        expected = {shard.path: shard for shard in self._task.expected}
        for shard in shards:
            difference = shard_difference(expected.get(shard.path, shard), shard)
            if difference and self._task.maker.settings.is_portable(shard.variant):
                raise BuildCError(f"{shard.path} does not come out as the manifest has it: {difference}.")
        return shards

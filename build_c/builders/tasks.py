"""The unit of work: one block of samples, decoded once and rendered in some variants.

A task is safe to run twice, even at the same time, because each run works in a folder of its own.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from build_c.builders.destinations import Receiver
from build_c.builders.renderer import RenderedSample, Renderer
from build_c.errors import BuildCError
from build_c.files import errors_naming
from build_c.manifests.layouts import Layout, Members, StoredSample
from build_c.manifests.manifest import Record, Shard, Skipped, default_shard_path
from build_c.manifests.verification import shard_difference
from build_c.recipes.recipe import Pixels
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Sample
from build_c.variants import Variant

_GROUP_SAMPLES, _GROUP_BYTES = 8, 1_200_000
_FLUSH_BYTES = 256 * 1024
_PROGRESS_SECONDS = 0.2

# It is called with a variant, a sample's key, its images, and its other members.
SampleListener = Callable[[Variant, str, RenderedSample, Members], None]


class TaskResult(Record, frozen=True):
    """What a task read and made. It is also the task's checkpoint."""

    block: int
    samples: int
    pixels: str  # the digest of the source images
    skipped: tuple[Skipped, ...]
    shards: tuple[Shard, ...]


@dataclass(frozen=True)
class BlockTask:
    """Renders one block. With no `variants` it only reads the block, and with no `destination` it only hashes."""

    renderer: Renderer
    layout: Layout
    block: int
    samples: list[Sample]
    variants: tuple[Variant, ...] = ()
    destination: Receiver | None = None
    expected: tuple[Shard, ...] = ()  # the shards whose bytes are known already
    skip_bad: bool = False
    cores: int = 1  # its share of this machine's workers, for a task that can use threads

    @property
    def steps(self) -> int:
        return len(self.samples) * max(1, len(self.variants))

    def run(self, parent: Path, number: int, listener: SampleListener | None = None) -> TaskResult:
        """Run as task `number` of the group whose folder is `parent`."""
        folder = parent / f"{number}-{uuid.uuid4().hex}.task"
        folder.mkdir()
        try:
            return self.run_in(folder, listener)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def run_in(self, folder: Path, listener: SampleListener | None) -> TaskResult:
        return _TaskRun(self, folder, listener).finish()

    def check(self, shards: tuple[Shard, ...]) -> None:
        """Refuse a shard that does not come out as expected."""
        expected = {shard.path: shard for shard in self.expected}
        for shard in shards:
            difference = shard_difference(expected.get(shard.path, shard), shard)
            if difference and self.renderer.settings.is_portable(shard.variant):
                raise BuildCError(f"{shard.path} does not come out as the manifest has it: {difference}.")


def unusable_image(error: UnreadableImage) -> BuildCError:
    return BuildCError(
        f"Cannot use {error.name}: {error.reason}. Replace it, or add --skip-bad "
        "to leave it out of every variant; finished shards are kept either way."
    )


def steps_done(parent: Path) -> dict[int, int]:
    """Return the progress of the tasks that are running in a group's folder, by their number."""
    steps: dict[int, int] = {}
    for folder in parent.glob("*.task"):
        number = int(folder.name.partition("-")[0])
        try:
            steps[number] = max(steps.get(number, 0), (folder / "progress").stat().st_size)
        except FileNotFoundError:  # it is just starting or ending
            continue
    return steps


class Progress:
    """Reports progress as the size of a file, which works in a pool and on a cluster alike.

    The main process stops a task by taking this file away.
    """

    def __init__(self, folder: Path) -> None:
        self._file, self._steps, self._due = folder / "progress", 0, 0.0
        self._file.touch()

    def add(self, steps: int) -> None:
        self._steps += steps
        if time.monotonic() > self._due:
            os.truncate(self._file, self._steps)
            self._due = time.monotonic() + _PROGRESS_SECONDS


@lru_cache(maxsize=16)
def _shape_bytes(shape: tuple[int, ...]) -> bytes:
    return repr(shape).encode()


def _hash_pixels(digest: xxhash.xxh3_128, pixels: Pixels) -> None:
    """Add an image and its shape to a digest. Such digests only explain a difference; SHA-256 guards the files."""
    digest.update(_shape_bytes(pixels.shape))
    digest.update(np.ascontiguousarray(pixels).data)


class ShardFile:
    """The `ShardOutput` that a layout writes to. It hashes the shard, and keeps its file until the task ends.

    A file is open only while it is written to, because a task may write more shards than it may have open files.
    """

    def __init__(self, task: BlockTask, variant: Variant, folder: Path) -> None:
        self.variant, self.block = variant, task.block
        self.pixels = xxhash.xxh3_128()
        self._path, self._destination = task.layout.shard_path(variant, task.block), task.destination
        self._file = folder / f"{uuid.uuid4().hex}.part"
        self._sha256 = hashlib.sha256()
        self._buffer: list[bytes] = []
        self._size = self._flushed = 0

    def write(self, content: bytes) -> None:
        self._sha256.update(content)
        self._buffer.append(content)
        self._size += len(content)
        if self._size - self._flushed >= _FLUSH_BYTES:
            self._flush()

    def finish(self, samples: int) -> Shard:
        self._flush()
        place = None if self._path == default_shard_path(self.variant, self.block) else (str(self.variant), self.block)
        return Shard(self._path, samples, self._size, self._sha256.hexdigest(), self.pixels.hexdigest(), place)

    def deliver(self) -> None:
        if self._destination:
            self._destination.put(self._file, self._path)

    @cached_property
    def _shown_path(self) -> Path:
        assert self._destination
        return self._destination.root / self._path

    def _flush(self) -> None:
        if self._destination:
            with errors_naming(self._shown_path), self._file.open("ab") as file:
                file.write(b"".join(self._buffer))
        self._buffer, self._flushed = [], self._size


class _ReadSample(NamedTuple):
    sample: Sample
    images: list[Pixels]
    unchanged: Members


class _TaskRun:
    """One run of a task."""

    def __init__(self, task: BlockTask, folder: Path, listener: SampleListener | None) -> None:
        self._task, self._listener = task, listener
        self._progress = Progress(folder)
        self._outputs = [ShardFile(task, variant, folder) for variant in task.variants]
        self._source_pixels = xxhash.xxh3_128()
        self._skipped: list[Skipped] = []
        self._current = task.samples[0]

    def finish(self) -> TaskResult:
        task = self._task
        try:
            if task.variants:
                self._render()
            else:
                for group in self._groups():
                    self._progress.add(len(group))
        except MemoryError:
            images = ", ".join(location.describe() for _, location in self._current.images)
            raise BuildCError(
                f"There is not enough memory for {images}. Run the same command again with fewer --workers to "
                "resume; if one is too many, remove the image and choose another --out."
            ) from None
        kept = len(task.samples) - len(self._skipped)
        outputs = self._outputs if kept else []
        shards = tuple(output.finish(kept) for output in outputs)
        task.check(shards)
        for output in outputs:
            output.deliver()
        return TaskResult(task.block, kept, self._source_pixels.hexdigest(), tuple(self._skipped), shards)

    def _render(self) -> None:
        task, listener = self._task, self._listener
        render = task.renderer.for_variants(task.variants, decoding=listener is not None)
        with ExitStack() as stack:
            writers = [stack.enter_context(task.layout.writer(output)) for output in self._outputs]
            for group in self._groups():
                started = [(sample, render(sample, images), unchanged) for sample, images, unchanged in group]
                for output, add in zip(self._outputs, writers, strict=True):
                    for sample, variants, unchanged in started:
                        self._current = sample
                        rendered = next(variants)
                        for pixels in rendered.pixels:
                            _hash_pixels(output.pixels, pixels)
                        add(StoredSample(sample.key, rendered.members | unchanged))
                        if listener:
                            listener(output.variant, sample.key, rendered, unchanged)
                    self._progress.add(len(group))

    def _groups(self) -> Iterator[list[_ReadSample]]:
        """Read a few samples at a time. They go through each variant together, which keeps its code in the cache."""
        group: list[_ReadSample] = []
        size = 0
        for sample in self._task.samples:
            self._current = sample
            if read := self._read(sample):
                group.append(read)
                size += sum(image.nbytes for image in read.images)
            if len(group) == _GROUP_SAMPLES or size > _GROUP_BYTES:
                yield group
                group, size = [], 0
        yield group

    def _read(self, sample: Sample) -> _ReadSample | None:
        try:
            images, unchanged = self._task.renderer.read(sample), sample.unchanged_members()
        except UnreadableImage as error:
            if not self._task.skip_bad:
                raise unusable_image(error) from None
            self._skipped.append(Skipped(sample.key, error.reason))
            return None
        for image in images:
            _hash_pixels(self._source_pixels, image)
        for name, _ in sample.extras:
            _hash_pixels(self._source_pixels, np.frombuffer(unchanged[name], np.uint8))
        return _ReadSample(sample, images, unchanged)

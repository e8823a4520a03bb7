"""The unit of work: one block of samples, decoded once and stored in some variants.

A task is safe to run twice, even at once: it writes in a folder of its own and renames whole files.
"""

import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_c.builders.encoding import ENCODERS
from build_c.builders.journal import Journal, Receipt
from build_c.builders.prepare import prepare
from build_c.builders.shard_writer import PixelDigest, ShardWriter
from build_c.builders.sources.images import UnreadableImage, decode, original_bytes
from build_c.builders.sources.listing import Sample
from build_c.corruptions.render import Renderer
from build_c.corruptions.variants import CLEAN, Variant
from build_c.errors import BuildCError
from build_c.manifests.differences import shard_difference
from build_c.manifests.manifest import Settings, Shard, Skipped, shard_path

Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class Task:
    """With no `variants` it only reads its block. `expected` are shards whose bytes are known beforehand."""

    root: Path
    settings: Settings
    block: int
    samples: list[Sample]
    variants: tuple[Variant, ...] = ()
    expected: tuple[Shard, ...] = ()
    skip_bad: bool = False
    noise_matrix: bytes | None = None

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
        return _run(task, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run(task: Task, folder: Path) -> Receipt:
    heartbeat = _Heartbeat(folder / "progress")
    writers = [
        ShardWriter(folder / f"{index}.part", shard_path(variant, task.block))
        for index, variant in enumerate(task.variants)
    ]
    store = _storer(task) if writers else None
    source, skipped = PixelDigest(), []
    for sample in task.samples:
        try:
            pixels = _read(sample, task.settings)
        except UnreadableImage as error:
            if not task.skip_bad:
                raise BuildCError(
                    f"Cannot use {sample.location.describe()}: {error.reason}. Replace it, or add --skip-bad "
                    "to leave it out of every variant; finished shards are kept either way."
                ) from None
            skipped.append(Skipped(sample.key, error.reason))
            continue
        source.add(pixels)
        if store is None:
            heartbeat.step()
            continue
        shared = {} if sample.label is None else {"cls": str(sample.label).encode()}
        if sample.annotation is not None:
            shared["json"] = sample.annotation
        for writer, (corrupted, images) in zip(writers, store(sample, pixels), strict=True):
            writer.add(sample.key, corrupted, images | shared)
            heartbeat.step()
    kept = len(task.samples) - len(skipped)
    shards = _publish(task, writers) if kept else ()
    receipt = Receipt(task.block, kept, source.hexdigest(), tuple(skipped), shards)
    if writers:
        Journal(task.root).record(receipt)
    return receipt


def _read(sample: Sample, settings: Settings) -> Pixels:
    if settings.recipe is not None:
        return prepare(sample.location, settings)
    # A packed image is decoded only to prove it readable. Its bytes stand in for its pixels.
    decode(sample.location, grey=False, upright=False)
    return np.frombuffer(original_bytes(sample.location), np.uint8)


def _storer(task: Task) -> Callable[[Sample, Pixels], Iterator[tuple[Pixels, dict[str, bytes]]]]:
    """A function that gives, for each variant of a sample, its pixels and its encoded members."""
    settings = task.settings
    if settings.recipe is None:
        return lambda _, content: iter([(content, {settings.image_members(CLEAN)[0]: content.tobytes()})])

    renderer = Renderer(settings.recipe, task.variants, settings.seed, task.noise_matrix)
    encode = ENCODERS[settings.format]
    members = [settings.image_members(variant) for variant in task.variants]

    def store(sample: Sample, prepared: Pixels) -> Iterator[tuple[Pixels, dict[str, bytes]]]:
        for names, pixels in zip(members, renderer.render(prepared, sample.key), strict=True):
            frames = pixels if len(names) > 1 else [pixels]
            yield pixels, {name: encode(frame) for name, frame in zip(names, frames, strict=True)}

    return store


def _publish(task: Task, writers: list[ShardWriter]) -> tuple[Shard, ...]:
    shards = {writer: writer.finish() for writer in writers}
    expected = {shard.path: shard for shard in task.expected}
    for shard in shards.values():
        if difference := shard_difference(expected.get(shard.path, shard), shard):
            raise BuildCError(f"{shard.path} does not come out as the manifest has it: {difference}.")
    for writer, shard in shards.items():
        (task.root / shard.path).parent.mkdir(parents=True, exist_ok=True)
        writer.file.replace(task.root / shard.path)
    return tuple(shards.values())

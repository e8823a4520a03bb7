"""Making one shard of a stream."""

import pickle
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import xxhash

from build_c.builders.streams.renderer import StreamImage, StreamRenderer
from build_c.builders.tasks import BlockTask, Progress, SampleListener, ShardFile, TaskResult
from build_c.sources.samples import Sample
from build_c.variants import WHOLE_STREAM


def pack_samples(samples: list[Sample]) -> bytes:
    """Every task carries the whole source's listing. Unpacked, they would take gigabytes in a cluster's scheduler."""
    return zlib.compress(pickle.dumps(samples), level=1)


@dataclass(frozen=True, kw_only=True)
class StreamTask(BlockTask):
    """Renders the images at some `positions` of a stream."""

    renderer: StreamRenderer
    positions: range
    packed_samples: bytes  # in place of `samples`: all that its images may be drawn from

    @property
    def steps(self) -> int:
        return len(self.positions)

    def run_in(self, folder: Path, listener: SampleListener | None) -> TaskResult:
        progress, shard = Progress(folder), StreamShard(self, folder)
        samples = pickle.loads(zlib.decompress(self.packed_samples))
        for image, _ in self.renderer.render(self.renderer.draws(samples, self.positions)):
            shard.add(image)
            progress.add(1)
        return shard.finish()


class StreamShard:
    """A task's shard while its images come in, in order. Without a destination it is only hashed."""

    def __init__(self, task: StreamTask, folder: Path) -> None:
        self._task, self._output = task, ShardFile(task, WHOLE_STREAM, folder)
        self._source_pixels = xxhash.xxh3_128()
        self._writer = ExitStack()
        self._write = self._writer.enter_context(task.layout.writer(self._output))

    def add(self, image: StreamImage) -> None:
        self._write(image.sample)
        self._source_pixels.update(image.source_digest)
        self._output.pixels.update(image.pixels_digest)

    def finish(self) -> TaskResult:
        task = self._task
        self._writer.close()
        shard = self._output.finish(task.steps)
        task.check((shard,))
        self._output.deliver()
        return TaskResult(task.block, task.steps, self._source_pixels.hexdigest(), (), (shard,))

"""Making one shard of a stream."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import xxhash

from build_c.builders.streams.renderer import StreamImage, StreamRenderer
from build_c.builders.tasks import BlockTask, Progress, SampleListener, ShardFile, TaskResult
from build_c.variants import WHOLE_STREAM


@dataclass(frozen=True, kw_only=True)
class StreamTask(BlockTask):
    """Renders the images at some `positions` of a stream. Its `samples` are all that they may be drawn from."""

    renderer: StreamRenderer
    positions: range

    @property
    def steps(self) -> int:
        return len(self.positions)

    def run_in(self, folder: Path, listener: SampleListener | None) -> TaskResult:
        progress, shard = Progress(folder), StreamShard(self, folder)
        for image, _ in self.renderer.render(self.renderer.draws(self.samples, self.positions)):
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

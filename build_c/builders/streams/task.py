"""Making one shard of a stream."""

import pickle
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import xxhash

from build_c.builders.streams.renderer import Draw, StreamImage, StreamRenderer
from build_c.builders.tasks import BlockTask, Progress, SampleListener, ShardFile, TaskResult
from build_c.recipes.recipe import Pixels
from build_c.sources.samples import Sample
from build_c.variants import WHOLE_STREAM

_MAX_THREADS = 6  # more would only wait for the GIL
_THREAD_IMAGES = 16  # that a thread makes at a time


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
        draws, threads = self.renderer.draws(samples, self.positions), min(self.cores, _MAX_THREADS)
        for image, _ in self.renderer.render(draws) if threads == 1 else self._render_in_threads(draws, threads):
            shard.add(image)
            progress.add(1)
        return shard.finish()

    def _render_in_threads(self, draws: Iterator[Draw], threads: int) -> Iterator[tuple[StreamImage, Pixels | None]]:
        """Decoding and the kernels release the GIL."""
        with ThreadPoolExecutor(threads) as pool:
            waiting = deque[Future[list[tuple[StreamImage, Pixels | None]]]]()
            while part := list(islice(draws, _THREAD_IMAGES)):
                waiting.append(pool.submit(list, self.renderer.render(part)))
                if len(waiting) > threads:
                    yield from waiting.popleft().result()
            for future in waiting:
                yield from future.result()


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

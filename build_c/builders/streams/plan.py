"""The plan of a stream."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice

import loky
import xxhash
from msgspec.structs import replace

from build_c.builders.destinations import Receiver
from build_c.builders.plan import Plan, VariantsByBlock
from build_c.builders.streams.renderer import Draw, StreamRenderer
from build_c.builders.streams.task import StreamTask, pack_samples
from build_c.builders.tasks import TaskResult
from build_c.console import progress_bar
from build_c.errors import UsageError, some_of
from build_c.manifests.manifest import Block, Manifest, Settings, Skipped, Source
from build_c.recipes.streams import StreamStep
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Sample
from build_c.variants import Variant

# The bytes of an image in its shard. These are means over ImageNet photographs.
_USUAL_BYTES, _GRAINY_BYTES = 11_000, 34_000
_TYPICAL_STEPS = 10_000  # so many have every corruption, and each about as often as a longer stream


class StreamPlan(Plan):
    """Its samples are the source's images. A block is a run of positions, whose images are drawn from all of them."""

    renderer: StreamRenderer
    _skipped: tuple[Skipped, ...] = ()

    @property
    def length(self) -> int:
        assert self.settings.stream
        return self.settings.limit or self.renderer.rules.length(self.settings.stream.speed)

    @property
    def read_blocks(self) -> list[int]:
        """No task reads a block again. `check_source` is faster, because it reads each source image only once."""
        return []

    def positions(self, block: int) -> range:
        size = self.settings.shard_size
        return range(block * size, min((block + 1) * size, self.length))

    def draws(self, positions: range) -> Iterator[Draw]:
        return self.renderer.draws(self.blocks[0], positions)

    def task(self, block: int, variants: Sequence[Variant], destination: Receiver | None, skip_bad: bool) -> StreamTask:
        return StreamTask(
            layout=self.layout,
            block=block,
            samples=[],
            variants=tuple(variants),
            destination=destination,
            expected=self.known_shards(block, variants),
            renderer=self.renderer,
            positions=self.positions(block),
            packed_samples=self._packed_samples,
        )

    def block_images(self, block: int) -> int:
        return len(self.positions(block))

    def most_tasks(self, variants: Sequence[Variant]) -> int:
        """A reader cuts a block into batches."""
        return self.length

    def kernel_variants(self, variants: Sequence[Variant]) -> list[Variant]:
        names = dict.fromkeys(part.corruption for step in self._first_steps() for part in (step.first, step.second))
        return [Variant(name, severity) for name in names for severity in (1, 5)] if variants else []

    def estimate_size(self, wanted: VariantsByBlock) -> int:
        assert self.renderer.recipe
        grainy = {corruption.name for corruption in self.renderer.recipe.corruptions if corruption.grainy}
        fraction = statistics.fmean(
            any(name in grainy and severity >= 1 for name, severity in (step.first, step.second))
            for step in self._first_steps()
        )
        return int((_USUAL_BYTES + (_GRAINY_BYTES - _USUAL_BYTES) * fraction) * sum(map(self.block_images, wanted)))

    def check_source(self, readings: Iterable[TaskResult]) -> None:
        digests: dict[str, bytes] = {}
        with progress_bar("Comparing the source", sum(map(self.block_images, self._readings)), "img", delay=2) as bar:
            for block, before in self._readings.items():
                drawn = [draw.sample for draw in self.draws(self.positions(block))]
                new = {sample.key: sample for sample in drawn if sample.key not in digests}
                for key, digest in self._read(new.values()):
                    if isinstance(digest, UnreadableImage):
                        raise self._source_changed(f"{key} cannot be read")
                    digests[key] = digest
                if xxhash.xxh3_128_hexdigest(b"".join(digests[sample.key] for sample in drawn)) != before.pixels:
                    raise self._source_changed(f"the pixels differ in at least one of {some_of(list(new), 3)}")
                bar.update(len(drawn))
        super().check_source(())

    @cached_property
    def _packed_samples(self) -> bytes:
        return pack_samples(self.blocks[0])

    def _first_steps(self) -> Iterator[StreamStep]:
        stream = self.settings.stream
        assert stream
        steps = self.renderer.rules.steps(stream.difficulty, self.settings.seed)
        return islice(steps, min(math.ceil(self.length / stream.speed), _TYPICAL_STEPS))

    def _read(self, samples: Iterable[Sample]) -> Iterator[tuple[str, bytes | UnreadableImage]]:
        """Yield each sample's key, with the digest of its pixels or the reason why it has none."""

        def read(sample: Sample) -> tuple[str, bytes | UnreadableImage]:
            try:
                return sample.key, self.renderer.source_digest(sample)
            except UnreadableImage as error:
                return sample.key, error

        pool = ThreadPoolExecutor(loky.cpu_count())  # decoding releases the GIL
        try:
            yield from pool.map(read, samples)
        finally:
            pool.shutdown(cancel_futures=True)

    def _make_renderer(self, settings: Settings) -> StreamRenderer:
        suite = self.spec.suite
        return StreamRenderer(settings, suite.recipe, suite.preprocessing, suite.source.upright)

    def _choose_samples(self) -> tuple[Settings, list[Sample]]:
        """--limit cuts the stream, and not its source."""
        return self._ordered_subset()

    def _cut_blocks(self) -> dict[int, list[Sample]]:
        """An unreadable image must be known before any step is drawn, so --skip-bad reads the whole source first."""
        if self.spec.skip_bad and not self.base:
            with progress_bar("Reading the source", len(self.samples), "img", delay=2) as bar:
                for key, digest in self._read(self.samples):
                    if isinstance(digest, UnreadableImage):
                        self._skipped += (Skipped(key, digest.reason),)
                    bar.update(1)
        skipped = {skip.key for skip in self._skipped}
        usable = [sample for sample in self.samples if sample.key not in skipped]
        assert self.settings.stream
        if (speed := self.settings.stream.speed) > len(usable):
            raise UsageError(
                f"--speed {speed} takes {speed:,} different images for each step, but the source has only "
                f"{len(usable):,} that can be used. Give a lower --speed, or more images."
            )
        return dict.fromkeys(range(math.ceil(self.length / self.settings.shard_size)), usable)

    def _follow_blocks(self, base: Manifest) -> dict[int, list[Sample]]:
        super()._follow_blocks(base)
        return self._cut_blocks()

    def _describe_source(self) -> Source:
        usable = self.blocks[0]
        blocks = tuple(Block(block, self.block_images(block), self._readings[block].pixels) for block in self.blocks)
        return replace(self._source_of(usable, blocks, self._skipped), samples=self.length, originals=len(usable))

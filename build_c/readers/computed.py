"""Reading a dataset that is not stored. Workers compute its samples, and hash them as their shards would be."""

import hashlib
import math
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from build_c import migrations
from build_c.builders.job import BuildInputs, BuildJob, begin_checkpoints, open_job, save_result
from build_c.builders.plan import VariantsByBlock, extra_members
from build_c.builders.renderer import RenderedSample, Renderer
from build_c.builders.spec import BuildSpec, Execution
from build_c.builders.streams.plan import StreamPlan
from build_c.builders.streams.renderer import Draw, StreamImage, StreamRenderer
from build_c.builders.streams.task import StreamShard
from build_c.builders.tasks import BlockTask, TaskResult, unusable_image
from build_c.builders.workers import TaskFunction, TaskGroup
from build_c.checkpoint import Checkpoints
from build_c.files import temporary_folder
from build_c.manifests.layouts import Members, StoredSample
from build_c.manifests.manifest import Manifest
from build_c.readers.batch_queue import BatchReceiver, BatchSender
from build_c.readers.reader import (
    BlockEnd,
    BlocksByVariant,
    DatasetInfo,
    DatasetReader,
    SampleBatch,
    SampleName,
    members_hash,
    model_input,
    samples_per_batch,
)
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Sample
from build_c.variants import CLEAN, WHOLE_STREAM, Variant

_MIN_SENT_BYTES = 2_000_000  # small images are sent several batches at a time
_MAX_BATCHES_WAITING = 2  # of each task
_POLL_SECONDS = 0.04
_MIN_STREAM_PART = 32  # images in a task, so that small batches do not cost a task each


@contextmanager
def open_computed(
    name: str, spec: BuildSpec, execution: Execution, work: Path, *, revisits: bool = False
) -> Iterator[DatasetReader]:
    """Open the dataset that `spec` would build.

    Args:
        name: The dataset's name in results and messages.
        spec: What to compute.
        execution: Where to compute it.
        work: A folder that keeps the shards' hashes from run to run, so that a rerun need not make them again.
        revisits: Whether each source image will be read many times. Then it is preprocessed only once.
    """
    spec.suite.kind.require_samples()
    checkpoints = Checkpoints(work / "checkpoints")
    old = migrations.read_old_checkpoints(work)
    if old:  # the releases that wrote them compressed no PNG
        spec = spec.uncompressed()
    if old and not checkpoints.names():
        inputs = msgspec.json.decode(old[0], type=BuildInputs)
        begin_checkpoints(checkpoints, inputs, work.parent)
        for result in old[1]:
            save_result(checkpoints, msgspec.json.decode(result, type=TaskResult))
    with open_job(spec, execution, out=work.parent, work=work, checkpoints=checkpoints) as job:
        if job.plan.renderer.preprocessing and not spec.settings.stream:
            cache_folder = job.scratch / "preprocessed"
            cache_folder.mkdir()
            job.plan.renderer = replace(job.plan.renderer, cache=cache_folder, fills_cache=revisits)
        yield ComputedReader(name, job)


class ComputedReader(DatasetReader):
    """Computes samples from the source. The workers start when they are first needed."""

    def __init__(self, name: str, job: BuildJob) -> None:
        self._job, self._plan = job, job.plan
        self.info = _describe(name, job)
        self.remembers_source = job.is_resumed or job.plan.spec.reproduces is not None

    def labels(self) -> list[StoredSample]:
        skipped = set()
        if self._plan.spec.skip_bad:
            self._start({})
            skipped = self._job.skipped_keys()
        kept = (sample for sample in self._plan.samples if sample.key not in skipped)
        return [StoredSample(sample.key, sample._replace(extras=()).unchanged_members()) for sample in kept]

    def annotations(self) -> Iterator[StoredSample]:
        return (StoredSample(sample.key, sample.unchanged_members()) for sample in self._plan.samples)

    def scan(
        self, blocks: BlocksByVariant, batch_size: int, keys: Collection[str] | None = None
    ) -> Generator[SampleBatch | BlockEnd, None, None]:
        wanted = self._by_block(blocks)
        self._start(wanted)
        tasks, unhashed = self._job.tasks(wanted), self._plan.unhashed()
        with self._queue() as (group, receiver):
            for task in tasks:
                if wanted[task.block] == [CLEAN] and len(unhashed.get(task.block, ())) > 1:  # the others come later
                    task = replace(task, renderer=replace(task.renderer, fills_cache=True))
                own_keys = {sample.key for sample in task.samples if keys is None or sample.key in keys}
                group.submit(partial(_send_block, task, batch_size, own_keys))
            while group.running:
                is_idle = True
                for batch in receiver.ready():
                    is_idle = False
                    size = samples_per_batch(batch_size, batch.frames[0])
                    for start in range(0, len(batch), size):
                        yield batch.select(range(start, min(start + size, len(batch))))
                for number, result in group.finished(timeout=_POLL_SECONDS if is_idle else 0):
                    self._job.save(result)
                    yield BlockEnd(result.block, tasks[number].variants)

    def fetch(self, batches: Iterable[Sequence[SampleName]]) -> Generator[SampleBatch, None, None]:
        self._start({})
        by_key = {sample.key: sample for sample in self._plan.samples}
        requests = ([(variant, by_key[key]) for variant, key in batch] for batch in batches)
        with self._in_turn(partial(_send_batch, self._plan.renderer, each) for each in requests) as sent:
            for _, batch in sent:
                yield batch

    def in_order(self, batch_size: int, start: int = 0, stop: int | None = None) -> Generator[SampleBatch, None, None]:
        plan = self._plan
        assert isinstance(plan, StreamPlan)
        self._start({})
        positions = range(plan.length)[start:stop]
        draws, size = plan.draws(positions), math.ceil(_MIN_STREAM_PART / batch_size) * batch_size
        parts = iter(lambda: list(islice(draws, size)), [])
        position, shard = positions.start, None
        with self._in_turn(partial(_send_draws, plan.renderer, each) for each in parts) as sent:
            for digests, part in sent:
                for sample, (source_digest, pixels_digest) in zip(part.samples, digests, strict=True):
                    block, inside = divmod(position, plan.settings.shard_size)
                    if inside == 0:  # a shard whose start was not read stays without a hash
                        shard = StreamShard(plan.task(block, plan.variants, None, skip_bad=False), self._job.scratch)
                    if shard:
                        shard.add(StreamImage(sample, source_digest, pixels_digest))
                    if shard and inside + 1 == plan.block_images(block):
                        self._job.save(shard.finish())
                    position += 1
                for first in range(0, len(part), batch_size):
                    yield part.select(range(first, min(first + batch_size, len(part))))

    def check(self, variants: Iterable[Variant]) -> None:
        if self._plan.spec.reproduces:
            self._hash(self._by_block(dict.fromkeys(variants, self._plan.blocks)))
        else:
            self._hash(self._plan.unhashed())

    def manifest(self) -> Manifest:
        self._hash(self._plan.unhashed())  # the digest covers every variant, also those that no model sees
        return self._job.manifest()

    def _start(self, wanted: VariantsByBlock) -> None:
        self._job.start(self._plan.unhashed() | dict(wanted), self._plan.variants, decoding=True)

    def _hash(self, wanted: VariantsByBlock) -> None:
        self._start(wanted)
        self._job.run("Hashing", self._job.tasks(wanted))

    def _by_block(self, blocks: BlocksByVariant) -> VariantsByBlock:
        plan = self._plan
        found = {block: [each for each in plan.variants if block in blocks.get(each, ())] for block in plan.blocks}
        return {block: variants for block, variants in found.items() if variants}

    @contextmanager
    def _in_turn(self, tasks: Iterable[TaskFunction]) -> Iterator[Iterator[tuple[Any, SampleBatch]]]:
        """Run tasks that send one batch each, only a few ahead. Give each one's result and batch, in order."""
        with self._queue() as (group, receiver):

            def oldest() -> tuple[Any, SampleBatch]:
                number = min(group.running)
                return group.result(number), receiver.take(number)

            def results() -> Iterator[tuple[Any, SampleBatch]]:
                for task in tasks:
                    group.submit(task)
                    if len(group.running) > self._job.workers.count + 1:
                        yield oldest()
                while group.running:
                    yield oldest()

            yield results()

    @contextmanager
    def _queue(self) -> Iterator[tuple[TaskGroup, BatchReceiver]]:
        """Pixels stay off the results' file system, which may be a slow one, unless a cluster needs them there."""
        job = self._job
        is_local = job.execution.scheduler is None
        with temporary_folder() as local, job.workers.task_group(local if is_local else job.scratch) as group:
            yield group, BatchReceiver(group.folder, shared=is_local)


def _describe(name: str, job: BuildJob) -> DatasetInfo:
    plan, listing = job.plan, job.plan.listing
    if plan.spec.reproduces:
        return replace(DatasetInfo.of(name, plan.spec.reproduces, plan.variants), warnings=listing.warnings)
    # A later run may add variants, and plugins and assets with them. The checkpoints refuse any that change.
    settings = msgspec.structs.replace(plan.settings, plugins=(), assets={}, machine_dependent=())
    inputs = msgspec.structs.replace(job.inputs, variants=(), settings=settings)
    return DatasetInfo(
        name=name,
        settings=plan.settings,
        data_version=plan.spec.data_version,
        variants=plan.variants,
        blocks={block: plan.block_images(block) for block in plan.blocks},
        classes=listing.classes,
        class_subset=listing.class_subset,
        annotation_header=listing.annotation_header,
        extras=extra_members(plan.samples),
        fingerprint=hashlib.sha256(msgspec.json.encode(inputs)).hexdigest(),
        digest=None,
        warnings=listing.warnings,
        originals=len(plan.blocks[0]) if plan.settings.stream else 0,
    )


def _send_block(task: BlockTask, batch_size: int, keys: Collection[str], folder: Path, number: int) -> TaskResult:
    """In a worker: run a task, and send its samples with these keys. It waits while the main process is behind."""
    sender = BatchSender(folder, number, task.block)

    def send() -> None:
        sender.send()
        sender.wait(_MAX_BATCHES_WAITING)

    def add(variant: Variant, key: str, rendered: RenderedSample, unchanged: Members) -> None:
        if key not in keys:
            return
        sample = StoredSample(key, rendered.members | unchanged)
        frames = model_input(task.renderer.settings, variant, sample, rendered.decoded)
        if sender.shapes and sender.shapes[0] != frames.shape:
            send()
        sender.add(variant, StoredSample(key, unchanged), members_hash(sample.members), frames)
        count = len(sender.shapes)
        if count % samples_per_batch(batch_size, frames) == 0 and count * frames.nbytes >= _MIN_SENT_BYTES:
            send()

    with sender:
        result = task.run(folder, number, add)
        sender.send()
    sender.wait(0)
    return result


def _send_batch(renderer: Renderer, batch: Sequence[tuple[Variant, Sample]], folder: Path, number: int) -> None:
    """In a worker: compute one batch, and send it."""
    render = cache(lambda variant: renderer.for_variants([variant], decoding=True))
    with BatchSender(folder, number) as sender:
        for variant, sample in batch:
            try:
                rendered = next(render(variant)(sample, renderer.read(sample)))
                stored = StoredSample(sample.key, rendered.members | sample.unchanged_members())
            except UnreadableImage as error:
                raise unusable_image(error) from None
            frames = model_input(renderer.settings, variant, stored, rendered.decoded)
            sender.add(variant, stored, members_hash(stored.members), frames)
        sender.send()


def _send_draws(renderer: StreamRenderer, draws: list[Draw], folder: Path, number: int) -> list[tuple[bytes, bytes]]:
    """In a worker: compute some images of a stream, and send them. Return the digests that their shard needs."""
    digests = []
    with BatchSender(folder, number) as sender:
        for image, decoded in renderer.render(draws, decoding=True):
            frames = model_input(renderer.settings, WHOLE_STREAM, image.sample, decoded)
            sender.add(WHOLE_STREAM, image.sample, members_hash(image.sample.members), frames)
            digests.append((image.source_digest, image.pixels_digest))
        sender.send()
    return digests

"""Running a plan with its checkpoints, workers and tasks. Builds and evaluations both use a `BuildJob`."""

import hashlib
import math
import shutil
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from build_c.builders.copies.plan import CopyPlan
from build_c.builders.destinations import Receiver
from build_c.builders.estimates import default_workers
from build_c.builders.plan import Plan, VariantsByBlock, listing_digest
from build_c.builders.plugin_check import changed_variants
from build_c.builders.spec import BuildSpec, Execution
from build_c.builders.streams.plan import StreamPlan
from build_c.builders.tasks import BlockTask, TaskResult, steps_done
from build_c.builders.warm_up import warm_up
from build_c.builders.workers import WorkerRequirements, Workers, cluster_workers, local_workers
from build_c.checkpoint import Checkpoints
from build_c.console import progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import COPY, STREAM, Archive, DatasetKind, Manifest, Record, Settings, Shard
from build_c.sources.released.download import checked_archives
from build_c.variants import Variant

_VARIANTS_NOTE = ".variants"  # beside the checkpoints: the variants that a rerun must finish too
_DECODING_FRACTION = 0.05  # of a block's time; each part of a split block spends it again
_MIN_SPLIT_SAMPLES = 16
_PLANS: dict[DatasetKind, type[Plan]] = {COPY: CopyPlan, STREAM: StreamPlan}


class BuildInputs(Record, frozen=True):
    """Everything that a build's checkpoints depend on."""

    data_version: int
    settings: Settings
    variants: tuple[Variant, ...]
    samples: int
    listing: str
    classes: tuple[str, ...]
    reproduces: str | None  # the digest of the manifest that is being rebuilt

    def fingerprint(self, *, with_source: bool = True) -> dict[str, str]:
        """Each plugin and asset has a key of its own, so that a rerun may add one but not change it."""
        fingerprint = {"the manifest": (self.reproduces or "none")[:12], "data_version": str(self.data_version)}
        if with_source:
            fingerprint["a source of"] = f"{self.samples:,} images (#{_short_hash([self.listing, self.classes])})"
        settings = msgspec.structs.asdict(self.settings)
        for plugin in settings.pop("plugins"):
            fingerprint |= {f"the plugin for {name}": plugin.sha256[:12] for name in plugin.corruptions}
        fingerprint |= {name: sha256[:12] for name, sha256 in settings.pop("assets").items()}
        del settings["machine_dependent"]  # it follows from the variants
        for name, value in settings.items():
            is_long = isinstance(value, dict | tuple) and value
            fingerprint[name] = f"#{_short_hash(value)}" if is_long else "none" if value is None else str(value)
        return fingerprint


def _short_hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def begin_checkpoints(
    checkpoints: Checkpoints, inputs: BuildInputs, out: Path | str, *, with_source: bool = True
) -> None:
    """Refuse checkpoints of other inputs, and note which variants are being built."""
    checkpoints.begin(inputs.fingerprint(with_source=with_source), out)
    checkpoints.save(_VARIANTS_NOTE, msgspec.json.encode(inputs.variants))


def save_result(checkpoints: Checkpoints, result: TaskResult) -> None:
    name = f"{result.block}-{_short_hash([shard.path for shard in result.shards])}"
    checkpoints.save(name, msgspec.json.encode(result))


@contextmanager
def open_job(
    spec: BuildSpec,
    execution: Execution,
    *,
    out: Path | str,
    work: Path,
    checkpoints: Checkpoints,
    earlier: Dataset | None = None,
) -> Iterator["BuildJob"]:
    """Plan a build, and take in the checkpoints of earlier runs. Temporary files go under `work`."""
    scratch = work.absolute() / "scratch"  # a cluster's workers have another current folder
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        # Before the source is listed, which may take long or fail under another suite.
        recipe = {} if spec.recipe_may_change else {"recipe": spec.settings.recipe or "none"}
        checkpoints.begin({"suite": spec.settings.suite, **recipe}, out)
        begun = msgspec.json.decode(checkpoints.load(_VARIANTS_NOTE) or b"[]", type=list[Variant])
        plan = _PLANS.get(spec.suite.kind, Plan)(spec, scratch, earlier, begun)
        job = BuildJob(plan, execution, out, scratch, checkpoints, stack)
        try:
            yield job
        except (BuildCError, OSError) as error:
            if not isinstance(error, UsageError):
                with suppress(OSError):
                    job.give_up()
            raise


class BuildJob:
    """A plan with its workers and checkpoints. Make one with `open_job`."""

    def __init__(
        self,
        plan: Plan,
        execution: Execution,
        out: Path | str,
        scratch: Path,
        checkpoints: Checkpoints,
        stack: ExitStack,
    ) -> None:
        self.plan, self.execution, self.scratch = plan, execution, scratch
        self._out, self._checkpoints, self._stack = out, checkpoints, stack
        self._workers: Workers | None = None
        self._deviations: list[str] = []
        self._archives: Sequence[Archive] = ()
        self.inputs = BuildInputs(
            plan.spec.data_version,
            plan.settings,
            plan.variants,
            len(plan.samples),
            listing_digest(plan.samples),
            plan.listing.classes,
            plan.spec.reproduces.digest if plan.spec.reproduces else None,
        )
        # If there is a manifest, the plan has compared the source with that.
        checkpoints.begin(self.inputs.fingerprint(with_source=not plan.base), out)
        self.is_resumed = False
        for name in checkpoints.names():
            if content := checkpoints.load(name):
                plan.add(msgspec.json.decode(content, type=TaskResult))
                self.is_resumed = True

    @property
    def workers(self) -> Workers:
        assert self._workers, "start() comes first"
        return self._workers

    def start(
        self,
        wanted: VariantsByBlock,
        variants: Sequence[Variant],
        *,
        decoding: bool = False,
        shared_folder: bool = True,
    ) -> None:
        """Start workers for these variants, and check that the source is as it was. Later calls do nothing.

        `wanted` are the shards that will be made next. With `decoding`, the encoder is checked as a decoder too.
        Without a `shared_folder`, a cluster's workers work in temporary folders of their own.
        """
        if self._workers:
            return
        plan = self.plan
        if plan.listing.released:
            self._archives = checked_archives(plan.listing.released.archives, plan.spec.suite.published_hashes)
        variants = plan.kernel_variants(variants)
        self._workers = self._stack.enter_context(self._new_workers(tuple(variants), decoding, shared_folder))
        plan.check_source(list(self.results("Comparing the source", self._comparisons(wanted))))
        begin_checkpoints(self._checkpoints, self.inputs, self._out, with_source=not plan.base)
        run = partial(self.results, "Comparing the plugin's output")
        if wanted and (changed := changed_variants(plan, self._checkpoints, self.workers, self.scratch, run)):
            raise UsageError(
                f"Samples of {changed} no longer come out as they did in {self._out}. The plugin, or a module or file "
                "that it uses, has changed. Restore that, or choose another --out."
            )

    def tasks(self, wanted: VariantsByBlock, destination: Receiver | None = None) -> list[BlockTask]:
        """Cut the wanted shards into tasks."""
        sizes = {block: self.plan.block_images(block) for block in wanted}
        parts = split_work(wanted, sizes, self.workers.count, self.plan.least_tasks)
        tasks = [self.plan.task(block, variants, destination, self.plan.spec.skip_bad) for block, variants in parts]
        if self.execution.scheduler is not None:
            return tasks
        total = max(1, sum(task.steps for task in tasks))
        return [replace(task, cores=max(1, round(self.workers.count * task.steps / total))) for task in tasks]

    def run(
        self,
        description: str,
        tasks: Sequence[BlockTask],
        collect: Callable[[Sequence[Shard]], None] | None = None,
        most: int | None = None,
    ) -> None:
        """Run tasks, save a checkpoint for each, and `collect` its shards."""
        with closing(self.results(description, tasks, delay=0, most=most)) as results:
            for result in results:
                self.save(result)
                if collect:
                    collect(result.shards)

    def save(self, result: TaskResult) -> None:
        self.plan.add(result)
        save_result(self._checkpoints, result)

    def results(
        self, description: str, tasks: Sequence[BlockTask], delay: float = 2, most: int | None = None
    ) -> Generator[TaskResult, None, None]:
        """Run tasks with a progress bar that appears after `delay` seconds. Yield their results as they finish.

        At `most` so many tasks are ahead of the result that the caller is busy with.
        """
        if not tasks:
            return
        with self.workers.task_group(self.scratch) as group:
            waiting = iter(tasks)
            for task in islice(waiting, most):
                group.submit(task.run)
            with progress_bar(description, sum(task.steps for task in tasks), "img", delay=delay) as bar:
                finished_steps = 0
                while group.running:
                    for number, result in group.finished(timeout=0.25):
                        finished_steps += tasks[number].steps
                        for task in islice(waiting, 1):
                            group.submit(task.run)
                        yield result
                    running = (steps for number, steps in steps_done(group.folder).items() if number in group.running)
                    bar.update(max(0, finished_steps + sum(running) - bar.n))

    def skipped_keys(self) -> set[str]:
        """Read the whole source, and return the keys of the samples that cannot be used."""
        tasks = [self.plan.task(block, (), None, skip_bad=True) for block in self.plan.blocks]
        return {skip.key for result in self.results("Reading the source", tasks) for skip in result.skipped}

    def manifest(self) -> Manifest:
        return self.plan.manifest(self._deviations, self._archives)

    def give_up(self) -> None:
        """After a failure, let a rerun leave out the variants that are not finished."""
        if self._workers:
            unfinished = {variant for variants in self.plan.unhashed().values() for variant in variants}
            finished = [variant for variant in self.plan.variants if variant not in unfinished]
            self._checkpoints.save(_VARIANTS_NOTE, msgspec.json.encode(finished))

    def _comparisons(self, wanted: VariantsByBlock) -> list[BlockTask]:
        """Make tasks that read the known blocks again. A release has a file per variant, so its shards are hashed."""
        plan, tasks = self.plan, []
        released = plan.listing.released.variants if plan.listing.released else ()
        for block in plan.read_blocks:
            kept = [each for each in plan.variants if each in released and each not in wanted.get(block, ())]
            tasks.append(plan.task(block, kept, None, skip_bad=True))
        return tasks

    def _new_workers(
        self, variants: tuple[Variant, ...], decoding: bool, shared_folder: bool
    ) -> AbstractContextManager[Workers]:
        """The warm-up comes before any worker starts, so that the kernels are compiled only once."""
        plan = self.plan
        if self.execution.scheduler is None:
            count = min(self.execution.workers or default_workers(plan), plan.most_tasks(variants))
            self._deviations = warm_up(plan.renderer, variants, decoding=decoding, workers=count)
            return local_workers(count, in_processes=bool(plan.settings.plugins))  # a plugin may end its process
        self._deviations = warm_up(plan.renderer, variants, decoding=decoding)
        first_samples = [samples[0] for samples in list(plan.blocks.values())[:16]]
        files = {location.path for sample in first_samples for _, location in sample.images}
        probe = self.scratch / f"probe-{uuid.uuid4().hex}"
        probe.touch()
        deviations = tuple(self._deviations)
        needs = WorkerRequirements(plan.renderer, variants, deviations, tuple(files), probe if shared_folder else None)
        return cluster_workers(self.execution.scheduler, needs)


def split_work(
    wanted: VariantsByBlock, sizes: Mapping[int, int], workers: int, least: Callable[[int, int], int] = lambda *_: 1
) -> Iterator[tuple[int, list[Variant]]]:
    """Yield the block and the variants of each task.

    A block is one task, so that each image is decoded once. But if the last round of blocks would leave workers
    idle, those blocks are split by corruption. So is a block that `least` gives more than one task.
    """
    last_round = len(wanted) % workers

    def duration(parts: int) -> float:
        return math.ceil(last_round * parts / workers) * (1 / parts + _DECODING_FRACTION)

    for position, (block, variants) in enumerate(wanted.items()):
        names = list(dict.fromkeys(variant.corruption for variant in variants))
        parts = 1
        if position >= len(wanted) - last_round and sizes[block] >= _MIN_SPLIT_SAMPLES:
            parts = min(range(1, len(names) + 1), key=duration)
        parts = min(len(names), max(parts, least(block, len(variants))))
        for part in range(parts):
            yield block, [variant for variant in variants if variant.corruption in names[part::parts]]

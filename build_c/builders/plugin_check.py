"""Keep a rerun from mixing two versions of a user's corruption. A plugin's hash does not cover what it imports."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import xxhash

from build_c.builders.plan import Plan
from build_c.builders.renderer import Renderer
from build_c.builders.tasks import BlockTask, TaskResult
from build_c.builders.workers import Workers
from build_c.checkpoint import Checkpoints
from build_c.errors import some_of
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.recipe import KernelError
from build_c.recipes.registry import BUILT_IN
from build_c.sources.imagenet import demo_images
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Sample
from build_c.variants import CLEAN, Variant

_NOTE = ".samples"  # beside the checkpoints: the hash of a few samples in each variant that a user's code makes
_SAMPLES = 4

Hashes = dict[str, str]  # of pixels, by variant
RunTasks = Callable[[Sequence[BlockTask]], Iterable[TaskResult]]


def changed_variants(plan: Plan, checkpoints: Checkpoints, workers: Workers, scratch: Path, run: RunTasks) -> str:
    """Name the variants whose samples no longer come out as before. If there is none, note them for the next run."""
    settings = plan.settings
    is_own_recipe = all(recipe.name != settings.recipe for recipe in BUILT_IN)
    variants = [each for each in plan.variants if is_own_recipe or any(p.makes(each) for p in settings.plugins)]
    variants = [each for each in variants if each != CLEAN and settings.is_portable(each)]
    if not variants or plan.spec.reproduces:  # a rebuild checks every shard
        return ""
    samples = [sample for sample in plan.samples if sample.images][:_SAMPLES]
    samples = samples or [Sample.single(image.name, image.location) for image in demo_images()]

    def hash_samples(variants: Sequence[Variant]) -> Hashes:
        with workers.task_group(scratch) as group:
            for variant in variants:
                group.submit(partial(_hash_samples, plan.renderer, variant, samples))
            return {str(variant): group.result(number) for number, variant in enumerate(variants)}

    before, now = msgspec.json.decode(checkpoints.load(_NOTE) or b"{}", type=Hashes), hash_samples(variants)
    changed = _differing(variants, before, now, hash_samples)
    if plan.base and not before:  # a finished dataset has only the hashes of whole shards
        block = min(filter(plan.block_images, plan.blocks), key=plan.block_images)
        stored = {shard.variant: shard.pixels for shard in plan.known_shards(block, variants)}

        def hash_shards(variants: Sequence[Variant]) -> Hashes:
            tasks = [dataclasses.replace(plan.task(block, [each], None, True), expected=()) for each in variants]
            return {str(shard.variant): shard.pixels for result in run(tasks) for shard in result.shards}

        known = {str(variant): pixels for variant, pixels in stored.items()}
        changed = _differing(list(stored), known, hash_shards(list(stored)), hash_shards)
    if not changed:
        checkpoints.save(_NOTE, msgspec.json.encode(now | before))
    return some_of(changed)


def _differing(
    variants: Sequence[Variant], before: Hashes, now: Hashes, hash_again: Callable[[Sequence[Variant]], Hashes]
) -> list[str]:
    """A variant that does not even repeat itself, as a network on a GPU may not, cannot be judged."""
    suspects = [each for each in variants if before.get(str(each)) not in (None, now[str(each)])]
    return [name for name, again in hash_again(suspects).items() if again == now[name]]


def _hash_samples(renderer: Renderer, variant: Variant, samples: Sequence[Sample], _folder: Path, _number: int) -> str:
    assert renderer.recipe
    corruptor = Corruptor(renderer.recipe, [variant], renderer.settings.seed, renderer.assets)
    digest = xxhash.xxh3_128()
    for sample in samples:
        with suppress(UnreadableImage, KernelError, MemoryError):  # the task that meets the image will name it
            for image in renderer.read(sample):
                digest.update(corruptor.apply_first(image, sample.key).tobytes())
    return digest.hexdigest()

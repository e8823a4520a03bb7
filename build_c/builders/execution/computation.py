"""Running a draft's tasks, whatever their sink: the self-check, the workers, and the comparison of the source."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from build_c.builders.execution.cluster import WorkerRequirements, cluster_workers, new_probe
from build_c.builders.execution.memory import default_workers
from build_c.builders.execution.receipts import ReceiptFolder
from build_c.builders.execution.self_check import warn_of_deviations
from build_c.builders.execution.task import Task
from build_c.builders.execution.workers import Workers, local_workers
from build_c.builders.planning import plan
from build_c.builders.planning.draft import ManifestDraft
from build_c.builders.planning.spec import Execution
from build_c.builders.storage.sinks import Sink
from build_c.cards.text import storage_note
from build_c.console import warn
from build_c.errors import some_of
from build_c.recipes.variant_choice import corruptions_in
from build_c.variants import Variant


@dataclass(frozen=True)
class Computation:
    """`deviations` are the parts that failed the self-check."""

    draft: ManifestDraft
    workers: Workers
    deviations: list[str]

    def tasks(
        self, wanted: Mapping[int, Sequence[Variant]], sink: Callable[[Path], Sink], receipts: ReceiptFolder | None
    ) -> list[Task]:
        draft = self.draft
        return [
            Task(draft.maker, index, draft.blocks[index], variants, sink, draft.expected(index, variants),
                 draft.spec.skip_bad, receipts)
            for index, variants in plan.share_out(draft.blocks, wanted, self.workers.count)
        ]  # fmt: skip


@contextmanager
def computing(
    draft: ManifestDraft,
    wanted: Mapping[int, Sequence[Variant]],
    execution: Execution,
    work: Path,
    *,
    decoding: bool = False,
) -> Iterator[Computation]:
    """Workers that are ready for the `wanted` variants of each block, and a source that is as it was recorded."""
    to_make = tuple(variant for variant in draft.variants if any(variant in some for some in wanted.values()))
    _warn_of_moved_pixels(draft, to_make)
    if note := storage_note(draft.spec.suite.recipe, draft.settings, to_make):
        warn(note)
    # Before any worker starts, so that the kernels are compiled once.
    deviations = warn_of_deviations(draft.maker, to_make, decoding=decoding)
    with _workers(draft, execution, to_make, deviations, work) as workers:
        draft.check_source(workers.run("Comparing the source", _comparisons(draft, wanted), work))
        yield Computation(draft, workers, deviations)


def _comparisons(draft: ManifestDraft, wanted: Mapping[int, Sequence[Variant]]) -> list[Task]:
    """Tasks that read the blocks on record. A release has a file per variant, so its kept shards are hashed anew."""
    tasks, released = [], draft.listing.released
    for index in draft.read_blocks:
        held = (each for each in draft.variants if released and each in released.variants)
        kept = [each for each in held if each not in wanted.get(index, ())]
        expected = draft.expected(index, kept)
        tasks.append(Task(draft.maker, index, draft.blocks[index], tuple(kept), expected=expected, skip_bad=True))
    return tasks


def _warn_of_moved_pixels(draft: ManifestDraft, variants: Sequence[Variant]) -> None:
    recipe, places = draft.spec.suite.recipe, draft.listing.spatial
    if recipe and places and (moving := [each.name for each in corruptions_in(recipe, variants) if each.moves_pixels]):
        warn(
            f"In the {recipe.name} recipe, {some_of(moving)} moves objects from under their {places}, "
            "which are carried unchanged. Leave it out, or use --recipe imagecorruptions."
        )


def _workers(
    draft: ManifestDraft, execution: Execution, variants: tuple[Variant, ...], deviations: Sequence[str], work: Path
) -> AbstractContextManager[Workers]:
    if execution.scheduler is None:
        most_tasks = len(draft.blocks) * max(1, len({variant.corruption for variant in variants}))
        count = min(execution.workers or default_workers(draft), most_tasks)
        return local_workers(count, apart=bool(draft.settings.plugins))  # a plugin may end its process
    some_files = tuple({samples[0].location.path for samples in list(draft.blocks.values())[:16]})
    requirements = WorkerRequirements(draft.maker, variants, tuple(deviations), some_files, new_probe(work))
    return cluster_workers(execution.scheduler, requirements)

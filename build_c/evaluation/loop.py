"""`eval`: a model over a feed's variants, stored or computed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from build_c import checks
from build_c.console import progress_bar, say
from build_c.errors import UsageError
from build_c.evaluation.evaluators.catalogue import evaluator_for
from build_c.evaluation.evaluators.classification import ClassificationEvaluator
from build_c.evaluation.evaluators.evaluator import Evaluator, Rules
from build_c.evaluation.inference import Inference, Question
from build_c.evaluation.models.loading import loaded
from build_c.evaluation.models.model import Placement
from build_c.evaluation.resume.progress import Progress
from build_c.evaluation.resume.rechecking import Recheck
from build_c.evaluation.resume.results_file import claimed, earlier_results, refuse_other_results, stamp_of
from build_c.evaluation.resume.unfinished import open_unfinished
from build_c.evaluation.selection import competing_classes, per_class_keys
from build_c.readers.feed import DatasetFacts, Fed, Feed, ShardEnd
from build_c.scores.metrics import ATTACKS
from build_c.scores.records.origin import Origin
from build_c.variants import CLEAN, Variant


@dataclass(frozen=True)
class Request:
    """`eval`'s checked options, apart from those that say which images there are."""

    model: object
    name: str
    out: Path
    placement: Placement
    batch_size: int | None = None
    metric: str | None = None
    classes: Path | None = None
    attacks: tuple[Variant, ...] = ()
    per_class: int | None = None
    ignore_label: int | None = None


@dataclass(frozen=True)
class Images:
    """An open feed and the variants to evaluate. `origin` says all but how the model is run.

    `listed` are all the variants that earlier runs may have evaluated. Without `remembers_source`, nothing shows that
    the shards of an earlier run were of the same pixels.
    """

    feed: Feed
    chosen: Sequence[Variant]
    listed: Sequence[Variant]
    origin: Origin
    remembers_source: bool = True
    decoding_threads: int | None = None


def evaluate(request: Request, opened: Callable[[Path], AbstractContextManager[Images]]) -> None:
    """Write a row per variant and attack, and the predictions beside them. `opened` is given a lasting work folder."""
    out = request.out
    with claimed(out) as store:
        listed = earlier_results(out)
        with opened(store.work) as images:
            facts = images.feed.facts
            kind = evaluator_for(facts, request.metric)
            _refuse_misplaced_options(request, kind, facts)
            competing, classes = competing_classes(facts, request.classes)
            precision = request.placement.precision
            run_as = partial(
                replace, model=request.name, classes=classes, precision=precision, per_class=request.per_class or 0
            )
            origin = run_as(images.origin)
            if listed:
                refuse_other_results(out, listed.origin, origin)
            with (
                loaded(request.model, request.placement, kind.pretrained) as model,
                open_unfinished(store.folder) as unfinished,
            ):
                if request.attacks and not model.network:
                    raise UsageError(
                        f"{model.name} cannot be attacked: a function of uint8 images has no gradient. "
                        "Give a timm or transformers model, or a torch.nn.Module."
                    )
                evaluator = kind(facts, model, Rules(competing, request.ignore_label, precision))
                asked = "" if kind is ClassificationEvaluator else f"{kind.head} {request.ignore_label}"
                stamp = replace(stamp_of(origin), weights=model.weights, evaluator=asked)
                progress = Progress(out, unfinished, evaluator, origin, stamp, listed)
                progress.resume((*images.chosen, *request.attacks), images.listed)
                if not images.remembers_source and progress.has_finished_shards():
                    raise UsageError(f"{store.work}, the record of the source, is gone; choose another --out.")
                _Pass(request, images, evaluator, progress).run()
                progress.finish(run_as(Origin.of_manifest(images.feed.manifest(), facts.name, request.name)))


def _refuse_misplaced_options(request: Request, evaluator: type[Evaluator], facts: DatasetFacts) -> None:
    for option in ("classes", "attacks", "per_class", "ignore_label"):
        if getattr(request, option) not in (None, ()) and option not in evaluator.options:
            raise UsageError(f"{checks.flag(option)} has no use where a {evaluator.head} is evaluated.")
    if request.attacks and not (CLEAN in facts.variants and facts.classes):
        raise UsageError(f"--attacks needs clean images with class labels, and {facts.name} has none.")
    if request.attacks and request.placement.precision:
        raise UsageError("--attacks needs full precision: its steps are smaller than half precision's rounding.")


class _Pass:
    """One reading of the feed, for all the rows that are still to do."""

    def __init__(self, request: Request, images: Images, evaluator: Evaluator, progress: Progress) -> None:
        self._request, self._images, self._evaluator, self._progress = request, images, evaluator, progress
        self._rows: dict[Variant, list[Variant]] = defaultdict(list)  # by the variant that feeds them
        self._needed: dict[Variant, set[int]] = defaultdict(set)
        for row, blocks in progress.to_do.items():
            variant = CLEAN if row in ATTACKS else row
            self._rows[variant].append(row)
            self._needed[variant] |= blocks
        self._keys = per_class_keys(images.feed, request.per_class) if request.per_class and self._rows else None

    def run(self) -> None:
        evaluator, progress, facts = self._evaluator, self._progress, self._evaluator.facts
        batch_size = self._request.batch_size or evaluator.batch_size
        recheck = Recheck(self._request.out, evaluator, progress, batch_size)
        if recheck.shards:
            rows = len(self._images.chosen) + len(self._request.attacks)
            say(f"Resuming: {rows - len(progress.to_do)} of {rows} variants are done.")
        wanted = {variant: {block} for variant, block in recheck.shards}
        for variant, blocks in self._needed.items():
            wanted[variant] = wanted.get(variant, set()) | blocks
        total = sum(
            facts.blocks[block] * self._frames(variant)
            for variant, rows in self._rows.items()
            for row in rows
            for block in progress.to_do[row]
        )
        with (
            closing(self._images.feed.samples(wanted)) as events,  # type: ignore[type-var]
            ThreadPoolExecutor(self._images.decoding_threads or 8) as threads,
            progress_bar("Evaluating", total, " images", delay=0 if total else 3600) as self._bar,
        ):
            inference = partial(Inference, evaluator, batch_size, threads)
            self._inference = inference(self._answered)
            try:
                for event in recheck.passed(events, self._needed, inference):
                    if isinstance(event, Fed):
                        self._take(event)
                    else:
                        self._end(event)
            finally:
                progress.checkpoint()

    def _take(self, fed: Fed) -> None:
        variant, block, sample = fed
        rows = self._open_rows(variant, block)
        truth = self._evaluator.truth(sample) if self._keys is None or sample.key in self._keys else None
        asked = [] if truth is None else [row for row in rows if self._progress.needs(row, block, sample)]
        if asked:
            self._inference.ask([Question(fed, truth, None if row == variant else row) for row in asked])
        if len(asked) < len(rows):
            self._bar.update((len(rows) - len(asked)) * self._frames(variant))

    def _answered(self, questions: list[Question]) -> None:
        for question in questions:
            _, block, sample = question.fed
            self._progress.add(question.row, block, sample, self._evaluator.record(question.truth, question.answers))
        self._bar.update(sum(len(question.answers) for question in questions))
        self._progress.checkpoint(only_if_due=True)

    def _end(self, shard: ShardEnd) -> None:
        self._inference.finish()
        for row in self._open_rows(*shard):
            self._progress.end_shard(row, shard.block)
        self._progress.checkpoint(only_if_due=True)
        if not any(self._progress.to_do.values()):  # hashing may follow, with a bar of its own
            self._bar.close()

    def _open_rows(self, variant: Variant, block: int) -> list[Variant]:
        return [row for row in self._rows[variant] if block in self._progress.to_do[row]]

    def _frames(self, variant: Variant) -> int:
        return len(self._evaluator.facts.settings.image_members(variant))

"""`eval`: a protocol gives batches, a model answers them, and the metric's evaluator keeps the predictions."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from build_c import checks
from build_c.errors import UsageError
from build_c.evaluation.evaluators.catalogue import evaluator_of, metric_for
from build_c.evaluation.evaluators.evaluator import Evaluator, Rules
from build_c.evaluation.job import Images, Job
from build_c.evaluation.models.loading import loaded
from build_c.evaluation.protocols.protocol import Protocol
from build_c.evaluation.selection import competing_classes
from build_c.evaluation.spec import EvalSpec
from build_c.readers.feed import DatasetFacts
from build_c.scores.records.predictions import PredictionStore
from build_c.scores.records.results import Results
from build_c.variants import CLEAN

_FOR_SOME_METRICS = ("classes", "attacks", "per_class", "ignore_label", "mask_values", "prompts")


def evaluate(spec: EvalSpec, protocol: Protocol, images: Images, listed: Results | None) -> None:
    """Write the results, and the predictions beside them. `listed` is what an earlier run left in the results file."""
    with _job(spec, protocol, images, listed) as job, protocol.run(job) as run, closing(run.batches()) as batches:
        for batch in batches:
            if batch.reset and job.evaluator.model.reset:
                job.evaluator.model.reset()
            run.take(batch, job.ask(batch))
        run.finish()


@contextmanager
def _job(spec: EvalSpec, protocol: Protocol, images: Images, listed: Results | None) -> Iterator[Job]:
    """Whatever can be refused without the model is refused before it is loaded."""
    facts, store = images.feed.facts, PredictionStore.beside(spec.out)
    protocol.check(facts, spec.attacks)
    metric = metric_for(facts, spec.metric)
    kind = evaluator_of(metric)
    _refuse_misplaced_options(spec, kind, facts)
    competing, classes = competing_classes(facts, spec.classes)
    with loaded(spec.model, spec.placement, kind, adapts=protocol.adapts) as model:
        rules = Rules(competing, spec.ignore_label, mask_values=spec.mask_values, prompts=spec.prompts)
        evaluator = kind(facts, model, rules)
        if spec.attacks:
            evaluator.require_attackable()
        evaluator.survey(images.feed.carried())
        images.feed.check_archives()
        batch_size = spec.batch_size or protocol.batch_size(facts) or kind.batch_size
        job = Job(spec, images, metric, evaluator, store, listed, classes, batch_size)
        job.doubts.extend(facts.doubts)  # the source's reader has printed them
        job.doubt(evaluator.early_doubts)
        job.doubts.extend([each for each in listed.doubts if each not in job.doubts] if listed else [])
        yield job


def _refuse_misplaced_options(spec: EvalSpec, evaluator: type[Evaluator], facts: DatasetFacts) -> None:
    for option in _FOR_SOME_METRICS:
        if getattr(spec, option) not in (None, ()) and option not in evaluator.options:
            raise UsageError(f"{checks.flag(option)} has no use where a {evaluator.head} is evaluated.")
    if spec.attacks and not (CLEAN in facts.variants and facts.classes):
        raise UsageError(f"--attacks needs clean images with class labels, and {facts.name} has none.")
    if spec.attacks and spec.precision:
        raise UsageError("--attacks needs full precision: its steps are smaller than half precision's rounding.")

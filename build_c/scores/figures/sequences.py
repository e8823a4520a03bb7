"""The figures of a protocol's run: by step, by round and by batch."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from build_c.recipes.variant_choice import in_order
from build_c.scores.figures.estimates import mean_of
from build_c.scores.figures.score import Course, Score, at_top_severity
from build_c.scores.metrics.metric import Values
from build_c.scores.records.results import Results, Step
from build_c.variants import CLEAN, SEVERITIES, Variant, by_corruption


def add_sequence(scored: Score) -> None:
    results, shown = scored.results, scored.shown
    measure = shown.figure.measure
    values = {step: shown.of(held[measure]) for step, held in results.steps.items() if measure in held}
    scored.steps = {step: shown.estimate(each) for step, each in values.items()}
    if top := shown.mean(at_the_top(scored.counted)):
        scored.summary[at_top_severity(shown.figure)] = top

    rounds: dict[int, list[Values]] = {}
    for step, each in values.items():
        if step.variant != CLEAN:
            rounds.setdefault(step.round, []).append(each)
    if len(rounds) > 1:
        scored.rounds = {number: shown.estimate(mean_of(steps)) for number, steps in rounds.items()}

    batches = results.per_sample.batches if results.per_sample else {}
    if values and all(len(batches.get(step, ())) == len(each) for step, each in values.items()):
        scored.course = _course(values, batches, shown.scale)
    if results.origin.protocol:
        scored.notes += _notes(results)


def _notes(results: Results) -> list[str]:
    notes, names = [], list(by_corruption(results.corrupted))
    if names != list(by_corruption(in_order(results.recipe, results.corrupted))):
        notes.append("The corruptions were named in another order than the papers'.")
    if names and CLEAN in results.variants:
        notes.append("The clean steps give the clean figure, and do not count in the mean.")
    if results.per_sample:
        notes.append("The intervals hold for this order of batches; a model that adapts also varies with that.")
    return notes


def at_the_top(counted: list[Variant]) -> list[Variant]:
    """Those at severity 5, if every corruption passes through that and through others."""
    top = [variant for variant in counted if variant.severity == SEVERITIES[-1]]
    return top if len(top) < len(counted) and by_corruption(top).keys() == by_corruption(counted).keys() else []


def _course(values: dict[Step, Values], batches: dict[Step, NDArray[np.int32]], scale: int) -> Course:
    last = {step: int(batches[step].max()) for step in values}
    count = max(last.values()) + 1
    sizes, sums = np.zeros(count, np.int64), np.zeros(count)
    for step, each in values.items():
        sizes += np.bincount(batches[step], minlength=count)
        sums += np.bincount(batches[step], scale * each, count)
    seen, used = np.cumsum(sizes), sizes > 0
    interleaved = any(batches[later].min() <= last[step] for step, later in pairwise(values))
    return Course(seen[used], sums[used] / sizes[used], {step: int(seen[last[step]]) for step in last}, interleaved)


def on_the_steps_of(sequence: Results, frozen: Results) -> Results | None:
    """A frozen model's answers do not depend on their order, so its results hold for any steps that they cover."""
    steps = list(sequence.steps)
    if not all(step.variant in frozen.measures for step in steps):
        return None
    found = replace(frozen, measures={}, steps={step: frozen.measures[step.variant] for step in steps})
    if own := frozen.per_sample:
        details = {step: own.details[step.variant] for step in steps if step.variant in own.details}
        theirs = sequence.per_sample
        batches = theirs.batches if theirs and theirs.keys.equals(own.keys) else {}
        found.per_sample = replace(own, details=dict(details.items()), batches=batches)
    return found

"""Runs under a protocol: which models saw the same sequence, and how a long one is shortened for display."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.scores.metrics import Values
from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.results import Step
from build_c.scores.standards import heading_of
from build_c.scores.text import count_of
from build_c.variants import CLEAN

# What neighbouring steps must have in common to be shown as one, from fine to coarse.
_GROUPINGS: tuple[Callable[[Step], Hashable], ...] = (
    lambda step: step.index,
    lambda step: (step.round, step.variant.corruption),
    lambda step: (step.round, step.variant.severity),
    lambda step: step.round,
)


class StepGroup(NamedTuple):
    """Neighbouring steps that are shown as one. `round` is empty if there is only one, or `heading` names it."""

    steps: list[Step]
    heading: str
    round: str


@dataclass(frozen=True)
class SharedSequence:
    """The models that saw one sequence of batches, with the frozen models that were scored on its steps."""

    title: str
    first: ModelScore  # the first that ran under the protocol
    scores: Scores

    def step_groups(self, limit: int) -> list[StepGroup]:
        """Group the steps as finely as possible with at most `limit` groups, or else by round."""
        steps = self.first.steps
        for key in _GROUPINGS:
            grouped = [list(members) for _, members in groupby(steps, key)]
            if len(grouped) <= limit:
                break
        has_rounds, has_severities = steps[-1].round > 1, len(_severities(steps)) > 1
        groups = []
        for members in grouped:
            (name, *other_names), severities = {step.variant.corruption for step in members}, _severities(members)
            heading = "" if other_names else heading_of(self.first.recipe, name)
            if has_severities and len(severities) == 1:
                heading = f"{heading or 'severity'} {severities[0]}"
            in_round = f"round {members[0].round}"
            groups.append(StepGroup(members, heading or in_round, in_round if heading and has_rounds else ""))
        return groups


def shared_sequences(scores: Scores) -> list[SharedSequence]:
    """Group the models that saw the same batches under the same protocol."""
    firsts: dict[Hashable, ModelScore] = {}
    for score in scores.values():
        if score.metadata.protocol:
            firsts.setdefault(_identity(score), score)
    titles = list(map(sequence_title, firsts.values()))
    sequences = []
    for number, (title, first) in enumerate(zip(titles, firsts.values(), strict=True), 1):
        members = {
            name: score
            for name, score in scores.items()
            if _identity(score) == _identity(first) or (not score.metadata.protocol and score.steps == first.steps)
        }
        unique_title = title if titles.count(title) == 1 else f"{title} (sequence {number})"
        sequences.append(SharedSequence(unique_title, first, members))
    return sequences


def sequence_title(score: ModelScore) -> str:
    """For example `continual, severity 5, 2 rounds, batches of 64`."""
    metadata, severities = score.metadata, _severities(score.steps)
    words = [metadata.protocol]
    if len(severities) == 1:
        words.append(f"severity {severities[0]}")
    if metadata.rounds > 1:
        words.append(count_of(metadata.rounds, "round"))
    size = str(metadata.batch_size)  # a step may have fewer samples than that
    if score.per_sample and score.per_sample.batches:
        size = str(np.bincount(np.concatenate(list(score.per_sample.batches.values()))).max())
    elif (score.results.samples or 0) < metadata.batch_size:
        size = f"up to {size}"
    return ", ".join([*words, f"batches of {size}"])


def _identity(score: ModelScore) -> Hashable:
    metadata = score.metadata
    return metadata.protocol, metadata.sequence_digest or metadata.digest, metadata.batch_size, tuple(score.steps)


def _severities(steps: list[Step]) -> list[int]:
    return sorted({step.variant.severity for step in steps if step.variant != CLEAN})


class RunningTotals(NamedTuple):
    """After each batch: the number of samples seen, and the sum of the main metric as printed. Both start at 0."""

    seen: NDArray[np.int64]
    sums: Values
    interleaved: bool  # whether the steps share their batches


def running_totals(score: ModelScore) -> RunningTotals | None:
    """Follow the main metric from batch to batch. Return None if there is no value for each sample."""
    per_sample, metric = score.per_sample, score.metric
    if not (per_sample and per_sample.batches):
        return None
    batches = [per_sample.batches[step] for step in score.steps]
    numbers = np.concatenate(batches)
    values = np.concatenate([per_sample.values[step].get(metric.name, []) for step in score.steps])
    if len(values) != len(numbers):
        return None
    sizes, sums = np.bincount(numbers), np.bincount(numbers, metric.scale * (1 - values if metric.as_error else values))
    interleaved = any(later.min() <= earlier.max() for earlier, later in pairwise(batches))
    return RunningTotals(np.append(0, sizes[sizes > 0].cumsum()), np.append(0, sums[sizes > 0].cumsum()), interleaved)

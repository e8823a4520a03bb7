"""Which models ran the same sequence under a protocol, and how a long one is folded to be read."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from build_c.scores.figures.score import Score
from build_c.scores.output.wording import Scores, corruption_heading, counted, is_frozen
from build_c.scores.records.results import Step
from build_c.variants import CLEAN

# From fine to coarse: what the neighbouring steps that are shown as one have in common.
_FOLDS: tuple[Callable[[Step], Hashable], ...] = (
    lambda step: step.index,
    lambda step: (step.round, step.variant.corruption),
    lambda step: (step.round, step.variant.severity),
    lambda step: step.round,
)


class Stretch(NamedTuple):
    """Neighbouring steps. `round` is named only where there are several, and `heading` does not say it."""

    steps: list[Step]
    heading: str
    round: str


@dataclass(frozen=True)
class Sequence:
    """`scores` are those of the models that ran it, and of those run without a protocol, on its steps."""

    title: str
    leader: Score
    scores: dict[str, Score]

    @property
    def steps(self) -> list[Step]:
        return list(self.leader.steps)

    def stretches(self, most: int) -> list[Stretch]:
        """The finest fold that gives at most so many, or else the rounds."""
        for key in _FOLDS:
            folded = [list(steps) for _, steps in groupby(self.steps, key)]
            if len(folded) <= most:
                break
        has_rounds, has_severities = self.steps[-1].round > 1, len(_severities(self.steps)) > 1
        stretches = []
        for steps in folded:
            (name, *other_names), levels = {step.variant.corruption for step in steps}, _severities(steps)
            heading = "" if other_names else corruption_heading(self.leader, name)
            if has_severities and len(levels) == 1:
                heading = f"{heading or 'severity'} {levels[0]}"
            in_round = f"round {steps[0].round}"
            stretches.append(Stretch(steps, heading or in_round, in_round if heading and has_rounds else ""))
        return stretches


def sequences(scores: Scores) -> list[Sequence]:
    """Results are of one sequence only if they saw the same batches under the same protocol."""
    leaders: dict[Hashable, Score] = {}
    for score in scores.values():
        if not is_frozen(score):
            leaders.setdefault(_identity(score), score)
    titles = [_title(leader) for leader in leaders.values()]
    found = []
    for number, (identity, leader) in enumerate(leaders.items()):
        members = {
            name: score
            for name, score in scores.items()
            if _identity(score) == identity or (is_frozen(score) and list(score.steps) == list(leader.steps))
        }
        title = titles[number] if titles.count(titles[number]) == 1 else f"{titles[number]} (sequence {number + 1})"
        found.append(Sequence(title, leader, members))
    return found


def _identity(score: Score) -> Hashable:
    origin = score.results.origin
    return origin.protocol, origin.sequence_digest or origin.digest, origin.batch_size, tuple(score.steps)


def _title(score: Score) -> str:
    origin, levels = score.results.origin, _severities(list(score.steps))
    words = [origin.protocol]
    if len(levels) == 1:
        words.append(f"severity {levels[0]}")
    if origin.rounds > 1:
        words.append(counted(origin.rounds, "round"))
    return ", ".join([*words, f"batches of {origin.batch_size}"])


def _severities(steps: list[Step]) -> list[int]:
    return sorted({step.variant.severity for step in steps if step.variant != CLEAN})

"""The one check for a model that numbers its classes otherwise than the dataset, be it for images, masks or boxes."""

from collections import Counter
from collections.abc import Sequence

from build_c.errors import some_of

Vote = tuple[int, int]  # a true class and what it was taken for, in one image

_LEAST_GAIN = 0.05
# The most that may be left to chance. A learnt numbering gets less, as its two halves' luck is not independent.
_CHANCE_OF_SUSPECT, _CHANCE_OF_LEARNT = 5e-5, 2e-5


def numbering_doubt(votes: Sequence[Vote], what_decides: str, suspect: Sequence[Vote] = ()) -> str | None:
    """A doubt if another one-to-one numbering agrees far better with the labels than ours, and than chance would.

    That numbering is learnt on each half of the votes and tried on the other, since on its own votes one always wins.
    `suspect` are the votes under the commonest fault's numbering, which needs no learning and so shows on fewer.
    """
    if len(votes) < 2:
        return None
    ordered = sorted(votes, key=lambda vote: vote[0])  # so that each half has every class
    first, second = ordered[::2], ordered[1::2]
    learnt = [*_renumbered(first, learnt_on=second), *_renumbered(second, learnt_on=first)]
    ours = _agreement(votes)
    for other, most_chance in ((suspect, _CHANCE_OF_SUSPECT), (learnt, _CHANCE_OF_LEARNT)):
        if other and _is_far_better(other, ours, most_chance):
            moved = [f"{theirs} were {true}" for theirs, true in _best_numbering(votes).items() if theirs != true]
            return (
                f"The model seems to number its classes otherwise. Its predictions agree with {ours:.0%} of the "
                f"labels, but would with {_agreement(other):.0%} if its class {some_of(moved, 3)}. {what_decides}"
            )
    return None


def _is_far_better(votes: Sequence[Vote], ours: float, most_chance: float) -> bool:
    """Whether these votes have twice the agreement of ours and of chance, or half the errors, and not by luck."""
    found, to_beat = _agreement(votes), max(ours, _chance(votes))
    if found < to_beat + _LEAST_GAIN or found < min(2 * to_beat, (1 + to_beat) / 2):
        return False
    from scipy.special import bdtrc  # the binomial distribution's upper tail

    return bool(bdtrc(round(found * len(votes)) - 1, len(votes), to_beat) <= most_chance)


def _renumbered(votes: Sequence[Vote], learnt_on: Sequence[Vote]) -> list[Vote]:
    """A class that the other half never predicted is shifted as most are."""
    numbering = _best_numbering(learnt_on)
    ((shift, _),) = Counter(true - predicted for true, predicted in learnt_on).most_common(1)
    return [(true, numbering.get(predicted, predicted + shift)) for true, predicted in votes]


def _best_numbering(votes: Sequence[Vote]) -> dict[int, int]:
    """The true class for each predicted one. The commonest pairs choose first."""
    numbering, taken = {}, set()
    for (true, predicted), _ in Counter(votes).most_common():
        if predicted not in numbering and true not in taken:
            numbering[predicted] = true
            taken.add(true)
    return numbering


def _agreement(votes: Sequence[Vote]) -> float:
    return sum(true == predicted for true, predicted in votes) / len(votes)


def _chance(votes: Sequence[Vote]) -> float:
    """The agreement of the same predictions, shuffled."""
    true, predicted = map(Counter, zip(*votes, strict=True))
    return sum(count * predicted[each] for each, count in true.items()) / len(votes) ** 2

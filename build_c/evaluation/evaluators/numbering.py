"""The one check for a model that numbers its classes otherwise than the dataset, be it for images, masks or boxes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from build_c.errors import some_of

Vote = tuple[int, int]  # a true class and what it was taken for, in one image

_LEAST_GAIN = 0.05
_MOST_CHANCE = 1e-5


def numbering_doubt(votes: Sequence[Vote], what_decides: str, suspect: Mapping[int, int] | None = None) -> str | None:
    """A doubt if another one-to-one numbering agrees far better with the labels than ours, and than chance would.

    That numbering is learnt on each half of the votes and tried on the other, since on its own votes one always wins.
    A `suspect` numbering, the true class for each predicted one, needs no learning, and so shows on fewer votes.
    """
    if len(votes) < 2:
        return None
    ordered = sorted(votes, key=lambda vote: vote[0])  # so that each half has every class
    first, second = ordered[::2], ordered[1::2]
    tried = [*_renumbered(first, learnt_on=second), *_renumbered(second, learnt_on=first)]
    if suspect:
        tried = max(tried, [(true, suspect.get(predicted, predicted)) for true, predicted in votes], key=_agreement)
    ours, other = _agreement(votes), _agreement(tried)
    to_beat = max(ours, _chance(tried))
    is_far_better = other >= to_beat + _LEAST_GAIN and (other >= 2 * to_beat or 1 - other <= (1 - to_beat) / 2)
    if not is_far_better:
        return None
    from scipy.special import bdtrc

    if bdtrc(round(other * len(votes)) - 1, len(votes), to_beat) > _MOST_CHANCE:
        return None
    moved = [f"its {theirs} for {true}" for theirs, true in _best_numbering(votes).items() if theirs != true]
    return (
        f"The model seems to number its classes otherwise: with {some_of(moved, 3)}, its clean predictions would agree "
        f"with {other:.0%} of the labels, not {ours:.0%}. {what_decides}"
    )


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

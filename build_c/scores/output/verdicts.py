"""In plain words: how each later model compares with the first, and whether that could be chance."""

from typing import NamedTuple

from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.score import Pairing, Score
from build_c.scores.output.wording import Scores, remarks


class Verdict(NamedTuple):
    claim: str
    figures: str
    pairing: Pairing


def unpaired(scores: Scores) -> list[str]:
    """Why some models get no verdict."""

    def reason(score: Score) -> list[str]:
        return [score.against_first.why_not] if score.against_first and not _verdict_keys(score) else []

    return remarks(scores, reason)


def verdicts(scores: Scores) -> dict[str, Verdict]:
    return {name: _verdict(name, score) for name, score in scores.items() if _verdict_keys(score)}


def _verdict_keys(score: Score) -> list[str]:
    """Those of the mean and of the figure that a paper quotes, where their differences are known."""
    if not (score.against_first and score.headline):
        return []
    known = score.against_first.totals.keys() & {total.key for total in score.totals}
    return [key for key in dict.fromkeys([score.against_first.key, score.headline.key]) if key in known]


def _verdict(name: str, score: Score) -> Verdict:
    pairing, keys, totals = score.against_first, _verdict_keys(score), {total.key: total for total in score.totals}
    assert pairing
    found = pairing.totals[keys[0]]
    side = "better" if (found.value > 0) == totals[keys[0]].higher_is_better else "worse"
    if not found.interval:
        claim = f"Whether {name} differs from {pairing.first} beyond chance is not known."
    elif found.could_be_zero:
        claim = f"The difference between {name} and {pairing.first} could be chance."
    else:
        claim = f"{name} is {side} than {pairing.first}, beyond chance."
    figures = [f"Its {totals[key].label} is {_difference_text(pairing.totals[key])}." for key in keys]
    return Verdict(claim, " ".join([*figures, pairing.why_not]).rstrip(), pairing)


def _difference_text(found: Estimate) -> str:
    text = f"{abs(found.value):.2f} points {'lower' if found.value < 0 else 'higher'}" if found.value else "the same"
    if not found.interval:
        return text
    low, high = map(abs, found.interval)
    if found.could_be_zero:
        return f"{text} (95% CI {low:.2f} lower to {high:.2f} higher)"
    return f"{text} (95% CI {min(low, high):.2f} to {max(low, high):.2f})"

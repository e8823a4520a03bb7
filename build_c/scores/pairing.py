"""Comparing each model with the first, image by image: is the difference real, or could it be chance?"""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from build_c.scores.intervals import Estimate, estimate_difference
from build_c.scores.model_score import INDICATIVE, MEAN_ATTACK, ModelScore, Pairing, Scores
from build_c.scores.results import RowKey
from build_c.scores.summary import PLACE, with_estimates


def pair_with_first(scores: Scores) -> None:
    """Set `against_first` of each later score. Beside a protocol's run, a frozen model is compared on its steps."""
    if sequence := next((score for score in scores.values() if score.steps), None):
        for score in scores.values():
            if not score.steps:
                score.as_sequence = _on_steps_of(sequence, score)
    name, (first, *later) = next(iter(scores)), scores.values()
    for score in later:
        if score.as_sequence:
            _pair(name, first.as_sequence or first, score.as_sequence, score.as_sequence)
        if not (first.steps or score.steps):
            _pair(name, first, score, score)
            continue
        _pair(name, first.as_sequence or first, score.as_sequence or score, score)
        if first.as_sequence or score.as_sequence:
            score.notes.append(f"The difference from {name} is over the protocol's steps alone.")
        elif first.steps and score.steps and (own := score.metadata).sequence_digest != first.metadata.sequence_digest:
            what = f"It saw other batches than {name} did"
            if own.protocol != first.metadata.protocol:
                what = f"It ran under the protocol {own.protocol}, and {name} under {first.metadata.protocol}"
            score.notes.append(f"{what}, which is part of any difference between them.")


def _on_steps_of(sequence: ModelScore, frozen: ModelScore) -> ModelScore | None:
    """Score a frozen model on a protocol's steps. Its predictions do not depend on the order of the images."""
    variants: dict[RowKey, RowKey] = {step: step.variant for step in sequence.steps}
    if not set(variants.values()) <= frozen.results.values.keys():
        return None
    results = replace(frozen.results, values={step: frozen.results.values[key] for step, key in variants.items()})
    per_sample = None
    if own := frozen.per_sample:
        per_sample = replace(
            own,
            values={step: own.values[key] for step, key in variants.items()},
            calibration={step: own.calibration[key] for step, key in variants.items() if key in own.calibration},
            mistakes={step: own.mistakes[key] for step, key in variants.items() if key in own.mistakes},
        )
    return ModelScore(results, per_sample, frozen.options)


def _pair(name: str, first: ModelScore, own: ModelScore, target: ModelScore) -> None:
    """Subtract `first` from `own`, and give the result to `target`."""
    differences, reason = own.summary[:0], ""
    if obstacle := _why_not_the_same_images(first, own):
        reason = f"Not paired with {name}: {obstacle}."
    else:
        differences = _differences(first, own)
        if sorted(own.counted) != sorted(first.counted):
            reason = f"The mean is not paired with that of {name}: they are over different variants."
        elif not own.metric.per_sample:
            label = own.label(own.metric.keys.value)
            reason = f"The difference from {name} has no interval: {label} is not a mean over images."
        elif not (own.per_sample and first.per_sample):
            reason = f"The difference from {name} has no interval: that needs the predictions of both."
    target.against_first = Pairing(name, differences, reason)
    if reason:
        target.notes.append(reason)


def _differences(first: ModelScore, own: ModelScore) -> pd.DataFrame:
    """Subtract the totals and the corruptions' means that both models have, over the same variants."""
    ours, theirs = (
        score.summary.dropna(subset="samples").assign(quantity=lambda rows: rows["key"].str.removeprefix(INDICATIVE))
        for score in (own, first)
    )
    both = ours.merge(theirs, on=[*PLACE, "quantity"], suffixes=("", "_of_first"))

    same = [name for name, each in own.corruptions.items() if sorted(each) == sorted(first.corruptions.get(name, []))]
    is_total = (both["scope"] == "total") & (both["key"] != MEAN_ATTACK)
    if sorted(own.counted) != sorted(first.counted):
        is_total &= both["key"].isin([metric.keys.clean for metric in own.metrics])
    both = both[is_total | both["name"].isin(same)]

    estimates = map(estimate_difference, both["samples"], both["samples_of_first"], both["scale"], both["highest"])
    return with_estimates(both[[*PLACE, "key"]], list(estimates))


def _why_not_the_same_images(first: ModelScore, own: ModelScore) -> str | None:
    one, other = first.metadata, own.metadata
    if first.metric.name != own.metric.name:
        return f"one is in {first.metric.name} and the other in {own.metric.name}"
    if one.is_unfinished or other.is_unfinished:
        return "an evaluation is unfinished"
    if not (one.digest and other.digest):
        return "a table that names no dataset does not say which images it was measured on"
    if not _have_same_pixels(first, own):
        digests = (each.digest.removeprefix("sha256:")[:12] for each in (one, other))
        return "they were measured on other pixels (datasets {} and {})".format(*digests)
    if not _have_same_samples(first, own):
        return "they were measured on other samples"
    if one.mask_values != other.mask_values:
        return "their masks were read with other --mask-values"
    return None


def _have_same_pixels(first: ModelScore, own: ModelScore) -> bool:
    one, other = first.metadata, own.metadata
    if one.digest == other.digest or (one.sequence_digest and one.sequence_digest == other.sequence_digest):
        return True
    if not (first.per_sample and own.per_sample):
        return False
    ours, theirs = own.per_sample.pixels, first.per_sample.pixels  # the datasets may differ only in variants or shards
    shared = set(first.results.variants) & set(own.results.variants)
    return bool(shared) and all(variant in ours and ours[variant] == theirs.get(variant) for variant in shared)


def _have_same_samples(first: ModelScore, own: ModelScore) -> bool:
    if first.per_sample and own.per_sample:
        return bool(first.per_sample.keys.equals(own.per_sample.keys))
    one, other = first.metadata, own.metadata
    return (one.classes, one.per_class, one.source) == (other.classes, other.per_class, other.source)


class Verdict(NamedTuple):
    """Sentences that compare a model with the first. `details` gives the differences."""

    claim: str
    details: str


def verdict(name: str, score: ModelScore) -> Verdict | None:
    """Describe the differences in the mean and in the headline value. Return None if neither is known."""
    pairing = score.against_first
    if not pairing or score.unlike:
        return None
    wanted = dict.fromkeys([score.metric.keys.mean, score.headline or ""])
    keys = [key for key in wanted if key in pairing.totals and key in score.totals]
    if not keys:
        return None
    difference = pairing.totals[keys[0]]
    if not difference.interval:
        claim = f"Whether {name} differs from {pairing.first} beyond chance is not known."
    elif difference.could_be_chance:
        claim = f"The difference between {name} and {pairing.first} could be chance."
    else:
        is_better = (difference.value > 0) == score.totals[keys[0]].higher_is_better
        claim = f"{name} is {'better' if is_better else 'worse'} than {pairing.first}, beyond chance."
    details = [f"Its {score.label(key)} is {_describe(score, key, pairing.totals[key])}." for key in keys]
    return Verdict(claim, " ".join([*details, pairing.reason]).rstrip())


def why_no_verdict(score: ModelScore) -> list[str]:
    """Nobody expects a table of their own to be paired image by image."""
    pairing = score.against_first
    return [pairing.reason] if pairing and score.metadata.digest and not verdict("", score) else []


def _describe(score: ModelScore, key: str, difference: Estimate) -> str:
    value, low, high = difference
    unit = " points" if score.in_percent(key) else ""
    text = f"{abs(value):.{score.digits(key) + 1}f}{unit} {'lower' if value < 0 else 'higher'}" if value else "the same"
    if not difference.interval:
        return text
    if difference.could_be_chance:
        return f"{text} (95% CI {abs(low):.2f} lower to {high:.2f} higher)"
    return "{} (95% CI {:.2f} to {:.2f})".format(text, *sorted([abs(low), abs(high)]))

"""Each model against the first, image by image: is the difference real?"""

from collections.abc import Mapping

from build_c.scores.figures.arithmetic import Arithmetic
from build_c.scores.figures.estimates import Estimate, difference
from build_c.scores.figures.score import INDICATIVE, Line, Pairing, Score, at_top_severity
from build_c.scores.figures.scoring import score
from build_c.scores.figures.sequences import at_the_top, on_the_steps_of
from build_c.scores.records.results import Results
from build_c.variants import CLEAN, Variant


def pair_with_first(scores: Mapping[str, Score]) -> None:
    """Give each later score its `against_first`. Beside a protocol, a frozen model is compared on that one's steps."""
    if sequence := next((each.results for each in scores.values() if each.steps), None):
        for each in scores.values():
            if not each.steps and (results := on_the_steps_of(sequence, each.results)):
                each.as_sequence = score(results)
    name, (first, *later) = next(iter(scores)), scores.values()
    for each in later:
        if each.as_sequence:
            _note(each.as_sequence, _pairing(name, first.as_sequence or first, each.as_sequence))
        if not (first.steps or each.steps):
            _note(each, _pairing(name, first, each))
            continue
        _note(each, _pairing(name, first.as_sequence or first, each.as_sequence or each))
        if first.as_sequence or each.as_sequence:
            each.notes.append(f"The difference from {name} is over the protocol's steps alone.")
        elif first.steps and each.steps and first.results.origin.sequence_digest != each.results.origin.sequence_digest:
            each.notes.append(f"It saw other batches than {name} did, which is part of any difference between them.")


def _note(scored: Score, pairing: Pairing) -> None:
    scored.against_first = pairing
    if pairing.why_not:
        scored.notes.append(pairing.why_not)


def _pairing(name: str, first: Score, own: Score) -> Pairing:
    shown = own.results.metric.shown
    found = Pairing(name, shown.mean, shown.name)
    if obstacle := _obstacle(first.results, own.results):
        found.why_not = f"Not paired with {name}: {obstacle}."
        return found
    same_variants = sorted(own.counted) == sorted(first.counted)
    found.totals = _totals(first, own, own.counted if same_variants else [])
    for corruption, line in own.corruptions.items():
        if (other := first.corruptions.get(corruption)) and sorted(other.variants) == sorted(line.variants):
            found.corruptions[corruption] = _of_line(first, own, line)
    if not same_variants:
        found.why_not = f"The mean is not paired with that of {name}: they are over different variants."
    elif not own.results.metric.per_sample:
        found.why_not = f"The difference from {name} has no interval: {own.labels[shown.name]} is no mean over images."
    elif not (own.results.per_sample and first.results.per_sample):
        found.why_not = f"The difference from {name} has no interval: that needs the predictions of both."
    return found


def _totals(first: Score, own: Score, counted: list[Variant]) -> dict[str, Estimate]:
    found: dict[str, Estimate | None] = {}
    for ours, theirs in zip(own.arithmetic, first.arithmetic, strict=True):
        figure = ours.figure
        found[figure.clean] = _of_means(ours, theirs, [CLEAN])
        found[figure.mean] = _of_means(ours, theirs, counted)
        found[at_top_severity(figure)] = _of_means(ours, theirs, at_the_top(counted))
        found[figure.mean_ratio] = found[INDICATIVE + figure.mean_ratio] = _of_ratios(ours, theirs, counted)
    if not own.results.origin.kind.has_corruptions:  # its totals are the measures themselves
        for key in (total.key for total in own.totals if total.key in first.summary):
            values, other = (each.results.of(key)[CLEAN] for each in (own, first))
            found[key] = difference(values, other, own.shown.scale, own.shown.highest)
    return {key: each for key, each in found.items() if each and key in own.summary}


def _of_line(first: Score, own: Score, line: Line) -> dict[str, Estimate]:
    found: dict[str, Estimate | None] = {}
    for ours, theirs in zip(own.arithmetic, first.arithmetic, strict=True):
        found[ours.figure.name] = _of_means(ours, theirs, line.variants)
        found[ours.figure.ratio] = _of_ratios(ours, theirs, line.variants)
    return {key: each for key, each in found.items() if each and key in line.figures}


def _of_means(ours: Arithmetic, theirs: Arithmetic, variants: list[Variant]) -> Estimate | None:
    own, other = ours.means(variants), theirs.means(variants)
    return None if own is None or other is None else difference(own, other, ours.scale, ours.highest)


def _of_ratios(ours: Arithmetic, theirs: Arithmetic, variants: list[Variant]) -> Estimate | None:
    own, other = ours.ratios(variants), theirs.ratios(variants)
    return None if own is None or other is None else difference(own, other, 100)


def _obstacle(first: Results, own: Results) -> str | None:
    """Why two results are not known to be of the same images."""
    one, other = first.origin, own.origin
    if first.metric is not own.metric:
        return f"one is in {first.metric.name} and the other in {own.metric.name}"
    if one.is_unfinished or other.is_unfinished:
        return "an evaluation is unfinished"
    if not (one.digest and other.digest):
        return "a table that names no dataset does not say which images it was measured on"
    if not _same_pixels(first, own):
        digests = (each.digest.removeprefix("sha256:")[:12] for each in (one, other))
        return "they were measured on other pixels (datasets {} and {})".format(*digests)
    if not _same_samples(first, own):
        return "they were measured on other samples"
    if one.mask_values != other.mask_values:
        return "their masks were read with other --mask-values"
    return None


def _same_pixels(first: Results, own: Results) -> bool:
    one, other = first.origin, own.origin
    if one.digest == other.digest or (one.sequence_digest and one.sequence_digest == other.sequence_digest):
        return True
    if not (first.per_sample and own.per_sample):
        return False
    ours, theirs = own.per_sample.pixels, first.per_sample.pixels  # datasets may differ only in variants or shards
    shared = set(first.variants) & set(own.variants)
    return bool(shared) and all(variant in ours and ours[variant] == theirs.get(variant) for variant in shared)


def _same_samples(first: Results, own: Results) -> bool:
    if first.per_sample and own.per_sample:
        return bool(first.per_sample.keys.equals(own.per_sample.keys))
    one, other = first.origin, own.origin
    return (one.classes, one.per_class, one.source) == (other.classes, other.per_class, other.source)

"""The marks after a model's name and their footnotes. The terminal, tables, plots and report all use them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.standards import benchmark_title, table_notes
from build_c.scores.text import ASSUMED, NO_PROTOCOL, NOT_STANDARD, WARNING, count_of
from build_c.variants import CLEAN, by_corruption

_Score = TypeVar("_Score")


def collect(scores: Mapping[str, _Score], sentences_of: Callable[[_Score], Iterable[str]]) -> list[str]:
    """List each sentence once. It follows the names of the models that it holds for, unless it holds for all."""
    models = defaultdict[str, list[str]](list)
    for name, score in scores.items():
        for sentence in filter(None, sentences_of(score)):
            models[sentence].append(name)
    return [text if len(names) == len(scores) else f"{', '.join(names)}: {text}" for text, names in models.items()]


def warnings(score: ModelScore) -> list[str]:
    return [f"Warning: {warning}" for warning in score.warnings]


def not_standard(score: ModelScore) -> list[str]:
    claim = "Incomplete" if score.is_own else "Not the standard benchmark"
    return [f"{claim}: {'; '.join(score.reasons)}."] if score.reasons else []


def assumptions(score: ModelScore) -> list[str]:
    return [f"Assumed, not checked: {', '.join(score.assumed)}."] if score.assumed and not score.is_own else []


def _no_protocol(score: ModelScore) -> list[str]:
    if score.steps and not score.metadata.protocol:
        return ["Run without a protocol; these are its values on the same variants."]
    return []


def counted_text(score: ModelScore) -> str:
    """Say which variants the means are over, such as `15 corruptions at severities 1–5`."""
    variants = set(score.counted) - {CLEAN}
    names, levels = by_corruption(variants), sorted({variant.severity for variant in variants})
    if not variants:
        return ""
    if score.recipe.frames:
        return f"{count_of(len(names), 'perturbation')} at difficulty {score.options.difficulty}"
    text = count_of(len(names), "corruption")
    if len(levels) == 1:
        return f"{text} at severity {levels[0]}"
    if len(variants) == len(names):
        return f"{text} at one severity each"
    if len(levels) == levels[-1] - levels[0] + 1:
        text += f" at severities {levels[0]}–{levels[-1]}"
    else:
        text += f" at severities {', '.join(map(str, levels[:-1]))} and {levels[-1]}"
    return text if len(variants) == len(names) * len(levels) else f"{text} ({len(variants)} variants)"


def subject(score: ModelScore) -> str:
    """Say what was measured: the benchmark, its variants and its size."""
    samples = count_of(score.results.samples, "sample") if score.results.samples else ""
    return ", ".join(filter(None, [benchmark_title(score.results), counted_text(score), samples]))


def common_subject(scores: Scores) -> str:
    """Return the `subject` if all models have the same. Otherwise the footnotes give each one's."""
    first, *others = set(map(subject, scores.values()))
    return "" if others else first


def left_out(score: ModelScore) -> list[str]:
    return [f"Means over other variants than those of {score.unlike} are left out."] if score.unlike else []


_SENTENCES_BY_MARK = {NOT_STANDARD: not_standard, ASSUMED: assumptions, NO_PROTOCOL: _no_protocol, WARNING: warnings}


def marks(score: ModelScore) -> str:
    return "".join(mark for mark, sentences_of in _SENTENCES_BY_MARK.items() if sentences_of(score))


def with_marks(name: str, score: ModelScore) -> str:
    return f"{name} {marks(score)}".rstrip()


def footnotes(scores: Scores) -> list[str]:
    """List the notes that must appear wherever the values appear."""
    notes = (
        []
        if common_subject(scores)
        else collect(scores, lambda score: [subject(score) and f"Measured on {subject(score)}."])
    )
    notes += collect(scores, lambda score: [*left_out(score), *table_notes(score.metadata)])
    for mark, sentences_of in _SENTENCES_BY_MARK.items():
        notes += [f"{mark} {sentence}" for sentence in collect(scores, sentences_of)]
    return notes


def other_notes(scores: Scores) -> list[str]:
    """List the notes that are neither footnotes nor part of a comparison with the first model."""

    def remaining(score: ModelScore) -> list[str]:
        elsewhere = [*table_notes(score.metadata), score.against_first.reason if score.against_first else ""]
        return [note for note in score.notes if note not in elsewhere]

    return collect(scores, remaining)

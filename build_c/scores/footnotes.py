"""The marks after a model's name and their footnotes. The terminal, tables, plots and report all use them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.standards import table_notes

WARNING, NOT_STANDARD, ASSUMED, NO_PROTOCOL, BASELINE = "!", "†", "‡", "§", "*"


def count_of(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def collect(scores: Scores, sentences_of: Callable[[ModelScore], Iterable[str]]) -> list[str]:
    """List each sentence once. It follows the names of the models that it holds for, unless it holds for all."""
    models = defaultdict[str, list[str]](list)
    for name, score in scores.items():
        for sentence in filter(None, sentences_of(score)):
            models[sentence].append(name)
    return [text if len(names) == len(scores) else f"{', '.join(names)}: {text}" for text, names in models.items()]


def warnings(score: ModelScore) -> list[str]:
    return [f"Warning: {warning}" for warning in score.warnings]


def not_standard(score: ModelScore) -> list[str]:
    return [f"Not the standard benchmark: {'; '.join(score.reasons)}."] if score.reasons else []


def assumptions(score: ModelScore) -> list[str]:
    return [f"Assumed, not checked: {', '.join(score.assumed)}."] if score.assumed else []


def _no_protocol(score: ModelScore) -> list[str]:
    if score.steps and not score.metadata.protocol:
        return ["Run without a protocol; these are its values on the same variants."]
    return []


def _dataset(score: ModelScore) -> list[str]:
    return [f"Measured on {score.metadata.dataset_title}."] if score.metadata.dataset else []


_SENTENCES_BY_MARK = {NOT_STANDARD: not_standard, ASSUMED: assumptions, NO_PROTOCOL: _no_protocol, WARNING: warnings}


def marks(score: ModelScore) -> str:
    return "".join(mark for mark, sentences_of in _SENTENCES_BY_MARK.items() if sentences_of(score))


def with_marks(name: str, score: ModelScore) -> str:
    return f"{name} {marks(score)}".rstrip()


def footnotes(scores: Scores) -> list[str]:
    """List the notes that must appear wherever the values appear."""
    notes = collect(scores, _dataset)
    notes += collect(scores, lambda score: table_notes(score.metadata))
    for mark, sentences_of in _SENTENCES_BY_MARK.items():
        notes += [f"{mark} {sentence}" for sentence in collect(scores, sentences_of)]
    return notes


def other_notes(scores: Scores) -> list[str]:
    """List the notes that are neither footnotes nor part of a comparison with the first model."""

    def remaining(score: ModelScore) -> list[str]:
        elsewhere = [*table_notes(score.metadata), score.against_first.reason if score.against_first else ""]
        return [note for note in score.notes if note not in elsewhere]

    return collect(scores, remaining)

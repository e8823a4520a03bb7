"""The classes that lose most under corruption, and what they are then taken for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.scores.figures.score import Score
from build_c.scores.metrics.details import Details
from build_c.scores.records.results import variant_of
from build_c.sources.labels.english_names import english_name
from build_c.variants import CLEAN

_MOST_CONFUSIONS = 3


class ClassLoss(NamedTuple):
    """In percent of the class's images. `samples` is how many of them one variant has."""

    name: str
    samples: int
    clean_error: float | None
    error: float
    taken_for: list[tuple[str, float]]


def losing_classes(score: Score, count: int = 10) -> list[ClassLoss]:
    """By how much their error over the counted variants exceeds their clean one; without that, by the error."""
    samples, counted = score.results.per_sample, set(score.counted)
    rows = samples.details.items() if samples else ()
    corrupted = [details for row, details in rows if variant_of(row) in counted]
    clean = [details for row, details in rows if variant_of(row) == CLEAN and CLEAN not in counted]
    if not samples or not corrupted:
        return []
    sizes, errors = corrupted[0].class_sizes, _errors(corrupted)
    clean_errors = _errors(clean) if clean else None
    losses = errors if clean_errors is None else errors - clean_errors

    def name(index: int) -> str:
        names = samples.class_names
        return english_name(names[index]) if 0 <= index < len(names) else f"class {index}"

    def loss_of(index: int) -> ClassLoss:
        answers = np.concatenate([each.taken_for[each.mistaken == index] for each in corrupted])
        classes, times = np.unique(answers, return_counts=True)
        shares = 100 * times / (sizes[index] * len(corrupted))
        taken_for = [(name(classes[i]), float(shares[i])) for i in _largest(shares, _MOST_CONFUSIONS)]
        clean_error = None if clean_errors is None else float(clean_errors[index])
        return ClassLoss(name(index), int(sizes[index]), clean_error, float(errors[index]), taken_for)

    return [loss_of(index) for index in _largest(losses, count) if losses[index] > 0]


def _errors(variants: list[Details]) -> NDArray[np.float64]:
    sizes = variants[0].class_sizes
    mistakes = np.sum([np.bincount(each.mistaken, minlength=len(sizes)) for each in variants], axis=0)
    return np.asarray(100 * mistakes / np.maximum(sizes * len(variants), 1))


def _largest(values: NDArray[np.float64], count: int) -> list[int]:
    return list(np.argsort(-values, kind="stable")[:count].tolist())

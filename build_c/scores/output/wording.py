"""The words and marks that the terminal, the tables, the plots and the report have in common."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

from build_c.scores.figures.estimates import Estimate
from build_c.scores.figures.score import Score
from build_c.scores.figures.standards import dataset_title
from build_c.scores.metrics.details import Calibration

Scores = Mapping[str, Score]  # by the model's name

DOUBTED, NOT_STANDARD, ASSUMED, NO_PROTOCOL, BASELINE = "!", "†", "‡", "§", "*"
NOT_COUNTED = "not counted"
CALIBRATION = {"ece": ("ECE (%)", 2), "nll": ("NLL", 3), "brier": ("Brier", 3)}  # each figure's heading and digits


def value_text(found: Estimate | None, digits: int = 1, *, signed: bool = False) -> str:
    if not found:
        return ""
    return f"{found.value:+z.{digits}f}" if signed else f"{found.value:z.{digits}f}"


def interval_text(found: Estimate | None, digits: int = 1) -> str:
    return " to ".join(f"{end:z.{digits}f}" for end in found.interval) if found and found.interval else ""


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def corruption_heading(score: Score, corruption: str) -> str:
    """As in the benchmark's paper."""
    line = score.corruptions.get(corruption)
    return line.column if line and line.column else corruption


def is_frozen(score: Score) -> bool:
    return not score.results.origin.protocol


def corruption_sections(scores: Iterable[Score]) -> dict[str, list[str]]:
    """The corruptions by family, and then those that no score counts."""
    families, counted_names = dict[str, str](), set[str]()
    for score in scores:
        families |= {name: line.family or "" for name, line in score.corruptions.items()}
        counted_names |= {variant.corruption for variant in score.counted}
    sections: dict[str, list[str]] = {}
    for name in sorted(families, key=lambda name: name not in counted_names):
        sections.setdefault(families[name] if name in counted_names else NOT_COUNTED, []).append(name)
    return sections


def remarks(scores: Scores, sentences_of: Callable[[Score], Iterable[str]]) -> list[str]:
    """Each sentence once, after the names of the models that it holds for, unless those are all."""
    models = defaultdict[str, list[str]](list)
    for name, score in scores.items():
        for sentence in filter(None, sentences_of(score)):
            models[sentence].append(name)
    return [text if len(names) == len(scores) else f"{', '.join(names)}: {text}" for text, names in models.items()]


def doubts(score: Score) -> list[str]:
    return [f"In doubt: {doubt}" for doubt in score.doubts]


def not_standard(score: Score) -> list[str]:
    return [f"Not the standard benchmark: {'; '.join(score.reasons)}."] if score.reasons else []


def assumptions(score: Score) -> list[str]:
    return [f"Assumed, not checked: {', '.join(score.assumed)}."] if score.assumed else []


def _no_protocol(score: Score) -> list[str]:
    if score.steps and is_frozen(score):
        return ["Run without a protocol; these are its figures on the same variants."]
    return []


def _dataset(score: Score) -> list[str]:
    return [f"Measured on {dataset_title(score.results.origin)}."] if score.results.origin.dataset else []


_EXPLAINED = {NOT_STANDARD: not_standard, ASSUMED: assumptions, NO_PROTOCOL: _no_protocol, DOUBTED: doubts}


def marks(score: Score) -> str:
    return "".join(mark for mark, sentences in _EXPLAINED.items() if sentences(score))


def marked(name: str, score: Score) -> str:
    return f"{name} {marks(score)}".rstrip()


def comparison_marks(name: str, model: dict[str, Any], doubted: Container[str]) -> str:
    """Of a model in `compare`."""
    return (BASELINE if model["baseline"] else "") + (DOUBTED if name in doubted else "")


def footnotes(scores: Scores) -> list[str]:
    """What must go wherever the figures go."""
    explained = (f"{mark} {text}" for mark, sentences in _EXPLAINED.items() for text in remarks(scores, sentences))
    return [*remarks(scores, _dataset), *remarks(scores, lambda score: score.caveats), *explained]


def other_notes(scores: Scores) -> list[str]:
    """Those that are neither among the footnotes nor part of a verdict."""

    def notes(score: Score) -> list[str]:
        said = [*score.caveats, score.against_first.why_not if score.against_first else ""]
        return [note for note in score.notes if note not in said]

    return remarks(scores, notes)


def calibration_cells(score: Score) -> dict[str, list[str]]:
    """For the clean images and the corrupted ones, the figures of `CALIBRATION`."""
    cells = {}
    for images, calibration in calibrations(score).items():
        figures = calibration.figures()
        cells[images] = [
            "infinite" if figures[key] is None else f"{figures[key]:.{digits}f}"
            for key, (_, digits) in CALIBRATION.items()
        ]
    return cells


def calibrations(score: Score) -> dict[str, Calibration]:
    if not score.calibration:
        return {}
    found = {"clean": score.calibration.clean, "corrupted": score.calibration.corrupted}
    return {images: calibration for images, calibration in found.items() if calibration}

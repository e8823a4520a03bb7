"""Opening whichever kind of results `score` is given, and the reference that they are scored against."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Literal

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.scores.figures.pairing import pair_with_first
from build_c.scores.figures.score import Score
from build_c.scores.figures.scoring import score
from build_c.scores.figures.standards import without_ratios
from build_c.scores.inputs.figure_table import PREDICTION, by_model, open_results, read_figures
from build_c.scores.inputs.sheets import Sheet
from build_c.scores.metrics.accuracy import DEFAULT_PM_K
from build_c.scores.records.origin import Origin
from build_c.scores.records.results import Results

_NEEDS = {
    "difficulty": "--difficulty needs results on sequences from `eval`, with their predictions folder.",
    "pm_k": "--pm-k needs per-sample predictions on a video set.",
}


@dataclass(frozen=True)
class Reading:
    """What a user says of their files. `predictions` decides between class names and indices."""

    dataset: Dataset | None = None
    recipe: str | None = None
    reference: Path | None = None
    predictions: Literal["names", "indices"] | None = None
    difficulty: int = 1
    pm_k: int = DEFAULT_PM_K

    @property
    def options(self) -> dict[str, int]:
        """The metrics' options that the user has set."""
        return {name: getattr(self, name) for name in _NEEDS if getattr(self, name) != getattr(Reading, name)}


def score_file(path: Path) -> Score:
    """The score of a file from `eval`. Its `as_json` is what `score --json` prints."""
    (scored,) = score_files([path], Reading()).values()
    return scored


def score_files(paths: Sequence[Path], reading: Reading) -> dict[str, Score]:
    """By the model's name, with the file's added where two have the same. Each is paired with the first."""
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise UsageError(f"{twice[0].name} is given twice.")
    found = [(path, results) for path in paths for results in _load(path, reading)]
    uses = Counter(results.origin.model for _, results in found)
    scores = {}
    for path, results in found:
        name = results.origin.model
        scores[f"{name} ({path})" if uses[name] > 1 else name] = score(results, _reference(results, reading))
    pair_with_first(scores)
    return scores


def _load(path: Path, reading: Reading, like: Origin | None = None) -> list[Results]:
    """Parquet is slow to import, so what needs it is imported where it is used."""
    sheet, dataset = open_results(path), reading.dataset
    if sheet.column("key") is not None and sheet.column(*PREDICTION) is not None:
        if not dataset:
            raise UsageError(f"{path} holds per-sample predictions; give --dataset DIR for their labels.")
        from build_c.scores.inputs.submitted import read_predictions

        found = [read_predictions(sheet, dataset, reading.pm_k, reading.predictions)]
    else:
        given = Origin.of(dataset, model="") if dataset and not like else None
        found = [_figures(part, reading, given, like) for part in by_model(sheet)]
    for results in found:
        for name, value in reading.options.items():
            if getattr(results, name) != value or not results.of(results.metric.options.get(name, "")):
                raise UsageError(_NEEDS[name])
        results.origin = replace(results.origin, model=results.origin.model or path.stem)
    return found


def _figures(sheet: Sheet, reading: Reading, given: Origin | None, like: Origin | None) -> Results:
    results = read_figures(sheet, given, reading.recipe, like)
    if results.assumed or not results.metric.per_sample or results.origin.is_unfinished:
        return results
    from build_c.scores.records.per_sample import with_predictions

    options = {name: value for name, value in reading.options.items() if name in results.metric.options}
    return with_predictions(results, sheet.path, options)


def _reference(results: Results, reading: Reading) -> Results | None:
    """The one that the user gives, or else the suite's, whose errors hold for its own recipe alone."""
    origin, suite = results.origin, results.origin.known_suite
    if reading.reference:
        reference, *others = _load(reading.reference, replace(reading, pm_k=DEFAULT_PM_K), origin)
        if others:
            raise UsageError(f"{reading.reference} holds several models; --reference takes one.")
        return reference
    if not (suite and suite.reference and suite.recipe) or origin.recipe != suite.recipe.name or origin.altered:
        return None
    # As the benchmark's authors published them.
    errors = files(__package__) / f"{suite.reference.lower()}-errors.csv"
    if not errors.is_file() or without_ratios(results):
        return None
    with as_file(errors) as path:
        published = read_figures(open_results(path), like=origin)
    return replace(published, origin=replace(published.origin, model=suite.reference), assumed=())

"""Opening whichever kind of results `score` is given, and the reference that they are scored against."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Literal

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.scores.figures.scoring import Score, score
from build_c.scores.inputs.sheets import Sheet
from build_c.scores.records.origin import Origin
from build_c.scores.records.results import DEFAULT_PM_K, PREDICTION, Results, by_model, open_results, read_figures


@dataclass(frozen=True)
class Reading:
    """What a user says of their files. `predictions` decides between class names and indices."""

    dataset: Dataset | None = None
    recipe: str | None = None
    reference: Path | None = None
    predictions: Literal["names", "indices"] | None = None
    difficulty: int = 1
    pm_k: int = DEFAULT_PM_K


def score_file(path: Path) -> Score:
    """The score of a file from `eval`. Its `as_json` is what `score --json` prints."""
    (scored,) = score_files([path], Reading()).values()
    return scored


def score_files(paths: Sequence[Path], reading: Reading) -> dict[str, Score]:
    """By the model's name, with the file's added where two have the same."""
    if twice := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise UsageError(f"{twice[0].name} is given twice.")
    found = [(path, results) for path in paths for results in _load(path, reading)]
    uses = Counter(results.origin.model for _, results in found)
    scores = {}
    for path, results in found:
        name = results.origin.model
        scores[f"{name} ({path})" if uses[name] > 1 else name] = score(results, _reference(results, reading))
    return scores


def _load(path: Path, reading: Reading, like: Origin | None = None) -> list[Results]:
    """Only per-sample data needs pyarrow, which is slow to import."""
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
        if reading.difficulty != 1 and (results.difficulty != reading.difficulty or not results.recipe.frames):
            raise UsageError("--difficulty needs results on sequences from `eval`, with their predictions folder.")
        if reading.pm_k != DEFAULT_PM_K and (results.pm_k != reading.pm_k or not results.of("pm_k_accuracy")):
            raise UsageError("--pm-k needs per-sample predictions on a video set.")
        results.origin = replace(results.origin, model=results.origin.model or path.stem)
    return found


def _figures(sheet: Sheet, reading: Reading, given: Origin | None, like: Origin | None) -> Results:
    results = read_figures(sheet, given, reading.recipe, like)
    if not results.assumed and results.metric.per_sample and not results.origin.is_unfinished:
        from build_c.scores.records.predictions import add_predictions

        add_predictions(results, sheet.path, difficulty=reading.difficulty, pm_k=reading.pm_k)
    return results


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
    if not errors.is_file() or not results.metric.shown.ratio:
        return None
    with as_file(errors) as path:
        published = read_figures(open_results(path), like=origin)
    return replace(published, origin=replace(published.origin, model=suite.reference), assumed=())

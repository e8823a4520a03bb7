"""Opening whichever kind of results `score` is given."""

from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.scores.results import DEFAULT_PM_K, PREDICTION, Origin, Results, open_results, read_figures
from build_c.scores.scoring import Score, score


def score_file(path: Path) -> Score:
    """`as_json` of this is what `score --json` prints."""
    results = load_results(path)
    return score(results, load_reference(None, results))


def load_results(
    path: Path,
    dataset: Dataset | None = None,
    *,
    recipe: str | None = None,
    difficulty: int = 1,
    pm_k: int = DEFAULT_PM_K,
) -> Results:
    """Only per-sample data needs pyarrow, which is slow to import."""
    sheet = open_results(path)
    if sheet.column("key") is not None and sheet.column(*PREDICTION) is not None:
        if not dataset:
            raise UsageError(f"{path} holds per-sample predictions; give --dataset DIR for their labels.")
        from build_c.scores.submitted import read_predictions

        results = read_predictions(sheet, dataset, pm_k)
    else:
        results = read_figures(sheet, Origin.of(dataset, model="") if dataset else None, recipe)
        if sheet.column("results_version") is not None:
            from build_c.scores.predictions import add_predictions

            add_predictions(results, path, difficulty=difficulty, pm_k=pm_k)
    if difficulty != 1 and (results.difficulty != difficulty or not results.of("flip_probability")):
        raise UsageError("--difficulty needs ImageNet-P results from `eval`, with their predictions folder.")
    if pm_k != DEFAULT_PM_K and (results.pm_k != pm_k or not results.of("pm_k_accuracy")):
        raise UsageError("--pm-k needs per-sample predictions on a video set.")
    results.origin = replace(results.origin, model=results.origin.model or path.stem)
    return results


def load_reference(path: Path | None, results: Results, dataset: Dataset | None = None) -> Results | None:
    """The reference in `path`, or else AlexNet where it is the standard one."""
    origin = results.origin
    if path:
        same_dataset = dataset if dataset and open_results(path).column("key") is not None else None
        return load_results(path, same_dataset, recipe=origin.recipe, difficulty=results.difficulty)
    if (origin.suite, origin.recipe) != ("imagenet", "imagenet"):
        return None
    # The errors that Hendrycks and Dietterich published with ImageNet-C (ICLR 2019).
    with as_file(files(__package__) / "alexnet-errors.csv") as published:
        alexnet = read_figures(open_results(published), recipe="imagenet")
    return replace(alexnet, origin=replace(alexnet.origin, model="AlexNet"))

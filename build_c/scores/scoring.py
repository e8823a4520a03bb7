"""The `score` command: read the files, score each model, and write the table, plot and report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.options import Options
from build_c.scores import output_files
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import MetricOptions, metrics_of
from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.pairing import pair_with_first
from build_c.scores.paper_tables import comparable, score_table
from build_c.scores.per_sample import PerSample, is_prediction_table, read_prediction_table, read_stored_predictions
from build_c.scores.results import Results
from build_c.scores.results_reader import open_results, read_values, split_by_model
from build_c.scores.standards import why_no_reference

_OPTION_NEEDS = {
    "difficulty": "--difficulty needs results on sequences from `eval`, with their predictions folder.",
    "pm_k": "--pm-k needs per-sample predictions on a video set.",
}


def score_files(paths: Sequence[Path], options: Options) -> Scores:
    """Score every model in these files, and write the files that the options of `build_c.score` ask for."""
    _check_options(paths, options)
    dataset = open_dataset(options["dataset"]) if "dataset" in options else None
    metric_options = MetricOptions(**{name: options[name] for name in MetricOptions._fields if name in options})
    models = [(path, *model) for path in paths for model in _read(path, options, dataset, metric_options)]

    scores: Scores = {}
    uses = Counter(results.metadata.model for _, results, _ in models)
    for path, results, per_sample in models:
        name = results.metadata.model
        reference = _reference(results, options, dataset, metric_options)
        scores[f"{name} ({path})" if uses[name] > 1 else name] = ModelScore(
            results, per_sample, metric_options, reference
        )
    pair_with_first(scores)
    if options.keys() & {"table", "plot", "report"}:
        _write_files(scores, options)
    return scores


def _check_options(paths: Sequence[Path], options: Options) -> None:
    if not paths:
        raise UsageError("Give at least one results file.")
    if repeated := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise UsageError(f"{repeated[0].name} is given twice.")
    if options.get("difficulty", 1) > 3:
        raise UsageError(f"--difficulty is 1, 2 or 3; got {options['difficulty']}.")
    if options.get("predictions", "names") not in ("names", "indices"):
        raise UsageError(f"--predictions is names or indices; got {options['predictions']!r}.")
    output_files.check_paths(options, [*paths, options.get("reference")])


def _read(
    path: Path,
    options: Options,
    dataset: Dataset | None,
    metric_options: MetricOptions,
    like: RunMetadata | None = None,
) -> list[tuple[Results, PerSample | None]]:
    """Read each model in a file. A reference is read `like` the results that it is for."""
    sheet, models = open_results(path), list[tuple[Results, PerSample | None]]()
    if not is_prediction_table(sheet):
        given = RunMetadata.from_dataset(dataset) if dataset and not like else None
        for part in split_by_model(sheet):
            results = read_values(part, given, options.get("recipe"), like)
            has_predictions = not (results.assumed or results.metadata.is_unfinished)
            models.append(
                (results, read_stored_predictions(results, path, metric_options) if has_predictions else None)
            )
    elif dataset:
        models.append(read_prediction_table(sheet, dataset, metric_options, options.get("predictions")))
    else:
        raise UsageError(f"{path} holds per-sample predictions; give --dataset for their labels.")

    for results, per_sample in models:
        results.metadata = replace(results.metadata, model=results.metadata.model or path.stem)
        used = {metric.option for metric in metrics_of(results.main_metric.task) if results.by_variant(metric.name)}
        for name, message in _OPTION_NEEDS.items():
            if getattr(metric_options, name) != getattr(MetricOptions(), name) and not (per_sample and name in used):
                raise UsageError(message)
    return models


def _reference(
    results: Results, options: Options, dataset: Dataset | None, metric_options: MetricOptions
) -> Results | None:
    """Read the reference that the user gave, or else the suite's. The suite's holds only for its own recipe."""
    metadata, suite = results.metadata, results.metadata.known_suite
    if path := options.get("reference"):
        (reference, per_sample), *others = _read(
            path, options, dataset, MetricOptions(difficulty=metric_options.difficulty), metadata
        )
        if others:
            raise UsageError(f"{path} holds several models; --reference takes one.")
        for key, by_metric in per_sample.values.items() if per_sample else ():
            reference.values[key] |= {name: float(values.mean()) for name, values in by_metric.items()}
        return reference
    if not (suite and suite.reference and suite.recipe) or metadata.recipe != suite.recipe.name or metadata.altered:
        return None
    published = Path(__file__).with_name(f"{suite.reference.lower()}-errors.csv")
    if not published.is_file() or why_no_reference(results):
        return None
    reference = read_values(open_results(published), like=metadata)
    return replace(reference, metadata=replace(reference.metadata, model=suite.reference), assumed=())


def _write_files(scores: Scores, options: Options) -> None:
    shown = comparable(scores)
    if shown is None:
        raise UsageError("These results are of different kinds, so they make no one table; `compare` joins datasets.")
    raw, intervals = "raw" in options, "intervals" in options
    if path := options.get("plot"):
        from build_c.scores.charts import score_plot  # matplotlib is slow to import

        output_files.write(path, score_plot(shown, path.suffix.lower()))
    if path := options.get("table"):
        every_step = path.suffix.lower() == ".csv"
        output_files.write_table(path, score_table(shown, raw=raw, intervals=intervals, every_step=every_step))
    if path := options.get("report"):
        from build_c.scores.report import report_page

        output_files.write(path, report_page(shown, raw=raw, intervals=intervals).encode(errors="replace"))

"""The `score` command: read the files, score each model, and write the table, plot and report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from build_c.errors import UsageError
from build_c.manifests.dataset import open_dataset
from build_c.markup import one_line
from build_c.options import Options
from build_c.scores import output_files
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import MetricOptions, metrics_of
from build_c.scores.model_score import ModelScore, Scores
from build_c.scores.own_metric import own_metric
from build_c.scores.pairing import pair_with_first
from build_c.scores.paper_tables import comparable, score_table
from build_c.scores.per_sample import (
    PerSample,
    check_against_predictions,
    is_prediction_table,
    read_prediction_table,
    read_stored_predictions,
)
from build_c.scores.results import Results
from build_c.scores.results_reader import Context, open_results, read_values, split_by_model
from build_c.scores.standards import why_no_reference
from build_c.scores.stream_tables import stream_table
from build_c.scores.streams import StreamScores, holds_stream, score_streams
from build_c.variants import CLEAN, by_corruption

Model = tuple[Results, PerSample | None]

_DIRECTIONS = {"lower_is_better", "higher_is_better"}
_SUSPICIOUS_GAIN = 0.1  # more than a model at chance gains by luck
_OPTION_NEEDS = {
    "difficulty": "--difficulty needs results on sequences from `eval`, with their predictions folder.",
    "pm_k": "--pm-k needs per-sample predictions on a video set.",
}


def score_files(paths: Sequence[Path], options: Options) -> Scores | StreamScores:
    """Score every model in these files, and write the files that the options of `build_c.score` ask for."""
    _check_options(paths, options)
    if holds_stream(paths[0]):
        streams = score_streams(paths, options)
        _write_stream_files(streams, options)
        return streams
    reader = _Reader(paths[0], options)
    models = [(path, *model) for path in paths for model in reader.models(path)]
    _check_direction([results for _, results, _ in models], options)

    uses = Counter(results.metadata.model for _, results, _ in models)
    names = [each.metadata.model + (f" ({path})" if uses[each.metadata.model] > 1 else "") for path, each, _ in models]
    scores: Scores = {}
    for name, (_, results, per_sample) in zip(output_files.renamed(names, options), models, strict=True):
        if name not in names:
            results.metadata = replace(results.metadata, model=name)
        scores[name] = ModelScore(results, per_sample, reader.metric_options, reader.reference_for(results))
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
    if len(options.keys() & _DIRECTIONS) > (1 if "metric" in options else 0):
        raise UsageError("Give at most one of --lower-is-better and --higher-is-better, and only with --metric.")
    output_files.check_paths(options, [*paths, options.get("reference")])


class _Reader:
    """Reads the files of one call. What the options and a recorded reference say holds for all of them."""

    def __init__(self, first: Path, options: Options) -> None:
        given = {name: options[name] for name in MetricOptions._fields if name in options}
        self.metric_options = MetricOptions(**given)
        self._options = options
        self._reference: Path | None = options.get("reference")
        self._dataset = open_dataset(options["dataset"]) if "dataset" in options else None
        self._context = Context(recipe=options.get("recipe"), is_benchmark=bool(self._reference))
        if "metric" in options:
            metric = own_metric(open_results(first), options["metric"], "lower_is_better" not in options)
            self._context = self._context._replace(metric=metric)
        self._recorded_reference = None
        if self._reference and open_results(self._reference).column("results_version") is not None:
            self._recorded_reference = self._read_reference(self._context)

    def models(self, path: Path) -> list[Model]:
        context = self._context._replace(
            dataset=RunMetadata.from_dataset(self._dataset) if self._dataset else None,
            like=self._recorded_reference.metadata if self._recorded_reference else None,
        )
        return self._read(path, context, self.metric_options)

    def reference_for(self, results: Results) -> Results | None:
        """Read the reference that the user gave, or else the suite's. The suite's holds only for its own recipe."""
        metadata, suite = results.metadata, results.metadata.known_suite
        context = self._context._replace(like=metadata)
        if self._reference:
            return self._recorded_reference or self._read_reference(context)
        if not (suite and suite.reference and suite.recipe) or metadata.recipe != suite.recipe.name:
            return None
        if metadata.altered or context.metric or why_no_reference(results):
            return None
        published = Path(__file__).with_name(f"{suite.reference.lower()}-errors.csv")
        reference = read_values(open_results(published), context)
        return replace(reference, metadata=replace(reference.metadata, model=suite.reference), assumed=())

    def _read_reference(self, context: Context) -> Results:
        options = MetricOptions(difficulty=self.metric_options.difficulty)
        (reference, per_sample), *others = self._read(self._options["reference"], context, options)
        if others:
            raise UsageError(f"{self._reference} holds several models; --reference takes one.")
        for key, by_metric in per_sample.values.items() if per_sample else ():
            reference.values[key] |= {name: float(values.mean()) for name, values in by_metric.items()}
        return reference

    def _read(self, path: Path, context: Context, options: MetricOptions) -> list[Model]:
        sheet, models = open_results(path), list[Model]()
        if context.metric or not is_prediction_table(sheet):
            for part in split_by_model(sheet):
                results = read_values(part, context)
                if not results.assumed:
                    check_against_predictions(results, path)
                has_predictions = not (results.assumed or results.metadata.is_unfinished)
                models.append((results, read_stored_predictions(results, path, options) if has_predictions else None))
        elif self._dataset:
            models.append(read_prediction_table(sheet, self._dataset, options, self._options.get("predictions")))
        else:
            raise UsageError(f"{path} holds per-sample predictions; give --dataset for their labels.")

        for results, per_sample in models:
            results.metadata = replace(results.metadata, model=one_line(results.metadata.model or path.stem))
            used = {each.option for each in metrics_of(results.main_metric.task) if results.by_variant(each.name)}
            for name, message in _OPTION_NEEDS.items():
                if getattr(options, name) != getattr(MetricOptions(), name) and not (per_sample and name in used):
                    raise UsageError(message)
        return models


def _check_direction(models: list[Results], options: Options) -> None:
    """Stop if the values in a user's table get better under corruption, as errors do if they are read as accuracies."""
    if "metric" in options:
        if not options.keys() & _DIRECTIONS and all(_gain(results) > 0 for results in models):
            raise UsageError(
                f"{options['metric']} rises under corruption; give --lower-is-better or --higher-is-better."
            )
        return
    for results in models:
        if results.assumed and results.main_metric.higher_is_better and _gain(results) > _SUSPICIOUS_GAIN:
            raise UsageError(
                f"{results.metadata.model} does much better under corruption. Does its heading mix up errors and "
                "accuracies? If not, give --metric, with --lower-is-better or --higher-is-better."
            )


def _gain(results: Results) -> float:
    """Return the metric's mean rise from the clean images, or else the lowest severity, to the highest severity."""
    values = results.by_variant(results.main_metric.name)
    groups = by_corruption(variant for variant in results.corrupted if variant in values).values()
    return fmean([values[max(each)] - values.get(CLEAN, values[min(each)]) for each in groups] or [0])


def _write_files(scores: Scores, options: Options) -> None:
    shown = comparable(scores)
    if shown is None:
        raise UsageError("These results are of different kinds, so they make no one table; `compare` joins datasets.")
    if path := options.get("plot"):
        from build_c.scores.plots import score_plot  # matplotlib is slow to import

        output_files.write(path, score_plot(shown, path.suffix.lower()))
    if path := options.get("table"):
        every_step = path.suffix.lower() == ".csv"
        table = score_table(shown, raw="raw" in options, intervals="intervals" in options, every_step=every_step)
        output_files.write_table(path, table.captioned(options))
    if path := options.get("report"):
        from build_c.scores.report import report_page

        output_files.write(path, report_page(shown, options).encode(errors="replace"))


def _write_stream_files(scores: StreamScores, options: Options) -> None:
    if path := options.get("plot"):
        from build_c.scores.plots import stream_plot

        output_files.write(path, stream_plot(scores, path.suffix.lower()))
    if path := options.get("table"):
        table = stream_table(scores, every_stream=path.suffix.lower() == ".csv")
        output_files.write_table(path, table.captioned(options))
    if path := options.get("report"):
        from build_c.scores.report import stream_report_page

        output_files.write(path, stream_report_page(scores, options).encode(errors="replace"))

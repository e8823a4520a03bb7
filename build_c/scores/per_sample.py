"""Per-sample values, from the predictions folder or from a user's table of predictions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.recipes.selection import sort_variants
from build_c.scores.diagnostics import Calibration, Mistakes
from build_c.scores.metadata import PART, RunMetadata
from build_c.scores.metrics import Metric, MetricOptions, Predictions, Values, metrics_of
from build_c.scores.predictions import PredictionStore, UnusablePredictions
from build_c.scores.results import Results, RowKey, Step, variant_of
from build_c.scores.results_reader import CORRUPTION, PREDICTION, SEVERITY, read_variant
from build_c.scores.sheets import Sheet, parse_number
from build_c.scores.tasks import BATCH, CLASSIFICATION, class_target, classification_rows
from build_c.sources.names import NameIndex
from build_c.variants import Variant

_ROUNDING = 5.1e-5  # a spreadsheet saves what it shows, such as 76.13%
_NO_PREDICTION = -1


@dataclass
class PerSample:
    """What a score needs from a model's predictions. Every variant has the same `keys`, in the same order."""

    keys: pa.ChunkedArray
    class_names: Sequence[str] = ()
    values: dict[RowKey, dict[str, Values]] = field(default_factory=dict)
    calibration: dict[RowKey, Calibration | None] = field(default_factory=dict)
    mistakes: dict[RowKey, Mistakes] = field(default_factory=dict)
    batches: dict[RowKey, NDArray[np.int32]] = field(default_factory=dict)  # the batch that showed each sample
    pixels: dict[Variant, str] = field(default_factory=dict)  # a digest of each variant's images

    def add_diagnostics(self, key: RowKey, rows: Predictions) -> None:
        if (rows.labels >= 0).any():
            self.calibration[key], self.mistakes[key] = Calibration.of(rows), Mistakes.of(rows)


def _compute(metrics: Sequence[Metric], rows: Predictions) -> dict[str, Values]:
    return {metric.name: values for metric in metrics if (values := metric.values(rows)) is not None}


def check_against_predictions(results: Results, path: Path) -> None:
    """Stop if the results file `path` has other values than `eval` stored with its predictions. Count its lost rows."""
    store = PredictionStore.beside(path)
    for key, means in results.values.items():
        with suppress(UnusablePredictions):
            fingerprint, summary = store.header(key)
            if store.belongs_to(fingerprint.digest, results.metadata.digest):
                _check_values(path, key, means, summary.values)
    if not results.metadata.is_unfinished:
        results.lost_rows = len(set(store.folder.glob("[!.]*.parquet")) - set(map(store.path, results.values)))
    if results.lost_rows and (invented := [key for key in results.values if not store.path(key).exists()]):
        raise UsageError(
            f"{path} has a row for {invented[0]}, but its predictions are of other variants. If it was edited, restore "
            "it. Or move it away from its predictions, to score it without them."
        )


def _check_values(path: Path, key: RowKey, written: Mapping[str, float], true: Mapping[str, float]) -> None:
    for name in written.keys() & true.keys():
        if abs(written[name] - true[name]) > _ROUNDING:
            raise UsageError(
                f"{path} gives {key} the {name} {written[name]:.4g}, but its predictions give {true[name]:.4g}. "
                "If it was edited or rounded, restore it, or run the same eval again."
            )


def read_stored_predictions(results: Results, path: Path, options: MetricOptions) -> PerSample | None:
    """Read the predictions beside the results file `path`. If they are missing or damaged, add a note instead."""
    stored = {name for values in results.values.values() for name in values}
    metrics = [each for each in metrics_of(results.main_metric.task) if each.per_sample or each.name not in stored]
    if not metrics:
        return None
    try:
        return _read_store(results, path, metrics, options)
    except UnusablePredictions:
        folder = PredictionStore.beside(path).folder
        problem = "is damaged, or belongs to another run" if folder.exists() else "is missing"
        results.notes.append(f"There are no intervals, because {folder.name} {problem}.")
        return None


def _read_store(results: Results, path: Path, metrics: list[Metric], options: MetricOptions) -> PerSample:
    main, metadata, store = results.main_metric, results.metadata, PredictionStore.beside(path)
    first = store.open(next(iter(results.values)), main.task)
    found = PerSample(first.column("key"), store.class_names(metadata.digest))
    for key, means in results.values.items():
        file, variant = store.open(key, main.task), variant_of(key)
        fingerprint = file.fingerprint
        if not store.belongs_to(fingerprint.digest, metadata.digest) or not 0 < len(file) == len(found.keys):
            raise UnusablePredictions
        if (fingerprint.classes, fingerprint.per_class) != (first.fingerprint.classes, first.fingerprint.per_class):
            raise UnusablePredictions

        rows = Predictions(file.column, variant, metadata)
        values = _compute(metrics, rows)
        if not file.summary.values:  # release 0.1 stored none
            _check_values(path, key, means, {name: each.mean() for name, each in values.items()})
        found.values[key] = values if options == rows.options else _compute(metrics, replace(rows, options=options))

        if main.task == CLASSIFICATION and not main.for_sequences:
            found.add_diagnostics(key, rows)
        if isinstance(key, Step):
            found.batches[key] = rows[BATCH.name]
        if file.summary.pixels:
            found.pixels[variant] = file.summary.pixels
    results.metadata = replace(metadata, outputs=file.summary.outputs or metadata.outputs)
    return found


def is_prediction_table(sheet: Sheet) -> bool:
    return sheet.column("key") is not None and sheet.column(*PREDICTION) is not None


def read_prediction_table(
    sheet: Sheet, dataset: Dataset, options: MetricOptions, read_as: str | None
) -> tuple[Results, PerSample]:
    """Check a user's rows of corruption, severity, key and prediction against a dataset's labels."""
    manifest, metadata = dataset.manifest, RunMetadata.from_dataset(dataset)
    if manifest.settings.has_sequences:
        raise UsageError("A set of sequences needs each frame's top 5; run `build-c eval --model module:function`.")
    if not manifest.classes:
        raise UsageError(f"{dataset.root} has no class labels to score predictions against.")
    dataset.require_shards()
    packed = not metadata.kind.has_corruptions
    targets = {sample.key: class_target(sample, packed) for sample in dataset.samples(dataset.variants[0])}
    all_keys = list(targets)
    predicted = _read_rows(sheet, dataset, all_keys, _ClassReader(manifest.classes, manifest.class_subset, read_as))
    if not predicted:
        raise UsageError(f"{sheet.path} has a header but no predictions.")

    used = np.any([classes != _NO_PREDICTION for classes in predicted.values()], axis=0)
    keys = [all_keys[index] for index in np.flatnonzero(used)]
    results = Results(metadata if used.all() else replace(metadata, source=PART), samples=len(keys))
    found = PerSample(pa.chunked_array([keys], pa.string()), manifest.classes)
    for variant in sort_variants(metadata.recipe_for(predicted), predicted):
        classes = predicted[variant][used]
        if len(missing := np.flatnonzero(classes == _NO_PREDICTION)):
            raise UsageError(
                f"{sheet.path} has no prediction for {keys[missing[0]]} in {variant} ({len(missing):,} are "
                "missing there); every variant needs the same samples."
            )
        table = classification_rows(variant, keys, [targets[key] for key in keys], classes[:, None, None])
        rows = Predictions(table.column, variant, metadata, options)
        found.values[variant] = _compute(metrics_of(CLASSIFICATION), rows)
        found.add_diagnostics(variant, rows)
        results.values[variant] = {name: float(values.mean()) for name, values in found.values[variant].items()}
    return results, found


def _read_rows(
    sheet: Sheet, dataset: Dataset, keys: list[str], reader: "_ClassReader"
) -> dict[Variant, NDArray[np.int32]]:
    """Return each variant's predicted classes, in the order of `keys`. Rows that name no variant are clean."""
    columns = [sheet.column(*headings) for headings in (CORRUPTION, SEVERITY, ["key"], PREDICTION)]
    if columns[0] is None and len(dataset.manifest.variants) > 1:
        raise UsageError(f"{sheet.path} needs corruption and severity columns to say what was predicted on.")
    recipe, names = RunMetadata.from_dataset(dataset).recipe_for(dataset.variants), NameIndex.of_keys(keys)

    # There may be millions of rows, so each different cell is interpreted only once.
    variants: dict[tuple[str, str], Variant] = {}
    positions, classes = {key: position for position, key in enumerate(keys)}, dict[str, int]()
    predicted = defaultdict[Variant, NDArray[np.int32]](lambda: np.full(len(keys), _NO_PREDICTION, np.int32))
    for row in sheet.rows:
        corruption, severity, key, prediction = ["" if column is None else row.cells[column] for column in columns]
        if (corruption, severity) not in variants:
            variant = read_variant(sheet, row, "clean" if columns[0] is None else corruption, severity, recipe)
            if variant not in dataset.shards_by_variant:
                raise sheet.error(row, f"{dataset.root} has no {variant}.")
            variants[corruption, severity] = variant
        if prediction not in classes:
            try:
                classes[prediction] = reader.index(prediction)
            except UsageError as error:
                raise sheet.error(row, error.message) from None
        if key not in positions:
            matches = names.find(key) or names.find(key.removeprefix("'"))  # a spreadsheet's mark for text
            if len(matches) != 1:
                raise sheet.error(row, f"{key!r} is not one sample of {dataset.root}, such as {keys[0]}.")
            positions[key] = matches[0]
        variant = variants[corruption, severity]
        if predicted[variant][positions[key]] != _NO_PREDICTION:
            raise sheet.error(row, f"{key} in {variant} is a duplicate; keep one row.")
        predicted[variant][positions[key]] = classes[prediction]
    return predicted


class _ClassReader:
    """Reads a prediction as a class name or an index. Unless `read_as` decides, the two must not disagree."""

    def __init__(self, classes: Sequence[str], subset: Sequence[int] | None, read_as: str | None) -> None:
        self._classes, self._subset, self._read_as = classes, set(subset or ()), read_as
        self._exact = {name: index for index, name in enumerate(classes)}
        self._simplified = defaultdict[str | float, list[int]](list)
        for index, name in enumerate(classes):
            self._simplified[_simplify_class(name)].append(index)
        self._only_as: dict[str, str] = {}  # for "name" and "index": the first number that has only that reading

    def index(self, cell: str) -> int:
        advice = "give --predictions=names or --predictions=indices."
        as_name = None if self._read_as == "indices" else self._as_name(cell)
        as_index = None if self._read_as == "names" else self._as_index(cell)
        if as_name is not None and as_index is not None and as_name != as_index:
            other = self._classes[as_index]
            raise UsageError(f"the prediction {cell} names one class, and is the index of {other!r}; {advice}")
        index = as_index if as_name is None else as_name
        if index is None:
            wanted = {"names": "a class name", "indices": f"an index below {len(self._classes)}"}
            either = " or ".join(wanted.values())
            raise UsageError(f"the prediction {cell!r} is not {wanted.get(self._read_as or '', either)}.")
        if as_name != as_index and isinstance(_simplify_class(cell), float):
            self._only_as.setdefault("name" if as_index is None else "index", cell)
            if len(self._only_as) > 1:
                name, number = self._only_as["name"], self._only_as["index"]
                raise UsageError(f"the prediction {name} can only be a name, and {number} only an index; {advice}")
        if self._subset and index not in self._subset:
            raise UsageError(f"class {cell} is not among the {len(self._subset)} of this set's class subset.")
        return index

    def _as_name(self, cell: str) -> int | None:
        matches = [self._exact[cell]] if cell in self._exact else self._simplified.get(_simplify_class(cell), [])
        if len(matches) > 1:
            first, second = (self._classes[index] for index in matches[:2])
            raise UsageError(f"the prediction {cell!r} could be the class {first!r} or {second!r}; write it in full.")
        return matches[0] if matches else None

    def _as_index(self, cell: str) -> int | None:
        number = _simplify_class(cell)
        if isinstance(number, float) and number.is_integer() and number < len(self._classes):
            return int(number)
        return None


def _simplify_class(name: str) -> str | float:
    """Drop a name's case, or read it as a number: a spreadsheet saves `007` as `7` or `7.0`."""
    number = None if name.endswith("%") else parse_number(name)
    return normalize("NFKC", name).strip().removeprefix("'").casefold() if number is None else number

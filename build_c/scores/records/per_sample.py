"""From the predictions beside a results file, in one pass: a value per sample in place of each mean."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from build_c.scores.metrics import Metric
from build_c.scores.metrics.metric import Measures
from build_c.scores.records.predictions import BATCH, PredictionStore
from build_c.scores.records.results import Results, Row, Samples, Step, variant_of

_ROUNDING = 5.1e-5  # a spreadsheet saves what it shows, such as 76.13%


def add_predictions(results: Results, metric: Metric, row: Row, table: pa.Table) -> Samples:
    """Enter a row's predictions, of which only what a score needs is kept."""
    options = {name: getattr(results, name) for name in metric.options}
    results.put(row, metric.measure(variant_of(row), table, results.origin, **options))
    samples = results.per_sample = results.per_sample or Samples(table["key"])
    if metric.details and (details := metric.details(table)):
        samples.details[row] = details
    if isinstance(row, Step):
        samples.batches[row] = np.array(table[BATCH.name])
    return samples


def with_predictions(results: Results, path: Path, options: dict[str, Any]) -> Results:
    """The results as they were, with a note, unless the predictions still give the means that `eval` wrote to `path`.

    `options` are those of `Metric.options` that the user has set.
    """
    store = PredictionStore.beside(path)
    if found := _from_store(results, store, options):
        return found
    problem = "does not give the file's figures" if store.folder.exists() else "is missing"
    return replace(results, notes=[*results.notes, f"There are no intervals, because {store.folder.name} {problem}."])


def _from_store(results: Results, store: PredictionStore, options: dict[str, Any]) -> Results | None:
    metric, origin = results.metric, results.origin
    found = replace(results, measures={}, steps={}, **options)
    schema = pa.schema(column for column in metric.schema if column.name not in metric.unscored)
    for row, means in results.rows.items():
        if not (stored := store.read(row, schema)):
            return None
        table, stamp = stored
        if stamp.shards_left or not len(table) or not store.belongs_to(stamp.digest, origin.digest):
            return None
        samples = add_predictions(found, metric, row, table)
        as_written = metric.measure(variant_of(row), table, origin) if options else found.at(row)
        if not samples.keys.equals(table["key"]) or not _give(as_written, means):
            return None
        if stamp.pixels:
            samples.pixels[variant_of(row)] = stamp.pixels
        if stamp.outputs:
            found.origin = replace(origin, outputs=stamp.outputs)
    samples.class_names = store.class_names(origin.digest)
    return found


def _give(values: Measures, means: Measures) -> bool:
    return all(name in values and abs(values[name].mean() - means[name][0]) <= _ROUNDING for name in means)

"""From the predictions beside a results file, in one pass: a value per sample in place of each mean."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from build_c.scores.records.predictions import BATCH, PredictionStore
from build_c.scores.records.results import Results, Samples, Step, variant_of
from build_c.variants import CLEAN

_ROUNDING = 5.1e-5  # a spreadsheet saves what it shows, such as 76.13%


def with_predictions(results: Results, path: Path, options: dict[str, Any]) -> Results:
    """The results as they were, with a note, unless the predictions still give the means that `eval` wrote to `path`.

    `options` are those of `Metric.options` that the user has set.
    """
    store = PredictionStore.beside(path)
    if found := _measured(results, store, options):
        return found
    problem = "does not give the file's figures" if store.folder.exists() else "is missing"
    return replace(results, notes=[*results.notes, f"There are no intervals, because {store.folder.name} {problem}."])


def _measured(results: Results, store: PredictionStore, options: dict[str, Any]) -> Results | None:
    metric, origin, corrupted = results.metric, results.origin, set(results.corrupted)
    found, samples = replace(results, measures=dict(results.measures), steps=dict(results.steps)), None
    for row, means in sorted(results.rows.items(), key=lambda item: variant_of(item[0]) not in corrupted):
        stored, variant = store.read(row, metric.schema), variant_of(row)
        if not stored:
            return None
        table, stamp = stored
        if stamp.shards_left or not len(table) or not store.belongs_to(stamp.digest, origin.digest):
            return None
        values = metric.measure(variant, table, origin)
        if any(name not in values or abs(values[name].mean() - means[name][0]) > _ROUNDING for name in means):
            return None
        found.put(row, metric.measure(variant, table, origin, **options) if options else values)

        samples = samples or Samples(table["key"], class_names=store.classes())
        if not table["key"].equals(samples.keys):
            if variant in corrupted:
                return None
            samples.clean_pairs &= variant != CLEAN
        if metric.details and (details := metric.details(table)):
            samples.details[row] = details
        if isinstance(row, Step):
            samples.batches[row] = np.array(table[BATCH.name])
        found.origin = replace(origin, outputs=stamp.outputs or found.origin.outputs)
    return replace(found, per_sample=samples, **options)

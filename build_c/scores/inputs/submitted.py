"""Anyone's per-sample predictions, checked against a dataset's labels."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.shards import read_shard
from build_c.recipes.variant_choice import in_order
from build_c.scores.inputs.class_cells import ClassCells
from build_c.scores.inputs.figure_table import CORRUPTION, PREDICTION, SEVERITY, read_variant
from build_c.scores.inputs.sheets import Sheet
from build_c.scores.metrics import DEFAULT_METRIC
from build_c.scores.metrics.rankings import predictions_table, truth_of
from build_c.scores.records.origin import PART, Origin
from build_c.scores.records.per_sample import add_predictions
from build_c.scores.records.results import Results
from build_c.sources.sample_names import SampleNames
from build_c.variants import Variant

_NONE_YET = -1


def read_predictions(sheet: Sheet, dataset: Dataset, pm_k: int, read_as: str | None) -> Results:
    """Read rows of corruption, severity, key and prediction. Without the first two, they are of `clean`."""
    manifest, origin = dataset.manifest, Origin.of(dataset, model="")
    if manifest.settings.has_sequences:
        raise UsageError("A set of sequences needs each frame's top 5; run `build-c eval --model module:function`.")
    if not manifest.classes:
        raise UsageError(f"{dataset.root} has no class labels to score predictions against.")
    dataset.require_shards()
    keys, truths = [], []
    for shard in dataset.shards_by_variant[dataset.variants[0]]:
        for sample in read_shard(dataset.root, shard):
            keys.append(sample.key)
            truths.append(truth_of(sample, packed=not origin.kind.has_corruptions))
    predicted = _read_rows(sheet, dataset, keys, ClassCells(manifest.classes, manifest.class_subset, read_as))
    if not predicted:
        raise UsageError(f"{sheet.path} has a header but no predictions.")
    given = np.any([classes != _NONE_YET for classes in predicted.values()], axis=0)
    places = np.flatnonzero(given)
    results = Results(origin if given.all() else replace(origin, source=PART), samples=len(places), pm_k=pm_k)
    for variant in in_order(origin.recipe_for(predicted), predicted):
        if len(missing := np.flatnonzero(given & (predicted[variant] == _NONE_YET))):
            raise UsageError(
                f"{sheet.path} has no prediction for {keys[missing[0]]} in {variant} ({len(missing):,} are "
                "missing there); every variant needs the same samples."
            )
        rankings = predicted[variant][places, None, None]
        table = predictions_table(variant, [keys[i] for i in places], [truths[i] for i in places], rankings)
        add_predictions(results, DEFAULT_METRIC, variant, table).class_names = manifest.classes
    return results


def _read_rows(sheet: Sheet, dataset: Dataset, keys: list[str], reader: ClassCells) -> dict[Variant, NDArray[np.int32]]:
    key, prediction = sheet.column("key"), sheet.column(*PREDICTION)
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    assert key is not None and prediction is not None  # noqa: PT018
    if corruption is None and len(dataset.manifest.variants) > 1:
        raise UsageError(f"{sheet.path} needs corruption and severity columns to say what was predicted on.")
    recipe = Origin.of(dataset, model="").recipe_for(dataset.variants)
    places, names, classes = {key: place for place, key in enumerate(keys)}, SampleNames(keys), dict[str, int]()
    variants: dict[tuple[str, str], Variant] = {}
    predicted = defaultdict[Variant, NDArray[np.int32]](lambda: np.full(len(keys), _NONE_YET, np.int32))
    for row in sheet.rows:
        cells = row.cells
        named = ("clean" if corruption is None else cells[corruption], "" if severity is None else cells[severity])
        if named not in variants:
            variants[named] = read_variant(sheet, row, *named, recipe)
            if variants[named] not in dataset.shards_by_variant:
                raise sheet.error(row, f"{dataset.root} has no {variants[named]}.")
        if cells[prediction] not in classes:
            try:
                classes[cells[prediction]] = reader.index(cells[prediction])
            except UsageError as error:
                raise sheet.error(row, error) from None
        if cells[key] not in places:
            if len(found := _keys_named(cells[key], names)) != 1:
                raise sheet.error(row, f"{cells[key]!r} is not one sample of {dataset.root}, such as {keys[0]}.")
            places[cells[key]] = places[min(found)]
        column, place = predicted[variants[named]], places[cells[key]]
        if column[place] != _NONE_YET:
            raise sheet.error(row, f"{cells[key]} in {variants[named]} is a duplicate; keep one row.")
        column[place] = classes[cells[prediction]]
    return predicted


def _keys_named(cell: str, names: SampleNames) -> set[str]:
    """Its folders may be the model's own, and an apostrophe keeps its zeros in a spreadsheet."""
    file = PureWindowsPath(cell)
    spellings = (cell, cell.removeprefix("'"), f"{file.parent.name}/{file.stem}", file.name, file.stem)
    return next(filter(None, map(names.keys, spellings)), set())

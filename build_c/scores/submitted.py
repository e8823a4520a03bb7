"""Anyone's per-sample predictions, checked against a dataset's labels."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.shards import read_shard
from build_c.scores.predictions import measure, predictions_table, truth_of
from build_c.scores.recipes import SEQUENCE_RECIPE, in_order
from build_c.scores.results import CORRUPTION, PART, PREDICTION, SEVERITY, Origin, Results, read_variant
from build_c.scores.sheets import Sheet, number
from build_c.tables import Row
from build_c.variants import CLEAN, Variant

_NONE_YET = -1


def read_predictions(sheet: Sheet, dataset: Dataset, pm_k: int) -> Results:
    """Read rows of corruption, severity, key and prediction. Without the first two, they are of `clean`."""
    manifest = dataset.manifest
    if manifest.settings.recipe == SEQUENCE_RECIPE:
        raise UsageError("ImageNet-P needs each frame's top 5; run `build-c eval --model module:function`.")
    if not manifest.classes:
        raise UsageError(f"{dataset.root} has no class labels to score predictions against.")
    keys, truths = [], []
    for shard in dataset.shards_by_variant[CLEAN]:
        for sample in read_shard(dataset.root, shard):
            keys.append(sample.key)
            truths.append(truth_of(sample, packed=manifest.settings.recipe is None))
    predicted = _read_rows(sheet, dataset, keys)
    if not predicted:
        raise UsageError(f"{sheet.path} has a header but no predictions.")
    given = np.any([classes != _NONE_YET for classes in predicted.values()], axis=0)
    places = np.flatnonzero(given)
    measures = {}
    for variant in in_order(manifest.settings.recipe, predicted):
        if len(missing := np.flatnonzero(given & (predicted[variant] == _NONE_YET))):
            raise UsageError(
                f"{sheet.path} has no prediction for {keys[missing[0]]} in {variant} ({len(missing):,} are "
                "missing there); every variant needs the same samples."
            )
        rankings = predicted[variant][places, None, None]
        table = predictions_table(variant, [keys[i] for i in places], [truths[i] for i in places], rankings)
        measures[variant] = measure(variant, table, pm_k=pm_k)
    origin = Origin.of(dataset, model="")
    return Results(origin if given.all() else replace(origin, source=PART), measures, len(places), pm_k)


def _read_rows(sheet: Sheet, dataset: Dataset, keys: list[str]) -> dict[Variant, NDArray[np.int32]]:
    key, prediction = sheet.column("key"), sheet.column(*PREDICTION)
    corruption, severity = sheet.column(*CORRUPTION), sheet.column(*SEVERITY)
    assert key is not None and prediction is not None  # noqa: PT018
    if corruption is None and len(dataset.manifest.variants) > 1:
        raise UsageError(f"{sheet.path} needs corruption and severity columns to say what was predicted on.")
    places, classes = _places(keys), dict[str, int]()
    variants: dict[tuple[str, str], Variant] = {}
    predicted = defaultdict[Variant, NDArray[np.int32]](lambda: np.full(len(keys), _NONE_YET, np.int32))
    for row in sheet.rows:
        cells = row.cells
        named = (
            "clean" if corruption is None else cells[corruption],
            "" if severity is None else cells[severity],
        )
        if named not in variants:
            variants[named] = read_variant(sheet, row, *named)
            if variants[named] not in dataset.shards_by_variant:
                raise sheet.error(row, f"{dataset.root} has no {variants[named]}.")
        if cells[prediction] not in classes:
            classes[cells[prediction]] = _class_index(sheet, row, cells[prediction], dataset)
        place = places.get(cells[key])
        if place is None:
            place = places.get(_short_name(PurePosixPath(cells[key].replace("\\", "/")).stem))
            if place is None:
                raise sheet.error(row, f"{cells[key]!r} is not one sample of {dataset.root}, such as {keys[0]}.")
            places[cells[key]] = place
        column = predicted[variants[named]]
        if column[place] != _NONE_YET:
            raise sheet.error(row, f"{cells[key]} in {variants[named]} is a duplicate; keep one row.")
        column[place] = classes[cells[prediction]]
    return predicted


def _short_name(name: str) -> str:
    """A key without its folders, and an index without the zeros that a spreadsheet drops."""
    name = unquote(name).rpartition("/")[2]
    return name.lstrip("0").zfill(1) if name.isdecimal() else name


def _places(keys: list[str]) -> dict[str, int | None]:
    """Each key's position, also under its short name where no other key has that."""
    places: dict[str, int | None] = {}
    for place, short in enumerate(map(_short_name, keys)):
        places[short] = None if short in places else place
    return places | {key: place for place, key in enumerate(keys)}


def _class_index(sheet: Sheet, row: Row, cell: str, dataset: Dataset) -> int:
    classes, subset = dataset.manifest.classes, dataset.manifest.class_subset
    value = number(cell)
    if value is not None and value.is_integer() and value < len(classes):
        index = int(value)
    elif cell in classes:
        index = classes.index(cell)
    else:
        raise sheet.error(row, f"the prediction {cell!r} is no class name, nor an index below {len(classes)}.")
    if subset and index not in subset:
        raise sheet.error(row, f"class {cell} is not among the {len(subset)} that may compete in this set.")
    return index

"""A classifier's predictions: each sample's labels, and the best classes of each of its frames."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.errors import BuildCError
from build_c.manifests.shards import StoredSample
from build_c.scores.metrics.metric import ROW_NAMES
from build_c.variants import Variant

TOP = 5
Ranking = NDArray[np.int32]  # samples × frames × the best classes, best first; a still image has one frame

CLASSIFIER = "build_c.evaluation.evaluators.classification:ClassificationEvaluator"
CALIBRATION = ("confidence", "nll", "brier")  # null where there is no label, or the answers are one-hot
SCHEMA = pa.schema(
    {
        **ROW_NAMES,
        "labels": pa.list_(pa.int32()),
        "prediction": pa.int32(),
        "top5": pa.list_(pa.list_(pa.int32())),
        "anchors": pa.list_(pa.struct({"key": pa.string(), "offset": pa.int32()})),
        **dict.fromkeys(CALIBRATION, pa.float32()),
    }
)


class Anchor(msgspec.Struct):
    key: str
    offset: int


class Truth(msgspec.Struct):
    """A sample's right labels, and the anchors of the video clips that it is a frame of."""

    labels: list[int] = []
    anchors: list[Anchor] = []


def truth_of(sample: StoredSample, packed: bool) -> Truth:
    try:
        if packed and "json" in sample.members:
            return msgspec.json.decode(sample.members["json"], type=Truth)
        return Truth([] if sample.label is None else [sample.label])
    except (ValueError, msgspec.DecodeError) as error:
        raise BuildCError(f"The label of {sample.key!r} is damaged: {error}.") from error


def predictions_table(variant: Variant, keys: Sequence[str], truths: Sequence[Truth], rankings: Ranking) -> pa.Table:
    """Of answers that hold no probabilities."""
    frames = pa.FixedSizeListArray.from_arrays(rankings.ravel(), rankings.shape[2])
    columns = [
        [variant.corruption] * len(keys),
        [variant.severity] * len(keys),
        keys,
        [truth.labels for truth in truths],
        rankings[:, 0, 0],
        pa.FixedSizeListArray.from_arrays(frames, rankings.shape[1]).cast(SCHEMA.field("top5").type),
        [msgspec.to_builtins(truth.anchors) for truth in truths],
        *(pa.nulls(len(keys), pa.float32()) for _ in CALIBRATION),
    ]
    return pa.table(columns, schema=SCHEMA)


def rankings_of(table: pa.Table) -> Ranking:
    frames = table["top5"].combine_chunks().flatten()
    return np.asarray(frames.flatten()).reshape(len(table), len(frames) // len(table), -1)


def are_right(table: pa.Table, best: NDArray[np.int32]) -> NDArray[np.bool_] | None:
    """Whether each answer in `best`, by sample and frame, is one of its sample's labels. None if there are none."""
    labels = table["labels"].combine_chunks()
    owners, classes = np.asarray(labels.value_parent_indices()), np.asarray(labels.flatten())
    if not len(owners):
        return None
    hits = best[owners] == classes[:, None]
    return np.stack([np.bincount(owners, frame, len(best)) > 0 for frame in hits.T], axis=1)

"""The tasks: what a model returns, and the row that is stored for each sample.

`build_c.evaluation` makes the rows. The metrics read them.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.errors import BuildCError
from build_c.manifests.layouts import StoredSample
from build_c.variants import Variant

CLASSIFICATION, DETECTION, SEGMENTATION = "classification", "detection", "segmentation"

# The attacks of Taori et al. (2020). Each is stored like a variant.
ATTACKS = tuple(Variant(f"pgd.{name}", 1) for name in ("l2.eps0.1", "l2.eps0.5", "linf.eps0.5", "linf.eps2"))

TOP = 5  # how many of a classifier's best classes are stored
CALIBRATION_COLUMNS = ("confidence", "nll", "brier")  # null without a label, or if the outputs are one-hot
PIXEL_COUNTS = ("true_pixels", "predicted_pixels", "right_pixels")

SAMPLE_COLUMNS = {"corruption": pa.string(), "severity": pa.int8(), "key": pa.string()}
BATCH = pa.field("batch", pa.int32())  # under a protocol, the last column: the batch's number in the whole run
_BOX = {"category_id": pa.int64(), "bbox": pa.list_(pa.float64())}

# The columns of each task's rows.
SCHEMAS: dict[str, pa.Schema] = {
    CLASSIFICATION: pa.schema(
        {
            **SAMPLE_COLUMNS,
            "labels": pa.list_(pa.int32()),  # every class that counts as correct
            "prediction": pa.int32(),
            "top5": pa.list_(pa.list_(pa.int32())),  # for each frame, best first; a still image has one frame
            "anchors": pa.list_(pa.struct({"key": pa.string(), "offset": pa.int32()})),
            **dict.fromkeys(CALIBRATION_COLUMNS, pa.float32()),
        }
    ),
    DETECTION: pa.schema(
        {
            **SAMPLE_COLUMNS,
            "image_id": pa.string(),
            "detections": pa.list_(pa.struct(_BOX | {"score": pa.float64()})),
            "objects": pa.list_(pa.struct(_BOX | {"area": pa.float64(), "iscrowd": pa.int8()})),
        }
    ),
    SEGMENTATION: pa.schema(
        {
            **SAMPLE_COLUMNS,
            "classes": pa.list_(pa.int64()),  # those in the image; the other lists have an entry for each
            **dict.fromkeys(PIXEL_COUNTS, pa.list_(pa.int64())),
            "taken_for": pa.list_(pa.int64()),  # the class that most of its pixels were taken for, or -1
        }
    ),
}


class Anchor(msgspec.Struct):
    """A video clip's anchor frame, and a frame's distance from it."""

    key: str
    offset: int


class ClassTarget(msgspec.Struct):
    """A sample's correct classes. A video frame also has the anchors of the clips that it belongs to."""

    labels: list[int] = []
    anchors: list[Anchor] = []


def class_target(sample: StoredSample, packed: bool) -> ClassTarget:
    """Read a stored sample's labels. In a `packed` set, a sample may have several."""
    try:
        if packed and "json" in sample.members:
            return msgspec.json.decode(sample.members["json"], type=ClassTarget)
        return ClassTarget([] if sample.label is None else [sample.label])
    except (ValueError, msgspec.DecodeError) as error:
        raise BuildCError(f"The label of {sample.key!r} is damaged: {error}.") from error


def classification_rows(
    variant: Variant, keys: Sequence[str], targets: Sequence[ClassTarget], rankings: NDArray[np.int32]
) -> pa.Table:
    """Make the rows of predictions that have no probabilities. `rankings` is samples × frames × the best classes."""
    schema = SCHEMAS[CLASSIFICATION]
    frames = pa.FixedSizeListArray.from_arrays(rankings.ravel(), rankings.shape[2])
    columns = {
        "corruption": [variant.corruption] * len(keys),
        "severity": [variant.severity] * len(keys),
        "key": keys,
        "labels": [target.labels for target in targets],
        "prediction": rankings[:, 0, 0],
        "top5": pa.FixedSizeListArray.from_arrays(frames, rankings.shape[1]).cast(schema.field("top5").type),
        "anchors": [msgspec.to_builtins(target.anchors) for target in targets],
        **dict.fromkeys(CALIBRATION_COLUMNS, pa.nulls(len(keys), pa.float32())),
    }
    return pa.table(columns, schema=schema)

"""COCO's AP of boxes. The figure is pycocotools' own."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pyarrow as pa

from build_c.errors import UsageError
from build_c.scores.metrics.metric import PERFORMANCE_LABELS, ROW_NAMES, Measure, Measures, Metric, performance
from build_c.scores.records.origin import Origin
from build_c.variants import Variant

_BOX = {"category_id": pa.int64(), "bbox": pa.list_(pa.float64())}
_COLUMNS = {
    "image_id": pa.string(),
    "detections": pa.list_(pa.struct(_BOX | {"score": pa.float64()})),
    "objects": pa.list_(pa.struct(_BOX | {"area": pa.float64(), "iscrowd": pa.int8()})),
}
_HEADINGS = ("map", "box_ap", "box_map", "bbox_ap", "bbox_map", "mask_ap", "mask_map", "segm_ap", "segm_map")


def _measure(variant: Variant, table: pa.Table, origin: Origin) -> Measures:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    # Equal scores are ranked by image id, so the numbers given here keep the ids' order.
    rows = sorted(table.to_pylist(), key=lambda row: (len(row["image_id"]), row["image_id"]))
    categories = {box["category_id"] for row in rows for box in row["objects"] if not box["iscrowd"]}
    if not categories:
        raise UsageError(f"The images of {origin.dataset} have no annotated object, so there is no AP.")

    def as_coco(column: str) -> Any:
        boxes = [box | {"image_id": number} for number, row in enumerate(rows) for box in row[column]]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(len(rows))],
            "categories": [{"id": number} for number in categories],
            "annotations": [
                {"id": number, "area": box["bbox"][2] * box["bbox"][3]} | box for number, box in enumerate(boxes, 1)
            ],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(as_coco("objects"), as_coco("detections"), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]  # AP by size is not reported, and takes time
        evaluation.params.areaRngLbl = evaluation.params.areaRngLbl[:1]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    if evaluation.stats[0] < 0:
        raise UsageError(f"No object of {origin.dataset} has an area that pycocotools counts, so there is no AP.")
    return {"ap": np.array(evaluation.stats[:1])}


AP = Metric(
    "ap",
    "build_c.evaluation.evaluators.detection:DetectionEvaluator",
    pa.schema(ROW_NAMES | _COLUMNS),
    _measure,
    measures=(Measure("ap", _HEADINGS),),
    figures=(performance("ap"),),
    labels={"ap": "AP", **PERFORMANCE_LABELS},
    axis="AP (%)",
    higher_is_better=True,
    per_sample=False,
)

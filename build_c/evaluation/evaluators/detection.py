"""Boxes, for COCO's AP. The figure is pycocotools' own."""

import importlib.util
import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from build_c.console import say
from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.evaluators.evaluator import ROW_NAMES, Evaluator, Record, Rules
from build_c.evaluation.models.class_names import category_ids
from build_c.evaluation.models.model import Batch, Model, as_array
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.records.results import Measures
from build_c.variants import Variant

_MOST_PER_CATEGORY = 100  # pycocotools looks at no more in an image
_RECHECKED_BOXES = 3
_BOX = {"category_id": pa.int64(), "bbox": pa.list_(pa.float64())}


class _Object(msgspec.Struct):
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool = 0


class _Image(msgspec.Struct):
    id: int | str


class _Truth(msgspec.Struct):
    image: _Image
    annotations: list[_Object]


class _Category(msgspec.Struct):
    id: int
    name: str = ""


class DetectionEvaluator(Evaluator):
    schema = pa.schema(
        ROW_NAMES
        | {
            "image_id": pa.string(),
            "detections": pa.list_(pa.struct(_BOX | {"score": pa.float64()})),
            "objects": pa.list_(pa.struct(_BOX | {"area": pa.float64(), "iscrowd": pa.int8()})),
        }
    )
    batch_size, rechecked, head = 4, 4, "detector"

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        super().__init__(facts, model, rules)
        if not importlib.util.find_spec("pycocotools"):
            raise UsageError("AP needs build-c's [eval] extra: pip install pycocotools.")
        try:
            listed = msgspec.convert((facts.annotation_header or {})["categories"], list[_Category])
        except msgspec.ValidationError as error:
            raise UsageError(f"The categories of {facts.name} are not in COCO's form: {error}.") from error
        self._categories = {each.id: each.name for each in listed}
        own = {number: number for number in self._categories}
        self._ids = category_ids(model, self._categories) if model.class_names else own
        self._passed_over: set[int] = set()

    @staticmethod
    def lack(facts: DatasetFacts) -> str | None:
        if (facts.annotation_header or {}).get("categories"):
            return None
        return "COCO categories and boxes, so there is no AP; build it with coco --annotations"

    def truth(self, sample: StoredSample) -> _Truth:
        try:
            return msgspec.json.decode(sample.members["json"], type=_Truth)
        except (KeyError, msgspec.DecodeError) as error:
            raise BuildCError(f"The annotations of {sample.key!r} are not COCO's boxes: {error}.") from error

    def answers(self, batch: Batch) -> list[list[Record]]:
        with self.model.working_on(batch):
            output = self.model.run(batch)
            if not (
                isinstance(output, Sequence)
                and len(output) == len(batch)
                and all(isinstance(each, Mapping) and {"boxes", "scores", "labels"} <= each.keys() for each in output)
            ):
                raise UsageError(
                    f"{self.facts.name} needs a detector: {self.model.name} must return a list with a dict for each "
                    "image, of boxes (x1, y1, x2, y2 in pixels), scores and labels (category ids)."
                )
            return list(map(self._detections, output))

    def record(self, truth: _Truth, answers: Sequence[list[Record]]) -> Record:
        objects = [
            {
                "category_id": each.category_id,
                "bbox": each.bbox,
                "area": each.bbox[2] * each.bbox[3] if each.area is None else each.area,
                "iscrowd": int(each.iscrowd),
            }
            for each in truth.annotations
        ]
        return {"image_id": str(truth.image.id), "detections": answers[0], "objects": objects}

    def repeats(self, earlier: Record, truth: _Truth, answers: Sequence[list[Record]]) -> bool:
        before, now = earlier["detections"], answers[0]
        slack = 0.1 if self.rules.precision else 0.01

        def alike(one: Record, other: Record) -> bool:
            return (
                one["category_id"] == other["category_id"]
                and abs(one["score"] - other["score"]) <= slack * max(1, abs(one["score"]))
                and np.allclose(one["bbox"], other["bbox"], rtol=0, atol=slack * max(one["bbox"][2:]))
            )

        return abs(len(before) - len(now)) <= 0.1 * len(before) + 1 and all(
            any(alike(one, other) for other in second)
            for first, second in ((before, now), (now, before))
            for one in first[:_RECHECKED_BOXES]
        )

    def measure(self, variant: Variant, table: pa.Table) -> Measures:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval

        # Equal scores are ranked by image id, so the numbers given here keep the ids' order.
        rows = sorted(table.to_pylist(), key=lambda row: (len(row["image_id"]), row["image_id"]))

        def as_coco(column: str) -> Any:
            boxes = [box | {"image_id": number} for number, row in enumerate(rows) for box in row[column]]
            coco = COCO()
            coco.dataset = {
                "images": [{"id": number} for number in range(len(rows))],
                "categories": [{"id": number} for number in self._categories],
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
            raise UsageError(f"The images of {self.facts.name} have no annotated object, so there is no AP.")
        return {"ap": np.array(evaluation.stats[:1])}

    def _detections(self, found: Mapping[str, Any]) -> list[Record]:
        """In COCO's form, best first."""
        boxes, scores, labels = (as_array(found[part]).astype(np.float64) for part in ("boxes", "scores", "labels"))
        if not (boxes.size or scores.size or labels.size):
            return []
        name = self.model.name
        if not (boxes.shape == (*scores.shape, 4) and scores.shape == labels.shape == (len(boxes),)):
            raise BuildCError(f"{name} gave {boxes.shape} boxes, {scores.shape} scores and {labels.shape} labels.")
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()) or (labels % 1).any():
            raise BuildCError(f"{name} returned NaN or infinity, or labels that are not whole numbers.")
        boxes[:, 2:] -= boxes[:, :2]
        if (boxes[:, 2:] < 0).any():
            raise BuildCError(f"{name} gave a box that ends before it begins; boxes are x1, y1, x2, y2 in pixels.")
        if boxes.any() and np.abs(boxes).max() <= 1 and not self.model.class_names:
            raise BuildCError(f"{name} gave boxes between 0 and 1; boxes are x1, y1, x2, y2 in pixels.")
        self._name_unknown(set(map(int, labels)))
        detections, counts = [], dict.fromkeys(self._categories, 0)
        for index in np.argsort(-scores, kind="stable"):
            if (category := self._ids.get(int(labels[index]))) is not None and counts[category] < _MOST_PER_CATEGORY:
                counts[category] += 1
                box = {"category_id": category, "bbox": boxes[index].tolist(), "score": float(scores[index])}
                detections.append(box)
        return detections

    def _name_unknown(self, labels: set[int]) -> None:
        unknown = labels - self._ids.keys() - self.model.class_names.keys() - self._passed_over
        if 0 in unknown:
            raise UsageError(
                f"{self.model.name} gave the label 0, which is no category of {self.facts.name}. Labels are the "
                "annotation file's category ids, not positions in their list."
            )
        if unknown:
            self._passed_over |= unknown
            say(f"Warning: leaving out boxes labelled {some_of(list(map(str, sorted(unknown))))}: no such category id.")

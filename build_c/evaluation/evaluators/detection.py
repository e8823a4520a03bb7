"""Boxes, for COCO's AP."""

import importlib.util
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.evaluators.answers import as_numbers, described, is_complex
from build_c.evaluation.evaluators.evaluator import Asked, Evaluator, Record, Rules, own_columns
from build_c.evaluation.evaluators.numbering import Vote, numbering_doubt
from build_c.evaluation.models.class_names import category_ids, namesakes
from build_c.evaluation.models.model import Batch, Model
from build_c.evaluation.models.transfers import fetch
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.metrics.ap import AP
from build_c.variants import Variant

_PARTS = ("boxes", "scores", "labels")
_MOST_PER_CATEGORY = 100  # pycocotools looks at no more in an image
_RECHECKED_BOXES = 3
_VOTING_IMAGES = 1000
_SAME_OBJECT = 0.5  # the intersection of two boxes over their union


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
    head, batch_size, rechecked, precedence = "detector", 4, 4, 2

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        super().__init__(facts, model, rules)
        if not importlib.util.find_spec("pycocotools"):
            raise UsageError("AP needs build-c's [eval] extra: pip install pycocotools.")
        try:
            listed = msgspec.convert((facts.annotation_header or {})["categories"], list[_Category])
        except msgspec.ValidationError as error:
            raise UsageError(f"The categories of {facts.name} are not in COCO's form: {error}.") from error
        self.asked_as = f"{self.head} {rules.ignore_label}"
        self._categories = {each.id: each.name for each in listed}
        self._unknown_labels: set[int] = set()
        self._match_categories(set())

    @staticmethod
    def lack(facts: DatasetFacts) -> str | None:
        if (facts.annotation_header or {}).get("categories"):
            return None
        return "COCO categories and boxes, so there is no AP; build it with coco --annotations"

    def survey(self, samples: Iterable[StoredSample]) -> None:
        """Where categories share a name, the name stands for the one that has objects."""
        if self.model.class_names and (groups := namesakes(self._categories)):
            used = {each.category_id for sample in samples for each in self.truth(sample).annotations}
            self._match_categories({number for group in groups if group & used for number in group - used})

    def truth(self, sample: StoredSample) -> _Truth:
        try:
            return msgspec.json.decode(sample.members["json"], type=_Truth)
        except (KeyError, msgspec.DecodeError) as error:
            raise BuildCError(f"The annotations of {sample.key!r} are not COCO's boxes: {error}.") from error

    def ask(self, images: Batch, keys: Sequence[str], attack: Variant | None = None) -> Asked:
        """This waits for the device, as a detector's own choice of boxes has had to."""
        with self.model.working_on(images):
            answer = self.model.run(images)
            parts = [answer, *answer] if isinstance(answer, tuple) else [answer]
            found = next((part for part in parts if _holds_boxes(part, len(images))), None)
            if found is None:
                raise UsageError(
                    f"{self.facts.name} needs a detector: {self.model.name} must return a list with a dict for each "
                    f"of {len(images)} images, of boxes (x1, y1, x2, y2 in pixels), scores and labels (category ids). "
                    f"It returned {described(answer)}."
                )
            detections = list(map(self._detections, found))
        return lambda: detections

    def records(self, truths: Sequence[_Truth], asked: Sequence[Asked]) -> pa.Table:
        rows = [
            {"image_id": str(truth.image.id), "detections": detections, "objects": self._objects(truth)}
            for truth, detections in zip(truths, _of_each_image(asked), strict=True)
        ]
        return pa.Table.from_pylist(rows, own_columns(AP.schema))

    def repeats(self, earlier: pa.Table, truths: Sequence[_Truth], asked: Sequence[Asked]) -> bool:
        return all(map(self._detects_as, earlier["detections"].to_pylist(), _of_each_image(asked)))

    def _numbering_doubt(self, clean: pa.Table) -> str | None:
        rows = clean.slice(0, _VOTING_IMAGES).to_pylist()
        return numbering_doubt(
            [vote for row in rows for vote in _votes(row["objects"], row["detections"])],
            "The category ids of the annotation file decide: a detector's labels must be those, or it must name its "
            "classes as the file does.",
        )

    def _match_categories(self, unused: set[int]) -> None:
        self._ids, doubts = category_ids(self.model, self._categories, unused)
        self.early_doubts = [*self.model.doubts, *doubts]

    def _objects(self, truth: _Truth) -> list[Record]:
        return [
            {
                "category_id": each.category_id,
                "bbox": each.bbox,
                "area": each.bbox[2] * each.bbox[3] if each.area is None else each.area,
                "iscrowd": int(each.iscrowd),
            }
            for each in truth.annotations
            if each.category_id in self._categories
        ]

    def _detects_as(self, before: list[Record], now: list[Record]) -> bool:
        slack = 0.1 if self.model.precision else 0.01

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

    def _detections(self, found: Mapping[str, Any]) -> list[Record]:
        """In COCO's form, best first."""
        name, parts = self.model.name, [as_numbers(found[part]) for part in _PARTS]
        if any(part is None or is_complex(part) for part in parts):
            raise BuildCError(f"{name} gave {described(found)} for an image; each must be an array of real numbers.")
        boxes, scores, labels = (fetch(part)().astype(np.float64) for part in parts)
        if not (boxes.size or scores.size or labels.size):
            return []
        if not (boxes.shape == (*scores.shape, 4) and scores.shape == labels.shape == (len(boxes),)):
            raise BuildCError(f"{name} gave {described(found)} for an image; n boxes need (n, 4), (n,) and (n,).")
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
        self._unknown_labels |= labels - self._ids.keys() - self.model.class_names.keys()
        if 0 in self._unknown_labels:
            raise UsageError(
                f"{self.model.name} gave the label 0, which is no category of {self.facts.name}. Labels are the "
                "annotation file's category ids, not positions in their list."
            )
        if self._unknown_labels:
            numbers = some_of(list(map(str, sorted(self._unknown_labels))))
            self._arisen["labels"] = f"Boxes labelled {numbers} are left out: the annotations have no such category id."


def _holds_boxes(answer: Any, images: int) -> bool:
    return (
        isinstance(answer, Sequence)
        and len(answer) == images
        and all(isinstance(each, Mapping) and each.keys() >= set(_PARTS) for each in answer)
    )


def _of_each_image(asked: Sequence[Asked]) -> Iterator[list[Record]]:
    return (detections for answers in asked for detections in answers())


def _votes(objects: list[Record], detections: list[Record]) -> list[Vote]:
    """For each category in an image, what the surest box on one of its objects is labelled."""
    objects = [each for each in objects if not each["iscrowd"]]
    if not (objects and detections):
        return []
    from pycocotools.mask import iou

    boxes = ([each["bbox"] for each in side] for side in (detections, objects))
    taken_for: dict[int, int] = {}
    for found, true in np.argwhere(iou(*map(np.array, boxes), [0] * len(objects)) >= _SAME_OBJECT):
        taken_for.setdefault(objects[true]["category_id"], detections[found]["category_id"])
    return list(taken_for.items())

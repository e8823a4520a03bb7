"""Object detection. A row has an image's detections and its annotated objects, both in COCO's form."""

import importlib.util
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.models.model import Model
from build_c.evaluation.settings import EvalSettings
from build_c.evaluation.tasks.class_names import Pair, match_categories, numbering_problem, same_name_groups
from build_c.evaluation.tasks.outputs import as_array, describe, is_complex, start_copy
from build_c.evaluation.tasks.task import Frames, Pending, Task
from build_c.manifests.layouts import StoredSample
from build_c.readers.reader import DatasetInfo
from build_c.scores.tasks import DETECTION

Box = dict[str, Any]  # a `category_id` and a `bbox` (x, y, width, height); a detection also has a `score`

_OUTPUT_KEYS = ("boxes", "scores", "labels")
_MAX_BOXES_PER_CATEGORY = 100  # pycocotools ignores any more in one image
_BOXES_COMPARED = 3
_IMAGES_FOR_NUMBERING = 1000
_SAME_OBJECT_IOU = 0.5
_MIN_POSITION_MATCHES = 3


class _BoxAnnotation(msgspec.Struct):
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool = 0


class _ImageId(msgspec.Struct):
    id: int | str


class _DetectionTarget(msgspec.Struct):
    image: _ImageId
    annotations: list[_BoxAnnotation]


class _DetectionCategory(msgspec.Struct):
    id: int
    name: str = ""


class Detection(Task):
    """The model returns a dict for each image, as in torchvision: `boxes` (x1, y1, x2, y2), `scores` and `labels`."""

    name = DETECTION
    default_batch_size = 4

    def __init__(self, model: Model, info: DatasetInfo, settings: EvalSettings) -> None:
        super().__init__(model, info, settings)
        if not importlib.util.find_spec("pycocotools"):
            raise UsageError("AP needs build-c's [eval] extra: pip install pycocotools.")
        try:
            categories = msgspec.convert((info.annotation_header or {})["categories"], list[_DetectionCategory])
        except msgspec.ValidationError as error:
            raise UsageError(f"The categories of {info.name} are not in COCO's form: {error}.") from error
        self.fingerprint = "detector None"  # as in the predictions of earlier releases
        self._categories = {category.id: category.name for category in categories}
        self._unknown_labels: set[int] = set()
        self._match_categories(skipped=set())

    @staticmethod
    def missing_targets(info: DatasetInfo) -> str | None:
        if (info.annotation_header or {}).get("categories"):
            return None
        return "COCO categories and boxes, so there is no AP; build it with `build-c coco --annotations F`"

    def inspect_targets(self, samples: Iterable[StoredSample]) -> None:
        """If categories share a name, let the name stand for the one that has objects."""
        groups = same_name_groups(self._categories)
        if self.model.class_names and groups:
            used = {box.category_id for sample in samples for box in _target(sample).annotations}
            self._match_categories({number for group in groups if group & used for number in group - used})

    def predict(self, images: Frames) -> Pending:
        batch = images[:, 0]
        with self._report_errors(batch):
            output = self.model.predict(batch)
            candidates = [output, *output] if isinstance(output, tuple) else [output]
            found = next((each for each in candidates if _is_list_of_detections(each, len(batch))), None)
            if found is None:
                raise UsageError(
                    f"{self.info.name} needs a detector: {self.model.name} must return a list with a dict for each "
                    f"of {len(batch)} images, of boxes (x1, y1, x2, y2 in pixels), scores and labels (category ids). "
                    f"It returned {describe(output)}."
                )
            detections = list(map(self._to_coco, found))  # a detector has already waited for its device
        return lambda: detections

    def rows(self, samples: Sequence[StoredSample], outputs: list[list[Box]]) -> pa.Table:
        rows = [
            {"image_id": str(target.image.id), "detections": detections, "objects": self._objects(target)}
            for target, detections in zip(map(_target, samples), outputs, strict=True)
        ]
        return pa.Table.from_pylist(rows, self.schema)

    def matches(self, earlier: pa.Table, samples: Sequence[StoredSample], outputs: list[list[Box]]) -> bool:
        tolerance = 0.1 if self.half_precision(outputs) else 0.01
        pairs = zip(earlier["detections"].to_pylist(), outputs, strict=True)
        return all(self._same_detections(old, new, tolerance) for old, new in pairs)

    def raw_outputs(self, outputs: list[list[Box]]) -> NDArray[np.float64]:
        """Take the best scores. Unlike their boxes, they change little when two detections swap places."""
        scores = [[box["score"] for box in boxes] + [0] * _BOXES_COMPARED for boxes in outputs]
        return np.array([row[:_BOXES_COMPARED] for row in scores], np.float64)

    def numbering_problem(self, rows: pa.Table) -> str | None:
        images = rows.slice(0, _IMAGES_FOR_NUMBERING).to_pylist()
        pairs = [pair for image in images for pair in _class_pairs(image["objects"], image["detections"])]
        advice = "A detector's labels must be the category ids of the annotation file, or it must name its classes."
        if self._are_positions(pairs):
            return f"{self.model.name} seems to number the categories by their position in the list. {advice}"
        return numbering_problem(pairs, advice)

    def _are_positions(self, pairs: list[Pair]) -> bool:
        """Return whether most labels are right as positions from 1, where that differs. One must be no id at all."""
        id_at = dict(enumerate(sorted(self._categories), 1))
        differing = [(true, label) for true, label in pairs if id_at.get(label) != label]
        right = [label for true, label in differing if id_at.get(label) == true]
        has_unknown = not self._categories.keys() >= set(right)
        return has_unknown and len(right) >= max(_MIN_POSITION_MATCHES, 2 / 3 * len(differing))

    def _match_categories(self, skipped: set[int]) -> None:
        self._ids_by_label, warnings = match_categories(self.model, self._categories, skipped)
        self.warnings["categories"] = " ".join(warnings)

    def _objects(self, target: _DetectionTarget) -> list[Box]:
        return [
            {
                "category_id": box.category_id,
                "bbox": box.bbox,
                "area": box.bbox[2] * box.bbox[3] if box.area is None else box.area,
                "iscrowd": int(box.iscrowd),
            }
            for box in target.annotations
            if box.category_id in self._categories
        ]

    def _to_coco(self, output: Mapping[str, Any]) -> list[Box]:
        """Check one image's output, and return its detections, best first."""
        name = self.model.name
        arrays = [as_array(output[key]) for key in _OUTPUT_KEYS]
        if any(array is None or is_complex(array) for array in arrays):
            raise BuildCError(f"{name} gave {describe(output)} for an image; each must be an array of real numbers.")
        boxes, scores, labels = (start_copy(array)().astype(np.float64) for array in arrays)
        if not (boxes.size or scores.size or labels.size):
            return []
        if not (boxes.shape == (*scores.shape, 4) and scores.shape == labels.shape == (len(boxes),)):
            raise BuildCError(f"{name} gave {describe(output)} for an image; n boxes need (n, 4), (n,) and (n,).")
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()) or (labels % 1).any():
            raise BuildCError(f"{name} returned NaN or infinity, or labels that are not integers.")
        boxes[:, 2:] -= boxes[:, :2]
        if (boxes[:, 2:] < 0).any():
            raise BuildCError(f"{name} gave a box that ends before it begins; boxes are x1, y1, x2, y2 in pixels.")
        if boxes.any() and np.abs(boxes).max() <= 1 and not self.model.class_names:
            raise BuildCError(f"{name} gave boxes between 0 and 1; boxes are x1, y1, x2, y2 in pixels.")
        self._check_labels(set(map(int, labels)))

        detections, counts = [], Counter[int]()
        for index in np.argsort(-scores, kind="stable"):
            label = int(labels[index])  # one that is no category id is kept for the checks, and AP ignores it
            category = self._ids_by_label.get(label) if self.model.class_names else label
            if category is not None and counts[category] < _MAX_BOXES_PER_CATEGORY:
                counts[category] += 1
                detections.append({"category_id": category, "bbox": boxes[index].tolist(), "score": scores[index]})
        return detections

    def _check_labels(self, labels: set[int]) -> None:
        self._unknown_labels |= labels - self._ids_by_label.keys() - self.model.class_names.keys()
        if 0 in self._unknown_labels:
            self.fail_check(
                "label 0",
                f"{self.model.name} gave the label 0, which is not a category of {self.info.name}. Labels are the "
                "annotation file's category ids, not positions in their list.",
            )
        if self._unknown_labels:
            unknown = some_of([str(label) for label in sorted(self._unknown_labels)])
            self.warnings["labels"] = f"Boxes labelled {unknown} are skipped: the annotations have no such category id."

    def _same_detections(self, old: list[Box], new: list[Box], tolerance: float) -> bool:
        """Return whether there are about as many boxes, and the best few of each list are also in the other."""
        old, new = ([box for box in boxes if box["category_id"] in self._categories] for boxes in (old, new))

        def is_among(box: Box, others: list[Box]) -> bool:
            return any(
                box["category_id"] == other["category_id"]
                and abs(box["score"] - other["score"]) <= tolerance * max(1, abs(box["score"]))
                and np.allclose(box["bbox"], other["bbox"], rtol=0, atol=tolerance * max(box["bbox"][2:]))
                for other in others
            )

        return (
            abs(len(old) - len(new)) <= 0.1 * len(old) + 1
            and all(is_among(box, new) for box in old[:_BOXES_COMPARED])
            and all(is_among(box, old) for box in new[:_BOXES_COMPARED])
        )


def _target(sample: StoredSample) -> _DetectionTarget:
    try:
        return msgspec.json.decode(sample.members["json"], type=_DetectionTarget)
    except (KeyError, msgspec.DecodeError) as error:
        raise BuildCError(f"The annotations of {sample.key!r} are not COCO boxes: {error}.") from error


def _is_list_of_detections(output: Any, count: int) -> bool:
    return (
        isinstance(output, Sequence)
        and len(output) == count
        and all(isinstance(each, Mapping) and each.keys() >= set(_OUTPUT_KEYS) for each in output)
    )


def _class_pairs(objects: list[Box], detections: list[Box]) -> list[Pair]:
    """Pair each category in an image with the label of the best detection that lies on one of its objects."""
    objects = [box for box in objects if not box["iscrowd"]]
    if not (objects and detections):
        return []
    from pycocotools.mask import iou

    detected_boxes = np.array([box["bbox"] for box in detections])
    true_boxes = np.array([box["bbox"] for box in objects])
    predicted: dict[int, int] = {}
    for detection, true in np.argwhere(iou(detected_boxes, true_boxes, [0] * len(objects)) >= _SAME_OBJECT_IOU):
        predicted.setdefault(objects[true]["category_id"], detections[detection]["category_id"])
    return list(predicted.items())

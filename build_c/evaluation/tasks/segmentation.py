"""Semantic segmentation. A row has the diagonal and both margins of an image's confusion matrix: all that IoU needs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from build_c.console import log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.models.model import Model
from build_c.evaluation.settings import EvalSettings
from build_c.evaluation.tasks.class_names import numbering_problem
from build_c.evaluation.tasks.mask_values import MAX_CLASSES, NO_CLASS, Mask, find_mask_values
from build_c.evaluation.tasks.outputs import describe, find_arrays, is_tensor, start_copy
from build_c.evaluation.tasks.task import Frames, Pending, Task
from build_c.manifests.images import decode_member
from build_c.manifests.layouts import StoredSample
from build_c.readers.reader import DatasetInfo
from build_c.scores.tasks import PIXEL_COUNTS, SEGMENTATION
from build_c.sources.masks import is_mask_member

_MAJORITY = 2 / 3  # `taken_for` is the class that was predicted for this fraction of a class's pixels in an image
_RAW_GRID = 4  # the raw scores are kept at about this many rows and columns


class SegmenterOutputs(NamedTuple):
    classes: NDArray[np.int64]  # N×H×W
    raw: NDArray[Any]  # for each image: the scores of a few pixels, or else the number of pixels in each class


class Segmentation(Task):
    """The model returns class numbers N×H×W, scores N×classes×H×W, or one logit for each pixel."""

    name = SEGMENTATION
    default_batch_size = 2
    options = ("ignore_label", "mask_values")

    def __init__(self, model: Model, info: DatasetInfo, settings: EvalSettings) -> None:
        super().__init__(model, info, settings)
        self._class_count = len(model.class_names) if len(model.class_names) > 1 else 0  # 0 until it is known
        self._gives_logits = False
        self._values = find_mask_values(settings.mask_values or model.mask_values, model.class_names)
        self.fingerprint = f"segmenter {settings.ignore_label}"
        if settings.mask_values:
            self.metadata["mask_values"] = self._values.name
            self.fingerprint += f" {self._values.name}"
        elif model.mask_values:
            log.info(f"{model.name} was trained with --mask-values={model.mask_values}, so that is used.")
        elif model.ignore_label is not None and settings.ignore_label is None:
            log.info(f"{model.name} was trained to ignore the mask value {model.ignore_label}, so that is ignored.")
            self._values = replace(self._values, ignored=(*self._values.ignored, model.ignore_label))
        if settings.ignore_label is not None:
            self._values = self._values.with_ignore_label(settings.ignore_label)

    @staticmethod
    def missing_targets(info: DatasetInfo) -> str | None:
        if any(map(is_mask_member, info.extras)):
            return None
        return "masks, so there is no mIoU; build it with `build-c folder --masks DIR`"

    def inspect_targets(self, samples: Iterable[StoredSample]) -> None:
        if self.settings.ignore_label is None:
            self._values.check_masks(map(_mask, samples))

    def predict(self, images: Frames) -> Pending:
        batch = images[:, 0]
        with self._report_errors(batch):
            scores = self._find_scores(self.model.predict(batch), batch.shape[:3])
            lowest, highest = start_copy(scores.min()), start_copy(scores.max())
            few = start_copy(scores[:, :, :: batch.shape[1] // _RAW_GRID + 1, :: batch.shape[2] // _RAW_GRID + 1])
            if scores.shape[1] > 1:
                self._class_count = scores.shape[1]
                pixels = start_copy(scores.argmax(1))
            else:
                pixels = start_copy(scores[:, 0])

        def wait() -> SegmenterOutputs:
            if not np.isfinite([lowest(), highest()]).all():
                raise BuildCError(f"{self.model.name} returned NaN or infinity among its class scores.")
            values, raw = pixels(), few().reshape(len(batch), -1)
            classes = (self._threshold(values) if values.dtype.kind == "f" else values).astype(np.int64)
            if raw.dtype.kind != "f":
                raw = np.array([np.bincount(each.astype(np.uint8).ravel(), minlength=256) for each in classes])
            return SegmenterOutputs(classes, raw)

        return wait

    def rows(self, samples: Sequence[StoredSample], outputs: SegmenterOutputs) -> pa.Table:
        rows = [self._row(_mask(sample), output) for sample, output in zip(samples, outputs.classes, strict=True)]
        return pa.Table.from_pylist(rows, self.schema)

    def matches(self, earlier: pa.Table, samples: Sequence[StoredSample], outputs: SegmenterOutputs) -> bool:
        tolerance = 0.1 if self.half_precision(outputs) else 0.005
        for old, new in zip(earlier.to_pylist(), self.rows(samples, outputs).to_pylist(), strict=True):
            change = np.zeros((MAX_CLASSES, len(PIXEL_COUNTS)), np.int64)
            change[old["classes"]] += np.array([old[name] for name in PIXEL_COUNTS], np.int64).T
            change[new["classes"]] -= np.array([new[name] for name in PIXEL_COUNTS], np.int64).T
            if np.abs(change).sum() > tolerance * sum(new["true_pixels"]):
                return False
        return True

    def raw_outputs(self, outputs: SegmenterOutputs) -> NDArray[Any]:
        return outputs.raw

    def numbering_problem(self, rows: pa.Table) -> str | None:
        rows = rows.filter(rows["taken_for"].is_valid())  # earlier releases did not store it
        classes, taken_for = (pc.list_flatten(rows[name]).to_pylist() for name in ("classes", "taken_for"))
        pairs = [(true, predicted) for true, predicted in zip(classes, taken_for, strict=True) if predicted != NO_CLASS]
        return numbering_problem(
            pairs,
            likely_fix=[(true, predicted + 1) for true, predicted in pairs if true],
            advice="--mask-values decides what a mask's values mean: ade20k if 0 is not a class, cityscapes for its "
            "label ids, or a table of value and class.",
        )

    def _find_scores(self, output: Any, shape: tuple[int, ...]) -> Any:
        """Return the class numbers or scores in `output` as N×channels×H×W. `shape` is the images' N×H×W."""
        name, (count, *size) = self.model.name, shape

        def has_image_size(other: tuple[int, ...]) -> bool:  # with no channels, channels first or channels last
            return shape in (other, other[:1] + other[2:], other[:-1]) and 0 not in other

        found = find_arrays(output, has_image_size)
        if not found:  # scores on a coarser grid
            grids = find_arrays(output, lambda other: len(other) == 4 and other[0] == count)
            found = [_upsample(grid, size) for grid in grids if is_tensor(grid) and grid.is_floating_point()]
        if not found:
            advice = " For a classifier, give --metric=accuracy." if self.info.classes else ""
            raise UsageError(
                f"{self.info.name} has masks, so {name} must return class numbers or one logit for each pixel, of the "
                f"shape {shape}, or scores of the shape ({count}, classes, {size[0]}, {size[1]}), alone or in a tuple "
                f"or dict. It returned {describe(output)}.{advice}"
            )
        array = self._only_array(found)
        if array.ndim == 3:
            return array[:, None]
        return array if list(array.shape[2:]) == size else array.swapaxes(1, 3).swapaxes(2, 3)

    def _threshold(self, scores: NDArray[Any]) -> NDArray[np.bool_]:
        """Choose between class 0 and class 1, from one logit or probability for each pixel."""
        lowest, highest = scores.min(), scores.max()
        if 0 <= lowest < highest and highest > 1 and not (scores % 1).any():
            raise UsageError(
                f"{self.model.name} gives one float for each pixel, which should be a logit, but none has a fraction. "
                "If they are class numbers, return them as integers."
            )
        self._class_count = 2
        self._gives_logits |= lowest < 0 or highest > 1
        return np.asarray(scores > (0 if self._gives_logits else 0.5))

    def _row(self, mask: Mask, output: NDArray[np.int64]) -> dict[str, Any]:
        name, first = self.model.name, self._values.first_class
        target = self._values.to_classes(mask)
        if target.shape != output.shape:
            raise UsageError(f"The mask of {mask.key!r} is {target.shape}, but its image is {output.shape}.")
        counted = target != NO_CLASS
        true, predicted = target[counted], output[counted] + first
        end = self._class_count + first if self._class_count else MAX_CLASSES
        if len(unknown := true[true >= end]):
            raise UsageError(
                f"The mask of {mask.key!r} holds {unknown[0]}, but the classes of {name} end at {end - 1}. Give "
                "--mask-values (binary, cityscapes, ade20k or a table), or --ignore-label."
            )
        if len(unknown := predicted[(predicted < 0) | (predicted >= self._values.max_classes)]):
            last = self._values.max_classes - 1
            raise BuildCError(f"{name} gave the class {unknown[0]} in {mask.key!r}, but classes are 0 to {last:,}.")
        return _count_pixels(true, predicted)


def _count_pixels(true: NDArray[np.int64], predicted: NDArray[np.int64]) -> dict[str, Any]:
    """Summarise the confusion matrix, of which only the cells that are not zero are computed."""
    cells, pixels = np.unique((true * MAX_CLASSES + predicted).astype(np.uint32), return_counts=True)
    classes, indices = np.unique(np.divmod(cells.astype(np.int64), MAX_CLASSES), return_inverse=True)
    rows, columns = indices.reshape(2, -1)
    true_pixels = np.bincount(rows, pixels, len(classes))
    predicted_pixels = np.bincount(columns, pixels, len(classes))
    right_pixels = np.bincount(rows, np.where(rows == columns, pixels, 0), len(classes))
    taken_for = np.full(len(classes), NO_CLASS)
    is_majority = pixels >= _MAJORITY * true_pixels[rows]
    taken_for[rows[is_majority]] = classes[columns[is_majority]]
    counts = np.array([true_pixels, predicted_pixels, right_pixels], np.int64)
    return {"classes": classes, **dict(zip(PIXEL_COUNTS, counts, strict=True)), "taken_for": taken_for}


def _mask(sample: StoredSample) -> Mask:
    names = list(filter(is_mask_member, sample.members))
    if len(names) != 1:
        raise BuildCError(f"mIoU needs one mask for each image, and {sample.key!r} has {some_of(names) or 'none'}.")
    return Mask(sample.key, decode_member(f"{sample.key}.{names[0]}", sample.members[names[0]]))


def _upsample(scores: Any, size: Sequence[int]) -> Any:
    import torch

    return torch.nn.functional.interpolate(scores.float(), size, mode="bilinear")

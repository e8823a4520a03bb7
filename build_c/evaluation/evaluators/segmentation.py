"""A class for each pixel, for mIoU."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from build_c.console import say
from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.evaluators.evaluator import ROW_NAMES, Evaluator, Record, Rules
from build_c.evaluation.models.model import Batch, Model, as_array
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.readers.samples import decoded_extra
from build_c.scores.records.results import Measures
from build_c.sources.labels.masks import is_mask_member
from build_c.variants import Variant

_IGNORED = 255
_MOST_CLASSES = 2**16
_COUNTS = ("true_pixels", "predicted_pixels", "right_pixels")


class Mask(NamedTuple):
    key: str
    labels: NDArray[Any]


class SegmentationEvaluator(Evaluator):
    """A record holds the diagonal and the two margins of an image's confusion matrix, which is all that IoU needs."""

    schema = pa.schema(ROW_NAMES | dict.fromkeys(("classes", *_COUNTS), pa.list_(pa.int64())))
    batch_size, rechecked, head = 2, 4, "segmenter"
    options = ("ignore_label",)

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        super().__init__(facts, model, rules)
        self._classes = len(model.class_names)  # 0 until it is known
        self._ignored = [_IGNORED if rules.ignore_label is None else rules.ignore_label, *range(model.first_label)]
        if model.first_label:
            say(f"{model.name} reduces labels, as on ADE20K: mask value 0 is left out, and 1 is its first class.")

    @staticmethod
    def lack(facts: DatasetFacts) -> str | None:
        if any(map(is_mask_member, facts.extras)):
            return None
        return "masks, so there is no mIoU; build it with folder --masks"

    def truth(self, sample: StoredSample) -> Mask:
        kinds = list(filter(is_mask_member, sample.members))
        if len(kinds) != 1:
            raise BuildCError(f"mIoU needs one mask of each image, and {sample.key!r} has {some_of(kinds) or 'none'}.")
        labels = decoded_extra(sample, kinds[0])
        if labels.ndim == 3 and labels.shape[2] == 3 and (labels == labels[..., :1]).all():  # grey, saved as RGB
            labels = labels[..., 0]
        if labels.ndim != 2 or labels.dtype.kind == "f":
            raise UsageError(f"The mask of {sample.key!r} holds colours; mIoU needs a class number in each pixel.")
        return Mask(sample.key, labels.astype(np.uint8) if labels.dtype == bool else labels)

    def answers(self, batch: Batch) -> list[NDArray[Any]]:
        with self.model.working_on(batch):
            output = self.model.run(batch)
            if getattr(output, "ndim", 0) == 4 and hasattr(output, "detach") and output.shape[2:] != batch.shape[1:3]:
                import torch

                output = torch.nn.functional.interpolate(output.float(), batch.shape[1:3], mode="bilinear")
            masks = as_array(output)
        if masks.ndim == 4 and masks.shape[1] > 1 and masks.shape[2:] == batch.shape[1:3]:
            if np.isnan(masks).any():
                raise BuildCError(f"{self.model.name} returned NaN among its class scores.")
            self._classes, masks = masks.shape[1], masks.argmax(axis=1)
        if masks.shape != batch.shape[:3] or masks.dtype.kind not in "biu":
            raise UsageError(
                f"{self.facts.name} has masks, so {self.model.name} must return whole class numbers (N×H×W) or "
                f"scores (N×classes×H×W) for a batch of {batch.shape[:3]}, not {masks.dtype} of shape {masks.shape}."
                + " For a classifier, give --metric accuracy."
                * bool(self.facts.classes)
            )
        return list(masks.astype(np.int64) + self.model.first_label)

    def record(self, truth: Mask, answers: Sequence[NDArray[Any]]) -> Record:
        if truth.labels.shape != answers[0].shape:
            raise UsageError(f"The mask of {truth.key!r} is {truth.labels.shape}, but its image {answers[0].shape}.")
        counted = ~np.isin(truth.labels, self._ignored)
        true, predicted = truth.labels[counted].astype(np.int64), answers[0][counted]
        end = self._classes + self.model.first_label if self._classes else _MOST_CLASSES
        if len(strays := true[(true < 0) | (true >= end)]):
            raise UsageError(
                f"The mask of {truth.key!r} holds {strays[0]}, but the classes of {self.model.name} end at {end - 1}. "
                "Use masks numbered as in its training (Cityscapes' labelTrainIds), or give --ignore-label."
            )
        if len(strays := predicted[(predicted < 0) | (predicted >= _MOST_CLASSES)]):
            raise BuildCError(f"{self.model.name} gave the class {strays[0]} in {truth.key!r}.")
        size = max(true.max(initial=0), predicted.max(initial=0)) + 1
        counts = np.array([np.bincount(each, minlength=size) for each in (true, predicted, true[true == predicted])])
        classes = np.flatnonzero(counts.any(axis=0))
        return {"classes": classes.tolist(), **dict(zip(_COUNTS, counts[:, classes].tolist(), strict=True))}

    def repeats(self, earlier: Record, truth: Mask, answers: Sequence[NDArray[Any]]) -> bool:
        now = self.record(truth, answers)
        change = np.zeros((_MOST_CLASSES, len(_COUNTS)), np.int64)
        for sign, record in ((1, earlier), (-1, now)):
            change[record["classes"]] += sign * np.array([record[name] for name in _COUNTS], np.int64).T
        return bool(np.abs(change).sum() <= (0.1 if self.rules.precision else 0.005) * sum(now["true_pixels"]))

    def measure(self, variant: Variant, table: pa.Table) -> Measures:
        classes = pc.list_flatten(table["classes"]).to_numpy()
        if not len(classes):
            raise UsageError(f"Every pixel of the masks of {self.facts.name} has the ignored value.")
        true, predicted, right = (np.bincount(classes, pc.list_flatten(table[name]).to_numpy()) for name in _COUNTS)
        union = true + predicted - right
        return {"miou": np.array([np.mean(right[union > 0] / union[union > 0])])}

"""A class for each pixel, for mIoU."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from build_c.console import log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.evaluation.evaluators.answers import arrays_that_fit, described, is_complex, several_fit
from build_c.evaluation.evaluators.evaluator import Asked, Evaluator, Record, Rules, own_columns
from build_c.evaluation.evaluators.mask_values import MOST_CLASSES, NO_CLASS, Mask, find_mask_values
from build_c.evaluation.evaluators.numbering import numbering_doubt
from build_c.evaluation.models.model import Batch, Model
from build_c.evaluation.models.transfers import fetch, is_tensor
from build_c.manifests.pixels import member_image
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.metrics.miou import COUNTS, MIOU
from build_c.sources.labels.masks import is_mask_member
from build_c.variants import Variant

_MOSTLY = 2 / 3  # of a class's pixels in an image, for it to have been taken for one class


class SegmentationEvaluator(Evaluator):
    """A record holds the diagonal and the two margins of an image's confusion matrix, which is all that IoU needs."""

    head, batch_size, rechecked, precedence = "segmenter", 2, 4, 3
    options = ("ignore_label", "mask_values")

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        super().__init__(facts, model, rules)
        self._classes = len(model.class_names) if len(model.class_names) > 1 else 0  # 0 until it is known
        self._gives_logits = False
        self._values = find_mask_values(rules.mask_values or model.mask_values, model.class_names)
        self.asked_as = f"{self.head} {rules.ignore_label}"
        if rules.mask_values:
            self.recorded["mask_values"] = self._values.name
            self.asked_as += f" {self._values.name}"
        elif model.mask_values:
            log.info(f"{model.name} reduces labels, as on ADE20K: mask value 0 is left out, and 1 is its first class.")
        elif model.unlabelled and rules.ignore_label is None:
            log.info(f"{model.name} was trained to ignore the mask value {model.unlabelled[0]}, so that is left out.")
            self._values = replace(self._values, unlabelled=self._values.unlabelled + model.unlabelled)
        if rules.ignore_label is not None:
            self._values = self._values.ignoring(rules.ignore_label)

    @staticmethod
    def lack(facts: DatasetFacts) -> str | None:
        if any(map(is_mask_member, facts.extras)):
            return None
        return "masks, so there is no mIoU; build it with folder --masks"

    def survey(self, samples: Iterable[StoredSample]) -> None:
        if self.rules.ignore_label is None:
            self._values.refuse_other_reading(_decoded(self.truth(sample)) for sample in samples)

    def truth(self, sample: StoredSample) -> StoredSample:
        """The sample with only its mask, which takes less room undecoded."""
        kinds = list(filter(is_mask_member, sample.members))
        if len(kinds) != 1:
            raise BuildCError(f"mIoU needs one mask of each image, and {sample.key!r} has {some_of(kinds) or 'none'}.")
        return StoredSample(sample.key, {kinds[0]: sample.members[kinds[0]]})

    def ask(self, images: Batch, keys: Sequence[str], attack: Variant | None = None) -> Asked:
        with self.model.working_on(images):
            answer = self._with_channels(self.model.run(images), images.shape[:3])
            least, most = fetch(answer.min()), fetch(answer.max())
            if answer.shape[1] > 1:
                self._classes = answer.shape[1]
            pixels = fetch(answer.argmax(1) if answer.shape[1] > 1 else answer[:, 0])

        def classes() -> NDArray[np.int64]:
            if not np.isfinite([least(), most()]).all():
                raise BuildCError(f"{self.model.name} returned NaN or infinity among its class scores.")
            found = pixels()
            return (self._of_one_score(found) if found.dtype.kind == "f" else found).astype(np.int64)

        return classes

    def records(self, truths: Sequence[StoredSample], asked: Sequence[Asked]) -> pa.Table:
        answers = (each for classes in asked for each in classes())
        rows = [self._record(_decoded(truth), answer) for truth, answer in zip(truths, answers, strict=True)]
        return pa.Table.from_pylist(rows, own_columns(MIOU.schema))

    def repeats(self, earlier: pa.Table, truths: Sequence[StoredSample], asked: Sequence[Asked]) -> bool:
        for before, now in zip(earlier.to_pylist(), self.records(truths, asked).to_pylist(), strict=True):
            change = np.zeros((MOST_CLASSES, len(COUNTS)), np.int64)
            for sign, record in ((1, before), (-1, now)):
                change[record["classes"]] += sign * np.array([record[name] for name in COUNTS], np.int64).T
            if np.abs(change).sum() > (0.1 if self.model.precision else 0.005) * sum(now["true_pixels"]):
                return False
        return True

    def _numbering_doubt(self, clean: pa.Table) -> str | None:
        known = clean.filter(clean["taken_for"].is_valid())  # older predictions have none
        pairs = zip(*(pc.list_flatten(known[name]).to_pylist() for name in ("classes", "taken_for")), strict=True)
        votes = [(true, predicted) for true, predicted in pairs if predicted != NO_CLASS]
        return numbering_doubt(
            votes,
            "--mask-values decides what a mask's values stand for: ade20k where 0 is no class, cityscapes for its "
            "label ids, or a table of value and class.",
            suspect=[(true, predicted + 1) for true, predicted in votes if true],
        )

    def _with_channels(self, answer: Any, batch: tuple[int, ...]) -> Any:
        """The model's class numbers or scores, as N×channels×H×W at the images' size."""
        name, (count, *size) = self.model.name, batch

        def is_whole(shape: tuple[int, ...]) -> bool:
            return batch in (shape, shape[:1] + shape[2:], shape[:-1]) and 0 not in shape

        found = arrays_that_fit(answer, is_whole)
        if not found:  # scores on a coarser grid
            grids = arrays_that_fit(answer, lambda shape: len(shape) == 4 and shape[0] == count)
            found = [_stretched(each, size) for each in grids if is_tensor(each) and each.is_floating_point()]
        if not found:
            for_labels = " For a classifier, give --metric accuracy." if self.facts.classes else ""
            raise UsageError(
                f"{self.facts.name} has masks, so {name} must return class numbers or one logit a pixel, of the shape "
                f"{batch}, or scores of the shape ({count}, classes, {size[0]}, {size[1]}), alone or in a tuple or "
                f"dict. It returned {described(answer)}.{for_labels}"
            )
        if len(found) > 1:
            self._arisen["answer"] = several_fit(name, len(found))
        if is_complex(array := found[0]):
            raise BuildCError(f"{name} returned complex numbers as its class scores.")
        if array.ndim == 3:
            return array[:, None]
        return array if list(array.shape[2:]) == size else array.swapaxes(1, 3).swapaxes(2, 3)

    def _of_one_score(self, scores: NDArray[Any]) -> NDArray[np.bool_]:
        """Class 1 against class 0, from a logit or a probability."""
        least, most = scores.min(), scores.max()
        if 0 <= least < most and most > 1 and not (scores % 1).any():
            raise UsageError(
                f"{self.model.name} gives one float a pixel, which is taken for a logit, but they are all whole. "
                "If they are class numbers, return them as integers."
            )
        self._classes = 2
        self._gives_logits |= least < 0 or most > 1
        return np.asarray(scores > (0 if self._gives_logits else 0.5))

    def _record(self, mask: Mask, answer: NDArray[np.int64]) -> Record:
        key, name, first = mask[0], self.model.name, self._values.first
        classes = self._values.classes(mask)
        if classes.shape != answer.shape:
            raise UsageError(f"The mask of {key!r} is {classes.shape}, but its image {answer.shape}.")
        counted = classes != NO_CLASS
        true, predicted = classes[counted], answer[counted] + first
        end = self._classes + first if self._classes else MOST_CLASSES
        if len(strays := true[true >= end]):
            raise UsageError(
                f"The mask of {key!r} holds {strays[0]}, but the classes of {name} end at {end - 1}. Say what its "
                "values stand for with --mask-values binary, cityscapes, ade20k or a table, or give --ignore-label."
            )
        if len(strays := predicted[(predicted < 0) | (predicted >= self._values.most_classes)]):
            last = self._values.most_classes - 1
            raise BuildCError(f"{name} gave the class {strays[0]} in {key!r}, where classes run from 0 to {last:,}.")
        return _counts(true, predicted)


def _counts(true: NDArray[np.int64], predicted: NDArray[np.int64]) -> Record:
    pairs, pixels = np.unique((true * MOST_CLASSES + predicted).astype(np.uint32), return_counts=True)
    classes, places = np.unique(np.divmod(pairs.astype(np.int64), MOST_CLASSES), return_inverse=True)
    rows, columns = places.reshape(2, -1)
    margins = [np.bincount(each, pixels, len(classes)) for each in (rows, columns)]
    right = np.bincount(rows, np.where(rows == columns, pixels, 0), len(classes))
    taken_for, is_most = np.full(len(classes), NO_CLASS), pixels >= _MOSTLY * margins[0][rows]
    taken_for[rows[is_most]] = classes[columns[is_most]]
    counts = dict(zip(COUNTS, np.array([*margins, right], np.int64), strict=True))
    return {"classes": classes, **counts, "taken_for": taken_for}


def _decoded(truth: StoredSample) -> Mask:
    ((kind, content),) = truth.members.items()
    return truth.key, member_image(f"{truth.key}.{kind}", content)


def _stretched(scores: Any, size: Sequence[int]) -> Any:
    import torch

    return torch.nn.functional.interpolate(scores.float(), size, mode="bilinear")

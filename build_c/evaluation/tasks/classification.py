"""Classification. A row has the sample's labels, the five best classes of each frame, and numbers for calibration."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError
from build_c.evaluation.models.model import DifferentiableModel, Model, ZeroShotModel
from build_c.evaluation.settings import EvalSettings
from build_c.evaluation.tasks.class_names import check_class_order, numbering_problem
from build_c.evaluation.tasks.outputs import describe, find_arrays, start_copy
from build_c.evaluation.tasks.prompts import class_prompts
from build_c.evaluation.tasks.score_types import ScoreType, calibration
from build_c.evaluation.tasks.task import Frames, Pending, Task
from build_c.manifests.layouts import StoredSample
from build_c.readers.reader import DatasetInfo
from build_c.scores.tasks import CLASSIFICATION, TOP, class_target
from build_c.variants import CLEAN, Variant

_IMAGENET_CLASSES = 1000  # TensorFlow's ImageNet models have one more score, for the background, which comes first

# What another device or batch size may change. Two classes may swap if their scores differ by less than a fraction of
# the range of the best scores, plus a fraction of their size. The confidence may move by a little, on average.
_TIE_TOLERANCE = 0.05
_ROUNDING, _HALF_PRECISION_ROUNDING = 1e-5, 0.03
_CONFIDENCE_TOLERANCE, _HALF_PRECISION_CONFIDENCE_TOLERANCE = 0.005, 0.06


class Classification(Task):
    """The model returns N×classes scores, or one for two classes. With a class subset, only its scores count."""

    name = CLASSIFICATION
    options = ("classes", "per_class", "attacks", "prompts")

    def __init__(self, model: Model, info: DatasetInfo, settings: EvalSettings) -> None:
        super().__init__(model, info, settings)
        self._subset = info.class_subset
        self._classes = np.array(self._subset or range(len(info.classes)), np.int32)  # those that can be predicted
        self._columns_by_width = _columns_by_width(len(info.classes), self._subset)
        self._score_type = ScoreType.ONE_HOT
        self._has_read_probabilities = False
        self._is_quantised = False  # its scores are integers, whose scale is not known
        self._one_score_is_logit = self._one_score_was_ambiguous = False
        self._has_checked_gradient = False
        if settings.attacks:
            self._check_attacks()
        if isinstance(model, ZeroShotModel):
            self._set_prompts(model)
        elif settings.prompts:
            raise UsageError(f"--prompts is for zero-shot models, such as CLIP and SigLIP. {model.name} is not one.")
        self._check_class_names()

    @staticmethod
    def missing_targets(info: DatasetInfo) -> str | None:
        if info.classes or info.settings.has_sequences:  # flips along a sequence need no labels
            return None
        return "class labels, so there is no accuracy; build it from labelled images"

    def predict(self, images: Frames) -> Pending:
        frames = images.reshape(-1, *images.shape[2:])
        copies = []
        for start in range(0, len(frames), self.batch_size):  # once, unless one sequence is longer than a batch
            batch = frames[start : start + self.batch_size]
            with self._report_errors(batch):
                copies.append(start_copy(self._find_scores(self.model.predict(batch), len(batch))))
        return lambda: self._from_one_score(_join([wait() for wait in copies]))

    def predict_attacked(self, images: Frames, keys: Sequence[str], attack: Variant) -> Pending:
        from build_c.evaluation import attacks  # imports torch

        model, batch = self.model, images[:, 0]
        assert isinstance(model, DifferentiableModel)

        def logits(floats: Any) -> Any:
            return self._select_subset(self._from_one_score(self._find_scores(model.forward(floats), len(floats))))

        with self._report_errors(batch):
            floats = model.to_floats(batch)
            with attacks.full_precision(floats.device):
                if not self._has_checked_gradient:
                    attacks.check_gradient(logits, floats, model.name)
                    self._has_checked_gradient = True
                start = attacks.random_start(self.info.settings.seed, attack, keys, floats)
                output = model.forward(attacks.pgd(logits, floats, attack, start))
            wait = start_copy(self._find_scores(output, len(batch)))
        return lambda: self._from_one_score(_join([wait()]))

    def rows(self, samples: Sequence[StoredSample], outputs: NDArray[Any]) -> pa.Table:
        is_packed = not self.info.settings.kind.has_corruptions
        targets = [class_target(sample, is_packed) for sample in samples]
        labels = pa.array([target.labels for target in targets], self.schema.field("labels").type)
        anchors = msgspec.to_builtins([target.anchors for target in targets])

        frames = len(outputs) // len(samples)
        scores = self._select_subset(outputs)
        best = self._best_classes(scores)
        self._update_score_type(outputs)

        # Where in `scores` the labels are. A sample may have several labels, or none.
        label_rows, label_values = labels.value_parent_indices().to_numpy(), labels.values.to_numpy()
        label_columns = np.searchsorted(self._classes, label_values)
        in_subset = self._classes.take(label_columns, mode="clip") == label_values
        right = label_rows[in_subset], label_columns[in_subset]
        numbers = calibration(scores[::frames], self._score_type, *right, is_subset=scores.shape != outputs.shape)

        columns = {
            "labels": labels,
            "prediction": pa.array(best[::frames, 0]),
            "top5": _group(_group(pa.array(best.ravel()), best.shape[1]), frames),
            "anchors": pa.array(anchors, self.schema.field("anchors").type),
            **{name: pa.array(values, mask=np.isnan(values)) for name, values in numbers.items()},
        }
        return pa.Table.from_arrays([columns[name] for name in self.schema.names], schema=self.schema)

    def matches(self, earlier: pa.Table, samples: Sequence[StoredSample], outputs: NDArray[Any]) -> bool:
        scores, is_half = self._select_subset(outputs), bool(self.half_precision(outputs))
        old_rankings = pc.list_flatten(earlier["top5"]).to_pylist()
        for row, old, new in zip(scores, old_rankings, self._best_classes(scores).tolist(), strict=True):
            if old != new and not (len(old) == len(new) and self._ranks_almost_as(row, old, is_half)):
                return False
        # Another temperature changes no ranking, but it changes the calibration.
        confidence = self.rows(samples, outputs)["confidence"].fill_null(1)  # one-hot scores are certain
        change = pc.mean(pc.abs(pc.subtract(earlier["confidence"], confidence))).as_py() or 0
        return bool(change <= (_HALF_PRECISION_CONFIDENCE_TOLERANCE if is_half else _CONFIDENCE_TOLERANCE))

    def numbering_problem(self, rows: pa.Table) -> str | None:
        pairs = []
        for row in rows.select(["labels", "prediction", "anchors"]).to_pylist():
            is_neighbour_frame = row["anchors"] and all(anchor["offset"] != 0 for anchor in row["anchors"])
            if row["labels"] and not is_neighbour_frame:  # those only repeat a video's anchor frame
                predicted = row["prediction"]
                pairs.append((predicted if predicted in row["labels"] else row["labels"][0], predicted))
        names = self.info.classes
        in_text_order = sorted(range(len(names)), key=names.__getitem__)  # as torchvision's ImageFolder numbers them
        return numbering_problem(
            pairs,
            likely_fix=[(true, in_text_order[predicted]) for true, predicted in pairs],
            advice="A classnames.txt beside the source's images decides the dataset's numbers: list the classes there "
            "in the model's order, or reorder the model's scores.",
        )

    def _check_attacks(self) -> None:
        name = self.model.name
        if CLEAN not in self.info.variants or not self.info.classes:
            raise UsageError(f"--attacks needs clean images with class labels, and {self.info.name} has none.")
        if not isinstance(self.model, DifferentiableModel):
            raise UsageError(
                f"--attacks needs a gradient, and {name} has none, because it takes uint8 images. "
                "Give a timm or transformers model, or a torch.nn.Module."
            )
        if self.model.precision:
            raise UsageError(
                f"--attacks needs full precision, and {name} runs in {self.model.precision}: the steps are smaller "
                "than its rounding. Leave out --precision, and convert half-precision weights with .float()."
            )

    def _set_prompts(self, model: ZeroShotModel) -> None:
        if not self.info.classes:
            raise UsageError(f"{model.name} is a zero-shot model, and {self.info.name} has no class names.")
        prompts = class_prompts(self.info.classes, self._classes.tolist(), self.settings.prompts)
        model.set_prompts(prompts)
        self.metadata["prompts"] = hashlib.sha256(json.dumps(prompts).encode()).hexdigest()[:16]
        self.fingerprint = f"prompts {self.metadata['prompts']}"

    def _check_class_names(self) -> None:
        outputs = [str(name) for _, name in sorted(self.model.class_names.items())]
        classes = list(self.info.classes)
        if self._subset and len(outputs) == len(self._subset):
            classes = [classes[index] for index in self._subset]
        elif len(outputs) == len(classes) + 1 == _IMAGENET_CLASSES + 1:
            outputs = outputs[1:]
        check_class_order(self, outputs, classes)

    def _find_scores(self, output: Any, count: int) -> Any:
        """Return the array or tensor in `output` that has a row of class scores for each of `count` images."""
        name, classes, widths = self.model.name, len(self.info.classes), self._columns_by_width

        def has_rows(shape: tuple[int, ...]) -> bool:
            return len(shape) >= 2 and shape[0] == count and shape[1] > 0 and set(shape[2:]) <= {1}

        found = find_arrays(output, lambda shape: has_rows(shape) and (not classes or shape[1] in widths))
        if not found and len(self._classes) == 2:
            found = find_arrays(output, lambda shape: shape[:1] == (count,) and set(shape[1:]) <= {1})
        if not found:
            shapes = " or ".join(f"({count}, {width})" for width in widths or ["classes"])
            problem = f"They must have the shape {shapes}, alone or in a tuple or dict; it returned {describe(output)}"
            if others := find_arrays(output, has_rows):
                raise UsageError(
                    f"{name} gives {others[0].shape[1]:,} class scores, but {self.info.name} has {classes:,} classes. "
                    f"{problem}. Wrap it in a module or function that returns one score for each class, in order."
                )
            raise BuildCError(f"{name} does not give a row of class scores for each image. {problem}.")
        scores = self._only_array(found)
        self._is_quantised |= "int" in str(scores.dtype)
        return scores.reshape(count, -1)

    def _from_one_score(self, scores: Any) -> Any:
        """Turn one score for two classes into two. It is the second's probability, unless it has left 0 to 1."""
        if scores.shape[1] != 1 or len(self._classes) != 2:
            return scores
        self._one_score_is_logit |= bool(scores.min() < 0 or scores.max() > 1)
        if not self._one_score_is_logit:
            self._one_score_was_ambiguous |= bool(((scores > 0) & (scores <= 0.5)).any())
        elif self._one_score_was_ambiguous:
            raise UsageError(
                f"{self.model.name} gives one score for two classes. The first ones looked like probabilities, but "
                "later ones are logits. Return the sigmoid of the logit."
            )
        both = scores[:, [0, 0]]
        both[:, 0] = 0 if self._one_score_is_logit else 1 - scores[:, 0]
        return both

    def _select_subset(self, scores: Any) -> Any:
        return scores[:, self._columns_by_width.get(scores.shape[1], slice(None))]

    def _best_classes(self, scores: NDArray[Any]) -> NDArray[np.int32]:
        """Return the five best classes of each row. A tie goes to the lower class. This is much faster than a sort."""
        if not np.isfinite(scores).all():
            raise BuildCError(f"{self.model.name} returned NaN or infinity among its class scores.")
        remaining, rows = scores.copy(), np.arange(len(scores))
        best = np.empty((len(scores), min(TOP, scores.shape[1])), np.int32)
        for rank in range(best.shape[1]):
            best[:, rank] = remaining.argmax(axis=1)
            remaining[rows, best[:, rank]] = -np.inf
        return self._classes[best] if self._subset else best

    def _update_score_type(self, scores: NDArray[Any]) -> None:
        if self._score_type is not ScoreType.LOGITS:
            self._score_type = max(self._score_type, ScoreType.of(scores))
        self._has_read_probabilities |= self._score_type is ScoreType.PROBABILITIES
        if self._score_type <= ScoreType.PROBABILITIES:
            self.metadata["outputs"] = "probabilities"
        elif self._score_type is ScoreType.LOGITS and not (self._has_read_probabilities or self._is_quantised):
            self.metadata["outputs"] = "logits"
        else:
            self.metadata["outputs"] = "scores"  # which get no calibration

    def _ranks_almost_as(self, scores: NDArray[Any], ranking: list[int], is_half: bool) -> bool:
        """Return whether `ranking` differs from the ranking of `scores` only in classes that almost tie."""
        columns = np.searchsorted(self._classes, ranking) if self._subset else np.array(ranking)
        if columns.max() >= len(scores):
            return False
        best = -np.sort(-scores)[: TOP + 1]
        rounding = _HALF_PRECISION_ROUNDING if is_half else _ROUNDING
        tolerance = _TIE_TOLERANCE * (best[0] - best[-1]) + rounding * abs(best[0])
        return bool(best[0] > best[-1] and np.allclose(scores[columns], best[:TOP], rtol=0, atol=tolerance))


def _columns_by_width(classes: int, subset: Sequence[int] | None) -> dict[int, slice | list[int]]:
    """For each number of scores that a model may return, give the columns that count."""
    if not classes:
        return {}
    columns: dict[int, slice | list[int]] = {classes: list(subset) if subset else slice(None)}
    if classes == _IMAGENET_CLASSES:
        columns[classes + 1] = [index + 1 for index in subset] if subset else slice(1, None)
    if subset:
        columns[len(subset)] = slice(None)
    return columns


def _group(values: pa.Array, length: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)


def _join(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Join scores, as floats that are wide enough to keep their order."""
    scores = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return scores.astype(np.result_type(scores.dtype, np.float32), copy=False)

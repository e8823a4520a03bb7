"""Class scores, for accuracy, calibration and the stability of predictions along a sequence."""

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
from build_c.evaluation.evaluators.answers import arrays_that_fit, described, is_complex, several_fit
from build_c.evaluation.evaluators.calibration import Outputs, calibration_columns
from build_c.evaluation.evaluators.evaluator import Asked, Evaluator, Rules, own_columns
from build_c.evaluation.evaluators.numbering import numbering_doubt
from build_c.evaluation.models.class_names import check_class_order
from build_c.evaluation.models.model import Batch, Model
from build_c.evaluation.models.prompts import class_prompts, doubts_about
from build_c.evaluation.models.transfers import fetch
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.metrics.rankings import SCHEMA, TOP, Truth, truth_of
from build_c.variants import Variant

_COLUMNS = own_columns(SCHEMA)
_IMAGENET_CLASSES = 1000  # TensorFlow's models for them have one more score, for the background, which comes first
# Two classes may change places if their scores are this close: a share of the range of the best, and of their size.
_NEAR_TIE, _ROUNDING, _HALF_ROUNDING = 0.05, 1e-5, 0.03
_CONFIDENCE_SLACK, _HALF_CONFIDENCE_SLACK = 0.005, 0.06  # the mean change that another device or batch may make


class ClassificationEvaluator(Evaluator):
    head, precedence = "classifier", 1
    options = ("classes", "attacks", "per_class", "prompts")

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        super().__init__(facts, model, rules)
        self._competing = set(rules.competing or ())
        self._indices = np.array(rules.competing or range(len(facts.classes)), np.int32)
        self._columns = _competing_columns(len(facts.classes), rules.competing)
        self._outputs: Outputs | None = None
        self._has_gradient = False
        if model.learn_classes:
            self._prompt()
        elif rules.prompts:
            raise UsageError(f"--prompts is for zero-shot models, CLIP and SigLIP, and {model.name} is not one.")
        self._check_class_names()

    @staticmethod
    def lack(facts: DatasetFacts) -> str | None:
        if facts.classes or facts.settings.has_sequences:
            return None
        return "class labels, so there is no accuracy; build it from labelled images"

    def require_attackable(self) -> None:
        if not self.model.network:
            raise UsageError(
                f"{self.model.name} cannot be attacked: a function of uint8 images has no gradient. "
                "Give a timm or transformers model, or a torch.nn.Module."
            )
        if self.model.precision:
            raise UsageError(
                f"--attacks needs full precision, and {self.model.name} runs in {self.model.precision}: the steps are "
                "smaller than its rounding. Leave out --precision, and convert such weights with .float()."
            )

    def truth(self, sample: StoredSample) -> Truth | None:
        truth = truth_of(sample, packed=not self.facts.settings.kind.has_corruptions)
        return None if self._competing and self._competing.isdisjoint(truth.labels) else truth

    def ask(self, images: Batch, keys: Sequence[str], attack: Variant | None = None) -> Asked:
        with self.model.working_on(images):
            answer = self._attacked(images, keys, attack) if attack else self.model.run(images)
            return fetch(self._scores_in(answer, len(images)))

    def records(self, truths: Sequence[Truth], asked: Sequence[Asked]) -> pa.Table:
        all_scores = _gathered(asked)
        scores, frames = self._of_competing(all_scores), len(all_scores) // len(truths)
        best = self._best_classes(scores)
        labels = pa.array([truth.labels for truth in truths], _COLUMNS.field("labels").type)
        rows, right = labels.value_parent_indices().to_numpy(), labels.values.to_numpy()
        places = np.searchsorted(self._indices, right)
        competes = self._indices.take(places, mode="clip") == right
        calibration = calibration_columns(scores[::frames], self._kind_of(all_scores), rows[competes], places[competes])
        anchors = msgspec.to_builtins([truth.anchors for truth in truths])
        columns = {
            "labels": labels,
            "prediction": pa.array(best[::frames, 0]),
            "top5": _in_lists(_in_lists(pa.array(best.ravel()), best.shape[1]), frames),
            "anchors": pa.array(anchors, _COLUMNS.field("anchors").type),
            **{name: pa.array(values, from_pandas=True) for name, values in calibration.items()},  # NaN becomes null
        }
        return pa.Table.from_arrays([columns[name] for name in _COLUMNS.names], schema=_COLUMNS)

    def repeats(self, earlier: pa.Table, truths: Sequence[Truth], asked: Sequence[Asked]) -> bool:
        scores = self._of_competing(_gathered(asked))
        before, now = pc.list_flatten(earlier["top5"]).to_pylist(), self._best_classes(scores).tolist()
        ranks_alike = all(
            old == new or (len(old) == len(new) and self._nearly_ranks(row, old))
            for row, old, new in zip(scores, before, now, strict=True)
        )
        if not ranks_alike or "confidence" not in earlier.column_names:
            return ranks_alike
        # Another temperature changes no rank, but every figure of calibration.
        sure_now = self.records(truths, asked)["confidence"].fill_null(1)  # as a one-hot answer is
        change = pc.mean(pc.abs(pc.subtract(earlier["confidence"], sure_now)))
        return bool((change.as_py() or 0) <= (_HALF_CONFIDENCE_SLACK if self.model.precision else _CONFIDENCE_SLACK))

    def _numbering_doubt(self, clean: pa.Table) -> str | None:
        votes = [
            (row["prediction"] if row["prediction"] in row["labels"] else row["labels"][0], row["prediction"])
            for row in clean.select(["labels", "prediction", "anchors"]).to_pylist()
            # A video's other frames only repeat its anchor frame.
            if row["labels"] and (not row["anchors"] or any(anchor["offset"] == 0 for anchor in row["anchors"]))
        ]
        classes = self.facts.classes
        in_text_order = sorted(range(len(classes)), key=classes.__getitem__)  # as torchvision's ImageFolder has them
        return numbering_doubt(
            votes,
            "A classnames.txt beside the source's images decides the dataset's numbers: list the classes there in "
            "the model's order, or reorder the model's scores.",
            suspect=[(true, in_text_order[predicted]) for true, predicted in votes],
        )

    def _prompt(self) -> None:
        assert self.model.learn_classes
        if not self.facts.classes:
            raise UsageError(f"{self.model.name} is a zero-shot model, and {self.facts.name} has no classes to name.")
        prompts = class_prompts(self.facts.classes, self._indices.tolist(), self.rules.prompts)
        self.model.learn_classes(prompts)
        self.early_doubts += doubts_about(prompts)
        self.recorded["prompts"] = hashlib.sha256(json.dumps(prompts).encode()).hexdigest()[:16]
        self.asked_as = f"prompts {self.recorded['prompts']}"

    def _check_class_names(self) -> None:
        outputs = [str(name) for _, name in sorted(self.model.class_names.items())]
        classes = self.facts.classes
        if self._competing and len(outputs) == len(self._competing):
            classes = tuple(classes[index] for index in self._indices)
        elif len(outputs) == len(classes) + 1 == _IMAGENET_CLASSES + 1:
            outputs = outputs[1:]
        self.early_doubts += check_class_order(self.model, outputs, classes, self.facts.name)

    def _attacked(self, batch: Batch, keys: Sequence[str], attack: Variant) -> Any:
        from build_c.evaluation import attacks

        self.require_attackable()
        network = self.model.network
        assert network

        def logits(images: Any) -> Any:
            return self._of_competing(self._scores_in(network.forward(images), len(images)))

        images = network.images(batch)
        if not self._has_gradient:
            attacks.require_gradient(logits, images, self.model.name)
            self._has_gradient = True
        start = attacks.random_start(self.facts.settings.seed, attack, keys, images)
        return network.forward(attacks.pgd(logits, images, attack, start))

    def _scores_in(self, answer: Any, images: int) -> Any:
        """The array or tensor with a row of class scores for each image."""
        name, classes = self.model.name, len(self.facts.classes)

        def has_rows(shape: tuple[int, ...]) -> bool:
            return len(shape) >= 2 and shape[0] == images and shape[1] > 0 and set(shape[2:]) <= {1}

        found = arrays_that_fit(answer, lambda shape: has_rows(shape) and (not classes or shape[1] in self._columns))
        if not found:
            shapes = " or ".join(f"({images}, {width})" for width in self._columns or ["classes"])
            problem = (
                f"they must have the shape {shapes}, alone or in a tuple or dict, but it returned {described(answer)}"
            )
            if others := arrays_that_fit(answer, has_rows):
                raise UsageError(
                    f"{name} gives {others[0].shape[1]:,} class scores, but {self.facts.name} has {classes:,} classes: "
                    f"{problem}. Wrap it in a module or function that returns one score for each class, in order."
                )
            raise BuildCError(f"{name} does not give one row of class scores per image: {problem}.")
        if len(found) > 1:
            self._arisen["answer"] = several_fit(name, len(found))
        if is_complex(found[0]):
            raise BuildCError(f"{name} returned complex numbers as its class scores.")
        return found[0].reshape(images, -1)

    def _of_competing(self, scores: Any) -> Any:
        return scores[:, self._columns.get(scores.shape[1], slice(None))]

    def _best_classes(self, scores: NDArray[Any]) -> NDArray[np.int32]:
        """The first five of a stable sort, so that a tie goes to the lower class, in a fraction of its time."""
        if not np.isfinite(scores).all():
            raise BuildCError(f"{self.model.name} returned NaN or infinity among its class scores.")
        left, rows = scores.copy(), np.arange(len(scores))
        best = np.empty((len(scores), min(TOP, scores.shape[1])), np.int32)
        for rank in range(best.shape[1]):
            best[:, rank] = left.argmax(axis=1)
            left[rows, best[:, rank]] = -np.inf
        return self._indices[best] if self._competing else best

    def _kind_of(self, scores: NDArray[Any]) -> Outputs:
        before = self._outputs
        self._outputs = before if before is Outputs.LOGITS else max(before or Outputs.ONE_HOT, Outputs.of(scores))
        if before is Outputs.PROBABILITIES and self._outputs is Outputs.LOGITS:
            self._arisen["outputs"] = (
                f"The first scores of {self.model.name} were taken for probabilities, but later ones are logits, so "
                "its calibration mixes the two."
            )
        self.recorded["outputs"] = "logits" if self._outputs is Outputs.LOGITS else "probabilities"
        return self._outputs

    def _nearly_ranks(self, scores: NDArray[Any], ranking: list[int]) -> bool:
        columns = np.searchsorted(self._indices, ranking) if self._competing else np.array(ranking)
        if columns.max() >= len(scores):
            return False
        best = -np.sort(-scores)[: TOP + 1]
        rounding = _HALF_ROUNDING if self.model.precision else _ROUNDING
        slack = _NEAR_TIE * (best[0] - best[-1]) + rounding * abs(best[0])
        return bool(best[0] > best[-1] and np.allclose(scores[columns], best[:TOP], rtol=0, atol=slack))


def _competing_columns(classes: int, competing: Sequence[int] | None) -> dict[int, slice | list[int]]:
    """For each number of scores that a model may give, where those of the competing classes lie."""
    if not classes:
        return {}
    columns: dict[int, slice | list[int]] = {classes: list(competing) if competing else slice(None)}
    if classes == _IMAGENET_CLASSES:
        columns[classes + 1] = [index + 1 for index in competing] if competing else slice(1, None)
    if competing:
        columns[len(competing)] = slice(None)
    return columns


def _in_lists(values: pa.Array, length: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, length, dtype=np.int32), values)


def _gathered(asked: Sequence[Asked]) -> NDArray[Any]:
    """As floats that rank as the model's own numbers do."""
    scores = np.concatenate([answers() for answers in asked]) if len(asked) > 1 else asked[0]()
    return scores.astype(np.result_type(scores.dtype, np.float32), copy=False)

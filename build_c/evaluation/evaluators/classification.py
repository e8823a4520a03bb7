"""Class scores, for accuracy and for the stability of predictions along a sequence."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError
from build_c.evaluation.evaluators.evaluator import Evaluator, Record, Rules
from build_c.evaluation.models.class_names import check_class_order
from build_c.evaluation.models.model import Batch, Model, as_array
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.records.predictions import SCHEMA, TOP, Truth, measure, truth_of
from build_c.scores.records.results import Measures
from build_c.variants import Variant

# Two classes may change places if their scores are this close: a share of the range of the best, and of their size.
_NEAR_TIE, _ROUNDING, _HALF_ROUNDING = 0.05, 1e-5, 0.03


class Answer(NamedTuple):
    best: list[int]
    scores: NDArray[np.float64]  # of the competing classes


class ClassificationEvaluator(Evaluator):
    schema, batch_size, rechecked, head = SCHEMA, 64, 64, "classifier"
    options = ("classes", "attacks", "per_class")

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        super().__init__(facts, model, rules)
        self._competing, self._has_gradient = set(rules.competing or ()), False
        of_subset = len(model.class_names) == len(self._competing)
        names = [facts.classes[index] for index in rules.competing or ()] if of_subset else facts.classes
        check_class_order(model, names, facts.name)

    @staticmethod
    def lack(facts: DatasetFacts) -> str | None:
        if facts.classes or facts.settings.has_sequences:
            return None
        return "class labels, so there is no accuracy; build it from labelled images"

    def truth(self, sample: StoredSample) -> Truth | None:
        truth = truth_of(sample, packed=self.facts.settings.recipe is None)
        return None if self._competing and self._competing.isdisjoint(truth.labels) else truth

    def answers(self, batch: Batch) -> list[Answer]:
        with self.model.working_on(batch):
            return self._ranked(self._of_competing(as_array(self.model.run(batch)), len(batch)))

    def attacked(self, attack: Variant, batch: Batch, keys: Sequence[str]) -> list[Answer]:
        from build_c.evaluation import attacks

        network = self.model.network
        assert network

        def logits(images: Any) -> Any:
            return self._of_competing(network.forward(images), len(images))

        with self.model.working_on(batch):
            images = network.images(batch)
            if not self._has_gradient:
                attacks.require_gradient(logits, images, self.model.name)
                self._has_gradient = True
            start = attacks.random_start(self.facts.settings.seed, attack, keys, images)
            return self._ranked(as_array(logits(attacks.pgd(logits, images, attack, start))))

    def record(self, truth: Truth, answers: Sequence[Answer]) -> Record:
        return {
            "labels": truth.labels,
            "prediction": answers[0].best[0],
            "top5": [answer.best for answer in answers],
            "anchors": msgspec.to_builtins(truth.anchors),
        }

    def repeats(self, earlier: Record, truth: Truth, answers: Sequence[Answer]) -> bool:
        return all(map(self._ranks_as, answers, earlier["top5"]))

    def measure(self, variant: Variant, table: pa.Table) -> Measures:
        return measure(variant, table)

    @cached_property
    def _indices(self) -> NDArray[np.int32] | None:
        return np.array(self.rules.competing, np.int32) if self.rules.competing else None

    def _of_competing(self, scores: Any, images: int) -> Any:
        """An array's or a tensor's columns for the classes that compete."""
        if scores.ndim != 2 or len(scores) != images:
            raise BuildCError(
                f"{self.model.name} must return one row of class scores per image, but for {images} images it "
                f"returned the shape {tuple(scores.shape)}."
            )
        outputs, classes, competing = scores.shape[1], len(self.facts.classes), self.rules.competing
        if not outputs or (classes and outputs not in (classes, len(competing or ()))):
            subset = f", of which {len(competing)} compete" if competing else ""
            raise UsageError(
                f"{self.model.name} gives {outputs:,} class scores, but {self.facts.name} has {classes:,} "
                f"classes{subset}; wrap it in a module:function that returns one score for each, in order."
            )
        return scores[:, list(competing)] if competing and outputs == classes else scores

    def _ranked(self, scores: NDArray[Any]) -> list[Answer]:
        scores = scores.astype(np.float64)
        if np.isnan(scores).any():
            raise BuildCError(f"{self.model.name} returned NaN among its class scores.")
        best = np.argsort(-scores, axis=1, kind="stable")[:, :TOP]
        return list(map(Answer, (best if self._indices is None else self._indices[best]).tolist(), scores))

    def _ranks_as(self, answer: Answer, earlier: list[int]) -> bool:
        if answer.best == earlier:
            return True
        columns = np.array(earlier) if self._indices is None else np.searchsorted(self._indices, earlier)
        best = -np.sort(-answer.scores)[: TOP + 1]
        if len(earlier) != len(answer.best) or columns.max() >= len(answer.scores) or not np.isfinite(best).all():
            return False
        rounding = _HALF_ROUNDING if self.rules.precision else _ROUNDING
        slack = _NEAR_TIE * (best[0] - best[-1]) + rounding * abs(best[0])
        return bool(best[0] > best[-1] and np.allclose(answer.scores[columns], best[:TOP], rtol=0, atol=slack))

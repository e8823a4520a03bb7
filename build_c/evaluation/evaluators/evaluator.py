"""The seam between running a model and a metric."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from build_c.errors import UsageError
from build_c.evaluation.models.model import Batch, Model, Placement
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.scores.records.results import Measures
from build_c.variants import Variant

Record = dict[str, Any]  # a sample's row of the predictions, without its variant and key
ROW_NAMES = {"corruption": pa.string(), "severity": pa.int8(), "key": pa.string()}


@dataclass(frozen=True)
class Rules:
    """Only the classes in `competing` can be predicted, and only their samples are run; None means all."""

    competing: tuple[int, ...] | None = None
    ignore_label: int | None = None
    precision: str = ""


class Evaluator(ABC):
    """A kind of prediction. A resumed run makes at least `rechecked` images' predictions again.

    `head` names the function of `transformers_models` that runs such a model. `options` are those of `eval` that only
    some evaluators take.
    """

    schema: ClassVar[pa.Schema]
    batch_size: ClassVar[int]
    rechecked: ClassVar[int]
    head: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        self.facts, self.model, self.rules = facts, model, rules

    @classmethod
    def pretrained(cls, source: Any, name: str, placement: Placement, restoring: ExitStack) -> Model:
        from build_c.evaluation.models import transformers_models

        model: Model = getattr(transformers_models, cls.head)(source, name, placement, restoring)
        return model

    @staticmethod
    @abstractmethod
    def lack(facts: DatasetFacts) -> str | None:
        """What the dataset would need for this evaluator, if it does not have it."""

    @abstractmethod
    def truth(self, sample: StoredSample) -> Any:
        """What the model's answer is held against; None leaves the sample out."""

    @abstractmethod
    def answers(self, batch: Batch) -> Sequence[Any]:
        """The model's checked answer to each image."""

    def attacked(self, attack: Variant, batch: Batch, keys: Sequence[str]) -> Sequence[Any]:
        """`answers`, under an attack."""
        raise UsageError("--attacks is for classifiers.")

    @abstractmethod
    def record(self, truth: Any, answers: Sequence[Any]) -> Record:
        """From the answers to a sample's frames; a still image has one."""

    @abstractmethod
    def repeats(self, earlier: Record, truth: Any, answers: Sequence[Any]) -> bool:
        """Whether these are the answers behind `earlier`, but for the rounding of another batch or device."""

    @abstractmethod
    def measure(self, variant: Variant, table: pa.Table) -> Measures:
        """The figures of a whole variant's records."""

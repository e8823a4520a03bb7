"""The seam between running a model and a metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa

from build_c.errors import UsageError
from build_c.evaluation.models.model import Batch, Model
from build_c.manifests.shards import StoredSample
from build_c.readers.feed import DatasetFacts
from build_c.variants import Variant

Asked = Callable[[], Any]  # waits for a batch's answers, and gives one for each image
Record = dict[str, Any]  # a sample's row of the predictions, without its variant and key


@dataclass(frozen=True)
class Rules:
    """Only the classes in `competing` can be predicted, and only their samples are run; None means all."""

    competing: tuple[int, ...] | None = None
    ignore_label: int | None = None
    mask_values: str | None = None
    prompts: Path | None = None


class Evaluator(ABC):
    """How a metric's predictions come about. A resumed run makes at least `rechecked` images' predictions again.

    `head` is what its model is called. `options` are those of `eval` that only some evaluators take. Of the metrics
    that a dataset allows, the one whose evaluator has the highest `precedence` is the default.

    `early_doubts` are known before the first batch. `recorded` holds the fields of the results' origin that the
    evaluator decides, and `asked_as` tells its predictions from those made under other rules.
    """

    head: ClassVar[str] = "classifier"
    batch_size: ClassVar[int] = 64
    rechecked: ClassVar[int] = 64
    options: ClassVar[tuple[str, ...]] = ()
    precedence: ClassVar[int] = 0

    def __init__(self, facts: DatasetFacts, model: Model, rules: Rules) -> None:
        self.facts, self.model, self.rules = facts, model, rules
        self.early_doubts = list(model.doubts)
        self.recorded = {"precision": model.precision}
        self.asked_as = ""
        self._arisen: dict[str, str] = {}  # doubts that the model's answers raised, by their subject

    @staticmethod
    @abstractmethod
    def lack(facts: DatasetFacts) -> str | None:
        """What the dataset would need for this evaluator, if it does not have it."""

    def survey(self, samples: Iterable[StoredSample]) -> None:  # noqa: B027
        """Look at as many samples as it takes to know what their truths mean, before the model is asked."""

    def require_attackable(self) -> None:
        raise UsageError("--attacks is for classifiers.")

    @abstractmethod
    def truth(self, sample: StoredSample) -> Any:
        """What the model's answer is held against; None leaves the sample out."""

    @abstractmethod
    def ask(self, images: Batch, keys: Sequence[str], attack: Variant | None = None) -> Asked:
        """Call the model once. What it answers is copied, since it may reuse its buffers."""

    @abstractmethod
    def records(self, truths: Sequence[Any], asked: Sequence[Asked]) -> pa.Table:
        """The metric's columns after the key, with a row per truth. The images asked about are the truths' frames."""

    @abstractmethod
    def repeats(self, earlier: pa.Table, truths: Sequence[Any], asked: Sequence[Asked]) -> bool:
        """Whether these are the answers behind `earlier`, but for the rounding of another batch or device."""

    def doubts(self, clean: pa.Table | None) -> list[str]:
        """At the end of a run, with the predictions for its cleanest images."""
        numbering = None if clean is None else self._numbering_doubt(clean)
        return [*self._arisen.values(), *filter(None, [numbering])]

    def _numbering_doubt(self, clean: pa.Table) -> str | None:
        return None


def own_columns(schema: pa.Schema) -> pa.Schema:
    """A metric's columns after corruption, severity and key."""
    return pa.schema(list(schema)[3:])

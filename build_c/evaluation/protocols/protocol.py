"""The seam between a dataset and a model."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar, Self

from build_c.evaluation.evaluators.evaluator import Asked
from build_c.evaluation.job import Batch, Job
from build_c.readers.feed import DatasetFacts
from build_c.recipes.recipe import Recipe
from build_c.variants import Names, Severities, Variant


class Run(ABC):
    """One pass, from where the last one stopped."""

    @abstractmethod
    def batches(self) -> Generator[Batch, None, None]:
        """Each is taken before the next is drawn."""

    @abstractmethod
    def take(self, batch: Batch, asked: Sequence[Asked]) -> None:
        """Keep the model's answers."""

    @abstractmethod
    def finish(self) -> None:
        """Write the finished results."""


class Protocol(ABC):
    """A model that `adapts` keeps its mode, and sees nothing but the batches."""

    name: str
    adapts: ClassVar[bool]

    @abstractmethod
    def chosen(self, corruptions: Names, severities: Severities, rounds: object) -> Self:
        """With the user's options."""

    @abstractmethod
    def variants(self, recipe: Recipe | None, offered: Sequence[Variant]) -> Sequence[Variant]:
        """What is shown, of the variants that `--corruptions` and `--severities` leave."""

    @abstractmethod
    def check(self, facts: DatasetFacts, attacks: Sequence[Variant]) -> None:
        """Refuse what the protocol cannot be applied to."""

    @abstractmethod
    def batch_size(self, facts: DatasetFacts) -> int | None:
        """The default, unless that is the evaluator's."""

    @abstractmethod
    def run(self, job: Job) -> AbstractContextManager[Run]: ...

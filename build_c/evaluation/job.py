"""An evaluation that is ready to run: its images, its model, and where its results go."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.console import warn
from build_c.evaluation.evaluators.evaluator import Asked, Evaluator
from build_c.evaluation.spec import EvalSpec
from build_c.readers.feed import Feed
from build_c.scores.metrics import Metric
from build_c.scores.records.origin import Origin
from build_c.scores.records.predictions import PredictionStore
from build_c.scores.records.results import Results
from build_c.variants import Variant


@dataclass(frozen=True)
class Images:
    """A feed, the variants `chosen` from it, and what the results say of it.

    `listed` are all the variants that earlier runs may have evaluated. Without `remembers_source`, nothing shows that
    the shards of an earlier run were of the same pixels.
    """

    feed: Feed
    chosen: Sequence[Variant]
    listed: Sequence[Variant]
    origin: Origin
    remembers_source: bool = True


@dataclass(frozen=True)
class Batch:
    """Samples for the model to see together. `images` has each one's frames; a still image has one."""

    images: NDArray[np.uint8]
    keys: list[str]
    truths: list[Any]
    attack: Variant | None = None
    reset: bool = False


@dataclass(frozen=True)
class Job:
    """`listed` is what the results file held at the start. `classes` is what it calls those that compete."""

    spec: EvalSpec
    images: Images
    metric: Metric
    evaluator: Evaluator
    store: PredictionStore
    listed: Results | None
    classes: str
    batch_size: int
    doubts: list[str] = field(default_factory=list)

    def ask(self, batch: Batch) -> list[Asked]:
        """One call of the model, unless a single sample has more frames than a batch takes."""
        frames = batch.images.reshape(-1, *batch.images.shape[2:])
        starts = range(0, len(frames), self.batch_size)
        return [self.evaluator.ask(frames[at : at + self.batch_size], batch.keys, batch.attack) for at in starts]

    def doubt(self, sentences: Iterable[str]) -> None:
        """Each is printed once, and stays with the results."""
        for sentence in sentences:
            if sentence not in self.doubts:
                warn(sentence)
                self.doubts.append(sentence)

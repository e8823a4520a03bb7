"""What is measured: SSIM, or the fraction of its clean score that a model keeps. Both are 1 on clean images."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import stats

from build_c.calibration.sample import Image, Threads
from build_c.calibration.ssim import WINDOW, ssim
from build_c.console import warn
from build_c.errors import UsageError
from build_c.evaluation.data import EvalBatch
from build_c.evaluation.model_checks import DependenceCheck
from build_c.evaluation.tasks.task import Task
from build_c.readers.reader import SampleBatch, samples_per_batch
from build_c.recipes.recipe import Pixels
from build_c.scores.metadata import RunMetadata
from build_c.scores.metrics import Predictions, metrics_of
from build_c.variants import CLEAN

Render = Callable[[Image], Pixels]
_JACKKNIFE_GROUPS = 8


class Measure(ABC):
    """Gives a row for each image, and a score for the rows.

    Attributes:
        name: The name of the score.
        description: What the score is, as the subject of a sentence.
        precision: A score this near its target needs no more search.
        largest_miss: A target that every level misses by more is not met, however small the sample is.
    """

    name: str
    description: str
    precision: float
    largest_miss: float

    @abstractmethod
    def rows(self, render: Render, count: int) -> Any:
        """Return the rows of the first `count` images."""

    @abstractmethod
    def score(self, rows: Any) -> float:
        """Return the score of the first images, from their rows."""

    @abstractmethod
    def margin(self, rows: Any) -> float:
        """Return half the width of the score's 95% interval, from the rows of all images."""


def _margin(values: NDArray[np.float64]) -> float:
    return float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


class Ssim(Measure):
    name, description = "SSIM", "the mean SSIM to the clean image"
    precision, largest_miss = 0.002, 0.02

    def __init__(self, images: Sequence[Image], pool: Threads) -> None:
        self._images, self._pool = images, pool
        for image in images:
            if min(image.clean.shape[:2]) < WINDOW:
                raise UsageError(f"SSIM needs {WINDOW} pixels a side, and {image.target.key} is smaller.")

    def rows(self, render: Render, count: int) -> list[float]:
        return self._pool.each(lambda image: ssim(image.clean, render(image)), self._images[:count])

    def score(self, rows: list[float]) -> float:
        return math.fsum(rows) / len(rows)

    def margin(self, rows: list[float]) -> float:
        return _margin(np.array(rows))


class Retention(Measure):
    """A model's score divided by its clean score. The checks of `eval` run on the clean images."""

    largest_miss = 0.05

    def __init__(self, images: Sequence[Image], pool: Threads, task: Task) -> None:
        self._images, self._pool, self._task = images, pool, task
        self._shapes = [image.clean.shape for image in images]
        self._metadata = RunMetadata.from_settings(task.info.settings, task.info.name, partial=True)
        dependence = DependenceCheck(task)
        self._clean = self.rows(lambda image: image.clean, len(images), dependence)
        task.check_numbering(self._clean)
        dependence.run()
        for message in (*task.model.warnings, *task.warnings.values()):
            warn(message)

        clean = Predictions(self._clean.column, CLEAN, self._metadata)
        usable = [each for each in metrics_of(task.name) if each.higher_is_better and each.values(clean) is not None]
        asked = [each for each in usable if (task.settings.metric or each.name).lower() == each.name]
        if not asked:
            raise UsageError(f"--metric must be one that falls as a model fails: {', '.join(m.name for m in usable)}.")
        self._metric, model = asked[0], _short_name(task.model.name)
        self._clean_value = float(self._values(self._clean).mean())
        if self._clean_value <= 0:
            raise UsageError(
                f"The {self._metric.name} of {model} is 0 on the clean images, so it can keep no fraction."
            )
        self._clean_parts = self._parts(self._clean)
        self.name = f"retained {self._metric.name}"
        self.description = f"the fraction of its clean {self._metric.name} ({self._clean_value:.3f}) that {model} keeps"
        if task.settings.skip_checks:
            self.description += " (its checks were skipped)"
        self.precision = min(0.02, 0.1 / math.sqrt(len(images)))

    def rows(self, render: Render, count: int, check: DependenceCheck | None = None) -> pa.Table:
        task, tables = self._task, []
        order = sorted(range(count), key=self._shapes.__getitem__)  # a batch has images of one size
        for shape, group in groupby(order, self._shapes.__getitem__):
            same_size = [self._images[number] for number in group]
            size = samples_per_batch(task.batch_size, np.empty((1, *shape), np.uint8))
            for start in range(0, len(same_size), size):
                images = same_size[start : start + size]
                frames = np.stack([np.atleast_3d(pixels)[None] for pixels in self._pool.each(render, images)])
                samples, variants = [image.target for image in images], [CLEAN] * len(images)
                batch = EvalBatch(SampleBatch(variants, samples, [0] * len(images), frames), variants)
                if check:
                    check.see_batch(batch)
                outputs = task.predict(frames)
                tables.append(task.rows(samples, outputs()))
                if check:
                    check.see_outputs(batch, outputs)
        return pa.concat_tables(tables).take(np.argsort(order))

    def score(self, rows: pa.Table) -> float:
        """A part of the sample may have a clean score of 0. So its loss is divided by the whole sample's."""
        if len(rows) == len(self._clean):
            return self._value(rows) / self._clean_value
        return 1 - (self._value(self._clean[: len(rows)]) - self._value(rows)) / self._clean_value

    def margin(self, rows: pa.Table) -> float:
        """The interval of a ratio of two means over the same images, by the delta method."""
        return _margin(self._parts(rows) - self.score(rows) * self._clean_parts) / self._clean_value

    def _values(self, rows: pa.Table) -> NDArray[np.float64]:
        values = self._metric.values(Predictions(rows.column, CLEAN, self._metadata))
        return np.zeros(len(rows)) if values is None else values

    def _value(self, rows: pa.Table) -> float:
        try:
            return float(self._values(rows).mean())
        except UsageError:  # these few images have no annotated object or pixel
            return 0.0

    def _parts(self, rows: pa.Table) -> NDArray[np.float64]:
        """Return a value for each image. AP and mIoU have none, so they get the jackknife's pseudo-values."""
        values = self._values(rows)
        if len(values) > 1:
            return values
        groups = min(_JACKKNIFE_GROUPS, len(rows))
        without = [self._value(rows.filter(np.arange(len(rows)) % groups != group)) for group in range(groups)]
        return np.asarray(groups * values - (groups - 1) * np.array(without))


def _short_name(model: str) -> str:
    """Leave out the folders of a local model."""
    return Path(model).name if Path(model).is_absolute() or model.startswith((".", "~")) else model

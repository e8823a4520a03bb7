"""A model's figures on each variant of a dataset, or at each step of a protocol."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.recipes.recipe import Recipe
from build_c.scores.metrics import ATTACKS, METRICS, Metric, metrics_of
from build_c.scores.metrics.accuracy import DEFAULT_PM_K
from build_c.scores.metrics.details import Details
from build_c.scores.metrics.metric import Measures, Values
from build_c.scores.records.origin import Origin
from build_c.variants import CLEAN, Variant


class Step(NamedTuple):
    """One pass over a variant under a protocol. `round` counts from 1, and `index` from 0 over the whole run."""

    variant: Variant
    round: int
    index: int  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"{self.variant} (step {self.index + 1})"


Row = Variant | Step  # of a results file; each has a file of predictions


def variant_of(row: Row) -> Variant:
    return row.variant if isinstance(row, Step) else row


@dataclass
class Samples:
    """What the predictions tell besides their measures.

    `keys` are those of every row. `batches` has, for each sample of a step, the number of the batch that showed it.
    `pixels` has a digest of each variant's images.
    """

    keys: pa.ChunkedArray
    details: dict[Row, Details] = field(default_factory=dict)
    batches: dict[Step, NDArray[np.int32]] = field(default_factory=dict)
    class_names: tuple[str, ...] = ()
    pixels: dict[Variant, str] = field(default_factory=dict)


@dataclass
class Results:
    """Those of a protocol have `steps`, in the order run, in place of `measures`.

    `doubts` are sentences that cast doubt on the figures, and are stored with them. `notes` come from reading the
    file, and `assumed` names the fields of `origin` that it does not record.
    """

    origin: Origin
    measures: dict[Variant, Measures] = field(default_factory=dict)
    samples: int | None = None
    pm_k: int = DEFAULT_PM_K
    difficulty: int = 1
    notes: list[str] = field(default_factory=list)
    assumed: tuple[str, ...] = ()
    doubts: list[str] = field(default_factory=list)
    steps: dict[Step, Measures] = field(default_factory=dict)
    per_sample: Samples | None = None

    @property
    def rows(self) -> dict[Row, Measures]:
        return dict([*self.measures.items(), *self.steps.items()])

    def at(self, row: Row) -> Measures:
        return self.steps[row] if isinstance(row, Step) else self.measures[row]

    def put(self, row: Row, measures: Measures) -> None:
        if isinstance(row, Step):
            self.steps[row] = measures
        else:
            self.measures[row] = measures

    def of(self, measure: str) -> dict[Variant, Values]:
        """A variant that a protocol shows several times has the mean of its steps."""
        found: dict[Variant, list[Values]] = {}
        for row, held in self.rows.items():
            if measure in held:
                found.setdefault(variant_of(row), []).append(held[measure])
        return {variant: each[0] if len(each) == 1 else np.mean(each, axis=0) for variant, each in found.items()}

    @property
    def variants(self) -> list[Variant]:
        return list(dict.fromkeys(map(variant_of, self.rows)))

    @property
    def corrupted(self) -> list[Variant]:
        return [variant for variant in self.variants if variant not in (CLEAN, *ATTACKS)]

    @property
    def metric(self) -> Metric:
        """By the measures; but a clean row alone may hold only the side figure of its suite's metric."""
        found = metrics_of({name for held in self.rows.values() for name in held})[0]
        if not self.corrupted and (suite := self.origin.known_suite):
            return next((each for each in METRICS if each.name == suite.metric and each.side is found), found)
        return found

    @property
    def recipe(self) -> Recipe:
        return self.origin.recipe_for(self.corrupted)

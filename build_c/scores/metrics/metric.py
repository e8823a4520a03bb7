"""What a metric declares: who makes its predictions, their columns, and the figures that follow from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from build_c.scores.metrics.details import Details

# One value per sample, or a single one where only the mean is known. Scores are sums of these arrays, so
# the same arithmetic serves both, and an interval follows from the spread of the result.
Values = NDArray[np.float64]
Measures = dict[str, Values]  # by the name of a `Measure`

ROW_NAMES = {"corruption": pa.string(), "severity": pa.int8(), "key": pa.string()}  # how every schema begins


@dataclass(frozen=True)
class Measure:
    """A column of a results file. Users' tables may give it under other `headings`, or as its complement to 1."""

    name: str
    headings: tuple[str, ...] = ()
    complements: tuple[str, ...] = ()
    is_share: bool = True


@dataclass(frozen=True)
class Figure:
    """What a score shows of a `measure`. `mean` and `clean` are the keys of its mean and of its clean value.

    A `complement` is 1 minus the measure. A figure that is `over_clean` has the clean value taken off, and is only
    shown divided by the reference's: that is `ratio` for a corruption, and `mean_ratio` for the benchmark.
    `kept` is the key of the mean divided by the clean value.
    """

    name: str
    measure: str
    mean: str = ""
    clean: str = ""
    ratio: str = ""
    mean_ratio: str = ""
    kept: str = ""
    complement: bool = False
    over_clean: bool = False


@dataclass(frozen=True)
class Metric:
    """`name` is what `Suite.metric` and `--metric` say.

    `evaluator` is a class or its "module:Class", so that scoring loads no model. It writes rows of `schema`, and
    `measure(variant, table, origin)` turns a variant's rows into `measures`. A column that older predictions lack
    comes as nulls, and `measure` then leaves out what needs it. `details` keeps what a mean does not tell.
    Neither gets the `unscored` columns from `score`, which saves reading them.

    The first of `figures` is the one that tables and plots show, as `axis`. `labels` gives each key's name in print.
    `per_sample` measures are means over samples, so they have intervals.

    `side` is a metric that these predictions give as well. `options` are keywords of `measure` that `score` can set,
    each with the measure that it changes. A table that names no dataset is taken to follow a suite whose metric is
    `name`, or else `like`.
    """

    name: str
    evaluator: str | type
    schema: pa.Schema
    measure: Callable[..., Measures]
    measures: tuple[Measure, ...]
    figures: tuple[Figure, ...]
    labels: dict[str, str]
    axis: str
    higher_is_better: bool = False
    per_sample: bool = True
    details: Callable[[pa.Table], Details | None] | None = None
    unscored: tuple[str, ...] = ()
    side: "Metric | None" = None
    options: Mapping[str, str] = field(default_factory=dict)
    like: str = ""

    @property
    def shown(self) -> Figure:
        return self.figures[0]

    def indicative_label(self, figure: Figure) -> str:
        """What a mean ratio is called when it is not the benchmark's."""
        return f"indicative mean {self.labels[figure.ratio]}"


def performance(measure: str) -> Figure:
    """P, mPC and rPC (Michaelis et al. 2019)."""
    return Figure(measure, measure, mean="mpc", clean="p", kept="rpc")


PERFORMANCE_LABELS = {"p": "P", "mpc": "mPC", "rpc": "rPC"}

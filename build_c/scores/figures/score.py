"""A model's score: all that tables, plots and the report draw from. Its estimates are in the units of print."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.scores.figures import standards
from build_c.scores.figures.arithmetic import Arithmetic
from build_c.scores.figures.estimates import Estimate
from build_c.scores.metrics import DEFAULT_METRIC, Figure
from build_c.scores.metrics.details import Calibration
from build_c.scores.metrics.metric import Values
from build_c.scores.records.origin import CHECKABLE
from build_c.scores.records.results import Results, Step
from build_c.variants import SEVERITIES, Variant

INDICATIVE = "indicative_"
MEAN_ATTACK = "mean_pgd_accuracy"


def at_top_severity(figure: Figure) -> str:
    """The key of a sequence's mean at severity 5, where it has others too."""
    return f"{figure.mean}_at_{SEVERITIES[-1]}"


@dataclass
class Line:
    """A corruption's figures over its `variants`, or a family's. `column` is its heading in a paper, if it has one."""

    group: str = ""
    family: str | None = None
    figures: dict[str, Estimate] = field(default_factory=dict)
    severities: dict[int, dict[str, Estimate]] = field(default_factory=dict)
    variants: list[Variant] = field(default_factory=list)
    column: str = ""


class Total(NamedTuple):
    """An entry of the summary. A paper's table leaves out those that are not `in_table`."""

    key: str
    label: str
    estimate: Estimate
    higher_is_better: bool
    in_table: bool


class Course(NamedTuple):
    """A figure along a sequence: for each batch, the samples `seen` by its end and its mean in `values`.

    `ends` has the samples seen by the end of each step. `interleaved` steps share their batches.
    """

    seen: NDArray[np.int64]
    values: Values
    ends: dict[Step, int]
    interleaved: bool


class Calibrations(NamedTuple):
    """`corrupted` is the mean over the counted variants, and a corruption's over its severities."""

    clean: Calibration | None
    corrupted: Calibration | None
    corruptions: dict[str, Calibration]

    def as_json(self) -> dict[str, Any]:
        return {
            "clean": self.clean and self.clean.figures(),
            "corrupted": self.corrupted and self.corrupted.figures(),
            "corruptions": {name: each.figures() for name, each in self.corruptions.items()},
        }


@dataclass
class Pairing:
    """A model's figures less those of the model `first`, by their keys. `why_not` explains whatever is absent.

    `key` is that of the mean among the `totals`, and `figure` that of each corruption's own mean.
    """

    first: str
    key: str
    figure: str
    why_not: str = ""
    totals: dict[str, Estimate] = field(default_factory=dict)
    corruptions: dict[str, dict[str, Estimate]] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        def one(found: Estimate | None) -> dict[str, Any]:
            if found and found.interval:
                interval, chance = list(found.interval), found.could_be_zero
                return {"difference": found.value, "interval": interval, "could_be_chance": chance}
            return {"difference": found and found.value, "interval": None, "could_be_chance": None}

        def several(found: dict[str, Estimate], main: str) -> dict[str, Any]:
            return one(found.get(main)) | {key: one(each) for key, each in found.items() if key != main}

        return {
            "model": self.first,
            "reason": self.why_not or None,
            **several(self.totals, self.key),
            "corruptions": {name: several(found, self.figure) for name, found in self.corruptions.items()},
        }


@dataclass
class Score:
    """`reasons` say why this is not the benchmark's score; with any, the ratios' means are `indicative_…`.

    `doubts` say why its figures may be wrong. `caveats` are those `notes` that belong under a table as well.
    `counted` are the variants of the means, each as often as a protocol showed it.
    A model that ran without a protocol, beside one that ran with one, is scored on those steps in `as_sequence`.
    """

    results: Results
    arithmetic: list[Arithmetic]
    reference: str | None = None
    summary: dict[str, Estimate] = field(default_factory=dict)
    corruptions: dict[str, Line] = field(default_factory=dict)
    families: dict[str, Line] = field(default_factory=dict)
    attacks: dict[str, Estimate] = field(default_factory=dict)
    counted: list[Variant] = field(default_factory=list)
    steps: dict[Step, Estimate] = field(default_factory=dict)
    rounds: dict[int, Estimate] = field(default_factory=dict)
    course: Course | None = None
    calibration: Calibrations | None = None
    against_first: Pairing | None = None
    as_sequence: "Score | None" = None
    reasons: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)

    @property
    def shown(self) -> Arithmetic:
        return next(each for each in self.arithmetic if each.figure is self.results.metric.shown)

    @property
    def labels(self) -> dict[str, str]:
        """Each key's name in print."""
        metric = self.results.metric
        named = (metric.side or metric).labels | metric.labels
        labels = {key: label.format(pm_k=self.results.pm_k) for key, label in named.items()}
        for figure in metric.figures:
            if figure.ratio:
                labels[INDICATIVE + figure.mean_ratio] = metric.indicative_label(figure)
            if figure.mean:
                labels[at_top_severity(figure)] = f"{labels[figure.mean]} at severity {SEVERITIES[-1]}"
        return labels

    @property
    def totals(self) -> list[Total]:
        """In the order of print."""
        metric, labels = self.results.metric, self.labels
        if not self.results.origin.kind.has_corruptions:
            higher = metric.higher_is_better != metric.shown.complement
            names = [measure.name for measure in metric.measures if measure.name in self.summary]
            return [Total(name, labels[name], self.summary[name], higher, in_table=True) for name in names]
        means, ratios = dict[str, bool](), dict[str, bool]()  # whether each key is in the table
        for figure in (each.figure for each in self.arithmetic):
            is_main = figure in metric.figures and not figure.over_clean
            own = [key for key in (figure.mean_ratio, INDICATIVE + figure.mean_ratio) if key in self.summary]
            means |= dict.fromkeys((figure.clean, figure.mean, at_top_severity(figure), figure.kept), is_main)
            means[figure.mean] = is_main and not own
            ratios |= dict.fromkeys(own, is_main)
        return [
            Total(key, labels[key], self.summary[key], metric.higher_is_better, in_table)
            for key, in_table in (means | ratios).items()
            if key in self.summary
        ]

    @property
    def headline(self) -> Total | None:
        """The one figure that a paper quotes."""
        shown, totals = self.results.metric.shown, {total.key: total for total in self.totals}
        keys = (shown.mean_ratio, INDICATIVE + shown.mean_ratio, shown.mean, shown.clean, *totals)
        return next((totals[key] for key in keys if key in totals), None)

    def as_json(self) -> dict[str, Any]:
        results, origin, metric = self.results, self.results.origin, self.results.metric
        keys = [key for figure in (*DEFAULT_METRIC.figures, *metric.figures) for key in _summary_keys(figure)]
        found: dict[str, Any] = {
            "model": origin.model,
            "dataset": origin.dataset or None,
            "digest": origin.digest.removeprefix("sha256:") if origin.has_digest else None,
            "images": standards.images_of(origin),
            "edition": origin.edition or None,
            "recipe": origin.recipe,
            "metric": metric.name,
            "samples": results.samples,
            "per_class": origin.per_class or None,
            "precision": origin.precision or None,
            "mask_values": origin.mask_values or None,
            "prompts": origin.prompts or None,
            "outputs": origin.outputs or None,
            "protocol": origin.protocol or None,
            "reference": self.reference,
            **{name: getattr(results, name) for name, measure in metric.options.items() if results.of(measure)},
            **dict.fromkeys(keys),
            **_json(self.summary),
            "standard": not self.reasons,
            "assumed": self.assumed,
            "checked": [name for name in CHECKABLE if name not in self.assumed],
            "reasons": self.reasons,
            "doubts": self.doubts,
            "notes": self.doubts + self.notes,
            "counted": list(map(str, dict.fromkeys(self.counted))),
            "calibration": self.calibration and self.calibration.as_json(),
        }
        if self.against_first:
            found["against_first"] = self.against_first.as_json()
        if self.steps:
            found |= self._sequence_json()
        if self.attacks:
            found.setdefault(MEAN_ATTACK, None)
            measure = DEFAULT_METRIC.shown.measure
            found["attacks"] = {name: _json({measure: each}) for name, each in self.attacks.items()}
        found["families"] = {name: _json(line.figures) for name, line in self.families.items()}
        found["corruptions"] = {
            name: {
                "group": line.group,
                "family": line.family,
                **_json(line.figures),
                "severities": {str(level): _json(held) for level, held in line.severities.items()},
            }
            for name, line in self.corruptions.items()
        }
        return found

    def _sequence_json(self) -> dict[str, Any]:
        origin, shown = self.results.origin, self.results.metric.shown
        return {
            "sequence_digest": origin.sequence_digest or None,
            "batch_size": origin.batch_size,
            "rounds": origin.rounds,
            "by_round": [{"round": number, **_json({shown.mean: each})} for number, each in self.rounds.items()],
            "steps": [
                {**step.variant._asdict(), "round": step.round, **_json({shown.name: each})}
                for step, each in self.steps.items()
            ],
        }


def _summary_keys(figure: Figure) -> list[str]:
    ratios = [figure.mean_ratio, INDICATIVE + figure.mean_ratio] if figure.mean_ratio else []
    return [key for key in (figure.clean, figure.mean, figure.kept, *ratios) if key]


def _json(figures: dict[str, Estimate]) -> dict[str, Any]:
    intervals = {name: list(found.interval) for name, found in figures.items() if found.interval}
    return {name: found.value for name, found in figures.items()} | {"intervals": intervals}

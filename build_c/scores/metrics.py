"""The metrics that results may be in: each one's columns, figures and names."""

from collections.abc import Collection
from dataclasses import dataclass

from build_c.variants import Variant

# The testbed's attacks (Taori et al. 2020), as rows of the results. They hold accuracies.
ATTACKS = tuple(Variant(f"pgd.{name}", 1) for name in ("l2.eps0.1", "l2.eps0.5", "linf.eps0.5", "linf.eps2"))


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
    """`name` is what `Suite.metric` says. The first of `figures` is the one that tables and plots show, as `axis`.

    `labels` gives each key's name in print. A table that names no dataset is taken to follow a suite whose metric is
    `name`, or else `like`. `per_sample` measures are means over samples, so they have intervals.
    """

    name: str
    measures: tuple[Measure, ...]
    figures: tuple[Figure, ...]
    labels: dict[str, str]
    axis: str
    higher_is_better: bool = False
    per_sample: bool = True
    like: str = ""

    @property
    def shown(self) -> Figure:
        return self.figures[0]

    def indicative_label(self, figure: Figure) -> str:
        """What a mean ratio is called when it is not the benchmark's."""
        return f"indicative mean {self.labels[figure.ratio]}"


def _top_1(*names: str) -> tuple[str, ...]:
    return (*names, *(f"{top}_{name}" for name in names for top in ("top1", "top_1")))


def _performance(measure: Measure, label: str, like: str = "") -> Metric:
    """P, mPC and rPC (Michaelis et al. 2019)."""
    return Metric(
        measure.name,
        (measure,),
        (Figure(measure.name, measure.name, mean="mpc", clean="p", kept="rpc"),),
        {measure.name: label, "p": "P", "mpc": "mPC", "rpc": "rPC"},
        f"{label} (%)",
        higher_is_better=True,
        per_sample=False,
        like=like,
    )


ACCURACY = Metric(
    "accuracy",
    (
        Measure("accuracy", (*_top_1("accuracy", "acc"), "top1", "top_1"), _top_1("error", "err", "error_rate")),
        Measure("pm_k_accuracy"),
    ),
    (
        Figure("error", "accuracy", "mean_error", "clean_error", "ce", "mce", complement=True),
        Figure("added_error", "accuracy", "", "", "relative_ce", "relative_mce", complement=True, over_clean=True),
    ),
    {
        "error": "error",
        "ce": "CE",
        "relative_ce": "rel. CE",
        "clean_error": "clean error",
        "mean_error": "mean error",
        "mce": "mCE",
        "relative_mce": "relative mCE",
    },
    "top-1 error (%)",
)
STABILITY = Metric(
    "stability",
    (Measure("flip_probability"), Measure("top5_distance", is_share=False)),
    (
        Figure("flip_probability", "flip_probability", "flip_probability", ratio="fr", mean_ratio="mfr"),
        Figure("top5_distance", "top5_distance", "top5_distance", ratio="t5d", mean_ratio="mt5d"),
    ),
    {
        "flip_probability": "flip probability",
        "top5_distance": "top-5 distance",
        "fr": "FR",
        "t5d": "T5D",
        "mfr": "mFR",
        "mt5d": "mT5D",
    },
    "flip probability (%)",
)
_AP = ("ap", "map", "box_ap", "box_map", "bbox_ap", "bbox_map", "mask_ap", "mask_map", "segm_ap", "segm_map")
AP = _performance(Measure("ap", _AP), "AP")
MIOU = _performance(Measure("miou", ("miou", "mean_iou", "m_iou")), "mIoU", like="ap")

METRICS = [ACCURACY, STABILITY, AP, MIOU]


def all_measures() -> dict[str, Measure]:
    return {measure.name: measure for metric in METRICS for measure in metric.measures}


def metrics_of(held: Collection[str]) -> list[Metric]:
    """Those that results with these measures are in. Accuracy beside another metric is only a side figure."""
    found = [each for each in METRICS if each is not ACCURACY and any(m.name in held for m in each.measures)]
    return found or [ACCURACY]

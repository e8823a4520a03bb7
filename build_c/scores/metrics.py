"""The metrics. A metric has a name and a direction, and computes a value from a task's stored rows.

To add one, write a function of `Predictions` and add a `Metric` to `METRICS`, at the end of this file.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from build_c.errors import BuildCError, UsageError, unknown_name
from build_c.scores.metadata import RunMetadata
from build_c.scores.tasks import CLASSIFICATION, DETECTION, PIXEL_COUNTS, SCHEMAS, SEGMENTATION, TOP
from build_c.variants import Variant

Values = NDArray[np.float64]  # one value for each sample, or a single value if only the mean is known


class MetricOptions(NamedTuple):
    """The options of `score` that change a metric's value."""

    pm_k: int = 10
    difficulty: int = 1


@dataclass
class Predictions:
    """The stored rows of one variant. `rows["confidence"]` is a column as a NumPy array.

    `read_column` reads a column by its name, so that a column that no metric uses is never loaded.
    """

    read_column: Callable[[str], pa.ChunkedArray]
    variant: Variant
    metadata: RunMetadata
    options: MetricOptions = MetricOptions()  # noqa: RUF009

    def __getitem__(self, name: str) -> NDArray[Any]:
        return np.asarray(self.read_column(name))

    def lists(self, name: str) -> pa.ListArray:
        """Return a column of lists as an Arrow array. Its `flatten()` joins the lists."""
        return self.read_column(name).combine_chunks()

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """Each sample's first label, or -1 if it has none."""
        lists = self.lists("labels")
        starts = np.asarray(lists.offsets)
        labelled = np.diff(starts) > 0
        labels = np.full(len(lists), -1, np.int32)
        labels[labelled] = np.asarray(lists.values)[starts[:-1][labelled]]
        return labels

    @cached_property
    def correct(self) -> NDArray[np.bool_]:
        """Whether each sample's prediction is one of its labels."""
        return self.is_label(self["prediction"])

    def is_label(self, classes: NDArray[np.int32]) -> NDArray[np.bool_]:
        """Given a class for each sample, return whether it is one of that sample's labels."""
        lists = self.lists("labels")
        owners = np.asarray(lists.value_parent_indices())
        return np.bincount(owners, classes[owners] == np.asarray(lists.flatten()), len(classes)) > 0

    @cached_property
    def rankings(self) -> NDArray[np.int32]:
        """The best classes, as an array of samples × frames × 5."""
        samples = self.lists("top5")
        frames = samples.flatten()
        return np.asarray(frames.flatten()).reshape(len(samples), len(frames) // len(samples), -1)

    @cached_property
    def has_frames(self) -> bool:
        """Whether the samples are sequences of frames, as in ImageNet-P."""
        recipe = self.metadata.known_recipe
        if recipe and not recipe.frames:  # this saves reading a large column
            return False
        return bool(self.rankings.shape[1] > 1)


class Ratio(NamedTuple):
    """A metric divided by a reference model's. It is called `key` for a corruption, and `mean` for the benchmark."""

    key: str
    mean: str
    minus_clean: bool = False  # first subtract each model's clean value


CE_RATIOS = (Ratio("ce", "mce"), Ratio("relative_ce", "relative_mce", minus_clean=True))


class Keys(NamedTuple):
    """The names of a metric's values in a score. A value with an empty name is not reported."""

    value: str  # of a variant, a corruption or a family
    mean: str = ""
    clean: str = ""
    retained: str = ""  # the mean divided by the clean value
    ratios: tuple[Ratio, ...] = ()


@dataclass(frozen=True)
class Metric:
    """A metric of a task. A score reports it as `NAME`, `clean_NAME` and `mean_NAME`.

    Args:
        name: Its column in a results file.
        task: The task whose rows it reads.
        compute: A function of one variant's `Predictions`. It returns a number, or a number for each sample, whose
            mean is the value and whose spread gives the intervals. It returns None if the metric does not apply.
        higher_is_better: Its direction.
        is_fraction: Whether it lies between 0 and 1, and is shown in percent.
        per_sample: If False, `score` takes the value from the results file and does not compute it again.
        as_error: Whether a score shows 1 minus the value.
        for_sequences: Whether it needs sequences of frames.
        option: The field of `MetricOptions` that changes its value.
        axis_name: Its name on a plot's axis, if that is longer than in a table.
        published_keys: Other names for its values, where the papers have their own.
        headings: Other headings that its column may have in a user's table.
        error_headings: The headings of a column that holds 1 minus the value.
        unit: Its unit, if it is not a fraction.
        digits: The number of decimals that a table shows.
        best: If higher is better, the perfect value. CE divides the distances from it.
    """

    name: str
    task: str
    compute: Callable[[Predictions], ArrayLike | None]
    higher_is_better: bool = True
    is_fraction: bool = True
    per_sample: bool = True
    as_error: bool = False
    for_sequences: bool = False
    option: str = ""
    axis_name: str = ""
    published_keys: Keys | None = None
    headings: tuple[str, ...] = ()
    error_headings: tuple[str, ...] = ()
    unit: str = ""
    digits: int = 1
    best: float = 1

    @property
    def keys(self) -> Keys:
        return self.published_keys or Keys(self.name, f"mean_{self.name}", f"clean_{self.name}")

    @property
    def scale(self) -> int:
        return 100 if self.is_fraction else 1

    @property
    def shown_higher_is_better(self) -> bool:
        return self.higher_is_better != self.as_error

    def values(self, rows: Predictions) -> Values | None:
        computed = self.compute(rows)
        if computed is None:
            return None
        values = np.atleast_1d(np.asarray(computed, np.float64))
        if self.is_fraction and not 0 <= values.mean() <= 1:
            raise BuildCError(
                f"The metric {self.name} is {values.mean():g} on {rows.variant}, which is not between 0 and 1; "
                "if that is right, declare it with is_fraction=False."
            )
        return values


def metrics_of(task: str) -> list[Metric]:
    return [metric for metric in METRICS if metric.task == task]


def main_metric(names: set[str]) -> Metric:
    """Return the first of these metrics. A detector's or segmenter's table may list an accuracy too."""
    present = [metric for metric in METRICS if metric.name in names]
    other_tasks = [metric for metric in present if metric.task != CLASSIFICATION]
    if clash := [metric for metric in other_tasks if metric.task != other_tasks[0].task]:
        raise UsageError(f"A table cannot have both {other_tasks[0].name} and {clash[0].name}; keep one of them.")
    return (other_tasks or present or [each for each in metrics_of(CLASSIFICATION) if not each.for_sequences])[0]


def task_of_metric(name: str) -> str:
    """Return the task that `eval --metric NAME` chooses."""
    tasks = {metric.name: metric.task for metric in METRICS} | {STABILITY: CLASSIFICATION}
    if name.lower() not in tasks:
        raise unknown_name("metric", name, tasks)
    return tasks[name.lower()]


def compute_metrics(task: str, variant: Variant, table: pa.Table, metadata: RunMetadata) -> dict[str, float]:
    """Compute every metric that applies to a variant's rows. The main metric comes first."""
    rows = Predictions(table.column, variant, metadata)
    computed = {metric.name: metric.values(rows) for metric in metrics_of(task)}
    return {name: float(values.mean()) for name, values in computed.items() if values is not None}


def _accuracy(rows: Predictions) -> ArrayLike | None:
    """Top-1 accuracy. A sequence counts all its frames, and a video set only its anchor frames."""
    if (rows.labels < 0).all():
        return None
    if rows.has_frames:
        return np.asarray(np.mean([rows.is_label(frame) for frame in rows.rankings[:, :, 0].T], axis=0))
    on_anchors = _correct_near_anchors(rows, 0)
    return rows.correct if on_anchors is None else on_anchors


def _pm_k_accuracy(rows: Predictions) -> ArrayLike | None:
    """Accuracy on an anchor frame together with all frames within k of it (Shankar et al. 2019)."""
    return _correct_near_anchors(rows, rows.options.pm_k)


def _correct_near_anchors(rows: Predictions, distance: int) -> list[bool] | None:
    """For each anchor frame, return whether all frames within `distance` of it are correct."""
    anchors = rows.lists("anchors")
    if not len(anchors.flatten()) or (rows.labels < 0).all():
        return None
    anchor_keys: dict[str, None] = {}
    failed = set()
    for clips, is_correct in zip(anchors.to_pylist(), rows.correct, strict=True):
        for clip in clips:
            if clip["offset"] == 0:
                anchor_keys[clip["key"]] = None
            if abs(clip["offset"]) <= distance and not is_correct:
                failed.add(clip["key"])
    if not anchor_keys:
        raise UsageError("None of these video frames is an anchor frame, so there is nothing to score.")
    return [key not in failed for key in anchor_keys]


def _frame_pairs(rows: Predictions) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the rankings of the earlier and the later frame of each pair (Hendrycks and Dietterich 2019)."""
    recipe = rows.metadata.recipe_for([rows.variant])
    if recipe.by_name[rows.variant.corruption].fresh_noise:
        return rows.rankings[:, :1], rows.rankings[:, 1:]
    gap = rows.options.difficulty
    return rows.rankings[:, :-gap], rows.rankings[:, gap:]


def _flip_probability(rows: Predictions) -> ArrayLike | None:
    if not rows.has_frames:
        return None
    earlier, later = _frame_pairs(rows)
    return np.asarray(np.mean(earlier[:, :, 0] != later[:, :, 0], axis=1))


def _top5_distance(rows: Predictions) -> ArrayLike | None:
    if not rows.has_frames:
        return None
    earlier, later = _frame_pairs(rows)
    distance = np.zeros(later.shape[:2])
    for rank in range(later.shape[2]):
        matches = later == earlier[:, :, rank, None]
        distance += np.abs(np.where(matches.any(axis=2), matches.argmax(axis=2), TOP) - rank)
    return np.asarray(distance.mean(axis=1))


def _average_precision(rows: Predictions) -> float:
    """COCO's box AP, computed by pycocotools."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    # pycocotools ranks equal scores by image id, so our image numbers must keep the order of the ids.
    ids = rows["image_id"].tolist()
    order = sorted(range(len(ids)), key=lambda index: (len(ids[index]), ids[index]))
    objects, detections = (rows.lists(name).take(order).to_pylist() for name in ("objects", "detections"))
    categories = {box["category_id"] for boxes in objects for box in boxes if not box["iscrowd"]}
    if not categories:
        raise UsageError(f"The images of {rows.metadata.dataset} have no annotated object, so there is no AP.")

    def as_coco(images: list[list[Any]]) -> Any:
        boxes = [box | {"image_id": number} for number, image in enumerate(images) for box in image]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(len(images))],
            "categories": [{"id": number} for number in categories],
            "annotations": [
                {"id": number, "area": box["bbox"][2] * box["bbox"][3]} | box for number, box in enumerate(boxes, 1)
            ],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(as_coco(objects), as_coco(detections), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]  # AP by size is not reported, and takes time
        evaluation.params.areaRngLbl = evaluation.params.areaRngLbl[:1]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    if evaluation.stats[0] < 0:
        raise UsageError(
            f"No object of {rows.metadata.dataset} has an area that pycocotools counts, so there is no AP."
        )
    return float(evaluation.stats[0])


def _mean_iou(rows: Predictions) -> float:
    """Intersection over union, averaged over the classes that occur in the masks or the predictions."""
    classes, *counts = (np.asarray(rows.lists(name).flatten()) for name in ("classes", *PIXEL_COUNTS))
    if not len(classes):
        raise UsageError(f"Every pixel of the masks of {rows.metadata.dataset} has the ignored value.")
    true, predicted, intersection = (np.bincount(classes, pixels) for pixels in counts)
    union = true + predicted - intersection
    return float(np.mean(intersection[union > 0] / union[union > 0]))


def _with_top_1(*headings: str) -> tuple[str, ...]:
    return (*headings, *(f"{prefix}_{heading}" for heading in headings for prefix in ("top1", "top_1")))


STABILITY = "stability"  # the metrics for sequences, in `--metric` and in the JSON

# A task's main metric is the first one here that applies. Tables and plots show that one by corruption.
METRICS = [
    Metric(
        "flip_probability",
        CLASSIFICATION,
        _flip_probability,
        higher_is_better=False,
        for_sequences=True,
        option="difficulty",
        published_keys=Keys("flip_probability", "flip_probability", ratios=(Ratio("fr", "mfr"),)),
    ),
    Metric(
        "top5_distance",
        CLASSIFICATION,
        _top5_distance,
        higher_is_better=False,
        is_fraction=False,
        for_sequences=True,
        published_keys=Keys("top5_distance", "top5_distance", ratios=(Ratio("t5d", "mt5d"),)),
    ),
    Metric(
        "accuracy",
        CLASSIFICATION,
        _accuracy,
        as_error=True,
        axis_name="top-1 error",
        published_keys=Keys("error", "mean_error", "clean_error", ratios=CE_RATIOS),
        headings=(*_with_top_1("accuracy", "acc"), "top1", "top_1"),
        error_headings=_with_top_1("error", "err", "error_rate"),
    ),
    Metric("pm_k_accuracy", CLASSIFICATION, _pm_k_accuracy, option="pm_k", published_keys=Keys("pm_k_accuracy")),
    Metric(
        "ap",
        DETECTION,
        _average_precision,
        per_sample=False,
        published_keys=Keys("ap", "mpc", "p", retained="rpc"),
        headings=("map", "box_ap", "box_map", "bbox_ap", "bbox_map", "mask_ap", "mask_map", "segm_ap", "segm_map"),
    ),
    Metric(
        "miou",
        SEGMENTATION,
        _mean_iou,
        per_sample=False,
        published_keys=Keys("miou", "mpc", "p", retained="rpc"),
        headings=("mean_iou", "m_iou"),
    ),
]

_BUILT_IN = frozenset(metric.name for metric in METRICS)


def register_metric(metric: Metric) -> None:
    """Add a metric, for `evaluate` and `score` in this process. Registering one of your own names again replaces it.

    Args:
        metric: Its name, its task, and the function that computes it.

    Example:
        >>> build_c.register_metric(build_c.Metric("confidence", "classification", lambda rows: rows["confidence"]))
        >>> confidence = build_c.score("resnet.csv")["mean_confidence"]
    """
    if metric.name in _BUILT_IN or not metric.name.isidentifier():
        raise UsageError(f"A new metric needs a name of its own, of letters, digits and _; got {metric.name!r}.")
    if metric.task not in SCHEMAS:
        raise unknown_name("task", metric.task, SCHEMAS)
    METRICS[:] = [*(other for other in METRICS if other.name != metric.name), metric]


# How a key is printed, where that is not the key with spaces.
LABELS = {
    "ce": "CE",
    "mce": "mCE",
    "relative_ce": "rel. CE",
    "relative_mce": "relative mCE",
    "fr": "FR",
    "mfr": "mFR",
    "t5d": "T5D",
    "mt5d": "mT5D",
    "top5_distance": "top-5 distance",
    "pm_k_accuracy": "pm-{pm_k} accuracy",
    "ap": "AP",
    "miou": "mIoU",
    "p": "P",
    "mpc": "mPC",
    "rpc": "rPC",
}

"""Per-sample predictions: the measures that follow from them, and the folder that keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError
from build_c.files import write_whole
from build_c.manifests.shards import StoredSample
from build_c.scores.records.results import DEFAULT_PM_K, Measures, Results, Values
from build_c.variants import Variant

TOP = 5
_DIGESTS = ".digests"
_DAMAGE = (OSError, ValueError, LookupError, TypeError, pa.ArrowException, msgspec.DecodeError)
_ROUNDING = 5.1e-5  # a spreadsheet saves what it shows, such as 76.13%
Ranking = NDArray[np.int32]  # samples × frames × the best classes, best first; a still image has one frame

SCHEMA = pa.schema(
    {
        "corruption": pa.string(),
        "severity": pa.int8(),
        "key": pa.string(),
        "labels": pa.list_(pa.int32()),
        "prediction": pa.int32(),
        "top5": pa.list_(pa.list_(pa.int32())),
        "anchors": pa.list_(pa.struct({"key": pa.string(), "offset": pa.int32()})),
    }
)


class Anchor(msgspec.Struct):
    key: str
    offset: int


class Truth(msgspec.Struct):
    """A sample's right labels, and the anchors of the video clips that it is a frame of."""

    labels: list[int] = []
    anchors: list[Anchor] = []


def truth_of(sample: StoredSample, packed: bool) -> Truth:
    try:
        if packed and "json" in sample.members:
            return msgspec.json.decode(sample.members["json"], type=Truth)
        return Truth([] if sample.label is None else [sample.label])
    except (ValueError, msgspec.DecodeError) as error:
        raise BuildCError(f"The label of {sample.key!r} is damaged: {error}.") from error


def predictions_table(variant: Variant, keys: Sequence[str], truths: Sequence[Truth], rankings: Ranking) -> pa.Table:
    if not keys:
        return SCHEMA.empty_table()
    frames = pa.FixedSizeListArray.from_arrays(rankings.ravel(), rankings.shape[2])
    columns = [
        [variant.corruption] * len(keys),
        [variant.severity] * len(keys),
        keys,
        [truth.labels for truth in truths],
        rankings[:, 0, 0],
        pa.FixedSizeListArray.from_arrays(frames, rankings.shape[1]).cast(SCHEMA.field("top5").type),
        [msgspec.to_builtins(truth.anchors) for truth in truths],
    ]
    return pa.table(columns, schema=SCHEMA)


def measure(variant: Variant, table: pa.Table, *, difficulty: int = 1, pm_k: int = DEFAULT_PM_K) -> Measures:
    """Each measure per sample, or per anchor frame in a video set."""
    frames = pc.list_flatten(table["top5"])
    rankings = pc.list_flatten(frames).to_numpy().reshape(len(table), len(frames) // len(table), -1)
    measures = {}
    if rankings.shape[1] > 1:
        measures = _stability(rankings, variant.corruption.endswith("_noise"), difficulty)
    labels = table["labels"].combine_chunks()
    if len(labels.flatten()):
        owners = labels.value_parent_indices().to_numpy()
        right = np.zeros(rankings.shape[:2], bool)
        np.logical_or.at(right, owners, rankings[owners, :, 0] == labels.flatten().to_numpy()[:, None])
        measures["accuracy"] = right.mean(axis=1)
        if len(pc.list_flatten(table["anchors"])):
            measures = _on_anchors(table["anchors"].to_pylist(), measures["accuracy"], pm_k)
    return measures


def _stability(rankings: Ranking, is_noise: bool, difficulty: int) -> Measures:
    """Flip probability and top-5 distance (Hendrycks and Dietterich 2019)."""
    gap = 1 if is_noise else difficulty
    first, second = rankings[:, :1] if is_noise else rankings[:, :-gap], rankings[:, gap:]
    distance = np.zeros(second.shape[:2])
    for rank in range(rankings.shape[2]):
        found = second == first[:, :, rank, None]
        distance += np.abs(np.where(found.any(axis=2), found.argmax(axis=2), TOP) - rank)
    flips = first[:, :, 0] != second[:, :, 0]
    return {"flip_probability": flips.mean(axis=1), "top5_distance": distance.mean(axis=1)}


def _on_anchors(anchors: list[list[dict[str, str | int]]], right: Values, pm_k: int) -> Measures:
    """Accuracy on the anchor frames, and on each with all frames within k of it (Shankar et al. 2019)."""
    alone, with_neighbours = {}, dict[str | int, float]()
    for clips, is_right in zip(anchors, right, strict=True):
        for clip in clips:
            if clip["offset"] == 0:
                alone[clip["key"]] = is_right
            if abs(int(clip["offset"])) <= pm_k:
                with_neighbours[clip["key"]] = min(is_right, with_neighbours.get(clip["key"], 1))
    if not alone:
        raise UsageError("None of these video frames is an anchor frame, so there is nothing to score.")
    return {
        "accuracy": np.array(list(alone.values())),
        "pm_k_accuracy": np.array([with_neighbours[key] for key in alone]),
    }


@dataclass(frozen=True)
class Stamp:
    """What a predictions file belongs to, and its `figures`. Only the first release wrote files with `shards_left`.

    `digest` is what was known of the dataset at the start. `evaluator` is empty for a classifier's predictions.
    """

    model: str
    weights: str
    digest: str
    classes: str
    shards_left: int = 0
    precision: str = ""
    per_class: int = 0
    evaluator: str = ""
    figures: dict[str, float] = field(default_factory=dict)

    def with_figures(self, figures: dict[str, float]) -> "Stamp":
        return replace(self, figures=figures)


@dataclass(frozen=True)
class PredictionStore:
    """The folder beside a results file, with a Parquet file per variant."""

    folder: Path

    @classmethod
    def beside(cls, results: Path) -> "PredictionStore":
        return cls(results.with_name(f"{results.name.removesuffix('.csv')}.predictions"))

    @property
    def work(self) -> Path:
        """Where a run that computes its images keeps their hashes."""
        return self.folder / ".computed"

    def note_digest(self, stamped: str, final: str) -> None:
        """A computed dataset's digest is known only at the end, and changes as variants are added."""
        if not self.belongs_to(stamped, final):
            write_whole(self.folder / _DIGESTS, "\n".join([*self._digests(), f"{stamped} {final}"]).encode())

    def belongs_to(self, stamped: str, final: str) -> bool:
        """Whether predictions with this stamp are behind results with that digest."""
        return stamped == final or f"{stamped} {final}" in self._digests()

    def _digests(self) -> list[str]:
        path = self.folder / _DIGESTS
        return path.read_text("ascii", "replace").splitlines() if path.exists() else []

    def _path(self, variant: Variant) -> Path:
        return self.folder / f"{variant.corruption}.{variant.severity}.parquet"

    def write(self, variant: Variant, table: pa.Table, stamp: Stamp) -> None:
        content = pa.BufferOutputStream()
        stamped = table.replace_schema_metadata({"build_c": msgspec.json.encode(stamp)})
        pq.write_table(stamped, content, compression="zstd", write_page_checksum=True)
        self.folder.mkdir(exist_ok=True)
        write_whole(self._path(variant), content.getvalue().to_pybytes())

    def stamp(self, variant: Variant) -> Stamp | None:
        """None if the file is missing or damaged, as in `read`."""
        try:
            return msgspec.json.decode(pq.read_schema(self._path(variant)).metadata[b"build_c"], type=Stamp)
        except _DAMAGE:
            return None

    def read(self, variant: Variant, schema: pa.Schema = SCHEMA) -> tuple[pa.Table, Stamp] | None:
        stamp = self.stamp(variant)
        try:
            with pq.ParquetFile(self._path(variant), page_checksum_verification=True) as file:
                return (file.read().cast(schema), stamp) if stamp else None
        except _DAMAGE:
            return None


def add_predictions(results: Results, path: Path, *, difficulty: int, pm_k: int) -> None:
    """Replace the means that `eval` wrote to `path` with per-sample values, if those still give the means."""
    store, origin = PredictionStore.beside(path), results.origin
    per_sample = {}
    for variant, means in results.measures.items():
        stored = store.read(variant)
        if not stored or stored[1].shards_left or not store.belongs_to(stored[1].digest, origin.digest):
            break
        values = measure(variant, stored[0])
        if any(name not in values or abs(values[name].mean() - means[name][0]) > _ROUNDING for name in means):
            break
        asked_otherwise = (difficulty, pm_k) != (1, DEFAULT_PM_K)
        per_sample[variant] = (
            measure(variant, stored[0], difficulty=difficulty, pm_k=pm_k) if asked_otherwise else values
        )
    else:
        results.measures, results.difficulty, results.pm_k = per_sample, difficulty, pm_k
        return
    problem = "does not give the file's figures" if store.folder.exists() else "is missing"
    results.notes.append(f"There are no intervals, because {store.folder.name} {problem}.")

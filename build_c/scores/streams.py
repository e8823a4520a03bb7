"""Scores on streams, such as CCC. A results file holds one stream, and a model's files are scored together."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from build_c import checks
from build_c.errors import UsageError
from build_c.markup import one_line
from build_c.options import Options
from build_c.scores import output_files, standards
from build_c.scores.metadata import PART
from build_c.scores.metrics import METRICS
from build_c.scores.per_sample import check_against_predictions
from build_c.scores.predictions import PredictionStore
from build_c.scores.results_reader import Context, open_results, read_values
from build_c.scores.stream_parts import stream_parts
from build_c.scores.text import count_of

_OPTIONS = {"table", "plot", "report", "caption", "label", "rename", "picture", "raw"}
_MODEL_SETTINGS = ("precision", "normalize", "input_size", "mode", "prompts")


def holds_stream(path: Path) -> bool:
    """Return whether `eval` wrote this file for a stream."""
    sheet = open_results(path)
    column = sheet.column("stream")
    if column is None or sheet.column("results_version") is None:
        return False
    return any(row.cells[column] for row in sheet.rows)


class StreamScore:
    """One model's results on one stream.

    Attributes:
        name: The stream's name, as its authors write it.
        parts: The positions of the images of each row.
        means: For each metric, the mean of the batches' values, in percent if it is a fraction.
        weights: The digest of the model's weights, or None without the predictions folder.
    """

    def __init__(self, path: Path) -> None:
        results = self.results = read_values(open_results(path), Context(takes_streams=True))
        metadata = self.metadata = results.metadata
        if not metadata.stream:
            raise UsageError(f"{path} is not of a stream, as the first file is. Score them one after the other.")
        self.path, self.rules = path, metadata.stream_rules
        self.difficulty, self.speed, self.seed = metadata.stream_choice
        self.name = self.rules.name(self.difficulty, self.speed, self.seed)

        all_parts = stream_parts(results.samples or 0, metadata.batch_size or 1)
        self.parts = all_parts[: len(results.steps)] if metadata.is_unfinished else all_parts
        if [step.index for step in results.steps] != list(range(len(self.parts))):
            raise UsageError(f"{path} lacks some rows of its stream. Restore it, or run the same eval again.")
        if not metadata.is_unfinished:
            check_against_predictions(results, path)
        fingerprint = PredictionStore.beside(path).fingerprint(results.steps[0])
        self.weights = fingerprint and fingerprint.weights

        self.table = pd.DataFrame(list(results.values.values()))
        self.table *= [_scale(name) for name in self.table]
        self.batches = [math.ceil(len(part) / metadata.batch_size) for part in self.parts]
        self.means = {str(name): float(np.average(self.table[name], weights=self.batches)) for name in self.table}

    @property
    def images(self) -> int:
        """The number of images that the model has seen."""
        return self.parts[-1].stop

    @property
    def is_published(self) -> bool:
        return self.speed in self.rules.speeds and self.seed in self.rules.seeds

    @property
    def reasons(self) -> list[str]:
        """Why this is not the score of a published stream."""
        metadata, suite, reasons = self.metadata, self.metadata.known_suite, []
        if metadata.source == PART:
            reasons.append("the source is not the whole standard test set")
        if (self.results.samples or 0) < self.rules.images:
            reasons.append(f"only the first {self.results.samples:,} of a stream's {self.rules.images:,} images")
        if self.speed not in self.rules.speeds:
            reasons.append(f"the speed {self.speed} is not a published one")
        if self.seed not in self.rules.seeds:
            reasons.append(f"the seed {self.seed} is not a published one")
        if suite and metadata.batch_size != suite.adaptation_batch_size:
            reasons.append(f"batches of {metadata.batch_size}, where the benchmark has {suite.adaptation_batch_size}")
        if metadata.is_unfinished:
            reasons.append(f"the evaluation is unfinished, after {self.images:,} images")
        return reasons

    def as_json(self) -> dict[str, Any]:
        metadata = self.metadata
        return {
            "stream": self.name,
            "difficulty": self.difficulty,
            "speed": self.speed,
            "seed": self.seed,
            "dataset": metadata.dataset,
            "digest": metadata.digest.removeprefix("sha256:") if metadata.has_digest else None,
            "samples": self.images,
            "batch_size": metadata.batch_size,
            "sequence_digest": metadata.sequence_digest or None,
            **_means_json([self]),
            "standard": not self.reasons,
            "reasons": self.reasons,
        }


@dataclass(frozen=True)
class DifficultyScore:
    """One model's streams of one difficulty."""

    streams: list[StreamScore]

    @property
    def accuracy(self) -> float:
        return fmean(stream.means["accuracy"] for stream in self.streams)

    @property
    def published(self) -> int:
        """How many of the published streams these are."""
        return sum(stream.is_published for stream in self.streams)

    @property
    def needed(self) -> int:
        rules = self.streams[0].rules
        return len(rules.speeds) * len(rules.seeds)

    @property
    def count_text(self) -> str:
        """For example `3 of 9 streams`."""
        if len(self.streams) > self.published:
            return f"{count_of(len(self.streams), 'stream')} ({self.published} of the published {self.needed})"
        if self.published < self.needed:
            return f"{self.published} of {self.needed} streams"
        return f"all {self.needed} streams"

    @property
    def reasons(self) -> list[str]:
        reasons = [reason for stream in self.streams for reason in stream.reasons]
        if self.published < self.needed:
            reasons.append(f"{self.streams[0].difficulty} has {self.published} of its {self.needed} streams")
        return list(dict.fromkeys(reasons))

    def as_json(self) -> dict[str, Any]:
        return {
            **_means_json(self.streams),
            "streams": len(self.streams),
            "published_streams": self.published,
            "standard": not self.reasons,
            "reasons": self.reasons,
        }


class ModelStreams:
    """One model's scores on its streams. If it has only one stream, that is its score."""

    def __init__(self, streams: Sequence[StreamScore]) -> None:
        self.streams = sorted(streams, key=stream_order)
        self.difficulties = {
            name: DifficultyScore([stream for stream in self.streams if stream.difficulty == name])
            for name in dict.fromkeys(stream.difficulty for stream in self.streams)
        }
        first, *others = self.streams
        of_difficulties = [reason for each in self.difficulties.values() for reason in each.reasons]
        self.reasons = list(dict.fromkeys(of_difficulties)) if others else first.reasons
        self.warnings = list(dict.fromkeys(warning for stream in streams for warning in stream.results.warnings))
        self.notes = standards.table_notes(first.metadata)
        self.benchmark = standards.benchmark_title(first.results)

    def as_json(self, name: str) -> dict[str, Any]:
        first, *others = self.streams
        metadata, means = first.metadata, _means_json(self.streams)
        return {
            "model": name,
            "benchmark": self.benchmark,
            "images": metadata.images,
            "metric": "accuracy",
            "protocol": metadata.protocol,
            **{key: getattr(metadata, key) or None for key in _MODEL_SETTINGS},
            **dict.fromkeys(["mce", "relative_mce", "clean_error"]),
            **(dict.fromkeys(first.as_json()) if others else first.as_json()),
            **(means if len(self.difficulties) == 1 else dict.fromkeys(means)),
            "standard": not self.reasons,
            "assumed": [],
            "reasons": self.reasons,
            "doubts": self.warnings,
            "notes": self.warnings + self.notes,
            "difficulties": {name: each.as_json() for name, each in self.difficulties.items()},
            "streams": {stream.name: stream.as_json() for stream in self.streams},
        }

    def to_pandas(self, name: str) -> pd.DataFrame:
        """Return a row for each stream, part and metric."""
        tables = []
        for each in self.streams:
            places: dict[str, Any] = {
                "model": name,
                "difficulty": each.difficulty,
                "speed": each.speed,
                "seed": each.seed,
            }
            counts = {"samples_seen": [part.stop for part in each.parts], "batches": each.batches}
            tables.append(each.table.assign(**places, **counts).melt([*places, *counts], var_name="metric"))
        return pd.concat(tables, ignore_index=True)


@dataclass(frozen=True)
class StreamScores:
    """What `score` finds in results on streams."""

    models: dict[str, ModelStreams]  # by name


def score_streams(paths: Sequence[Path], options: Options) -> StreamScores:
    """Score each file, and join the streams of each model."""
    if unused := sorted(options.keys() - _OPTIONS):
        raise UsageError(f"{checks.flag(unused[0])} has no use with the results on a stream, such as {paths[0]}.")
    groups = _by_model(list(map(StreamScore, paths)))
    models = [one_line(group[0].metadata.model) for group in groups]
    uses = Counter(models)
    names = [
        name + (f" ({group[0].path})" if uses[name] > 1 else "") for name, group in zip(models, groups, strict=True)
    ]
    return StreamScores(dict(zip(output_files.renamed(names, options), map(ModelStreams, groups), strict=True)))


def stream_order(stream: StreamScore) -> tuple[int, int, int]:
    return list(stream.rules.difficulties).index(stream.difficulty), stream.speed, stream.seed


def _by_model(streams: list[StreamScore]) -> list[list[StreamScore]]:
    """Join files that have the same name, settings and weights. If two of those hold one stream, none is joined."""
    knows_weights = all(stream.weights is not None for stream in streams)
    alike = defaultdict[Hashable, list[StreamScore]](list)
    for stream in streams:
        settings = tuple(getattr(stream.metadata, key) for key in ("model", "recipe", *_MODEL_SETTINGS))
        alike[settings, knows_weights and stream.weights].append(stream)
    groups = []
    for members in alike.values():
        is_one_model = len({stream.name for stream in members}) == len(members)
        groups += [members] if is_one_model else [[stream] for stream in members]
    return groups


def _means_json(streams: Sequence[StreamScore]) -> dict[str, float]:
    names = [name for name in streams[0].means if all(name in stream.means for stream in streams)]
    means = {f"mean_{name}": fmean(stream.means[name] for stream in streams) for name in names}
    return means | {"mean_error": 100 - means["mean_accuracy"]}


def _scale(name: object) -> int:
    return next(metric.scale for metric in METRICS if metric.name == name)

"""What `score` shows of results on streams: the table and its footnotes."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from build_c.scores import footnotes
from build_c.scores.formats import PaperTable
from build_c.scores.streams import ModelStreams, StreamScore, StreamScores, stream_order
from build_c.scores.text import NOT_STANDARD, WARNING


class Column(NamedTuple):
    """The accuracy on one stream, or the mean over several. All its models saw the same batches."""

    streams: Sequence[StreamScore]  # those of its first model
    heading: str
    is_mean: bool
    values: dict[str, float]  # by model

    @property
    def difficulty(self) -> str:
        return self.streams[0].difficulty


def stream_columns(scores: StreamScores) -> list[Column]:
    """Lay out each difficulty: its streams, and then their mean. Other batches get a column of their own."""
    found: dict[Hashable, Column] = {}

    def add(model: str, streams: Sequence[StreamScore], heading: str, is_mean: bool, value: float) -> None:
        batches = tuple(stream.metadata.sequence_digest or stream.path for stream in streams)
        found.setdefault((is_mean, batches), Column(streams, heading, is_mean, {})).values[model] = value

    for name, model in scores.models.items():
        for difficulty in model.difficulties.values():
            for stream in difficulty.streams:
                add(name, [stream], f"speed {stream.speed}, seed {stream.seed}", False, stream.means["accuracy"])
            add(name, difficulty.streams, f"mean of {difficulty.count_text}", True, difficulty.accuracy)

    def order(column: Column) -> tuple[Any, ...]:
        difficulty, *stream = stream_order(column.streams[0])
        return difficulty, column.is_mean, stream

    columns, uses = [], Counter[tuple[str, str]]()
    for column in sorted(found.values(), key=order):
        uses[column.difficulty, column.heading] += 1
        number = uses[column.difficulty, column.heading]
        columns.append(column._replace(heading=column.heading + (f" (sequence {number})" if number > 1 else "")))
    return columns


def stream_table(scores: StreamScores, *, every_stream: bool = True) -> PaperTable:
    """Make the table. Without `every_stream`, a table of whole difficulties has only their means, as in the papers."""
    columns = stream_columns(scores)
    is_whole = all(
        each.published == each.needed for model in scores.models.values() for each in model.difficulties.values()
    )
    if is_whole and not every_stream:
        columns = [column for column in columns if column.is_mean]
    cells = pd.DataFrame(
        {
            "model": model,
            "value": value,
            "column": number,
            "heading": column.heading,
            "section": column.difficulty,
            "csv_name": f"{column.difficulty}, {column.heading}",
        }
        for number, column in enumerate(columns)
        for model, value in column.values.items()
    ).assign(low=float("nan"), high=float("nan"), digits=1, higher_is_better=True, part="")
    caption = f"Mean top-1 accuracy of the batches, in percent. Measured on {subject(scores)}."
    facts = pd.DataFrame(list(map(_facts, scores.models.values())), index=list(scores.models))
    rivals = [list(scores.models)] if len(scores.models) > 1 else []
    return PaperTable(cells, caption, stream_footnotes(scores), stream_marks(scores), rivals, facts)


def subject(scores: StreamScores) -> str:
    return ", ".join(dict.fromkeys(model.benchmark for model in scores.models.values()))


def stream_marks(scores: StreamScores) -> dict[str, str]:
    return {
        name: (NOT_STANDARD if model.reasons else "") + (WARNING if model.warnings else "")
        for name, model in scores.models.items()
    }


def not_standard(model: ModelStreams) -> list[str]:
    return [f"Not the standard benchmark: {'; '.join(model.reasons)}."] if model.reasons else []


def stream_footnotes(scores: StreamScores) -> list[str]:
    models = scores.models
    return [
        *footnotes.collect(models, lambda model: model.notes),
        *(f"{NOT_STANDARD} {each}" for each in footnotes.collect(models, not_standard)),
        *(f"{WARNING} Warning: {each}" for each in footnotes.collect(models, lambda model: model.warnings)),
    ]


def _facts(model: ModelStreams) -> dict[str, str]:
    return {
        "figures": "accuracy",
        "benchmark": model.benchmark,
        "precision": model.streams[0].metadata.precision,
        "sequence_digest": " ".join(stream.metadata.sequence_digest for stream in model.streams),
        "standard": "no" if model.reasons else "yes",
        "remarks": " ".join(not_standard(model)),
        "doubts": " ".join(model.warnings),
    }

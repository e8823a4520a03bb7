"""A table with a row per model, before it is written in any format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from build_c.scores.figures.estimates import Estimate
from build_c.scores.output.wording import interval_text, value_text


@dataclass(frozen=True)
class Column:
    """`unit` is named where it is not the caption's. `name` heads it in CSV, where `heading` is not enough.

    Each `part` is a table of its own under that title, with the rows that have a figure in it. LaTeX, whose page is
    narrow, also gives one to the columns that stand `apart`.
    """

    heading: str
    values: Sequence[Estimate | None]
    higher_is_better: bool
    group: str = ""
    unit: str = ""
    name: str = ""
    part: str = ""
    apart: bool = False
    digits: int = 1
    signed: bool = False

    @property
    def section(self) -> str:
        return f"{self.group} ({self.unit})" if self.unit else self.group


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str
    is_best: bool

    def text(self, bold: str = "") -> str:
        """`bold` stands on both sides of the best figure."""
        value = f"{bold}{self.value}{bold}" if self.is_best else self.value
        return f"{value} ({self.interval})" if self.interval else value


@dataclass(frozen=True)
class Grid:
    """`marks` follow the models' names and lead to `footnotes`. CSV has neither, and has each row's `facts` instead.

    The best of each of `contests`, a list of rows, is bold.
    """

    models: list[str]
    columns: list[Column]
    caption: str
    marks: list[str]
    contests: list[list[int]]
    footnotes: list[str]
    facts: list[dict[str, str | int]]
    with_intervals: bool = False

    @property
    def ranks_all(self) -> bool:
        return self.contests == [list(range(len(self.models)))]

    @property
    def full_caption(self) -> str:
        if not self.contests:
            return self.caption
        if self.ranks_all:
            return f"{self.caption} The best is in bold."
        return f"{self.caption} The best is in bold, among rows that are measured alike."

    @property
    def title(self) -> str:
        """Of one of the `parts`."""
        return self.columns[0].part

    def parts(self) -> list["Grid"]:
        return [replace(self, columns=list(columns)) for _, columns in groupby(self.columns, lambda each: each.part)]

    def sections(self) -> list[tuple[str, list[Column]]]:
        return [(name, list(columns)) for name, columns in groupby(self.columns, lambda each: each.section)]

    def filled_rows(self) -> list[int]:
        return [row for row in range(len(self.models)) if any(column.values[row] for column in self.columns)]

    def names(self, rows: list[int]) -> list[str]:
        return [self.models[row] for row in rows]

    def cells(self, column: Column) -> list[Cell]:
        """One for each model. Figures are ranked by the digits that are shown."""
        texts = [value_text(found, column.digits, signed=column.signed) for found in column.values]
        best = max if column.higher_is_better else min
        winners = set[int]()
        for rows in self.contests:
            shown = {row: float(texts[row]) for row in rows if texts[row]}
            if len(shown) > 1:
                top = best(shown.values())
                winners.update(row for row, value in shown.items() if value == top)
        return [
            Cell(texts[row], interval_text(found, column.digits) if self.with_intervals else "", row in winners)
            for row, found in enumerate(column.values)
        ]

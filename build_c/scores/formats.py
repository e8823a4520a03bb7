"""Writing a table of models as CSV, Markdown or plain text. pandas does the layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import pandas as pd

from build_c.markup import markdown_text
from build_c.options import Options
from build_c.scores.sheets import to_csv
from build_c.scores.text import interval_text


@dataclass(frozen=True)
class PaperTable:
    """A table with a row per model, in long form.

    Attributes:
        cells: A row for each cell: its `model`, `value`, `low`, `high` and `digits`; and its column's number
            (`column`), `heading`, `section` (a heading above several columns), `csv_name`, `higher_is_better` and
            `part`. Each part is a table of its own.
        marks: The signs that follow each model's name and point to the `footnotes`. It orders the rows.
        rivals: Groups of models. The best of each group is bold.
        facts: More columns for each model. CSV has these in place of marks and footnotes.
        signed: The headings of the columns that show a plus sign.
        label: Its label in LaTeX.
    """

    cells: pd.DataFrame
    caption: str
    footnotes: list[str]
    marks: dict[str, str]
    rivals: list[list[str]]
    facts: pd.DataFrame
    with_intervals: bool = False
    signed: tuple[str, ...] = ()
    label: str = ""
    is_captioned: bool = False  # by the user

    @property
    def ranks_all(self) -> bool:
        return self.rivals == [list(self.marks)]

    @property
    def full_caption(self) -> str:
        if self.is_captioned or not self.rivals:
            return self.caption
        return f"{self.caption} The best is in bold{'' if self.ranks_all else ', among rows that are measured alike'}."

    def captioned(self, options: Options) -> Self:
        """Apply `--caption` and `--label`. Our own caption says what the values are, so it becomes the first note."""
        table = replace(self, label=options.get("label", ""))
        if "caption" not in options:
            return table
        notes = [self.full_caption, *self.footnotes]
        return replace(table, caption=options["caption"], footnotes=notes, is_captioned=True)

    def name(self, model: str) -> str:
        return f"{model} {self.marks[model]}".rstrip()

    def parts(self, format_cell: Callable[[Any], Any]) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each part's title and `pivot`. `format_cell` gets a cell with its `text`, `interval` and `is_best`."""
        cells = self.cells.copy()
        rows = list(cells[["heading", "value", "low", "high", "digits"]].itertuples(index=False, name=None))
        cells["text"] = [f"{value:{'+' * (name in self.signed)}z.{digits}f}" for name, value, _, _, digits in rows]
        cells["interval"] = [interval_text(row[2:4], row[4]) if self.with_intervals else "" for row in rows]

        # Values are ranked by the digits that are shown.
        merit = cells["text"].astype(float) * cells["higher_is_better"].map({True: 1, False: -1})
        group = cells["model"].map({name: number for number, names in enumerate(self.rivals) for name in names})
        groups = merit.groupby([cells["part"], cells["column"], group])
        cells["is_best"] = (merit == groups.transform("max")) & (groups.transform("size") > 1)

        cells["formatted"] = list(map(format_cell, cells.itertuples()))
        for title, part in cells.groupby("part", sort=False):
            yield str(title), pivot(part, "formatted", list(self.marks))


def pivot(cells: pd.DataFrame, values: str, models: list[str]) -> pd.DataFrame:
    """Spread cells to a row per model, and a column per (section, heading). A missing cell is empty."""
    wide = cells.pivot(index="model", columns=["column", "section", "heading"], values=values).sort_index(axis=1)
    wide = wide.loc[[model for model in models if model in wide.index]].fillna("")
    wide = wide.droplevel("column", axis=1).rename_axis(None)
    wide.columns.names = [None, None]
    return wide


def with_section_rows(wide: pd.DataFrame, title: str, indent: str = "") -> pd.DataFrame:
    """Turn a `pivot` to a column per model, for narrow screens. Each section starts with a row, named by `title`."""
    names, rows = [], []
    for section, columns in groupby(wide.T.itertuples(name=None), lambda column: column[0][0]):
        if section:
            names.append(title.format(section))
            rows.append([""] * len(wide))
        for (_, heading), *cells in columns:
            names.append(indent + heading if section else heading)
            rows.append(cells)
    return pd.DataFrame(rows, index=names, columns=wide.index)


def text_cell(cell: Any, bold: str = "") -> str:
    value = f"{bold}{cell.text}{bold}" if cell.is_best else cell.text
    return f"{value} ({cell.interval})" if cell.interval else value


def as_csv(table: PaperTable) -> str:
    """Write one table with every digit."""
    cells, columns = table.cells, []
    has_parts = cells["part"].nunique() > 1
    for _, column in cells.set_index("model").groupby(["part", "column"], sort=False):
        part, name = column[["part", "csv_name"]].iloc[0]
        name = f"{part}: {name}" if has_parts else name
        columns.append(column["value"].rename(name))
        if table.with_intervals and column["low"].notna().any():
            columns += [column[end].rename(f"{name} {end}") for end in ("low", "high")]
    facts = table.facts.loc[:, (table.facts != "").any()]
    wide = pd.concat([*columns, facts], axis=1).loc[list(table.marks)]
    return to_csv([["model", *wide.columns], *wide.itertuples(name=None)])


def as_markdown(table: PaperTable) -> str:
    blocks = []
    for title, wide in table.parts(lambda cell: text_cell(cell, bold="**")):
        headings = [markdown_text(": ".join(filter(None, names))) for names in wide.columns.to_list()]
        wide = wide.set_axis(headings, axis=1).rename(index=lambda model: markdown_text(table.name(model)))
        alignment = ["left"] + ["right"] * len(headings)
        blocks += [f"**{markdown_text(title)}**"] if title else []
        blocks.append(wide.rename_axis("model").to_markdown(disable_numparse=True, colalign=alignment))
    return "\n\n".join([*blocks, *map(markdown_text, [table.full_caption, *table.footnotes])]) + "\n"

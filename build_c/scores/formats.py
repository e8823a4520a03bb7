"""Writing a table of models as CSV, Markdown, LaTeX or plain text. pandas does the layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from textwrap import wrap
from typing import Any

import pandas as pd

from build_c.markup import markdown_text, pdflatex_text
from build_c.scores.sheets import to_csv

_LINES_PER_PAGE, _HEADER_LINES = 45, 5
_MAX_COLUMNS, _COLUMNS_PER_PIECE = 24, 15
_LATEX_MARKS = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\S"}
# LaTeX empties \@nodocument when a document begins.
_LATEX_OPENING = r"""% Needs booktabs and graphicx. Include this file in a paper, or compile it by itself.
\expandafter\ifx\csname @nodocument\endcsname\relax \let\endoftable\relax \else
  \documentclass{article}\usepackage{booktabs,graphicx}\usepackage[margin=15mm]{geometry}
  \def\endoftable{\stop}\begin{document}
\fi"""


@dataclass(frozen=True)
class PaperTable:
    """A table with a row per model, in long form.

    Attributes:
        cells: A row for each cell: its `model`, `value`, `low` and `high`; and its column's number (`column`),
            `heading`, `section` (a heading above several columns), `csv_name`, `higher_is_better` and `part`. Each
            part is a table of its own. LaTeX also gives one to the columns that are `apart`.
        marks: The signs that follow each model's name and point to the `footnotes`. It orders the rows.
        rivals: Groups of models. The best of each group is bold.
        facts: More columns for each model. CSV has these in place of marks and footnotes.
        signed: The headings of the columns that show a plus sign.
    """

    cells: pd.DataFrame
    caption: str
    footnotes: list[str]
    marks: dict[str, str]
    rivals: list[list[str]]
    facts: pd.DataFrame
    with_intervals: bool = False
    digits: int = 1
    signed: tuple[str, ...] = ()

    @property
    def ranks_all(self) -> bool:
        return self.rivals == [list(self.marks)]

    @property
    def full_caption(self) -> str:
        if not self.rivals:
            return self.caption
        return f"{self.caption} The best is in bold{'' if self.ranks_all else ', among rows that are measured alike'}."

    def name(self, model: str) -> str:
        return f"{model} {self.marks[model]}".rstrip()

    def parts(self, format_cell: Callable[[Any], str], split_by: str = "part") -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield each part's title and `pivot`. `format_cell` gets a cell with its `text`, `interval` and `is_best`."""
        cells = self.cells.copy()
        signs = ["+" if heading in self.signed else "" for heading in cells["heading"]]
        cells["text"] = [f"{value:{sign}z.{self.digits}f}" for value, sign in zip(cells["value"], signs, strict=True)]
        cells["interval"] = interval_texts(cells, self.digits) if self.with_intervals else ""

        # Values are ranked by the digits that are shown.
        merit = cells["text"].astype(float) * cells["higher_is_better"].map({True: 1, False: -1})
        group = cells["model"].map({name: number for number, names in enumerate(self.rivals) for name in names})
        groups = merit.groupby([cells["part"], cells["column"], group])
        cells["is_best"] = (merit == groups.transform("max")) & (groups.transform("size") > 1)

        cells["formatted"] = list(map(format_cell, cells.itertuples()))
        for _, part in cells.groupby(["part", split_by], sort=False):
            yield part["part"].iloc[0], pivot(part, "formatted", list(self.marks))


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


def interval_texts(rows: pd.DataFrame, digits: int) -> list[str]:
    return [interval_text(low, high, digits) for low, high in zip(rows["low"], rows["high"], strict=True)]


def interval_text(low: float, high: float, digits: int = 1) -> str:
    return "" if pd.isna(low) else f"{low:z.{digits}f} to {high:z.{digits}f}"


def as_text(frame: pd.DataFrame, *, header: bool = True) -> str:
    """Align a table of texts for a terminal: the index to the left, and the rest to the right."""
    alignment = ["left"] + ["right"] * len(frame.columns)
    headers = "keys" if header else ()
    return frame.to_markdown(
        tablefmt="plain", headers=headers, colalign=alignment, disable_numparse=True, preserve_whitespace=True
    )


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


def as_latex(table: PaperTable) -> str:
    """Write LaTeX that compiles alone or inside a paper. A table that is too large for a page is cut into pieces."""
    row_height = 2 if table.with_intervals else 1
    max_rows = (_LINES_PER_PAGE - _HEADER_LINES) // row_height
    pages, free_lines = list[list[str]](), 0
    for title, wide in table.parts(_latex_cell, split_by="apart"):
        wide = wide.replace("", "--").rename(index=lambda model: _latex_name(model, table.marks[model]))
        width = _COLUMNS_PER_PIECE if len(wide.columns) > _MAX_COLUMNS else _MAX_COLUMNS
        for left in range(0, len(wide.columns), width):
            for top in range(0, len(wide), max_rows):
                piece = wide.iloc[top : top + max_rows, left : left + width]
                lines = _HEADER_LINES + row_height * len(piece)
                if lines > free_lines:
                    pages.append([])
                    free_lines = _LINES_PER_PAGE
                pages[-1].append(_latex_tabular(title, piece))
                free_lines -= lines
    floats = (_latex_float(table, tabulars) for tabulars in pages)
    return "\n".join([_LATEX_OPENING, "\n\\clearpage\n".join(floats), "\\endoftable\n"])


def _latex_float(table: PaperTable, tabulars: list[str]) -> str:
    lines = [
        r"\begin{table*}[tp]\centering\small\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{pdflatex_text(table.full_caption)}}}\smallskip",
        *tabulars,
        r"\footnotesize\raggedright",
        *(rf"{pdflatex_text(note)}\par" for note in table.footnotes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _latex_tabular(title: str, wide: pd.DataFrame) -> str:
    sections, rules, start = list(map(pdflatex_text, wide.columns.get_level_values(0))), "", 2
    for section, columns in groupby(sections):
        end = start + len(list(columns))
        rules += rf"\cmidrule(lr){{{start}-{end - 1}}}" if section else ""
        start = end
    headings = [_latex_heading(*names) for names in wide.columns.to_list()]
    header: pd.Index[Any] = pd.Index(headings, name="model")
    if rules:  # pandas draws no rules under sections, so they go before the first cell of the next line
        header = pd.MultiIndex.from_arrays([sections, headings], names=[None, f"{rules}\nmodel"])
    tabular = wide.set_axis(header, axis=1).to_latex(
        escape=False, multicolumn_format="c", column_format="l" + "r" * len(headings)
    )
    lines = [
        rf"\emph{{{pdflatex_text(title)}}}\par\smallskip" if title else "",
        rf"\sbox0{{{tabular.strip()}}}",
        r"\ifdim\wd0>\linewidth \resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\par\medskip",
    ]
    return "\n".join(filter(None, lines))


def _latex_heading(section: str, heading: str) -> str:
    """Stack a heading's words. The family's name is left out, since it stands above."""
    words = heading.removesuffix(f"_{section}").replace("_", " ").replace("+", " +")
    lines = wrap(words, 8, break_long_words=False, break_on_hyphens=False)
    return r"\shortstack{" + r"\\".join(rf"\strut {pdflatex_text(line)}" for line in lines) + "}"


def _latex_name(model: str, marks: str) -> str:
    signs = "".join(_LATEX_MARKS.get(mark, mark) for mark in marks)
    return f"{{{pdflatex_text(model)}}}" + (f"$^{{{signs}}}$" if signs else "")


def _latex_cell(cell: Any) -> str:
    value = cell.text.replace("-", "$-$")
    value = rf"\textbf{{{value}}}" if cell.is_best else value
    if not cell.interval:
        return str(value)
    interval = cell.interval.replace("-", "$-$").replace(" to ", "--")
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{value}\\[-2pt]{{\tiny {interval}}}\end{{tabular}}"


TABLE_FORMATS = {".tex": as_latex, ".md": as_markdown, ".csv": as_csv}

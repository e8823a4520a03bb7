"""A table of models as LaTeX. It is turned or cut to fit the page, so that its type stays readable."""

import re
from itertools import groupby
from typing import Any, NamedTuple

from build_c.markup import pdflatex_text
from build_c.scores.formats import PaperTable

# In letters: a column of a two-column paper (3.25 inches), and the text of a one-column paper (5.5 inches).
# A table of that many letters may have to shrink by a tenth.
_COLUMN, _PAGE = 62, 100
_NAME_WIDTH, _HEADING_WIDTH, _GAP = 24, 9, 1.4
_LINES_PER_PAGE, _HEADER_LINES = 42, 4
_MARKS = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\S"}
# LaTeX empties \@nodocument when a document begins.
_OPENING = r"""% Needs booktabs and graphicx. Include this file in a paper, or compile it by itself.
\expandafter\ifx\csname @nodocument\endcsname\relax \let\endoftable\relax \else
  \documentclass{article}\usepackage{booktabs,graphicx}\usepackage[margin=15mm]{geometry}
  \def\endoftable{\stop}\begin{document}
\fi"""


class _Cell(NamedTuple):
    """Lines of LaTeX, and how many letters wide they are."""

    lines: list[str]
    width: float

    def code(self, alignment: str, anchor: str = "t") -> str:
        if len(self.lines) == 1:
            return self.lines[0]
        return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}" + r"\\".join(self.lines) + r"\end{tabular}"


class _Name(NamedTuple):
    """The name of a row or column."""

    section: str
    text: str
    marks: str = ""

    def cell(self, width: int) -> _Cell:
        """Break the name into lines, between words or after a sign."""
        lines = [""]
        for word in re.findall(rf"[^\s/_+-]{{1,{_NAME_WIDTH}}}[\s/_+-]*(?:.$)?|.", self.text):
            if lines[-1] and len((lines[-1] + word).strip()) > width:
                lines.append("")
            lines[-1] += word
        code = [f"{{{pdflatex_text(line)}}}" for line in lines]
        if self.marks:
            code[-1] += "$^{" + "".join(_MARKS.get(mark, mark) for mark in self.marks) + "}$"
        return _Cell(code, max(len(line.strip()) for line in lines) + len(self.marks))


class _Grid(NamedTuple):
    title: str
    rows: list[_Name]
    columns: list[_Name]
    cells: dict[tuple[int, int], _Cell]  # by row and column

    def turned(self) -> "_Grid":
        return _Grid(self.title, self.columns, self.rows, {(j, i): cell for (i, j), cell in self.cells.items()})

    def fitted(self, width: float) -> "_Grid | None":
        """Return it as it is, or else turned, if that fits into `width`."""
        return next((each for each in (self, self.turned()) if len(each.column_groups(width)) == 1), None)

    def column_groups(self, width: float) -> list[range]:
        """Cut the columns into groups that fit into `width`. A section stays together if it can."""
        room = width - max(row.cell(_NAME_WIDTH).width for row in self.rows)
        widths = [
            _GAP + max(name.cell(_HEADING_WIDTH).width, *(self.cells[i, j].width for i in range(len(self.rows))))
            for j, name in enumerate(self.columns)
        ]
        starts = [0]
        for _, members in groupby(range(len(widths)), lambda j: self.columns[j].section):
            section = list(members)
            for j in section:
                keeps_together = j == section[0] and sum(widths[j : section[-1] + 1]) <= room
                if j > starts[-1] and sum(widths[starts[-1] : (section[-1] if keeps_together else j) + 1]) > room:
                    starts.append(j)
        return list(map(range, starts, [*starts[1:], len(widths)]))

    def height(self, row: int) -> int:
        cells = [self.rows[row].cell(_NAME_WIDTH), *(self.cells[row, j] for j in range(len(self.columns)))]
        return max(len(cell.lines) for cell in cells)


def as_latex(table: PaperTable) -> str:
    """Write LaTeX that compiles alone or inside a paper.

    The table takes one column if it can, with a row or else a column for each model. Otherwise it spans the page.
    """
    grids = []
    for title, wide in table.parts(_value_cell):
        models = [_Name("", model, table.marks[model]) for model in wide.index]
        columns = [_Name(names[0], names[1].replace("_", " ")) for names in wide.columns]
        cells = {(i, j): cell or _Cell(["--"], 2) for i, row in enumerate(wide.values) for j, cell in enumerate(row)}
        grids.append(_Grid(title, models, columns, cells))
    fits = all(grid.fitted(_COLUMN) for grid in grids)

    pages, free_lines = list[list[str]](), 0
    for grid in (each.fitted(_COLUMN if fits else _PAGE) or each for each in grids):
        for columns_of_piece in grid.column_groups(_PAGE):
            for rows in _row_groups(grid):
                lines = _HEADER_LINES + sum(map(grid.height, rows))
                if lines > free_lines:
                    pages.append([])
                    free_lines = _LINES_PER_PAGE
                pages[-1].append(_tabular(grid, rows, columns_of_piece))
                free_lines -= lines

    floats, environment = [], "table" if fits else "table*"
    for number, tabulars in enumerate(pages):
        label = rf"\label{{{table.label}}}" if table.label and not number else ""
        caption = pdflatex_text(table.full_caption + (" (Continued.)" if number else ""))
        opening = rf"\begin{{{environment}}}[tp]\centering\small\setlength{{\tabcolsep}}{{3pt}}"
        notes = (rf"{pdflatex_text(note)}\par" for note in table.footnotes)
        parts = [opening, rf"\caption{{{caption}}}{label}\smallskip", *tabulars, r"\footnotesize\raggedright", *notes]
        floats.append("\n".join([*parts, rf"\end{{{environment}}}"]))
    between = "\n\\clearpage\n" if len(floats) > 4 else "\n"  # LaTeX can hold back only so many
    return "\n".join([_OPENING, between.join(floats), "\\endoftable\n"])


def _row_groups(grid: _Grid) -> list[list[int]]:
    groups, free_lines = list[list[int]](), 0
    for row in range(len(grid.rows)):
        if grid.height(row) > free_lines:
            groups.append([])
            free_lines = _LINES_PER_PAGE - _HEADER_LINES
        groups[-1].append(row)
        free_lines -= grid.height(row)
    return groups


def _tabular(grid: _Grid, rows: list[int], columns: range) -> str:
    lines, above, rules, start = [rf"\begin{{tabular}}{{l{'r' * len(columns)}}}\toprule"], [""], "", 2
    for section, members in groupby(grid.columns[j].section for j in columns):
        count = len(list(members))
        above.append(
            rf"\multicolumn{{{count}}}{{c}}{{{_Name('', section).cell(_HEADING_WIDTH * count).code('c', 'b')}}}"
        )
        rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}" if section else ""
        start += count
    if rules:
        lines.append(" & ".join(above) + rf" \\{rules}")
    lines.append(" & ".join(["", *(grid.columns[j].cell(_HEADING_WIDTH).code("r", "b") for j in columns)]) + r" \\")
    for section, members_of_section in groupby(rows, lambda i: grid.rows[i].section):
        lines.append(r"\midrule")
        if section:
            lines.append(rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{\emph{{{pdflatex_text(section)}}}}} \\")
        for i in members_of_section:
            name = (r"\enspace" if section else "") + grid.rows[i].cell(_NAME_WIDTH).code("l")
            lines.append(" & ".join([name, *(grid.cells[i, j].code("r") for j in columns)]) + r" \\")
    title = rf"\emph{{{pdflatex_text(grid.title)}}}\par\smallskip" + "\n" if grid.title else ""
    return (
        title + r"\sbox0{" + "\n".join(lines) + "\n" + r"\bottomrule\end{tabular}}" + "\n"
        r"\ifdim\wd0>\linewidth \resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\par\medskip"
    )


def _value_cell(cell: Any) -> _Cell:
    value, interval = cell.text.replace("-", "$-$"), cell.interval.replace("-", "$-$").replace(" to ", "--")
    lines = [rf"\textbf{{{value}}}" if cell.is_best else value, *([rf"{{\scriptsize {interval}}}"] if interval else [])]
    return _Cell(lines, max(len(cell.text), 0.8 * len(cell.interval.replace(" to ", "-"))))

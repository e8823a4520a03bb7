"""A table as LaTeX, which compiles by itself or in a paper."""

import re
import unicodedata
from dataclasses import replace
from itertools import groupby
from textwrap import wrap

from build_c.markup import latex_text
from build_c.scores.output.tables.grid import Cell, Column, Grid

_LINES_A_PAGE, _LINES_OF_HEADING = 45, 5
_MOST_COLUMNS, _COLUMNS_WHEN_CUT = 24, 15
_MARKS = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\S"}
_IN_EVERY_FONT = "ßøØæÆœŒłŁ–—‘’“”…×±°µ†‡§"  # noqa: RUF001
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_GREEK = dict(zip("αβγδεηθλμπρστφψωΓΔΘΛΣΦΩ", (
    "alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "lambda", "mu", "pi", "rho", "sigma", "tau", "phi",
    "psi", "omega", "Gamma", "Delta", "Theta", "Lambda", "Sigma", "Phi", "Omega",
), strict=True))  # fmt: skip
# LaTeX empties \@nodocument when a document begins.
_OPENING = r"""% Needs booktabs and graphicx. Include this file in a paper, or compile it by itself.
\expandafter\ifx\csname @nodocument\endcsname\relax \let\endoftable\relax \else
  \documentclass{article}\usepackage{booktabs,graphicx}\usepackage[margin=15mm]{geometry}
  \def\endoftable{\stop}\begin{document}
\fi"""


def latex(grid: Grid) -> str:
    """A page is narrow and short, so a large table is cut into several that stand one above the other."""
    pages: list[list[str]] = []
    free = 0
    for piece in (piece for part in grid.parts() for piece in _narrow(part)):
        rows, height = _rows(piece), 2 if grid.with_intervals else 1
        most = (_LINES_A_PAGE - _LINES_OF_HEADING) // height
        for first in range(0, len(rows), most):
            held = rows[first : first + most]
            lines = _LINES_OF_HEADING + height * len(held)
            if lines > free:
                pages.append([])
                free = _LINES_A_PAGE
            pages[-1] += _tabular(piece, held)
            free -= lines
    return "\n".join([_OPENING, "\n\\clearpage\n".join(_page(grid, page) for page in pages), "\\endoftable\n"])


def _narrow(grid: Grid) -> list[Grid]:
    pieces = []
    for _, members in groupby(grid.columns, lambda column: column.apart):
        columns = list(members)
        width = _COLUMNS_WHEN_CUT if len(columns) > _MOST_COLUMNS else _MOST_COLUMNS
        pieces += [replace(grid, columns=columns[first : first + width]) for first in range(0, len(columns), width)]
    return pieces


def _page(grid: Grid, tabulars: list[str]) -> str:
    lines = [
        r"\begin{table*}[tp]\centering\small\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_text(grid.full_caption)}}}\smallskip",
        *tabulars,
        r"\footnotesize\raggedright",
        *(rf"{_text(note)}\par" for note in grid.footnotes),
        r"\end{table*}",
    ]
    return "\n".join(lines)


def _tabular(grid: Grid, rows: list[str]) -> list[str]:
    head, sections, rules, start = [], [""], [], 2
    for name, columns in grid.sections():
        sections.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{_text(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + len(columns) - 1}}}")
        start += len(columns)
    if grid.title:
        head.append(_line([rf"\multicolumn{{{len(grid.columns) + 1}}}{{l}}{{\emph{{{_text(grid.title)}}}}}"]))
    if rules:
        head += [_line(sections), "".join(rules)]
    return [
        rf"\sbox0{{\begin{{tabular}}{{l{'r' * len(grid.columns)}}}",
        r"\toprule",
        *head,
        _line(["model", *map(_heading, grid.columns)]),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\ifdim\wd0>\linewidth \resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\par\medskip",
    ]


def _heading(column: Column) -> str:
    """Stacked words, without the family's name that stands above them."""
    words = column.heading.removesuffix(f"_{column.group}").replace("_", " ").replace("+", " +")
    lines = wrap(words, 8, break_long_words=False, break_on_hyphens=False)
    return r"\shortstack{" + r"\\".join(rf"\strut {_text(line)}" for line in lines) + "}"


def _rows(grid: Grid) -> list[str]:
    columns, rows = [grid.cells(column) for column in grid.columns], []
    for row in grid.filled_rows():
        name, cells = f"{{{_text(grid.models[row])}}}", [column[row] for column in columns]
        if marks := "".join(_MARKS.get(mark, mark) for mark in grid.marks[row]):
            name += f"$^{{{marks}}}$"
        lines = [_line([name, *map(_figure, cells)])]
        if any(cell.interval for cell in cells):
            lines.append(_line(["", *(rf"{{\tiny {cell.interval.replace(' to ', '--')}}}" for cell in cells)]))
        rows.append("\n".join(lines))
    return rows


def _figure(cell: Cell) -> str:
    value = cell.value.replace("-", "$-$") or "--"
    return rf"\textbf{{{value}}}" if cell.is_best else value


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(words: str) -> str:
    """Text that pdfLaTeX sets as it was typed. A letter that it lacks is left to the Unicode engines."""

    def letter(match: re.Match[str]) -> str:
        base, *accents = list(unicodedata.normalize("NFD", match[0]))
        if match[0] in _GREEK:
            return rf"\ensuremath{{\{_GREEK[match[0]]}}}"
        if match[0] in _IN_EVERY_FONT or (base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS):
            return match[0]
        code = f"[U+{ord(match[0]):04X}]"
        return rf"\ifdefined\Umathchar {match[0]}\else{code}\fi{{}}" if match[0].isprintable() else code

    text = latex_text(unicodedata.normalize("NFC", words))
    text = re.sub(r"([-`'])(?=\1)|[!?](?=`)", r"\g<0>{}", text)  # else they join into other signs
    return re.sub(r"[^ -~]", letter, text).replace('"', r"\texttt{\char34}")

"""A table with a row per model, and the LaTeX, Markdown and CSV files that it is written as."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from build_c.errors import UsageError
from build_c.files import write_whole
from build_c.markup import latex_text, markdown_text
from build_c.scores.inputs.sheets import sheet_text

_ROWS_A_PAGE = 40
_MARKS = {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "*": "$^*$"}
_IN_EVERY_FONT = "ßøØæÆœŒłŁ–—‘’“”…×±°µ†‡"  # noqa: RUF001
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


@dataclass(frozen=True)
class Column:
    """`unit` is named where it is not the caption's. A heading that `needs_group` says nothing without it.

    LaTeX, whose page is narrow, gives the columns that stand `apart` a table of their own.
    """

    heading: str
    values: Sequence[float | None]
    higher_is_better: bool
    group: str = ""
    unit: str = ""
    digits: int = 1
    signed: bool = False
    needs_group: bool = False
    apart: bool = False

    @property
    def section(self) -> str:
        return self.group + f" ({self.unit})" * bool(self.unit)

    def cell(self, row: int) -> str:
        value = self.values[row]
        return "" if value is None else f"{value:{'+' * self.signed}z.{self.digits}f}"

    def best(self, contests: list[list[int]]) -> set[int]:
        """The rows that win their contest, by the digits that are shown."""
        winners = set[int]()
        for rows in contests:
            shown = {row: float(self.cell(row)) for row in rows if self.cell(row)}
            top = (max if self.higher_is_better else min)(shown.values(), default=None)
            winners.update(row for row, value in shown.items() if value == top and len(shown) > 1)
        return winners


@dataclass(frozen=True)
class Grid:
    """`marks` follow the models' names and lead to `footnotes`. CSV has neither, and has `facts` as columns instead.

    The best of each of `contests`, a list of rows, is bold.
    """

    models: list[str]
    columns: list[Column]
    caption: str
    marks: list[str]
    contests: list[list[int]]
    footnotes: list[str]
    facts: dict[str, list[str]]

    def cells(self, bold: str, written: Callable[[str], str] = str) -> list[list[str]]:
        """Each model's figures, with the best ones put into the format `bold`."""
        winners = [column.best(self.contests) for column in self.columns]
        return [
            [
                (bold if row in best else "{}").format(written(column.cell(row)))
                for column, best in zip(self.columns, winners, strict=True)
            ]
            for row in range(len(self.models))
        ]

    @property
    def full_caption(self) -> str:
        if not self.contests:
            return self.caption
        is_one = [len(rows) for rows in self.contests] == [len(self.models)]
        return f"{self.caption} The best is in bold{'' if is_one else ', among rows that are measured alike'}."


def check_table_path(path: Path, inputs: Sequence[Path | None]) -> None:
    if path.suffix.lower() not in _FORMATS or path.is_dir():
        raise UsageError(f"--table takes a .tex, .md or .csv file, not {path.name}.")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise UsageError(f"{path} is one of the files to read; choose another for --table.")
    if path.is_file() and path.suffix.lower() == ".csv":
        with path.open("rb") as file:
            if file.read(6) not in (b"model,", b""):
                raise UsageError(f"{path} exists and is not a table of models; choose another file for --table.")


def write_grid(path: Path, grid: Grid) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, _FORMATS[path.suffix.lower()](grid).encode(errors="replace"))


def _csv(grid: Grid) -> str:
    facts = {name: cells for name, cells in grid.facts.items() if any(cells)}
    headings = (f"{c.group + '/' if c.needs_group else ''}{c.heading} {c.unit}".rstrip() for c in grid.columns)
    rows: list[list[str | float | None]] = [["model", *headings, *facts]]
    for row, model in enumerate(grid.models):
        rows.append([model, *(each.values[row] for each in grid.columns), *(each[row] for each in facts.values())])
    return sheet_text(rows)


def _markdown(grid: Grid) -> str:
    def text(words: str) -> str:
        return re.sub(r"(?<!\\)`", r"\\`", markdown_text(words))

    headings = (text(f"{each.section}: {each.heading}" if each.section else each.heading) for each in grid.columns)
    rows = [["model", *headings], [":--", *["--:"] * len(grid.columns)]]
    for model, marks, cells in zip(grid.models, grid.marks, grid.cells("**{}**"), strict=True):
        rows.append([text(f"{model} {marks}"), *cells])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([table, *map(text, (grid.full_caption, *grid.footnotes))]) + "\n"


def _tex(words: str) -> str:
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


def _tex_heading(column: Column) -> str:
    """Stacked words, without the family's name that stands above them."""
    words = re.split(r"[_ ]|(?=\+)", column.heading.removesuffix(f"_{column.group}"))
    return r"\shortstack{" + r"\\".join(rf"\strut {_tex(word)}" for word in words if word) + "}"


def _latex(grid: Grid) -> str:
    tables = []
    for apart, columns in groupby(grid.columns, lambda column: column.apart):
        caption = "In percent." if apart else grid.caption
        tables.append("\n\\clearpage\n".join(_tex_tables(replace(grid, columns=list(columns), caption=caption))))
    return "\n".join([_OPENING, *tables, "\\endoftable\n"])


def _tex_tables(grid: Grid) -> list[str]:
    """One for each page."""
    sections, rules, start = [""], [], 2
    for section, members in groupby(grid.columns, lambda column: column.section):
        span = len(list(members))
        sections.append(rf"\multicolumn{{{span}}}{{c}}{{{_tex(section)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] * bool(section)
        start += span
    head = [" & ".join(sections) + r" \\", "".join(rules)] if rules else []
    head += [" & ".join(["model", *map(_tex_heading, grid.columns)]) + r" \\", r"\midrule"]
    figures = grid.cells(r"\textbf{{{}}}", lambda cell: cell.replace("-", "$-$") or "--")
    rows = [
        " & ".join([f"{{{_tex(model)}}}" + "".join(_MARKS[mark] for mark in marks), *cells]) + r" \\"
        for model, marks, cells in zip(grid.models, grid.marks, figures, strict=True)
    ]
    pages = (
        [
            r"\begin{table*}[tp]\centering\small\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_tex(grid.full_caption)}}}\smallskip",
            rf"\sbox0{{\begin{{tabular}}{{l{'r' * len(grid.columns)}}}",
            r"\toprule",
            *head,
            *rows[first : first + _ROWS_A_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdim\wd0>\linewidth \resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi",
            r"\par\smallskip\footnotesize\raggedright",
            *(rf"{_tex(note)}\par" for note in grid.footnotes),
            r"\end{table*}",
        ]
        for first in range(0, len(rows), _ROWS_A_PAGE)
    )
    return ["\n".join(lines) for lines in pages]


_FORMATS = {".tex": _latex, ".md": _markdown, ".csv": _csv}

"""The formats that a table is written in, by the file's suffix."""

from build_c.markup import markdown_text
from build_c.scores.inputs.sheets import sheet_text
from build_c.scores.output.tables.grid import Grid
from build_c.scores.output.tables.latex import latex


def _csv(grid: Grid) -> str:
    """One table with every digit."""
    columns: list[list[str | float | None]] = [["model", *grid.models]]
    has_parts = len(grid.parts()) > 1
    for column in grid.columns:
        name = f"{column.name or column.heading} {column.unit}".rstrip()
        if has_parts:
            name = f"{column.part}: {name}"
        columns.append([name, *(found.value if found else None for found in column.values)])
        intervals = [found.interval if found else None for found in column.values]
        if grid.with_intervals and any(intervals):
            columns.append([f"{name} low", *(each[0] if each else None for each in intervals)])
            columns.append([f"{name} high", *(each[1] if each else None for each in intervals)])
    for name in grid.facts[0]:
        if any(row[name] for row in grid.facts):
            columns.append([name, *(row[name] for row in grid.facts)])
    return sheet_text(zip(*columns, strict=True))


def _markdown(grid: Grid) -> str:
    notes = map(markdown_text, (grid.full_caption, *grid.footnotes))
    return "\n\n".join([*map(_markdown_table, grid.parts()), *notes]) + "\n"


def _markdown_table(grid: Grid) -> str:
    headings = (f"{each.section}: {each.heading}" if each.section else each.heading for each in grid.columns)
    rows = [["model", *map(markdown_text, headings)], [":--", *["--:"] * len(grid.columns)]]
    columns = [grid.cells(column) for column in grid.columns]
    for row in grid.filled_rows():
        name = markdown_text(f"{grid.models[row]} {grid.marks[row]}")
        rows.append([name, *(column[row].text(bold="**") for column in columns)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"**{markdown_text(grid.title)}**\n\n{table}" if grid.title else table


TABLE_FORMATS = {".tex": latex, ".md": _markdown, ".csv": _csv}

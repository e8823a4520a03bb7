"""Which column of a table names the images, and which holds their classes."""

from build_c.errors import unknown_name
from build_c.sources.containers.splits import names_a_split
from build_c.sources.containers.tree import is_image
from build_c.sources.keys import normalised
from build_c.sources.labels.image_names import ImageNames
from build_c.tables import Column, Table, whole_number

INDEX_HEADINGS = ("index", "idx")
NAME_HEADINGS = (
    "filename", "file", "filepath", "path", "name", "image", "img", "imageid", "imagename", "imagepath",
    "imagefile", "imagefilename", "key", "id", "indice", "imageindex", "sample", "sampleid", *INDEX_HEADINGS,
)  # fmt: skip
CLASS_HEADINGS = (
    "label", "labelid", "labelname", "labelindex", "labelidx", "class", "classe", "cls", "classid", "classname",
    "classindex", "classidx", "category", "categoryid", "categoryname", "target", "finelabel", "truelabel", "y",
)  # fmt: skip
HEADINGS = (*NAME_HEADINGS, *CLASS_HEADINGS, "unnamed0")  # what pandas calls its row numbers
_METADATA_HEADINGS = ("filename", "imagefilename")  # as `datasets` requires
_CAPTION_HEADINGS = ("text", "caption", "prompt", "description")
_NO_VALUE = ("", "nan", "n/a", "#n/a", "null", "<na>", "-1")


def name_column(table: Table, names: ImageNames) -> Column | None:
    """Where images are called `0.jpg`, row numbers and class numbers name them too."""
    columns = table.columns()
    known = {column.number: set(filter(names.knows, set(column.cells))) for column in columns}
    columns = [column for column in columns if known[column.number] or column.is_headed(_METADATA_HEADINGS)]
    if not columns:
        return None
    most = max(len(known[each.number]) for each in columns)
    return table.one_of(
        columns,
        lambda column: any(map(is_image, known[column.number])),
        lambda column: column.is_headed(_METADATA_HEADINGS),
        lambda column: not column.is_headed(CLASS_HEADINGS),
        lambda column: column.is_headed(NAME_HEADINGS) and not column.is_headed(INDEX_HEADINGS),
        lambda column: len(known[column.number]) == most,
        lambda column: not column.counts_rows(),
        holds="images' names",
        ask="head every column, and theirs `file_name`",
        meaning=lambda cell: names.find(cell).keys(),
    )


def class_columns(
    table: Table, files: Column, asked: str | None, *, by_heading_only: bool
) -> tuple[list[str], list[str]]:
    """Each row's label, and its class's name if the table has that too. `asked` is the user's choice of column."""
    columns = [_with_gaps_empty(column) for column in table.columns() if column.number != files.number]
    if asked is not None:
        for column in columns:
            if asked.lower() in (column.heading.lower(), str(column.number)):
                return column.cells, []
        raise unknown_name(f"column of {table.path}", asked, [column.name for column in columns])
    has_coordinates = any(column.is_headed(["x"]) for column in columns)
    headings = [heading for heading in CLASS_HEADINGS if heading != "y" or not has_coordinates]
    columns = [column for column in columns if any(column.cells) and not column.is_headed(_CAPTION_HEADINGS)]
    if headed := [column for column in columns if column.is_headed(headings)]:
        if pair := _numbers_and_names(headed):
            return pair
        columns = [column for column in headed if by_heading_only and column.heading == "label"] or headed
    elif by_heading_only:
        return [], []
    elif marked := _one_hot(columns):
        return [str(number) for number in marked], [columns[number].heading for number in marked]
    else:
        columns = [
            each for each in columns if not (each.counts_rows() or all(map(names_a_split, each.cells)))
        ] or columns
    ask = "head only one of them `label`" if by_heading_only else "choose with --label-column"
    if not table.header:
        ask += ", or if they are the words of one name, put a comma before it"
    return table.one_of(columns, holds="classes", ask=ask).cells, []


def _with_gaps_empty(column: Column) -> Column:
    """R's `NA` is a gap among numbers; among words it may be a class."""
    cells = ["" if cell.lower() in _NO_VALUE else normalised(cell) for cell in column.cells]
    words = {cell for cell in cells if cell and whole_number(cell) is None}
    if words == {"NA"} and any(map(whole_number, cells)):
        cells = ["" if cell == "NA" else cell for cell in cells]
    return column._replace(cells=cells)


def _numbers_and_names(columns: list[Column]) -> tuple[list[str], list[str]] | None:
    """The cells of two columns that say the same, one in numbers and one in words."""
    numbers = [each.cells for each in columns if all(whole_number(cell) is not None for cell in each.cells if cell)]
    words = [each.cells for each in columns if each.cells not in numbers]
    if len(numbers) != 1 or len(words) != 1:
        return None
    pairs = set(zip(numbers[0], words[0], strict=True))
    return (numbers[0], words[0]) if len(pairs) == len(set(numbers[0])) == len(set(words[0])) else None


def _one_hot(columns: list[Column]) -> list[int]:
    """The column that each row marks, if there is one for each class and every row marks one."""
    if len(columns) < 2 or not all(column.heading for column in columns):
        return []
    rows = [[whole_number(cell or "0") for cell in row] for row in zip(*(each.cells for each in columns), strict=True)]
    return [row.index(1) for row in rows] if all(row.count(1) == 1 == len(row) - row.count(0) for row in rows) else []

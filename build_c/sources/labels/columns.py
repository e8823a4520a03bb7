"""What a column of a user's table holds, by its title or its values."""

import re
from collections.abc import Sequence
from decimal import Decimal

NAME_TITLES = (
    "filename", "file", "filepath", "path", "name", "image", "img", "imageid", "imagename", "imagepath",
    "imagefile", "imagefilename", "key", "id", "index", "idx", "indice", "imageindex", "sample", "sampleid",
)  # fmt: skip
CLASS_TITLES = (
    "label", "labelid", "labelname", "labelindex", "labelidx", "class", "classe", "cls", "classid", "classname",
    "classindex", "classidx", "category", "categoryid", "categoryname", "target", "finelabel", "truelabel", "y",
)  # fmt: skip

_NUMBER = re.compile(r"[0-9]{1,18}([.,]0{1,2}|\.0{4,})?|[0-9](\.[0-9]{1,20})?e\+[01]?[0-9]", re.IGNORECASE)


def title_of(cell: str) -> str:
    """In the singular, without capitals, spaces or marks."""
    word = re.sub(r"[\W_]", "", cell.lower())
    return word if word in CLASS_TITLES else word.removesuffix("s")


def whole_number(cell: str) -> int | None:
    """Also as pandas and `numpy.savetxt` write one. `1.000` may be a thousand, and so is none."""
    if not _NUMBER.fullmatch(cell):
        return None
    number = Decimal(cell.replace(",", "."))
    return int(number) if number == int(number) else None


def counts_rows(cells: Sequence[str]) -> bool:
    numbers = list(map(whole_number, cells))
    return any(numbers == list(range(first, first + len(cells))) for first in (0, 1))

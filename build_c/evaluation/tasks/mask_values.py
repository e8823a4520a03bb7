"""How the values in a mask map to classes: the option `--mask-values`."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import UsageError
from build_c.tables import parse_integer, read_table

VOID = 255  # the usual value of a pixel that has no class
NO_CLASS = -1
MAX_CLASSES = 2**16

_NOT_IN_TABLE = -2
_MAX_MASKS_CHECKED = 200
_MID_GREY, _NEARLY_WHITE = 64, 240
_NO_CLASS_WORDS = ("-1", "ignore", "ignored", "void", "none")
# The label ids, of 0 to 33, that the Cityscapes benchmark evaluates, in the order of their train ids.
_CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)


class Mask(NamedTuple):
    key: str
    image: Image.Image


@dataclass(frozen=True)
class MaskValues:
    """Each value is a class number. The value `first_class` is the model's class 0, and `ignored` ones do not count."""

    name: str = ""
    ignored: tuple[int, ...] = (VOID,)
    first_class: int = 0
    max_classes: int = MAX_CLASSES

    def with_ignore_label(self, label: int) -> "MaskValues":
        """Return a copy that ignores `label` instead of 255."""
        return replace(self, ignored=(label, *(value for value in self.ignored if value != VOID)))

    def to_classes(self, mask: Mask) -> NDArray[np.int64]:
        """Return each pixel's class, or NO_CLASS."""
        values = _pixel_values(mask)
        return np.where(np.isin(values, self.ignored), NO_CLASS, values)

    def check_masks(self, masks: Iterable[Mask]) -> None:
        """Raise an error if the masks probably mean something else. Read only as many as it takes to tell."""
        if self.name or VOID not in self.ignored:
            return
        example = None
        for mask in islice(masks, _MAX_MASKS_CHECKED):
            values = _pixel_values(mask)
            greys = values[(values > 0) & (values != VOID)]
            if len(greys) and greys.max() < _MID_GREY:  # class numbers are low
                return
            # A black and white mask may have a thin grey edge from smoothing, or nearly white pixels from JPEG.
            white = np.count_nonzero(values == VOID)
            if white and (4 * len(greys) < white or _NEARLY_WHITE <= greys.max() < VOID):
                example = example or mask.key
        if example:
            raise UsageError(
                f"The masks, such as that of {example!r}, are black and white, so 255 can mean two things. If it is "
                "the object, give --mask-values=binary. If it marks pixels to ignore, give --ignore-label=255."
            )


@dataclass(frozen=True)
class BinaryValues(MaskValues):
    """Dark pixels are class 0, and bright pixels are class 1."""

    def to_classes(self, mask: Mask) -> NDArray[np.int64]:
        levels = _brightness(mask.image)
        highest = levels.max()
        has_two_levels = levels.min() == 0 and np.isin(levels, (0, highest)).all()  # such as black and a dim colour
        if highest <= 1 or has_two_levels:
            threshold = max(highest, 1) / 2
        else:
            threshold = (2**8 - 1 if highest < 2**8 else 2**16 - 1) / 2
        return np.where(np.isin(levels, self.ignored), NO_CLASS, levels > threshold)


@dataclass(frozen=True, kw_only=True)
class TableValues(MaskValues):
    """A table gives the class of each value."""

    table: Mapping[int, int]

    def to_classes(self, mask: Mask) -> NDArray[np.int64]:
        table = {VOID: NO_CLASS, **self.table, **dict.fromkeys(self.ignored, NO_CLASS)}
        lookup = np.full(MAX_CLASSES + 1, _NOT_IN_TABLE)
        lookup[np.minimum(list(table), MAX_CLASSES)] = list(table.values())
        values = _pixel_values(mask)
        classes = lookup[np.minimum(values, MAX_CLASSES)]
        if len(unknown := values[classes == _NOT_IN_TABLE]):
            raise UsageError(
                f"The mask of {mask.key!r} holds {unknown[0]}, which is not in {self.name}. Give --mask-values a "
                "table that has a row for each value, with its class or the word ignore."
            )
        return np.asarray(classes)


@dataclass(frozen=True, kw_only=True)
class CityscapesValues(TableValues):
    def check_masks(self, masks: Iterable[Mask]) -> None:
        has_void = False
        for mask in islice(masks, _MAX_MASKS_CHECKED):
            values = _pixel_values(mask)
            if ((values >= len(_CITYSCAPES_IDS)) & (values != VOID)).any():
                return
            has_void |= VOID in values
        if has_void:
            raise UsageError(
                "The masks hold 255 and nothing else above 18, as Cityscapes' train ids do. --mask-values=cityscapes "
                "is for its label ids, 0 to 33, so leave it out."
            )


_CITYSCAPES_TABLE = dict.fromkeys(range(34), NO_CLASS) | {value: index for index, value in enumerate(_CITYSCAPES_IDS)}
_BY_NAME = {
    "binary": BinaryValues("binary", ignored=(), max_classes=2),
    "cityscapes": CityscapesValues("cityscapes", ignored=(), table=_CITYSCAPES_TABLE),
    "ade20k": MaskValues("ade20k", ignored=(VOID, 0), first_class=1),
}


def find_mask_values(name_or_file: str, class_names: Mapping[int, str]) -> MaskValues:
    """Return the default for "", a mapping by its name, or a table from a file, which may use the model's names."""
    if not name_or_file:
        return MaskValues()
    if name_or_file.lower() in _BY_NAME:
        return _BY_NAME[name_or_file.lower()]
    file = Path(name_or_file).expanduser()
    if not file.exists():
        raise UsageError(f"--mask-values is {', '.join(_BY_NAME)} or a table, and there is no file {file}.")
    table = _read_table(file, {str(name).casefold(): int(index) for index, name in class_names.items()})
    digest = hashlib.sha256(str(sorted(table.items())).encode()).hexdigest()[:12]
    return TableValues(f"{file.stem} #{digest}", ignored=(), table=table)


def _read_table(file: Path, classes_by_name: Mapping[str, int]) -> dict[int, int]:
    """Read the columns `value` and `class`. Two columns with no header are read in that order."""
    table = read_table(file, ("value", "class"), lambda cell: parse_integer(cell) is not None)
    columns = table.columns()
    if table.header:
        columns = [column for heading in ("value", "class") for column in columns if column.is_headed([heading])]
    if len(columns) != 2 or not table.rows:
        raise UsageError(f"{file} needs a column called `value` and one called `class`, and a row for each value.")
    classes: dict[int, int] = {}
    for row, value_cell, class_cell in zip(table.rows, columns[0].cells, columns[1].cells, strict=True):
        if value_cell == "-1":  # Cityscapes lists such an id, but no mask holds it
            continue
        value, number = parse_integer(value_cell), _parse_class(class_cell, classes_by_name)
        if value is None or value >= MAX_CLASSES:
            raise table.error(row, f"{value_cell!r} is not a mask value, which is an integer below {MAX_CLASSES:,}.")
        if number is None or number >= MAX_CLASSES:
            raise table.error(row, f"{class_cell!r} is not the model's number or name for a class, or the word ignore.")
        if classes.setdefault(value, number) != number:
            raise table.error(row, f"the value {value} already has another class.")
    return classes


def _parse_class(cell: str, classes_by_name: Mapping[str, int]) -> int | None:
    number = parse_integer(cell)
    if number not in (None, VOID):
        return number
    if cell.casefold() in classes_by_name:
        return classes_by_name[cell.casefold()]
    return NO_CLASS if number == VOID or cell.casefold() in _NO_CLASS_WORDS else None


def _pixel_values(mask: Mask) -> NDArray[np.int64]:
    """Return the grey values, or the indices of a palette."""
    values = np.asarray(mask.image)
    if values.ndim == 3 and values.shape[2] == 3 and (values == values[..., :1]).all():  # grey, saved as RGB
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind == "f":
        raise UsageError(
            f"The mask of {mask.key!r} holds colours, but mIoU needs a class number in each pixel. For a bright object "
            "on a dark background, give --mask-values=binary."
        )
    return values.astype(np.int64).clip(min=NO_CLASS)


def _brightness(image: Image.Image) -> NDArray[Any]:
    """Return the brightest channel of each pixel. Transparent pixels are black."""
    if image.mode.startswith(("I", "F", "L")) and len(image.getbands()) == 1:
        return np.asarray(image)
    on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(np.asarray(on_black)[..., :3].max(axis=2))

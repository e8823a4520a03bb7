"""What the values of a mask stand for: `--mask-values`."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import UsageError
from build_c.tables import read_table, whole_number

VOID = 255  # the usual value of a pixel that has no class
MOST_CLASSES = 2**16
NO_CLASS = -1
_UNLISTED = -2
_MOST_SURVEYED = 200
_MID_GREY, _NEARLY_WHITE = 64, 240
_NO_VALUE = "-1"  # Cityscapes lists such an id, which no mask holds
_NO_CLASS_WORDS = ("-1", "ignore", "ignored", "void", "none")
_VALUE_HEADINGS = ("value", "maskvalue", "pixelvalue", "pixel", "mask", "grey", "gray", "from")
_CLASS_HEADINGS = ("class", "classid", "classindex", "classname", "trainid", "to")

Mask = tuple[str, Image.Image]  # with its sample's key


@dataclass(frozen=True)
class MaskValues:
    """A value is a class's number, and the `first` is the model's class 0. `unlabelled` pixels do not count."""

    name: str = ""
    unlabelled: tuple[int, ...] = (VOID,)
    first: int = 0
    most_classes: int = MOST_CLASSES

    def ignoring(self, label: int) -> "MaskValues":
        """With this in place of 255."""
        return replace(self, unlabelled=(label, *(each for each in self.unlabelled if each != VOID)))

    def classes(self, mask: Mask) -> NDArray[np.int64]:
        """Each pixel's class, or NO_CLASS."""
        values = _numbers(mask)
        return np.where(np.isin(values, self.unlabelled), NO_CLASS, values)

    def refuse_other_reading(self, masks: Iterable[Mask]) -> None:
        """Stop at masks that may well mean something else, reading no more of them than it takes."""
        if self.name or VOID not in self.unlabelled:
            return
        example = None
        for mask in islice(masks, _MOST_SURVEYED):
            values = _numbers(mask)
            greys = values[(values > 0) & (values != VOID)]
            if len(greys) and greys.max() < _MID_GREY:  # the low numbers of classes
                return
            # JPEG leaves nearly white pixels, and smoothing a thin grey edge.
            white = np.count_nonzero(values == VOID)
            if white and (4 * len(greys) < white or _NEARLY_WHITE <= greys.max() < VOID):
                example = example or mask[0]
        if example:
            raise UsageError(
                f"The masks, such as that of {example!r}, are black and white, and 255 can be read in two ways. If it "
                "is the object, give --mask-values binary; if it marks pixels that do not count, --ignore-label 255."
            )


@dataclass(frozen=True)
class _DarkAndBright(MaskValues):
    def classes(self, mask: Mask) -> NDArray[np.int64]:
        levels = _brightness(mask[1])
        top = levels.max()
        if top <= 1 or (levels.min() == 0 and np.isin(levels, (0, top)).all()):  # such as 0 and 1, or a dim colour
            is_bright = levels > max(top, 1) / 2
        else:
            is_bright = levels > (2**8 - 1 if top < 2**8 else 2**16 - 1) / 2
        return np.where(np.isin(levels, self.unlabelled), NO_CLASS, is_bright)


@dataclass(frozen=True, kw_only=True)
class _Listed(MaskValues):
    table: Mapping[int, int]

    def classes(self, mask: Mask) -> NDArray[np.int64]:
        values, table = _numbers(mask), {VOID: NO_CLASS, **self.table, **dict.fromkeys(self.unlabelled, NO_CLASS)}
        lookup = np.full(MOST_CLASSES + 1, _UNLISTED)
        lookup[np.minimum(list(table), MOST_CLASSES)] = list(table.values())
        classes = lookup[np.minimum(values, MOST_CLASSES)]
        if len(strays := values[classes == _UNLISTED]):
            raise UsageError(
                f"The mask of {mask[0]!r} holds {strays[0]}, which --mask-values {self.name} does not list. Give a "
                "table that has a row for each value, with its class or the word ignore."
            )
        return np.asarray(classes)


@dataclass(frozen=True, kw_only=True)
class _Cityscapes(_Listed):
    def refuse_other_reading(self, masks: Iterable[Mask]) -> None:
        has_void = False
        for mask in islice(masks, _MOST_SURVEYED):
            values = _numbers(mask)
            if ((values >= len(_CITYSCAPES_CLASSES)) & (values != VOID)).any():
                return
            has_void |= VOID in values
        if has_void:
            raise UsageError(
                "The masks hold 255 and nothing else above 18, as Cityscapes' train ids do. --mask-values cityscapes "
                "is for its label ids, 0 to 33; leave it out."
            )


# Of Cityscapes' label ids 0 to 33, those that its benchmark evaluates, in the order of their train ids.
_CITYSCAPES_CLASSES = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
_CITYSCAPES = dict.fromkeys(range(34), NO_CLASS) | {value: index for index, value in enumerate(_CITYSCAPES_CLASSES)}

NAMED = {
    each.name: each
    for each in (
        MaskValues(),
        _DarkAndBright("binary", (), most_classes=2),
        _Cityscapes("cityscapes", (), table=_CITYSCAPES),
        MaskValues("ade20k", (VOID, 0), first=1),
    )
}


def find_mask_values(given: str, class_names: Mapping[int, str]) -> MaskValues:
    """By name, or from a table, which may give a class by the model's name for it."""
    if given.lower() in NAMED:
        return NAMED[given.lower()]
    file = Path(given).expanduser()
    if not file.exists():
        raise UsageError(f"--mask-values is {', '.join(filter(None, NAMED))} or a table, and there is no file {file}.")
    table = _read_table(file, {str(name).casefold(): int(index) for index, name in class_names.items()})
    digest = hashlib.sha256(str(sorted(table.items())).encode()).hexdigest()[:12]
    return _Listed(f"{file.stem} #{digest}", (), table=table)


def _read_table(file: Path, indices: Mapping[str, int]) -> dict[int, int]:
    def class_of(cell: str) -> int | None:
        if (number := whole_number(cell)) not in (None, VOID):
            return number
        is_none = number == VOID or cell.casefold() in _NO_CLASS_WORDS
        return indices.get(cell.casefold(), NO_CLASS if is_none else None)

    table = read_table(file, (*_VALUE_HEADINGS, *_CLASS_HEADINGS), lambda cell: whole_number(cell) is not None)
    columns, ask = table.columns(), "head the two that count `value` and `class`"
    values = table.one_of(
        columns,
        lambda column: column.is_headed(_VALUE_HEADINGS),
        lambda column: not column.is_headed(_CLASS_HEADINGS),
        lambda column: None not in map(whole_number, set(column.cells) - {_NO_VALUE}),
        lambda column: column.number == 1 and len(columns) == 2,
        holds="mask values",
        ask=ask,
    )
    classes = table.one_of(
        [column for column in columns if column is not values],
        lambda column: None not in map(class_of, column.cells),
        lambda column: column.is_headed(_CLASS_HEADINGS),
        holds="classes",
        ask=ask,
    )
    found: dict[int, int] = {}
    for row, value_cell, class_cell in zip(table.rows, values.cells, classes.cells, strict=True):
        value, number = whole_number(value_cell), class_of(class_cell)
        if value_cell == _NO_VALUE:
            continue
        if value is None or value >= MOST_CLASSES:
            raise table.error(row, f"{value_cell!r} is no mask value, which is a whole number below {MOST_CLASSES:,}.")
        if number is None or number >= MOST_CLASSES:
            raise table.error(
                row, f"{class_cell!r} is not the model's number or name for a class, nor the word ignore."
            )
        if found.setdefault(value, number) != number:
            raise table.error(row, f"the value {value} has another class already.")
    if not found:
        raise UsageError(f"{file} has no row of a mask value and its class.")
    return found


def _numbers(mask: Mask) -> NDArray[np.int64]:
    """Grey values or a palette's indices."""
    key, image = mask
    values = np.asarray(image)
    if values.ndim == 3 and values.shape[2] == 3 and (values == values[..., :1]).all():  # grey, saved as RGB
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind == "f":
        raise UsageError(
            f"The mask of {key!r} holds colours; mIoU needs a class number in each pixel. For a bright object on a "
            "dark ground, give --mask-values binary."
        )
    return values.astype(np.int64).clip(min=NO_CLASS)


def _brightness(image: Image.Image) -> NDArray[Any]:
    """The brightest channel, on black where the mask is transparent."""
    if image.mode.startswith(("I", "F", "L")) and len(image.getbands()) == 1:
        return np.asarray(image)
    on_black = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(np.asarray(on_black)[..., :3].max(axis=2))

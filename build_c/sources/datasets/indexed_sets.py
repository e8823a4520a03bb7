"""CIFAR and MNIST: the key is the image's place in the split."""

import re

from build_c.console import log
from build_c.errors import UsageError
from build_c.sources.containers.locations import Found
from build_c.sources.containers.tree import base_name
from build_c.sources.keys import without_extension
from build_c.sources.labels.class_list import declared_classes
from build_c.sources.labels.label_tables import from_metadata
from build_c.sources.labels.own_classes import NUMBER
from build_c.sources.labels.standard_classes import class_names, class_numbers
from build_c.sources.listing import Listing, Sample
from build_c.sources.notices import passing_over_extras
from build_c.sources.rules import OpenedSource

_OWN = "for your own classes, use `build-c folder`"


def indexed_listing(opened: OpenedSource, *, class_list: str, reordered_on_hub: bool = False) -> Listing:
    """The Hub's training rows of a set that is `reordered_on_hub` need not be in the original order."""
    title, classes = opened.request.title, class_names(class_list)
    images = opened.images if opened.in_rows else sorted(opened.images, key=lambda image: image.name)
    if not any(image.label is not None or _number(_folder(image), class_list) is not None for image in images):
        images = labelled.images if (labelled := from_metadata(opened, images)) else images
    if reordered_on_hub and opened.request.split == "train" and any(name.endswith(".parquet") for name in opened.tree):
        log.info(
            "Note: the Hub's training rows need not be in the original order. Keys and noise follow the rows, "
            "so this may differ from a build from the official batches."
        )
    declared = declared_classes(opened, numbered=True) if isinstance(images[0].label, int) else opened.classes
    if declared and len(declared) != len(classes):
        raise UsageError(f"The source has {len(declared):,} classes, so it is not {title}; {_OWN}.")
    labels = [_standard_label(image, class_list, declared, title) for image in images]
    passing_over_extras(images)
    indices = range(len(images)) if opened.in_rows else _indices_in_names(images)
    rows = zip(indices, labels, images, strict=True)
    return Listing([Sample.single(f"{index:05}", image.location, label) for index, label, image in rows], classes)


def _indices_in_names(images: list[Found]) -> list[int]:
    stems = (without_extension(base_name(image.name)) for image in images)
    numbers = [int(match[1]) for stem in stems if (match := re.fullmatch(r"\D*([0-9]{1,18})", stem))]
    if len(set(numbers)) == len(images):
        return numbers
    log.info("The file names do not give each image's place in the split, so keys follow the names' order.")
    return list(range(len(images)))


def _folder(image: Found) -> str:
    return base_name(image.name.rpartition("/")[0])


def _number(label: int | str, class_list: str) -> int | None:
    numbers = class_numbers(class_list)
    number = int(label) if NUMBER.fullmatch(str(label)) else numbers.get(str(label).lower().replace(" ", "_"))
    return number if number is not None and number < len(numbers) else None


def _standard_label(image: Found, class_list: str, declared: tuple[str, ...], title: str) -> int:
    label = _folder(image) if image.label is None else image.label
    if isinstance(label, int) and 0 <= label < len(declared):
        name = declared[label].lower().replace(" ", "_")
        label = name if name in class_numbers(class_list) else label
    if label == "":
        raise UsageError(f"{image.location.describe()} has no label; for unlabelled images, use `build-c folder`.")
    if (number := _number(label, class_list)) is None:
        raise UsageError(f"{title} has no class {label!r}, as {image.location.describe()} has; {_OWN}.")
    return number

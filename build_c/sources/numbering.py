"""Number a user's own classes, so that each gets the number that their model was trained with.

A `classnames.txt` decides if there is one. Otherwise names are sorted, as torchvision and timm sort them.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.filenames import (
    CLASS_LIST,
    USE_CORRUPT,
    base_name,
    is_class_list,
    is_image,
    log_skipped,
    normalised,
)
from build_c.sources.label_tables import CLASS_HEADINGS
from build_c.sources.locations import as_path
from build_c.sources.reader import OpenedSource
from build_c.tables import is_heading, read_lines, read_rows, unquoted

MAX_CLASSES = 100_000
_NUMBERED_LINE = re.compile(r"([0-9]{1,9})\s*[\s,;:|]\s*(\S.*)")
_LIST_MARK = re.compile(r"\w\s*[|;]\s*\w|\A[\[({].*,.*[\])}]\Z|\A[0-9]+([ ,]+[0-9]+)+\Z")
_FRACTION = re.compile(r"-?[0-9]*\.[0-9]+(e[-+]?[0-9]+)?")
_BETWEEN_ITEMS = r"\s*[,+&/]\s*"
_TITLE = re.compile(r":\Z|\b(classes|class names|labels|categories)\b", re.IGNORECASE)
NOT_A_CLASS = re.compile(r"_.*|annotations?|labels?|meta(data)?|docs?|logs?|scripts?|lists?|splits?|imagesets", re.I)


def is_number(name: str) -> bool:
    return name.isascii() and name.isdecimal() and len(name) <= 18


def declared_classes(source: OpenedSource, *, labels_are_numbers: bool) -> tuple[str, ...]:
    """Return the class names that the source itself gives, in its parquet files or its class list."""
    return source.classes or listed_classes(source, labels_are_numbers=labels_are_numbers)


def listed_classes(source: OpenedSource, *, labels_are_numbers: bool) -> tuple[str, ...]:
    """Return the names in the source's `classnames.txt`. One beside a single file only names numbered labels."""
    tree = source.tree
    if names := [name for name in tree.side_files if is_class_list(name)]:
        file = tree.side_files[min(names, key=len)]
    elif labels_are_numbers and tree.outer_class_list:
        file = tree.outer_class_list
    else:
        return ()
    return _read_class_list(as_path(file, source.scratch), file.describe())


def _read_class_list(path: Path, shown: str) -> tuple[str, ...]:
    """A name is a whole line, since ImageNet's have commas. If there is only one line, it is a row of names."""
    lines = read_lines(path)
    if len(lines) == 1:
        return tuple(cell for row in read_rows(path)[-1:] for cell in row.cells if cell)
    lines = _without_line_numbers(_without_header(lines, shown), shown)
    if not lines:
        raise UsageError(f"{shown} names no class.")
    return tuple(lines)


def _without_header(lines: list[str], shown: str) -> list[str]:
    for number, line in enumerate(lines[:5]):
        if is_heading(re.split("[,;|\t]", line)[-1], (*CLASS_HEADINGS, "name")):
            if all(" " in title for title in lines[:number]):
                return lines[number + 1 :]
            break
    if lines and _TITLE.search(lines[0]):
        log_skipped([repr(lines[0])], f"title line of {shown}")
        return lines[1:]
    return lines


def _without_line_numbers(lines: list[str], shown: str) -> list[str]:
    """Order lines such as `0 ant` by their numbers, if they have every number from 0 up."""
    matches = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    numbers = [int(match[1]) for match in matches]
    if sorted(numbers) == list(range(len(lines))):
        return [unquoted(match[2]) for match in sorted(matches, key=lambda match: int(match[1]))]
    if numbers == list(range(1, len(lines) + 1)):
        raise UsageError(f"{shown} counts from 1, but labels count from 0. Keep only the names, class 0 first.")
    return lines


def classes_of_numbers(labels: Collection[int], declared: Sequence[str], names: Mapping[int, str]) -> tuple[str, ...]:
    """Return a class for every number up to the highest: `declared`, or else from `names`, or else the number."""
    limit = len(declared) or MAX_CLASSES
    if min(labels) < 0 or max(labels) >= limit:
        wrong = min(labels) if min(labels) < 0 else max(labels)
        reason = f"it names {limit:,} classes" if declared else f"there can be {limit:,} classes"
        raise UsageError(
            f"The source has the label {wrong}, but {reason}, numbered from 0. Give the numbers that the model has."
        )
    classes = [as_folder(name) for name in declared or (names.get(n, str(n)) for n in range(max(labels) + 1))]
    advice = "" if declared or names else f" A {CLASS_LIST} can name them."
    _log_empty_classes([name for number, name in enumerate(classes) if number not in labels], advice)
    counts = Counter(classes)  # `datasets` refuses a repeated name
    return tuple(name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(classes))


def classes_of_names(
    source: OpenedSource, present: set[str], absent: set[str], declared: Sequence[str]
) -> tuple[tuple[str, ...], dict[str, int]]:
    """Return the classes, and the number of each `present` name. The `absent` ones have no image, but keep a place."""
    if declared and (numbers := _look_up(present, declared)):
        return classes_of_numbers(set(numbers.values()), declared, {}), numbers

    classes = sorted(present | absent)
    if all(map(is_number, classes)):
        classes = _sorted_as_numbers(classes)
    if declared:
        if len(declared) != len(classes):
            raise _not_listed(present, declared)
        source.stop_about_labels(
            f"{CLASS_LIST} names none of the classes, such as {classes[0]}. Write those names in it, or remove it."
        )
    _log_empty_classes([name for name in classes if name not in present])
    return tuple(classes), {name: number for number, name in enumerate(classes)}


def _sorted_as_numbers(as_text: list[str]) -> list[str]:
    classes = sorted(as_text, key=int)
    if moved := [f"{name} is {label}" for label, name in enumerate(classes) if int(name) != label]:
        log.info(f"The class names differ from their labels ({some_of(moved, 3)}). A {CLASS_LIST} can set the order.")
    if classes != as_text:
        log.info(f"The classes are sorted as numbers, but torchvision sorts them as text. A {CLASS_LIST} decides.")
    return classes


def _look_up(present: set[str], declared: Sequence[str]) -> dict[str, int]:
    """Return each name's number in the list. The result is empty if the list has none of the names."""
    for spell in (as_folder, _without_case_and_separators):
        numbers = {spell(name): number for number, name in enumerate(declared)}
        found = {name: numbers[spell(name)] for name in present if spell(name) in numbers}
        if len(set(found.values())) == len(present):
            return found
    if found:
        raise _not_listed(present - found.keys() or present, declared)
    return {name: int(name) for name in present} if all(map(is_number, present)) else {}


def as_folder(name: str) -> str:
    """Spell a class name so that it is one part of a key."""
    return normalised(name).replace("/", "_")


def _without_case_and_separators(name: str) -> str:
    return re.sub(r"[\s_/-]+", " ", normalised(name).lower())


def _not_listed(names: set[str], declared: Sequence[str]) -> UsageError:
    return UsageError(f"{CLASS_LIST} lacks the class(es) {some_of(sorted(names))}. It has {some_of(declared)}.")


def _log_empty_classes(names: list[str], advice: str = "") -> None:
    if names:
        log.info(f"Keeping the place of {len(names):,} class(es) with no image here: {some_of(names)}.{advice}")


def absent_class_folders(source: OpenedSource, root: str, present: set[str], *, has_class_list: bool) -> set[str]:
    """Return the class folders under `root` that have no image, or that only another split has."""
    tree = source.tree

    def top_folders(paths: Iterable[str]) -> set[str]:
        inside = (path[len(root) :] for path in map(normalised, paths) if path.startswith(root))
        return {path.partition("/")[0] for path in inside if "/" in path}

    empty = top_folders(f"{folder}/" for folder in tree.folders) - present - top_folders(tree.outputs)
    if empty:
        empty -= top_folders(filter(is_image, tree.files))  # such as a folder of masks
    own = present | {name for name in empty if not NOT_A_CLASS.fullmatch(name)}

    classes, trained = set(own), {}
    for split, folders in tree.other_splits.items():
        folders = {name for name in map(normalised, folders) if name in own or not NOT_A_CLASS.fullmatch(name)}
        if folders & own:
            classes |= folders
            if "train" in base_name(split).lower():
                trained[split] = sorted(folders)
    if has_class_list:
        return classes - present
    for split, names in trained.items():
        if sorted(classes)[: len(names)] != names:
            source.stop_about_labels(
                f"{split}/ lacks the class(es) {some_of(sorted(classes - set(names)))}, so a model may number the "
                f"others differently. List the classes in your model's order in a {CLASS_LIST} in the source."
            )
    if unseen := list(dict.fromkeys(tree.unseen_splits)):
        source.stop_about_labels(
            f"The numbers of the classes depend on {some_of(unseen)}, which cannot be listed now. Try again when "
            f"they can, or list the classes in a {CLASS_LIST} in a local source."
        )
    return classes - present


def check_single_classes(labels: Collection[str], declared: Sequence[str]) -> None:
    """Stop if the labels are lists or measurements, unless the source has `declared` them to be classes."""
    are_measurements = all(map(_FRACTION.fullmatch, labels))
    if wrong := [label for label in (sorted(labels) if are_measurements else _joined(labels)) if label not in declared]:
        raise UsageError(
            f"The label {wrong[0]!r} looks like {'a measurement' if are_measurements else 'several classes'}, but an "
            f"image has one class here. {USE_CORRUPT} If it is a class, list all in a {CLASS_LIST} in the source."
        )


def _joined(labels: Collection[str]) -> list[str]:
    """Return the labels that seem to be several classes at once, such as `Edema|Mass`.

    Many single names have a comma, a space or a hyphen. So there, the other labels must show that the parts are
    classes: a part is a label itself, or comes first in one list and last in another.
    """
    if listed := sorted(label for label in labels if _LIST_MARK.search(label)):
        return listed
    for separator in (_BETWEEN_ITEMS, r"\s*(?:[^\w\s]+| and )\s*", "_+", " +"):
        parts = {label: re.split(separator, label) for label in labels}
        compound = sorted(label for label in labels if len(parts[label]) > 1)
        if separator == _BETWEEN_ITEMS:
            classes = {own[0] for own in parts.values()} & {own[-1] for own in parts.values()}
            joined = [label for label in compound if not classes.isdisjoint(parts[label])]
        else:
            joined = [label for label in compound if all(part in labels for part in parts[label])]
        if joined and 2 * len(joined) >= len(compound):
            return joined
        is_any_number_of_words = len({len(own) for own in parts.values()}) > 2
        if is_any_number_of_words and len(labels) > 2 * len({part for own in parts.values() for part in own}):
            return compound
    return []

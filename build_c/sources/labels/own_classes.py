"""The classes of anyone's images, in the order that gives each the number its owner's model knows it by."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.sources.containers.surroundings import CLASS_LIST, Surroundings
from build_c.sources.containers.tree import base_name, is_image
from build_c.sources.keys import normalised
from build_c.sources.rules import OpenedSource

MAX_CLASSES = 100_000
NUMBER = re.compile(r"[0-9]{1,18}")
_NO_CLASS = re.compile(r"_.*|annotations?|labels?|meta(data)?|docs?|logs?|scripts?|lists?|splits?|imagesets", re.I)


def by_number(labels: Collection[int], declared: Sequence[str], titles: Mapping[int, str]) -> tuple[str, ...]:
    """Every number up to the highest has a class, which is called by its number if nothing names it."""
    count = len(declared) or max(labels) + 1
    if min(labels) < 0 or max(labels) >= min(count, max(MAX_CLASSES, len(declared))):
        wrong = min(labels) if min(labels) < 0 else max(labels)
        limit = f"it names {count:,} classes" if declared else f"there can be {MAX_CLASSES:,} classes"
        raise UsageError(
            f"The source has the label {wrong}, but {limit}, numbered from 0. Give the numbers that the model has."
        )
    names = [_as_folder(name) for name in declared or (titles.get(n, str(n)) for n in range(count))]
    absent = [name for number, name in enumerate(names) if number not in labels]
    _keeping(absent, "" if declared or titles else f" A {CLASS_LIST} can name them.")
    seen = Counter(names)  # `datasets` refuses a name twice
    return tuple(name if seen[name] == 1 else f"{name} ({number})" for number, name in enumerate(names))


def by_name(
    present: set[str], others: set[str], declared: Sequence[str], surroundings: Surroundings
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes, and the number of each present name. `others` have no image here, but keep their place."""
    if declared and (numbers := _in_list(present, declared)):
        return by_number(set(numbers.values()), declared, {}), numbers
    classes = _in_class_order(present | others)
    if declared and len(declared) != len(classes):
        raise _not_listed(present, declared)
    if declared:
        surroundings.doubt(f"{CLASS_LIST} names none of the classes, such as {classes[0]}, so it is passed over.")
    _keeping([name for name in classes if name not in present])
    if all(map(NUMBER.fullmatch, classes)):
        moved = [f"{name} is {place}" for place, name in enumerate(classes) if int(name) != place]
        if moved:
            warn(f"The class names are not their labels ({some_of(moved, 3)}). A {CLASS_LIST} decides.")
        if list(classes) != sorted(classes):
            log.info(f"The classes are sorted as numbers; torchvision sorts them as text. A {CLASS_LIST} decides.")
    return classes, {name: number for number, name in enumerate(classes)}


def _keeping(absent: list[str], advice: str = "") -> None:
    if absent:
        log.info(f"Keeping the place of {len(absent):,} class(es) with no image here: {some_of(absent)}.{advice}")


def folders_without_images(opened: OpenedSource, root: str, present: set[str], *, are_listed: bool) -> set[str]:
    """The class folders under `root` that are empty, or that only another split has.

    They decide the others' numbers, unless the classes `are_listed`.
    """
    surroundings = opened.surroundings

    def tops(names: Iterable[str]) -> set[str]:
        inside = (name[len(root) :] for name in map(normalised, names) if name.startswith(root))
        return {name.partition("/")[0] for name in inside if "/" in name}

    bare = (
        tops(f"{name}/" for name in surroundings.folders)
        - tops(filter(is_image, opened.tree))
        - tops(surroundings.outputs)
    )
    own = present | {name for name in bare if not _NO_CLASS.fullmatch(name)}
    classes, reasons = set(own), []
    for split, folders in surroundings.other_splits.items():
        folders = {name for name in map(normalised, folders) if name in own or not _NO_CLASS.fullmatch(name)}
        if folders & own:
            classes |= folders
            if "train" in base_name(split).lower() and (new := sorted(own - folders)):
                reasons.append(f"{split}/ lacks the class(es) {some_of(new)}")
    reasons += (f"there is no listing of {split}" for split in dict.fromkeys(surroundings.unseen_splits))
    if reasons and not are_listed:
        surroundings.doubt(f"A model may number the classes otherwise: {'; '.join(reasons)}. A {CLASS_LIST} decides.")
    return classes - present


def _as_folder(name: str) -> str:
    return normalised(name).replace("/", "_")


def _loose(name: str) -> str:
    return re.sub(r"[\s_/-]+", " ", normalised(name).lower())


def _in_list(present: set[str], declared: Sequence[str]) -> dict[str, int]:
    """Empty if the list has none of the names."""
    for spelling in (_as_folder, _loose):
        places = {spelling(name): number for number, name in enumerate(declared)}
        found = {name: places[spelling(name)] for name in present if spelling(name) in places}
        if len(set(found.values())) == len(present):
            return found
    if found:
        raise _not_listed(present - found.keys() or present, declared)
    return {name: int(name) for name in present} if all(map(NUMBER.fullmatch, present)) else {}


def _not_listed(names: set[str], declared: Sequence[str]) -> UsageError:
    return UsageError(f"{CLASS_LIST} lacks the class(es) {some_of(sorted(names))}; it has {some_of(declared)}.")


def _in_class_order(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(sorted(names), key=int) if all(map(NUMBER.fullmatch, names)) else sorted(names))

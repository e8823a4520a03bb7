"""Choosing one split among folders or files that are named after theirs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from build_c.errors import UsageError, some_of
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import is_image
from build_c.sources.mask_names import says_mask

Preference = tuple[str, ...]  # the splits that will do, the best first

_SPLITS = {
    "train": "train", "training": "train",
    "test": "test", "testing": "test", "t10k": "test",
    "val": "val", "valid": "val", "validation": "val",
}  # fmt: skip
_HELD_OUT = ("eval", "dev")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join((*_SPLITS, *_HELD_OUT))})(?![a-z])")


def split_named(folder: str) -> str | None:
    return _SPLITS.get(folder.lower())


def names_a_split(folder: str) -> bool:
    return folder.lower() in _SPLITS


def may_name_a_split(folder: str) -> bool:
    return bool(_SPLIT_WORD.search(folder.lower()))


def splits_among(siblings: Iterable[str]) -> dict[str, str]:
    """Each split's folder. Those such as `seg_train` and `seg_test` count if they differ in that word alone."""
    alike: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in siblings:
        if match := _SPLIT_WORD.search(lower := name.lower()):
            alike[lower[: match.start()], lower[match.end() :]][name] = _SPLITS.get(match[0], match[0])
    splits = {}
    for words in alike.values():
        for name, word in words.items():
            if names_a_split(name) or len(set(words.values())) > 1:
                splits[name] = "val" if word in _HELD_OUT and "val" not in words.values() else word
    return splits


def other_splits(
    siblings: Collection[str],
    wanted: Preference,
    subfolders: Callable[[str], set[str]],
    holds_images: Callable[[str], bool],
) -> dict[str, set[str]]:
    """The folders of the splits that are not wanted, each with its class folders.

    Beside class folders, `train` and `test` are classes too, unless they have subfolders in common as splits do.
    """
    splits = splits_among(siblings)
    best = next((split for split in wanted if split in splits.values()), None)
    is_lone = len(set(splits.values())) < 2 and len(splits) < len(siblings)
    if not wanted or is_lone or set(splits.values()) <= {best}:
        return {}
    classes = {name: class_folders(name, subfolders) for name in splits}
    is_shared = any(count > 1 for count in Counter(name for some in classes.values() for name in some).values())
    if not is_shared and any(name not in splits and not says_mask(name) and holds_images(name) for name in siblings):
        return {}
    return {name: classes[name] for name in sorted(splits) if splits[name] != best}


def class_folders(split: str, subfolders: Callable[[str], set[str]]) -> set[str]:
    """They may lie one deeper, in `train/images` or `train/train`."""
    inside = subfolders(split)
    return subfolders(f"{split}/{min(inside)}") if inside in ({"images"}, {split}) else inside


def without_other_splits(names: list[str], wanted: Preference, surroundings: Surroundings) -> list[str]:
    """The paths that lie in no other split's folder."""
    pictured = {name.rpartition("/")[0] for name in names if is_image(name)}
    children, with_images = defaultdict(set), defaultdict(set)
    for folder in {name.rpartition("/")[0] for name in names} | surroundings.folders:
        parent = ""
        for part in folder.split("/") if folder else ():
            children[parent].add(part)
            if folder in pictured:
                with_images[parent].add(part)
            parent += f"{part}/"

    def others_in(parent: str) -> dict[str, set[str]]:
        return other_splits(
            children[parent],
            wanted,
            lambda name: children[f"{parent}{name}/"],
            lambda name: name in with_images[parent],
        )

    dropped: tuple[str, ...] = ()
    for parent in sorted(children):
        if not parent.startswith(dropped):
            for name, classes in others_in(parent).items():
                surroundings.other_splits[parent + name] = classes
                dropped += (f"{parent}{name}/",)
    surroundings.folders -= {folder for folder in surroundings.folders if f"{folder}/".startswith(dropped)}
    return [name for name in names if not name.startswith(dropped)]


def wanted_files(names: Iterable[str], wanted: Preference) -> list[str]:
    """The files of the wanted split, or all if none names a split, in the order of their numbers."""
    splits = {name: _split_in(name) for name in sorted(names, key=_by_numbers)}
    if not wanted or not any(splits.values()):
        return list(splits)
    for best in (*wanted, None):
        if chosen := [name for name, split in splits.items() if split == best]:
            return chosen
    raise UsageError(f"The source has no {wanted[0]} split, only {some_of(list(splits), 3)}.")


def _split_in(name: str) -> str | None:
    words = re.findall(r"t10k|[a-z]+", name.lower())
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)


def _by_numbers(name: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)

"""Choose one split among folders or files that are named after splits."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from build_c.errors import UsageError, some_of
from build_c.sources.filenames import has_mask_word

Splits = tuple[str, ...]  # the splits that may be read, the preferred one first; empty to read everything
ListSubfolders = Callable[[str], set[str]]

_SPLITS = {
    "train": "train", "training": "train",
    "test": "test", "testing": "test", "t10k": "test",
    "val": "val", "valid": "val", "validation": "val",
}  # fmt: skip
_INSTEAD_OF_VAL = ("eval", "dev")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join((*_SPLITS, *_INSTEAD_OF_VAL))})(?![a-z])")
_HUB_FILE = re.compile(r"(?:\A|/)(\w+)-[0-9]{5}-of-[0-9]{5}[^/]*\Z")


def split_named(word: str) -> str | None:
    """Return the split that a word stands for, such as `val` for `Validation`."""
    return _SPLITS.get(word.lower())


def has_split_word(name: str) -> bool:
    return bool(_SPLIT_WORD.search(name.lower()))


def split_folders(siblings: Iterable[str]) -> dict[str, str]:
    """Map each folder that is a split to that split.

    `train2017` and `val2017` count, because they differ only in the split. `test_tube` and `train_station` do not.
    """
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in siblings:
        lower = name.lower()
        if match := _SPLIT_WORD.search(lower):
            groups[lower[: match.start()], lower[match.end() :]][name] = _SPLITS.get(match[0], match[0])
    splits = {}
    for group in groups.values():
        words = set(group.values())
        for name, word in group.items():
            if split_named(name) or len(words) > 1:
                splits[name] = "val" if word in _INSTEAD_OF_VAL and "val" not in words else word
    return splits


def unwanted_folders(
    siblings: Collection[str], wanted: Splits, subfolders: ListSubfolders, has_images: Callable[[str], bool]
) -> dict[str, set[str]]:
    """Return the folders of the splits that are not read, each with its class folders.

    Beside other folders of images, `train` and `test` are classes, unless they have subfolders in common.
    """
    if len(wanted) == 1 and wanted[0] in siblings and not split_named(wanted[0]):  # any name that --split gives
        others = (name for name in sorted(siblings) if name != wanted[0] and not has_mask_word(name))
        return {name: class_folders(name, subfolders) for name in others}
    splits = split_folders(siblings)
    found = set(splits.values())
    chosen = next((split for split in wanted if split in found), None)
    is_one_among_others = len(found) < 2 and len(splits) < len(siblings)
    if not wanted or is_one_among_others or found <= {chosen}:
        return {}
    classes = {name: class_folders(name, subfolders) for name in splits}
    counts = Counter(name for names in classes.values() for name in names)
    share_a_class = any(count > 1 for count in counts.values())
    others = (name for name in siblings if name not in splits and not has_mask_word(name))
    if not share_a_class and any(map(has_images, others)):
        return {}
    return {name: classes[name] for name in sorted(splits) if splits[name] != chosen}


def class_folders(split_folder: str, subfolders: ListSubfolders) -> set[str]:
    """Return the class folders of a split. They may be one level deeper, in `train/images` or `train/train`."""
    inside = subfolders(split_folder)
    if inside in ({"images"}, {split_folder}):
        return subfolders(f"{split_folder}/{min(inside)}")
    return inside


def wanted_files(names: Iterable[str], wanted: Splits) -> list[str]:
    """Return the files of the wanted split, or all if none is named after a split, in the order of their numbers."""
    splits = {name: split_of_file(name) for name in sorted(names, key=_natural_order)}
    if len(wanted) == 1 and (named := [name for name in splits if _is_named(name, wanted[0])]):
        return named
    if not wanted or not any(splits.values()):
        return list(splits)
    for chosen in (*wanted, None):
        if files := [name for name, split in splits.items() if split == chosen]:
            return files
    raise UsageError(f"The source has no {wanted[0]} split, only {some_of(list(splits), 3)}.")


def split_of_file(name: str) -> str | None:
    words = re.findall(r"t10k|[a-z]+", name.lower())
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)


def hub_split(name: str) -> str | None:
    """Return the split in a name such as `test_hard-00000-of-00002.parquet`, which is how `datasets` writes them."""
    match = _HUB_FILE.search(name)
    return match[1] if match else None


def _is_named(name: str, split: str) -> bool:
    """Return whether a file has exactly this split, so that `test` is not also `test_hard`."""
    if own := hub_split(name):
        return split in (own, split_named(own))
    return not split_named(split) and mentions_split(name, split)


def mentions_split(path: str, split: str) -> bool:
    return split_of_file(path) == split or bool(re.search(rf"(?<![a-z]){re.escape(split)}(?![a-z])", path, re.I))


def _natural_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)

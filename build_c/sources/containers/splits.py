"""Choosing one split among folders or files that are named after theirs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from build_c.errors import UsageError, some_of
from build_c.sources.labels.mask_names import says_mask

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


def unwanted_folders(siblings: Collection[str], wanted: Preference) -> set[str]:
    """The folders of other splits. A lone `train` among class folders is the vehicle."""
    splits = splits_among(siblings)
    if not wanted or (len(set(splits.values())) < 2 and len(splits) < len(siblings)):
        return set()
    best = next((split for split in wanted if split in splits.values()), None)
    return {name for name, split in splits.items() if split != best}


def are_classes(with_images: Iterable[str], subfolders: Mapping[str, set[str]]) -> bool:
    """Whether folders named after splits are classes like the ones `with_images` beside them.

    Splits would have some of their `subfolders` in common.
    """
    shared = max(Counter(name for some in subfolders.values() for name in some).values(), default=0) > 1
    return not shared and any(name not in subfolders and not says_mask(name) for name in with_images)


def class_folders(split: str, subfolders: Callable[[str], set[str]]) -> set[str]:
    """They may lie one deeper, in `train/images` or `train/train`."""
    inside = subfolders(split)
    wrapped = inside in ({"images"}, {re.split(r"[/\\]", split)[-1]})
    return subfolders(f"{split}/{min(inside)}") if wrapped else inside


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

"""The patterns of --images, and the groups of images that a user chooses among."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from build_c.errors import UsageError
from build_c.sources.filenames import base_name, folder_of, has_image_word, has_mask_word, without_extension
from build_c.sources.splits import split_named

_MOST_KINDS = 8  # more names than this in one place are those of classes or scenes
_MOST_GROUPS = 24
_WORD = re.compile(r"[^_. -]+")
_OTHER_ROLES = re.compile(r"depth|disp(arity)?|left|right|normals?|flow|pose|calib")


def split_patterns(values: Iterable[str]) -> tuple[str, ...]:
    """Split at commas, except in `*.{jpg,png}`. The result is sorted, so their order changes no digest."""
    patterns = {pattern.strip() for value in values for pattern in re.split(r",(?![^{]*\})", value)}
    return tuple(sorted(patterns - {""}))


def matching(pattern: str, names: Iterable[str], *, any_case: bool = True) -> list[str]:
    """Return the paths that a glob matches, or that lie in a folder that it names."""
    return list(filter(re.compile(_expression(pattern), re.IGNORECASE if any_case else 0).match, names))


@lru_cache(maxsize=64)
def _expression(pattern: str) -> str:
    from fsspec.utils import glob_translate  # slow to load

    if braces := re.search(r"\{([^{}]*)\}", pattern):
        before, after = pattern[: braces.start()], pattern[braces.end() :]
        return "|".join(_expression(before + choice + after) for choice in braces[1].split(","))
    tidy = re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", pattern.removeprefix("./").rstrip("/"))
    try:
        return "|".join(map(glob_translate, [tidy] if "*" in base_name(tidy) else [tidy, f"{tidy}/**"]))
    except ValueError:
        raise UsageError(f"In the pattern {pattern!r}, ** must stand between slashes.") from None


class NameParts(NamedTuple):
    """A file's name without its extension. `mask_7_fine` is the sample `7`, with a prefix and a suffix."""

    prefix: str
    sample: str
    suffix: str


def name_parts(path: str) -> NameParts:
    """Split a name into what it shares with the sample's other files, and the words for its own role."""
    stem = without_extension(base_name(path))
    words = list(_WORD.finditer(stem))
    if len(words) < 2:
        return NameParts("", stem, "")
    first = 1 if _is_role(words[0][0]) else 0
    numbers = [position for position, word in enumerate(words) if word[0][0].isdigit()]
    last = numbers[-1] if numbers else max(first, len(words) - 1 - _is_role(words[-1][0]))
    start, end = words[min(first, last)].start(), words[last].end()
    return NameParts(stem[:start], stem[start:end], stem[end:])


def _is_role(word: str) -> bool:
    word = word.lower()
    return word.isalpha() and (has_mask_word(word) or has_image_word(word) or bool(_OTHER_ROLES.fullmatch(word)))


def image_groups(names: Sequence[str]) -> dict[str, int]:
    """Return a pattern for each group of images, with their number."""
    parts = [_pattern_parts(name) for name in names]
    for position in range(max(map(len, parts), default=0)):
        choices = defaultdict(set)
        for each in parts:
            if position < len(each):
                choices[len(each), *each[:position]].add(each[position])
        for each in parts:
            if position < len(each) - 1 and len(choices[len(each), *each[:position]]) > _MOST_KINDS:
                each[position] = "*/" if each[position].endswith("/") else "*" if "*" in each[position] else ""
    groups = defaultdict(list)
    for name, each in zip(names, parts, strict=True):
        groups["".join(each)].append(name)
    largest = sorted(groups, key=lambda pattern: -len(groups[pattern]))[:_MOST_GROUPS]

    def without_others(pattern: str) -> str:
        """`*.png` would also match `*_mask.png`."""
        others = (other for other in largest if other != pattern and matching(pattern, groups[other][:1]))
        return ",!".join([pattern, *(other for other in others if not matching(other, groups[pattern][:1]))])

    return {without_others(pattern): len(groups[pattern]) for pattern in sorted(largest)}


def _pattern_parts(name: str) -> list[str]:
    def literal(text: str) -> str:
        return re.sub(r"[,{}'!]", "?", glob.escape(text))

    folders = filter(None, folder_of(name).split("/"))
    prefix, _, suffix = name_parts(name)
    scene = base_name(name).partition("_")[0] if suffix else ""  # as in `ulm/ulm_7_leftImg8bit.png`
    return [
        *("*/" if split_named(each) or (each == scene and not prefix) else f"{literal(each)}/" for each in folders),
        f"{literal(prefix)}*",
        literal(suffix),
        literal(name[len(without_extension(name)) :].lower()),
    ]

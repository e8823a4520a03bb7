"""Find the image that a typed name means. Labels, masks, annotations, subsets and predictions all use this."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from build_c.sources.filenames import normalised, stem_of
from build_c.sources.keys import original_name, without_wordnet_suffix
from build_c.sources.locations import SourceImage, full_path
from build_c.sources.splits import split_named
from build_c.tables import parse_integer

Folders = tuple[str, ...]

_OUTER_FOLDERS = 2  # how many folders of the source's own path count, as `val/images` does in `--source val/images`


class NameParts(NamedTuple):
    """A path in parts. All but `exact_stem` are in lower case, and each split's folder has its usual name."""

    folders: Folders
    file: str
    stem: str
    exact_stem: str


class NameMatch(NamedTuple):
    """The positions of the images that fit a name best. A higher `closeness` means that more of the name agrees."""

    positions: list[int]
    closeness: tuple[int, int]


def parse_name(path: str) -> NameParts:
    folder, _, file = normalised(path).replace("\\", "/").rpartition("/")
    stem = stem_of(file)
    return NameParts(_parse_folders(folder), file.lower(), stem.lower(), stem)


@lru_cache(maxsize=4096)
def _parse_folders(path: str) -> Folders:
    return tuple(split_named(part) or part for part in path.lower().split("/") if part not in ("", "."))


class NameIndex:
    """Looks up images by name.

    A typed name may differ from the image's in extension, letter case, leading zeros and folders. Its folders choose
    among images of the same name. It never fits an image of another folder or split: `dog/1.jpg` is not `cat/1.jpg`
    if any image is in `dog`.
    """

    def __init__(self, names: Sequence[str], full_paths: Sequence[str] | None = None) -> None:
        """Index relative `names`. Their `full_paths` tell which split the source itself is."""
        self.names = names
        self._parts = [parse_name(name) for name in names]
        self._folders = [parts.folders for parts in self._parts]
        self._known_folders = {folder for folders in set(self._folders) for folder in folders}
        for position, path in enumerate(full_paths or ()):
            inner = self._folders[position]
            self._folders[position] = parse_name(path).folders[-len(inner) - _OUTER_FOLDERS :] + inner
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        for position, parts in enumerate(self._parts):
            self._by_stem[_without_zeros(parts.stem)].append(position)
        self._by_stem_and_folder: dict[str, dict[str, set[int]]] = {}  # filled when needed

    @classmethod
    def of_images(cls, images: Sequence[SourceImage]) -> "NameIndex":
        return cls([image.name for image in images], [full_path(image.location) for image in images])

    @classmethod
    def of_keys(cls, keys: Sequence[str]) -> "NameIndex":
        return cls([original_name(key) for key in keys])

    def has_file(self, typed: str) -> bool:
        """Return whether an image has this file name, in any folder."""
        return _without_zeros(parse_name(typed).stem) in self._by_stem

    def find(self, typed: str) -> list[int]:
        """Return the positions of the images that fit best: none, one, or several if the name is ambiguous.

        The name may also be a key, or have the class suffix of the Hub's ImageNet.
        """
        return self.match(typed).positions or self.match(without_wordnet_suffix(original_name(typed))).positions

    def match(self, typed: str) -> NameMatch:
        """Return the images that fit a file name best, and how closely."""
        parts = parse_name(typed)
        candidates = self._candidates(parts)
        if parts.folders:
            candidates = [position for position in candidates if self._may_be_in(position, parts.folders)]
        if not candidates:
            return NameMatch([], (0, 0))
        if len(candidates) > 1:
            ranks = [(self._closeness(position, parts), self._tie_break(position, parts)) for position in candidates]
            best = max(ranks)
            candidates = [position for position, rank in zip(candidates, ranks, strict=True) if rank == best]
        return NameMatch(list(candidates), self._closeness(candidates[0], parts))

    def _candidates(self, typed: NameParts) -> list[int]:
        """Thousands of classes may all have a `1.jpg`, so look only in the folder that the name gives."""
        stem = _without_zeros(typed.stem)
        positions = self._by_stem.get(stem, [])
        if len(positions) < 2 or self._known_folders.isdisjoint(typed.folders):
            return positions
        if stem not in self._by_stem_and_folder:
            self._by_stem_and_folder[stem] = defaultdict(set)
            for position in positions:
                for folder in self._folders[position]:
                    self._by_stem_and_folder[stem][folder].add(position)
        last_known = next(folder for folder in reversed(typed.folders) if folder in self._known_folders)
        return sorted(self._by_stem_and_folder[stem][last_known])

    def _may_be_in(self, position: int, typed: Folders) -> bool:
        own = self._folders[position]
        split = next((folder for folder in reversed(typed) if split_named(folder)), None)
        if split and split not in own and any(map(split_named, own)):
            return False
        return all(folder in own for folder in typed if folder in self._known_folders)

    def _closeness(self, position: int, typed: NameParts) -> tuple[int, int]:
        own = self._parts[position]
        common_folders = len(set(typed.folders).intersection(self._folders[position]))
        return common_folders, (own.file == typed.file) + (own.stem == typed.stem)

    def _tie_break(self, position: int, typed: NameParts) -> tuple[bool, int, bool]:
        """Prefer the same path, then the longest common end of the folders, then the same letter case."""
        own = self._parts[position]
        pairs = zip(reversed(own.folders), reversed(typed.folders), strict=False)
        common_end = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        return own.folders == typed.folders, common_end, own.exact_stem == typed.exact_stem


def _without_zeros(stem: str) -> str:
    """A spreadsheet turns `00042` into `42` or `42.0`."""
    number = parse_integer(stem) if stem[:1].isdigit() else None
    return stem if number is None else str(number)

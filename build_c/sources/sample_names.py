"""Which sample a typed name means: its key, its file's path or name, or its index, with any capitals or zeros."""

from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache

from build_c.sources.containers.tree import base_name, is_image, stem_of
from build_c.sources.keys import normalised, original_name, without_wordnet_suffix
from build_c.tables import whole_number


class SampleNames:
    def __init__(self, keys: Iterable[str]) -> None:
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for key in keys:
            name = original_name(key)
            for spelling in {name, base_name(name)}:
                self._spellings[_loose(spelling)].add(key)
        self.keys = cache(self._keys)

    def _keys(self, name: str) -> set[str]:
        number = whole_number(name)
        return self._ending(name) or self._ending(without_wordnet_suffix(name) if number is None else str(number))

    def is_near(self, text: str) -> bool:
        """Whether it could be a misspelt name."""
        return is_image(text) or bool(get_close_matches(_loose(stem_of(base_name(text))), self._spellings, 1, 0.75))

    def _ending(self, path: str) -> set[str]:
        """The samples that the longest end of a path names; of several, those that it spells exactly."""
        parts = normalised(path).replace("\\", "/").split("/")
        for start in range(len(parts)):
            end = "/".join(parts[start:])
            for spelling in (end, stem_of(end), original_name(stem_of(end))):
                names = {key: original_name(key) for key in self._spellings.get(_loose(spelling), ())}
                if start:  # `dog/1.jpg` is not `cat/1.jpg`: a shortened path must be a whole key
                    names = {key: name for key, name in names.items() if _loose(name) == _loose(spelling)}
                if names:
                    whole = {key for key in names if names[key] == spelling}
                    return whole or {key for key in names if names[key].endswith(f"/{spelling}")} or set(names)
        return set()


def _loose(name: str) -> str:
    """Without letter case, or the zeros that a spreadsheet drops."""
    return name.lstrip("0").zfill(1) if name.isdecimal() else name.lower()

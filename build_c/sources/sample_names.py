# SHIM
from collections.abc import Iterable

from build_c.sources.names import NameIndex


class SampleNames:
    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = list(keys)
        self._index = NameIndex.of_keys(self._keys)

    def keys(self, name: str) -> set[str]:
        return {self._keys[position] for position in self._index.find(name)}

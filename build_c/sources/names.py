# SHIM
from collections.abc import Sequence

from build_c.sources.containers.tree import base_name
from build_c.sources.sample_names import SampleNames


class NameIndex:
    def __init__(self, keys: Sequence[str]) -> None:
        self._names, self._places = SampleNames(keys), {key: place for place, key in enumerate(keys)}

    @classmethod
    def of_keys(cls, keys: Sequence[str]) -> "NameIndex":
        return cls(keys)

    def find(self, typed: str) -> list[int]:
        keys = self._names.keys(typed) or self._names.keys(base_name(typed.replace("\\", "/")))
        return sorted(self._places[key] for key in keys)

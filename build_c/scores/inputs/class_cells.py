"""Which class a cell of predictions means: one with that name, or the one at that index."""

from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

from build_c.errors import UsageError
from build_c.scores.inputs.sheets import number

_ASK = "give --predictions names or --predictions indices."


def _value(text: str) -> float | None:
    return None if text.endswith("%") else number(text)


def _loosely(name: str) -> str | float:
    """A name as it may come back from a spreadsheet, which saves `007` as `7` or `7.0`."""
    value = _value(name)
    return normalize("NFKC", name).strip().removeprefix("'").casefold() if value is None else value


class ClassCells:
    """Reads one file's cells. `read_as` is names or indices; without it, a number has to mean the same as both."""

    def __init__(self, classes: Sequence[str], competing: Sequence[int] | None, read_as: str | None) -> None:
        self._classes, self._competing, self._read_as = classes, set(competing or ()), read_as
        self._exact = {name: index for index, name in enumerate(classes)}
        self._loose = defaultdict[str | float, list[int]](list)
        for index, name in enumerate(classes):
            self._loose[_loosely(name)].append(index)
        self._only_as: dict[str, str] = {}  # the first number that has only this reading

    def index(self, cell: str) -> int:
        as_name = None if self._read_as == "indices" else self._as_name(cell)
        as_index = None if self._read_as == "names" else self._as_index(cell)
        if as_name is not None and as_index is not None and as_name != as_index:
            raise UsageError(
                f"the prediction {cell} is the name of one class, and the index of the class "
                f"{self._classes[as_index]!r}; {_ASK}"
            )
        index = as_index if as_name is None else as_name
        if index is None:
            wanted = {"names": "class name", "indices": f"index below {len(self._classes)}"}
            either = ", nor an ".join(wanted.values())
            raise UsageError(f"the prediction {cell!r} is no {wanted.get(self._read_as or '', either)}.")
        if as_name != as_index and _value(cell) is not None:
            self._only_as.setdefault("name" if as_index is None else "index", cell)
            if len(self._only_as) > 1:
                name, position = self._only_as["name"], self._only_as["index"]
                raise UsageError(f"the prediction {name} can only be a name, and {position} only an index; {_ASK}")
        if self._competing and index not in self._competing:
            raise UsageError(f"class {cell} is not among the {len(self._competing)} that may compete in this set.")
        return index

    def _as_name(self, cell: str) -> int | None:
        alike = [self._exact[cell]] if cell in self._exact else self._loose.get(_loosely(cell), [])
        if len(alike) > 1:
            first, second = (self._classes[index] for index in alike[:2])
            raise UsageError(f"the prediction {cell!r} could be the class {first!r} or {second!r}; write it in full.")
        return alike[0] if alike else None

    def _as_index(self, cell: str) -> int | None:
        value = _value(cell)
        return int(value) if value is not None and value.is_integer() and value < len(self._classes) else None

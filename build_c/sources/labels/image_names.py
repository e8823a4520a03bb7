"""Which image a typed path means. Among namesakes, the folders in the path tell."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from build_c.sources.containers.locations import File, Found
from build_c.sources.containers.splits import split_named
from build_c.sources.containers.tree import stem_of
from build_c.sources.keys import normalised
from build_c.tables import whole_number

_FOLDERS_ABOVE = 2  # of the source's own path, as in `val/images`


def parts_of(path: str) -> tuple[list[str], str]:
    """The folders and the file name of a typed path, in lower case."""
    *folders, name = normalised(path).replace("\\", "/").lower().split("/")
    return [split_named(folder) or folder for folder in folders if folder not in ("", ".")], name


class Places:
    """Where each image lies."""

    def __init__(self, images: Iterable[Found]) -> None:
        self._own: list[list[str]] = []
        self._telling: set[str] = set()
        for image in images:
            inner, at = parts_of(image.name)[0], image.location
            whole = at.path if isinstance(at, File) else f"{at.archive}/{at.name}"
            self._own.append(parts_of(whole)[0][-len(inner) - _FOLDERS_ABOVE :] + inner)
            self._telling.update(inner)

    def clue(self, folders: Sequence[str]) -> str:
        """The last folder that an image must lie in to fit, or "". It spares a look at every namesake."""
        return next((folder for folder in reversed(folders) if folder in self._telling), "")

    def clues_to(self, image: int) -> set[str]:
        return {"", *self._telling.intersection(self._own[image])}

    def fit(self, image: int, folders: Sequence[str]) -> int | None:
        """How many of the folders are the image's; None if one is another image's, or another split's."""
        own = self._own[image]
        split = next((folder for folder in reversed(own) if split_named(folder)), None)
        nearest = next((folder for folder in reversed(folders) if split_named(folder)), None)
        if split and nearest and nearest not in own:
            return None
        if any(folder in self._telling and folder not in own for folder in folders):
            return None
        return len(set(folders) & set(own))


class ImageNames:
    """Finds images by a name with or without folders, extension, capitals or the zeros that a spreadsheet drops."""

    def __init__(self, images: Sequence[Found]) -> None:
        self.images = images
        self._files = [parts_of(image.name)[1] for image in images]
        self._places = Places(images)
        self._by_stem: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index, file in enumerate(self._files):
            for clue in self._places.clues_to(index):
                self._by_stem[self._loose(file), clue].append(index)

    @staticmethod
    def _loose(file: str) -> str:
        number = whole_number(stem := stem_of(file))
        return stem if number is None else str(number)

    def knows(self, typed: str) -> bool:
        return (self._loose(parts_of(typed)[1]), "") in self._by_stem

    def find(self, typed: str) -> dict[int, tuple[int, int]]:
        """The images that fit best, and how well."""
        folders, file = parts_of(typed)
        fits = {
            index: (fit, (self._files[index] == file) + (stem_of(self._files[index]) == stem_of(file)))
            for index in self._by_stem.get((self._loose(file), self._places.clue(folders)), ())
            if (fit := self._places.fit(index, folders)) is not None
        }
        best = max(fits.values(), default=None)
        return {index: fit for index, fit in fits.items() if fit == best}

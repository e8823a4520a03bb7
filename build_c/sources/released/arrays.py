"""Releases of NumPy arrays: CIFAR-C's, with five severities stacked, and MNIST-C's, with a folder each."""

import io
import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from build_c.errors import BuildCError, UsageError, some_of
from build_c.sources.containers.archives import archive_members
from build_c.sources.containers.locations import File, Span, Spool, Stored, Zipped
from build_c.sources.containers.tree import is_archive
from build_c.sources.labels.standard_classes import class_names
from build_c.sources.listing import Listing, Location, Sample, SourceRequest
from build_c.sources.released.download import as_posix, download_path, files_under, squashed
from build_c.sources.released.originals import Originals, PassedOver
from build_c.sources.rules import SourceRules
from build_c.variants import CLEAN, SEVERITIES, Variant, by_corruption, stored_name

Files = dict[str, Stored]  # by role

_HEADER_BYTES = 10_000
_SURELY_ALL_CLASSES = 1000  # this many samples hold labels from the top half of the classes


class Rows(NamedTuple):
    """Images of one `shape`, one after another from `offset` in a file."""

    path: str
    offset: int
    rows: int
    shape: tuple[int, ...]
    origin: str

    def row(self, index: int) -> Span:
        size = math.prod(self.shape)
        return Span(self.path, self.offset + index * size, size, f"image {index}", self.origin, self.shape)

    def part(self, number: int, rows: int) -> "Rows":
        return self._replace(offset=self.row(number * rows).offset, rows=rows)


@dataclass(frozen=True)
class ReleasedArrays:
    arrays: dict[Variant, Rows]
    clean_is_source: bool
    archives: tuple[str, ...]

    @property
    def variants(self) -> tuple[Variant, ...]:
        return (CLEAN, *self.arrays) if self.clean_is_source else tuple(self.arrays)

    def locate(self, variant: Variant, sample: Sample) -> Location:
        if variant == CLEAN and self.clean_is_source:
            return sample.location
        if variant not in self.arrays:
            raise BuildCError(f"The source lacks {variant}.")
        return self.arrays[variant].row(int(sample.key))

    def checked_bytes(self, location: Location) -> bytes:
        return location.read()


@dataclass(frozen=True)
class _ArrayRelease(ABC):
    """`published` are its variants, and `mark` is in the name of its download."""

    published: Collection[Variant]
    shape: tuple[int, ...]
    originals: SourceRules
    class_list: str
    mark: str

    def listing(self, request: SourceRequest, scratch: Path) -> Listing:
        files = self._files(request, scratch)
        arrays, labels = self._read(request, files, scratch)
        if not arrays.keys() & set(request.variants):
            raise UsageError(f"{request.source} holds none of the wanted variants of {request.title}, as .npy files.")
        classes = class_names(self.class_list)
        if not 0 <= min(labels) <= max(labels) < len(classes) or (
            len(labels) >= _SURELY_ALL_CLASSES and max(labels) < len(classes) // 2
        ):
            raise UsageError(
                f"The labels run from {min(labels)} to {max(labels)}, but {request.title} has {len(classes)} classes."
            )
        first, originals = next(iter(arrays.values())), Originals.of(self.originals, request, scratch)
        samples = [Sample.single(f"{index:05}", first.row(index), label) for index, label in enumerate(labels)]
        archives = tuple(sorted({file.archive for file in files.values() if not isinstance(file, File)}))
        released = ReleasedArrays(arrays, bool(originals) and CLEAN not in arrays, archives)
        return Listing(originals.matched(samples) if originals else samples, classes, released=released)

    @abstractmethod
    def _role(self, path: str) -> str | None:
        """What a file is in this release, if anything."""

    @abstractmethod
    def _read(self, request: SourceRequest, files: Files, scratch: Path) -> tuple[dict[Variant, Rows], list[int]]: ...

    def _files(self, request: SourceRequest, scratch: Path) -> Files:
        """One file for each role that a path gives. Of several, the one in this release's own archive or folder."""
        copies, passed_over = defaultdict[str, list[Stored]](list), PassedOver()
        for file in files_under(download_path(request)):
            try:
                for path, stored in _members(file, scratch):
                    if found := self._role(path):
                        copies[found].append(stored)
                    else:
                        passed_over.add(stored.describe())
            except BuildCError as error:
                lost = [name for name in by_corruption(self.published) if not any(name in each for each in copies)]
                ends = f" It breaks off in {list(copies)[-1]}, and lacks {some_of(lost, 20) or 'the rest'}."
                raise type(error)(f"{error}{ends if copies else ''} Download it again.") from None
        passed_over.report()
        marked = {role: [f for f in some if self.mark in squashed(f.describe())] for role, some in copies.items()}
        marked = {role: some for role, some in marked.items() if some}
        chosen: Files = {}
        for found, some in (marked or copies).items():
            best = [each for each in some if not isinstance(each, File)] or some  # the archive is the untouched one
            if len(best) > 1:
                raise UsageError(f"The source holds both {best[0].describe()} and {best[1].describe()}; pass one copy.")
            chosen[found] = best[0]
        return chosen

    def _rows(self, file: Stored, scratch: Path) -> Rows:
        """In place, unless the file is compressed."""
        origin = file.describe()
        if isinstance(file, Zipped):
            with Spool(scratch) as spool:
                file = spool.add(file.read(), file.name, file.path)
        if isinstance(file, File):
            file = Span(file.path, 0, Path(file.path).stat().st_size, "", "")
        header = io.BytesIO(file._replace(size=min(file.size, _HEADER_BYTES)).read())
        try:
            first_version = np.lib.format.read_magic(header) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
            shape, by_columns, dtype = read(header)
        except Exception as error:  # a damaged header raises many kinds
            raise BuildCError(f"{origin} is damaged, or is no .npy file.") from error
        if dtype != np.uint8 or by_columns or shape[1:] not in (self.shape, (*self.shape, 1)):
            wanted = "×".join(map(str, self.shape))
            raise UsageError(
                f"{origin} holds {dtype} of shape {shape}; the release has uint8 of N×{wanted}, row by row."
            )
        if (whole := (file.size - header.tell()) // math.prod(self.shape)) < shape[0]:
            raise BuildCError(f"{origin} is cut: it holds {whole:,} of its {shape[0]:,} images. Download it again.")
        return Rows(file.path, file.offset + header.tell(), shape[0], self.shape, origin)


class StackedRelease(_ArrayRelease):
    """`<corruption>.npy` and `labels.npy`."""

    def recognises(self, path: str) -> bool:
        beside = Path(path).with_name("labels.npy").exists() or not Path(path).exists()  # or it is in an archive
        return self._role(path) not in (None, "labels", CLEAN.corruption) and beside

    def _role(self, path: str) -> str | None:
        match = re.search(r"/([^/]+)\.npy\Z", path)
        name = stored_name(match[1]) if match else None
        return name if name in ("labels", CLEAN.corruption, *by_corruption(self.published)) else None

    def _read(self, request: SourceRequest, files: Files, scratch: Path) -> tuple[dict[Variant, Rows], list[int]]:
        levels = len(SEVERITIES)
        if (path := download_path(request)).suffix == ".npy" and path.with_name("labels.npy").is_file():
            files["labels"] = File(str(path.with_name("labels.npy")))
        if "labels" not in files:
            raise UsageError(f"{request.source} lacks labels.npy, so it is no copy of {request.title}.")
        labels, wanted = _labels(files["labels"]), by_corruption([*request.variants, CLEAN])
        stacks = {name: self._rows(file, scratch) for name, file in files.items() if name in wanted}
        count = len(labels)
        if not any(rows.rows == levels * count for rows in stacks.values()):  # else the labels are given once
            count //= levels
            if not count or labels != labels[:count] * levels:
                sizes = some_of([f"{name}.npy has {rows.rows:,} images" for name, rows in stacks.items()], 3)
                raise UsageError(
                    f"{files['labels'].describe()} has {len(labels):,} labels, and does not repeat them for {levels} "
                    f"severities; {sizes or 'no array is beside it'}."
                )
        arrays: dict[Variant, Rows] = {}
        for name, rows in stacks.items():
            if rows.rows != (expected := count if name == CLEAN.corruption else levels * count):
                raise BuildCError(
                    f"{rows.origin} holds {rows.rows:,} images, but the {len(labels):,} labels are for {expected:,}."
                )
            arrays |= {variant: rows.part(max(variant.severity - 1, 0), count) for variant in wanted[name]}
        return arrays, labels[:count]


class FolderRelease(_ArrayRelease):
    """`<corruption>/<split>_images.npy` and `<split>_labels.npy`."""

    def recognises(self, path: str) -> bool:
        role = self._role(path)
        return role is not None and not role.startswith(f"{CLEAN.corruption}/")

    def _role(self, path: str) -> str | None:
        match = re.search(r"/([^/]+)/((?:test|train)_(?:images|labels))\.npy\Z", path)
        names = (CLEAN.corruption, *by_corruption(self.published))
        return f"{stored_name(match[1])}/{match[2]}" if match and stored_name(match[1]) in names else None

    def _read(self, request: SourceRequest, files: Files, scratch: Path) -> tuple[dict[Variant, Rows], list[int]]:
        split = request.split or "test"
        arrays, labels, first = {}, list[int](), ""
        for variant in (CLEAN, *(each for each in self.published if each in request.variants)):
            images, own = (files.get(f"{variant.corruption}/{split}_{part}") for part in ("images", "labels"))
            if not images or not own:
                if half := images or own:
                    raise BuildCError(f"{half.describe()} lacks its {split}_{'labels' if images else 'images'}.npy.")
                continue
            arrays[variant] = rows = self._rows(images, scratch)
            found = _labels(own)
            labels, first = (labels, first) if labels else (found, own.describe())
            if rows.rows != len(labels):
                raise BuildCError(f"{rows.origin} holds {rows.rows:,} images, but {first} has {len(labels):,} labels.")
            if found != labels:
                raise BuildCError(f"{own.describe()} and {first} give other labels, so they are not the same images.")
        return arrays, labels


def _members(file: File, scratch: Path) -> Iterator[tuple[str, Stored]]:
    if not is_archive(file.path):
        yield as_posix(file.path), file
        return
    with Spool(scratch) as spool:
        yield from ((f"{as_posix(file.path)}/{name}", each) for name, each in archive_members(file.path, spool))


def _labels(file: Stored) -> list[int]:
    content = file.read()
    try:
        labels = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises many kinds
        raise BuildCError(f"{file.describe()} is cut or damaged. Download it again.") from error
    if labels.dtype.kind not in "iu" or not labels.size or labels.size != len(np.atleast_1d(labels)):
        raise UsageError(
            f"{file.describe()} must hold one whole number for each image; got {labels.dtype} of {labels.shape}."
        )
    return list(labels.ravel().tolist())

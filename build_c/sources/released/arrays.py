"""List a release of NumPy arrays: CIFAR-C, with five severities in each file, or MNIST-C, with a folder for each."""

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
from build_c.sources.archives import archive_files
from build_c.sources.arrays import read_npy
from build_c.sources.classes import class_names
from build_c.sources.filenames import is_archive
from build_c.sources.folders import Files
from build_c.sources.locations import ByteRange, DiskFile, SourceFile, Spool, ZipMember, full_path
from build_c.sources.reader import SourceRules
from build_c.sources.released.download import (
    SkippedFiles,
    as_posix,
    download_path,
    files_under,
    read_clean,
    squashed,
    with_clean_images,
)
from build_c.sources.samples import Listing, Location, Sample, SourceOptions
from build_c.variants import CLEAN, SEVERITIES, Variant, by_corruption, stored_name

_MAX_HEADER_BYTES = 10_000
_ENOUGH_SAMPLES = 1000  # so many surely have a label in the upper half of the classes


class ImageRows(NamedTuple):
    """Images of one `shape`, stored one after another from `offset` in a file. `origin` is its name in messages."""

    path: str
    offset: int
    length: int
    shape: tuple[int, ...]
    origin: str

    def row(self, index: int) -> ByteRange:
        size = math.prod(self.shape)
        return ByteRange(self.path, self.offset + index * size, size, f"image {index}", self.origin, self.shape)

    def part(self, number: int, length: int) -> "ImageRows":
        return self._replace(offset=self.row(number * length).offset, length=length)


Arrays = dict[Variant, ImageRows]


@dataclass(frozen=True)
class ReleasedArrays:
    """Finds the rows of each variant (see `ReleasedFiles`)."""

    arrays: Arrays
    clean_is_source: bool
    archives: tuple[str, ...]

    @property
    def variants(self) -> tuple[Variant, ...]:
        return (CLEAN, *self.arrays) if self.clean_is_source else tuple(self.arrays)

    def locate(self, variant: Variant, sample: Sample) -> Location:
        if variant == CLEAN and self.clean_is_source:
            return sample.image
        if variant not in self.arrays:
            raise BuildCError(f"The source lacks {variant}.")
        return self.arrays[variant].row(int(sample.key))

    def checked_bytes(self, location: Location) -> bytes:
        return location.read()


@dataclass(frozen=True)
class _ArrayRelease(ABC):
    """What the two layouts share.

    Attributes:
        published: Its variants.
        shape: The shape of one image.
        originals: How to read `--clean`.
        class_list: The name of its class list.
        mark: The `squashed` name of its download, which tells it from other releases in the same folder.
    """

    published: Collection[Variant]
    shape: tuple[int, ...]
    originals: SourceRules
    class_list: str
    mark: str

    @abstractmethod
    def _role(self, path: str) -> str | None:
        """Return the name that a file has in this release, or None if it is not part of it."""

    @abstractmethod
    def _read(self, options: SourceOptions, files: Files, scratch: Path) -> tuple[Arrays, list[int]]:
        """Return the images of each wanted variant, and their labels. `files` has them by role."""

    def listing(self, options: SourceOptions, scratch: Path) -> Listing:
        files = self._find_files(options, scratch)
        arrays, labels = self._read(options, files, scratch)
        if not arrays.keys() & set(options.variants):
            raise UsageError(f"{options.source} holds none of the wanted variants of {options.title}, as .npy files.")
        classes = class_names(self.class_list)
        has_too_few_classes = len(labels) >= _ENOUGH_SAMPLES and max(labels) < len(classes) // 2
        if min(labels) < 0 or max(labels) >= len(classes) or has_too_few_classes:
            raise UsageError(
                f"The labels run from {min(labels)} to {max(labels)}, but {options.title} has {len(classes)} classes."
            )
        first = next(iter(arrays.values()))
        samples = [Sample.single(f"{index:05}", first.row(index), label) for index, label in enumerate(labels)]
        clean = read_clean(self.originals, options, scratch)
        archives = tuple(sorted({file.archive for file in files.values() if not isinstance(file, DiskFile)}))
        released = ReleasedArrays(arrays, bool(clean) and CLEAN not in arrays, archives)
        return Listing(with_clean_images(samples, clean) if clean else samples, classes, released=released)

    def _find_files(self, options: SourceOptions, scratch: Path) -> Files:
        """Return one file for each role. Prefer this release's own folder, and an archive to its unpacked files."""
        found, skipped = [], SkippedFiles()
        for file in _files_and_members(download_path(options), scratch):
            if role := self._role(as_posix(full_path(file))):
                found.append((role, file))
            else:
                skipped.add(file.describe())
        skipped.log()
        copies = defaultdict(list)
        for role, file in [pair for pair in found if self.mark in squashed(pair[1].describe())] or found:
            copies[role].append(file)
        files = {}
        for role, candidates in copies.items():
            best = [file for file in candidates if not isinstance(file, DiskFile)] or candidates
            if len(best) > 1:
                raise UsageError(f"The source holds both {best[0].describe()} and {best[1].describe()}. Pass one copy.")
            files[role] = best[0]
        return files

    def _open_images(self, file: SourceFile, scratch: Path) -> ImageRows:
        """Check an array's header. The images are read in place, unless the file is compressed."""
        origin = file.describe()
        if isinstance(file, ZipMember):
            with Spool(scratch) as spool:
                file = spool.add(file.read(), file.name, file.path)
        if isinstance(file, DiskFile):
            file = ByteRange(file.path, 0, Path(file.path).stat().st_size, "", "")
        header = io.BytesIO(file._replace(size=min(file.size, _MAX_HEADER_BYTES)).read())
        try:
            is_version_1 = np.lib.format.read_magic(header) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
            shape, is_fortran, dtype = read(header)
        except Exception as error:  # a damaged header raises many kinds
            raise BuildCError(f"{origin} is damaged, or is not a .npy file.") from error
        if dtype != np.uint8 or is_fortran or shape[1:] not in (self.shape, (*self.shape, 1)):
            wanted = "×".join(map(str, self.shape))
            raise UsageError(f"{origin} holds {dtype} of shape {shape}. The release has uint8 of N×{wanted}, C order.")
        complete = (file.size - header.tell()) // math.prod(self.shape)
        if complete < shape[0]:
            raise BuildCError(f"{origin} is cut: it holds {complete:,} of its {shape[0]:,} images. Download it again.")
        return ImageRows(file.path, file.offset + header.tell(), shape[0], self.shape, origin)


class StackedRelease(_ArrayRelease):
    """CIFAR-C's layout: `<corruption>.npy` and `labels.npy`."""

    def recognises(self, path: str) -> bool:
        is_in_archive = not Path(path).exists()
        has_labels = is_in_archive or Path(path).with_name("labels.npy").exists()
        return self._role(path) not in (None, "labels", CLEAN.corruption) and has_labels

    def _role(self, path: str) -> str | None:
        match = re.search(r"/([^/]+)\.npy\Z", path)
        name = stored_name(match[1]) if match else None
        return name if name in ("labels", CLEAN.corruption, *by_corruption(self.published)) else None

    def _read(self, options: SourceOptions, files: Files, scratch: Path) -> tuple[Arrays, list[int]]:
        path = download_path(options)
        if path.suffix == ".npy" and path.with_name("labels.npy").is_file():
            files["labels"] = DiskFile(str(path.with_name("labels.npy")))
        if "labels" not in files:
            raise UsageError(f"{options.source} lacks labels.npy, so it is not a copy of {options.title}.")
        labels = _read_labels(files["labels"])
        wanted = by_corruption([*options.variants, CLEAN])
        stacks = {name: self._open_images(file, scratch) for name, file in files.items() if name in wanted}

        # The release repeats its labels for each severity. Some copies have them only once.
        severities, count = len(SEVERITIES), len(labels)
        if not any(stack.length == severities * count for stack in stacks.values()):
            count //= severities
            if not count or labels != labels[:count] * severities:
                sizes = some_of([f"{name}.npy has {stack.length:,} images" for name, stack in stacks.items()], 3)
                raise UsageError(
                    f"{files['labels'].describe()} has {len(labels):,} labels, and does not repeat them for "
                    f"{severities} severities; {sizes or 'no array is beside it'}."
                )
        arrays: Arrays = {}
        for name, stack in stacks.items():
            expected = count if name == CLEAN.corruption else severities * count
            if stack.length != expected:
                raise BuildCError(f"{stack.origin} holds {stack.length:,} images, but the labels are for {expected:,}.")
            arrays |= {variant: stack.part(max(variant.severity - 1, 0), count) for variant in wanted[name]}
        return arrays, labels[:count]


class FolderRelease(_ArrayRelease):
    """MNIST-C's layout: `<corruption>/<split>_images.npy` and `<split>_labels.npy`."""

    def recognises(self, path: str) -> bool:
        role = self._role(path)
        return role is not None and not role.startswith(f"{CLEAN.corruption}/")

    def _role(self, path: str) -> str | None:
        match = re.search(r"/([^/]+)/((?:test|train)_(?:images|labels))\.npy\Z", path)
        if match and stored_name(match[1]) in (CLEAN.corruption, *by_corruption(self.published)):
            return f"{stored_name(match[1])}/{match[2]}"
        return None

    def _read(self, options: SourceOptions, files: Files, scratch: Path) -> tuple[Arrays, list[int]]:
        split = options.split or "test"
        arrays: Arrays = {}
        labels: list[int] = []
        first = ""
        for variant in (CLEAN, *(variant for variant in self.published if variant in options.variants)):
            image_file = files.get(f"{variant.corruption}/{split}_images")
            label_file = files.get(f"{variant.corruption}/{split}_labels")
            if not image_file or not label_file:
                if file := image_file or label_file:
                    missing = "labels" if image_file else "images"
                    raise BuildCError(f"{file.describe()} lacks its {split}_{missing}.npy.")
                continue
            arrays[variant] = images = self._open_images(image_file, scratch)
            own_labels = _read_labels(label_file)
            if not labels:
                labels, first = own_labels, label_file.describe()
            if images.length != len(labels):
                raise BuildCError(f"{images.origin} has {images.length:,} images, but {first} {len(labels):,} labels.")
            if own_labels != labels:
                raise BuildCError(f"{label_file.describe()} and {first} differ, so their images are not the same.")
        return arrays, labels


def _files_and_members(path: Path, scratch: Path) -> Iterator[SourceFile]:
    with Spool(scratch) as spool:
        for file in files_under(path):
            if is_archive(file.path):
                yield from (member for _, member in archive_files(file.path, spool))
            else:
                yield file


def _read_labels(file: SourceFile) -> list[int]:
    labels = read_npy(file.read(), file.describe())
    if labels.dtype.kind not in "iu" or not labels.size or labels.size != len(np.atleast_1d(labels)):
        raise UsageError(f"{file.describe()} must hold one integer per image, not {labels.dtype} of {labels.shape}.")
    return list(labels.ravel().tolist())

"""The images in .npy and .npz files. They are read one at a time, so a file may have any size."""

import math
import shutil
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError
from build_c.sources.archives import reporting_damage
from build_c.sources.copies.files import CopiedFile, new_file, open_file
from build_c.sources.locations import DiskFile, SourceFile

_HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


@dataclass(frozen=True, slots=True)
class ArrayFile(CopiedFile):
    members: tuple[str, ...] = ()  # those that are corrupted. The only member of an .npy file is ""


class Array(NamedTuple):
    """An array's header, and the open file in which its values follow."""

    member: str
    where: str
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    header: bytes
    values: IO[bytes]
    compression: int

    @property
    def may_be_images(self) -> bool:
        return len(self.shape) > 2 and self.dtype.kind in "uif"

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The last two or three of its dimensions."""
        shape = self.shape
        is_plain = len(shape) > 1 and self.dtype.kind in "uif" and all(shape[-2:])
        if is_plain and self.fortran_order:
            raise UsageError(f"{self.where} is in Fortran order. Save it again from `numpy.ascontiguousarray`.")
        if is_plain and len(shape) > 2 and (shape[-1] in (1, 3) or (len(shape) > 3 and shape[-3] in (1, 3))):
            return shape[-3:]
        if is_plain and len(shape) < 4 and shape[-1] > max(4, min(16, shape[-2] / 2)):  # fewer would be bands
            return shape[-2:]
        raise UsageError(
            f"{self.where} is {self.dtype} of the shape {shape}. Images are numbers of the shape height×width, "
            "with 1 or 3 channels before or after that; further bands cannot be corrupted."
        )

    @property
    def image_count(self) -> int:
        return math.prod(self.shape[: -len(self.image_shape)])

    def images(self) -> Iterator[NDArray[Any]]:
        shape = self.image_shape
        for _ in range(self.image_count):
            yield np.frombuffer(self.read(math.prod(shape)), self.dtype).reshape(shape)

    def read(self, count: int) -> bytes:
        content = self.values.read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise BuildCError(f"{self.where} is cut short.")
        return content


def is_numpy(name: str) -> bool:
    return name.lower().endswith((".npy", ".npz"))


def is_npz(name: str) -> bool:
    return name.lower().endswith(".npz")


def read_arrays(name: str, location: SourceFile) -> Iterator[Array]:
    """Yield the arrays of a file. One can be read until the next is yielded."""
    with open_file(location) as file, reporting_damage(location.describe()):
        if not is_npz(name):
            yield _array(file, "", location.describe(), zipfile.ZIP_STORED)
            return
        with zipfile.ZipFile(file) as archive:
            for info in archive.infolist():
                with archive.open(info) as member:
                    where = f"{info.filename.removesuffix('.npy')} in {location.describe()}"
                    yield _array(member, info.filename, where, info.compress_type)


def _array(file: IO[bytes], member: str, where: str, compression: int) -> Array:
    try:
        shape, fortran_order, dtype = _HEADER_READERS[np.lib.format.read_magic(file)[0]](file)
    except (KeyError, ValueError) as error:
        raise BuildCError(f"{where} is damaged, or not a NumPy array.") from error
    size = file.tell()
    file.seek(0)
    return Array(member, where, shape, fortran_order, dtype, file.read(size), file, compression)


class ArrayWriter:
    """Writes the arrays of an .npy or .npz file, one after another. It stores no time."""

    def __init__(self, name: str, file: IO[bytes], stack: ExitStack) -> None:
        self._file = file
        self._archive = stack.enter_context(zipfile.ZipFile(file, "w")) if is_npz(name) else None

    @contextmanager
    def member(self, like: Array) -> Iterator[IO[bytes]]:
        if not self._archive:
            yield self._file
            return
        info = zipfile.ZipInfo(like.member)
        info.compress_type, info.create_system = like.compression, 3
        info._compresslevel = 1  # type: ignore[attr-defined]
        with self._archive.open(info, "w", force_zip64=True) as member:
            yield member


def keep_part(
    name: str, location: SourceFile, members: Collection[str], rows: Mapping[int, Sequence[int]], scratch: Path
) -> DiskFile:
    """Write a file that has only these members. `rows` are the ones to keep of an array, by its length."""
    part = new_file(scratch)
    with ExitStack() as stack:
        writer = ArrayWriter(name, stack.enter_context(Path(part.path).open("wb")), stack)
        for array in read_arrays(name, location):
            if array.member in members:
                with writer.member(array) as output:
                    _write_rows(array, rows.get(array.shape[0]) if array.shape else None, output)
    return part


def _write_rows(array: Array, rows: Sequence[int] | None, output: IO[bytes]) -> None:
    if rows is None:
        output.write(array.header)
        shutil.copyfileobj(array.values, output)
        return
    if array.dtype.hasobject:
        raise UsageError(f"{array.where} holds pickled objects, which are never loaded, so --limit cannot cut it.")
    shape = (len(rows), *array.shape[1:])
    header = {"descr": np.lib.format.dtype_to_descr(array.dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(output, header)
    if array.fortran_order:  # a table of labels, as pandas gives it
        whole = np.frombuffer(array.read(math.prod(array.shape)), array.dtype).reshape(array.shape, order="F")
        output.write(whole[list(rows)].tobytes())
        return
    kept = set(rows)
    for row in range(rows[-1] + 1):
        content = array.read(math.prod(shape[1:]))
        if row in kept:
            output.write(content)

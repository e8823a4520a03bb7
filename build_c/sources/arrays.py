"""Read images that come as arrays: NumPy's .npy and .npz, and the IDX files of MNIST."""

import gzip
import io
import math
import struct
import zipfile
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c import migrations
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.layouts import MAX_MEMBER_BYTES
from build_c.sources.archives import reporting_damage
from build_c.sources.filenames import USE_CORRUPT, is_label_array, normalised
from build_c.sources.folders import FileTree
from build_c.sources.locations import TOO_LARGE, ByteRange, DiskFile, SourceFile, SourceImage, Spool, check_size
from build_c.sources.splits import Splits, split_of_file, wanted_files


class _StoredArray(NamedTuple):
    """An array that is not loaded yet. `member` is its name in an .npz file."""

    file: SourceFile
    member: str | None = None

    def load(self) -> NDArray[Any]:
        """An 8-bit .npy file on disk is mapped into memory, and so may have any size."""
        if isinstance(self.file, DiskFile) and self.file.path.lower().endswith(".npy"):
            with suppress(Exception):  # whatever is wrong with the file is named below
                mapped = np.lib.format.open_memmap(self.file.path, "r")
                if mapped.dtype == np.uint8:
                    return mapped
        name, content = self.file.describe(), self.file.read()
        if self.member:
            with reporting_damage(name), zipfile.ZipFile(io.BytesIO(content)) as archive:
                return read_npy(archive.read(self.member), name)
        return read_npy(content, name) if content.startswith(b"\x93NUMPY") else read_idx(content, name)


def read_npy(content: bytes, name: str) -> NDArray[Any]:
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises many kinds
        raise BuildCError(f"{name} is damaged, or holds pickled objects, which are never loaded.") from error


def read_idx(content: bytes, name: str) -> NDArray[np.uint8]:
    """Read an IDX file, which may be gzipped."""
    stream = gzip.GzipFile(fileobj=io.BytesIO(content)) if content[:2] == b"\x1f\x8b" else io.BytesIO(content)
    with reporting_damage(name):
        magic = stream.read(4)
        if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
            raise UsageError(f"{name} is not an IDX file of 8-bit images or labels.")
        dimensions = magic[3]
        header = stream.read(4 * dimensions)
        if len(header) < 4 * dimensions:
            raise EOFError("its header is short")
        shape = struct.unpack(f">{dimensions}I", header)
        size = math.prod(shape)
        if max(*shape, size) > MAX_MEMBER_BYTES:
            raise BuildCError(f"{name} is {TOO_LARGE}.")
        values = stream.read(size + 1)
        if len(values) != size:
            raise EOFError(f"its header promises {size:,} values")
    return np.frombuffer(values, np.uint8).reshape(shape)


def read_arrays(
    tree: FileTree, wanted: Splits, spool: Spool, value_range: str | None, made_by: str
) -> list[SourceImage]:
    """Read the one array of images of the wanted split, with the one array of labels if there is any."""
    arrays: dict[str, _StoredArray] = {}
    for name, file in tree.files.items():
        is_unpacked_too = name.endswith(".gz") and name.removesuffix(".gz") in tree.files  # torchvision keeps both
        if name.lower().endswith(".npz"):
            arrays |= {f"{name}/{member}": _StoredArray(file, member) for member in _npz_members(file)}
        elif not is_unpacked_too:
            arrays[name] = _StoredArray(file)
    images = wanted_files((name for name in arrays if not is_label_array(name)), wanted)
    labels = list(filter(is_label_array, arrays))
    if images and (split := split_of_file(images[0])) and not migrations.made_guesses(made_by):
        labels = [name for name in labels if split_of_file(name) in (None, split)]
    labels = wanted_files(labels, wanted)
    if len(images) != 1 or len(labels) > 1:
        raise UsageError(
            "--source must hold one array of images and one of labels, named like images.npy and labels.npy, or "
            f"x_test and y_test. It holds {some_of([*images, *labels]) or 'none'}."
        )
    tree.skipped_splits += sorted(arrays.keys() - {*images, *labels})
    pixels = arrays[images[0]]
    label_array = arrays[labels[0]].load() if labels else None
    values, origin = pixels.load(), pixels.file.describe()
    if value_range == "" and migrations.made_guesses(made_by):
        value_range = None
    elif values.shape[2:] in ((3,), (4,)) and not made_by:
        raise UsageError(f"{origin} has the shape {values.shape}, as one image does. Make it N×height×width×3.")
    return array_rows(values, label_array, origin, spool, value_range=value_range)


def array_rows(
    pixels: NDArray[Any],
    labels: NDArray[Any] | None,
    origin: str,
    spool: Spool,
    first: int = 0,
    value_range: str | None = None,
) -> list[SourceImage]:
    """Return each row as an image, named by its index from `first` on. `origin` is the file that they come from.

    `value_range` is None if the suite has no `--range`, and empty if that was not given.
    """
    pixels = _as_images(pixels, origin, value_range)
    classes = [None] * len(pixels) if labels is None else _as_labels(labels, origin)
    if len(classes) != len(pixels):
        raise UsageError(f"{origin} holds {len(pixels):,} images, but there are {len(classes):,} labels.")
    shape = pixels.shape[1:]
    size = math.prod(shape)
    is_mapped = isinstance(pixels, np.memmap) and pixels.filename is not None and pixels.flags.c_contiguous
    images = []
    for row, label in enumerate(classes):
        name = f"image {first + row}"
        if is_mapped:
            offset = pixels.offset + row * size  # type: ignore[attr-defined]
            location = ByteRange(origin, offset, size, name, origin, shape)
        else:
            location = spool.add(pixels[row].tobytes(), name, origin, shape)._replace(dtype=pixels.dtype.name)
        images.append(SourceImage(f"{first + row:05}.png", location, label))
    return images


def _npz_members(file: SourceFile) -> list[str]:
    with reporting_damage(file.describe()), zipfile.ZipFile(io.BytesIO(file.read())) as archive:
        for member in archive.infolist():
            check_size(member.filename, member.file_size, file.describe())
        return archive.namelist()


def _as_images(pixels: NDArray[Any], origin: str, value_range: str | None) -> NDArray[Any]:
    """Return the shape N×height×width, with ×3 for colour. Integers up to 255 become uint8, whatever their type."""
    if pixels.dtype != np.uint8:
        are_numbers = pixels.dtype.kind in "iuf" and pixels.size
        faint = 1 if value_range is None else 63  # values from 0 to 16 are not 8-bit, and need a --range
        in_range = are_numbers and not value_range and pixels.min() >= 0 and faint < pixels.max() <= 255
        if in_range and not (pixels % 1).any():
            pixels = pixels.astype(np.uint8)
        elif are_numbers and value_range is not None:
            pixels = pixels.astype(pixels.dtype.name, copy=False)  # in this machine's byte order
        else:
            raise UsageError(f"{origin} holds {pixels.dtype} values. Save the images as uint8, from 0 to 255.")
    if pixels.ndim == 4 and pixels.shape[3] not in (1, 3) and pixels.shape[1] in (1, 3):
        pixels = pixels.transpose(0, 2, 3, 1)
    if pixels.ndim < 3 or pixels.shape[3:] not in ((), (1,), (3,)) or not all(pixels.shape[1:]):
        raise UsageError(f"{origin} has the shape {pixels.shape}. Make it N×height×width, with 3 bands for colour.")
    return pixels[..., 0] if pixels.shape[3:] == (1,) else pixels


def _as_labels(labels: NDArray[Any], origin: str) -> list[Any]:
    """Return a number, a name or None for each row. The array may hold numbers, names or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and _is_one_hot(labels):
        labels = labels.argmax(1)
    if labels.ndim == 1 and labels.dtype.kind == "U":
        return [normalised(name) or None for name in labels.tolist()]
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), -1, labels)
    if labels.ndim != 1 or labels.dtype.kind not in "iuf" or (labels % 1 != 0).any():
        raise UsageError(
            f"The labels of {origin} are {labels.dtype} of the shape {labels.shape}. Each image needs one integer or "
            f"one name. {USE_CORRUPT}"
        )
    return [None if label == -1 else label for label in labels.astype(np.int64).tolist()]


def _is_one_hot(labels: NDArray[Any]) -> bool:
    return bool(labels.size and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())

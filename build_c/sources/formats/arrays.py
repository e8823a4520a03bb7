"""Images that come as arrays: IDX files, and NumPy's .npy and .npz."""

import gzip
import io
import math
import re
import struct
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.shards import MAX_MEMBER_BYTES
from build_c.sources.containers.archives import check_size, reading
from build_c.sources.containers.locations import TOO_LARGE, File, Found, Span, Spool, Stored
from build_c.sources.containers.splits import Preference, wanted_files
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import Tree, base_name
from build_c.sources.keys import normalised

Array = NDArray[Any]

_ARRAY_FILE = re.compile(r"(\.np[yz]|[-.]idx([13](-ubyte)?)?|ubyte)(\.gz)?\Z", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|target|idx1|(?<![a-z])y(?![a-z])|arr_1", re.IGNORECASE)


def is_array_file(name: str) -> bool:
    return bool(_ARRAY_FILE.search(name))


def holds_labels(name: str) -> bool:
    return bool(_LABEL_NAME.search(base_name(name)))


def read_idx(content: bytes, name: str) -> Array:
    stream = gzip.GzipFile(fileobj=io.BytesIO(content)) if content[:2] == b"\x1f\x8b" else io.BytesIO(content)
    with reading(name):
        magic = stream.read(4)
        if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
            raise UsageError(f"{name} is not an IDX file of 8-bit images or labels.")
        header = stream.read(4 * magic[3])
        if len(header) < 4 * magic[3]:
            raise EOFError("its header is short")
        shape = struct.unpack(f">{magic[3]}I", header)
        if max(*shape, size := math.prod(shape)) > MAX_MEMBER_BYTES:
            raise BuildCError(f"{name} is {TOO_LARGE}.")
        values = stream.read(size + 1)
        if len(values) != size:
            raise EOFError(f"its header promises {size:,} values")
    return np.frombuffer(values, np.uint8).reshape(shape)


def array_images(tree: Tree, wanted: Preference, spool: Spool, surroundings: Surroundings) -> list[Found]:
    """The one array of images of the wanted split, with the one array of labels if there is any."""
    arrays: dict[str, tuple[Stored, str | None]] = {}
    for name in filter(is_array_file, tree):
        if name.lower().endswith(".npz"):
            arrays |= {f"{name}/{member}": (tree[name], member) for member in _npz_members(tree[name])}
        elif name.removesuffix(".gz") == name or name.removesuffix(".gz") not in tree:  # torchvision keeps both
            arrays[name] = (tree[name], None)
    images = wanted_files((name for name in arrays if not holds_labels(name)), wanted)
    labels = wanted_files(filter(holds_labels, arrays), wanted)
    if len(images) > 1:
        images = [name for name in images if not re.search("names|classes", base_name(name))]
    if len(images) != 1 or len(labels) > 1:
        raise UsageError(
            "The source must hold one array of images and one of labels, named like images.npy and "
            f"labels.npy or x_test and y_test, but holds {some_of([*images, *labels]) or 'none'}."
        )
    surroundings.other_files += sorted(arrays.keys() - {*images, *labels})
    numbers = _load(*arrays[labels[0]]) if labels else None
    return list(spooled(_load(*arrays[images[0]]), numbers, arrays[images[0]][0].describe(), spool))


def spooled(images: Array, labels: Array | None, origin: str, spool: Spool, first: int = 0) -> Iterable[Found]:
    images = _channels_last(images, origin)
    numbers = [None] * len(images) if labels is None else _class_numbers(labels, len(images), origin)
    if len(numbers) != len(images):
        raise UsageError(f"{origin} holds {len(images):,} images, but there are {len(numbers):,} labels.")
    shape, size = images.shape[1:], math.prod(images.shape[1:])
    in_place = isinstance(images, np.memmap) and images.filename is not None and images.flags.c_contiguous
    for row, label in enumerate(numbers):
        name = f"image {first + row}"
        if in_place:
            span = Span(origin, images.offset + row * size, size, name, origin, shape)  # type: ignore[attr-defined]
        else:
            span = spool.add(images[row].tobytes(), name, origin, shape)
        yield Found(f"{first + row:05}.png", span, label)


def _npz_members(location: Stored) -> list[str]:
    with reading(location.describe()), zipfile.ZipFile(io.BytesIO(location.read())) as archive:
        for member in archive.infolist():
            check_size(member.filename, member.file_size, location.describe())
        return archive.namelist()


def _load(location: Stored, member: str | None) -> Array:
    if isinstance(location, File) and location.path.lower().endswith(".npy"):
        with suppress(Exception):  # whatever is wrong with it is named below
            if (mapped := np.lib.format.open_memmap(location.path, "r")).dtype == np.uint8:
                return mapped
    name, content = location.describe(), location.read()
    if member:
        with reading(name), zipfile.ZipFile(io.BytesIO(content)) as archive:
            content = archive.read(member)
    if not member and not content.startswith(b"\x93NUMPY"):
        return read_idx(content, name)
    try:
        return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header raises many kinds
        raise BuildCError(f"{name} is damaged, or holds pickled objects, which are never loaded.") from error


def _channels_last(images: Array, origin: str) -> Array:
    if images.dtype != np.uint8:
        numeric = images.dtype.kind in "iuf" and images.size and 1 < images.max() <= 255 and images.min() >= 0
        if not numeric or (images % 1).any():
            raise UsageError(f"{origin} holds {images.dtype} values; save the images as uint8, from 0 to 255.")
        images = images.astype(np.uint8)
    if images.ndim == 2 and images.shape[1] in (784, 3072):  # flat rows, as MNIST's and CIFAR's are
        images = images.reshape((-1, 28, 28) if images.shape[1] == 784 else (-1, 3, 32, 32))
    if images.ndim == 4 and images.shape[3] not in (1, 3) and images.shape[1] in (1, 3):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)) or not all(images.shape[1:]):
        raise UsageError(f"{origin} has the shape {images.shape}, not N×height×width, with or without ×3.")
    return images[..., 0] if images.shape[3:] == (1,) else images


def _is_one_hot(labels: Array) -> bool:
    return bool(labels.size and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all())


def _class_numbers(labels: Array, count: int, origin: str) -> list[Any]:
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf" and _is_one_hot(labels):
        labels = labels.argmax(1)
    if labels.ndim == 1 and labels.dtype.kind == "U":
        return [normalised(name) or None for name in labels.tolist()]
    if labels.ndim != 1 or labels.dtype.kind not in "iuf" or (labels % 1 != 0).any():
        raise UsageError(
            f"The labels of {origin} are {labels.dtype} of the shape {labels.shape}, not one whole number or name for "
            f"each of its {count:,} images."
        )
    return [None if label == -1 else label for label in labels.astype(np.int64).tolist()]

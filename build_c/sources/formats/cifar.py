"""CIFAR's official batches, in their binary and Python versions."""

import io
import pickle
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from build_c.errors import BuildCError, UsageError
from build_c.sources.containers.locations import Found, Spool, Stored
from build_c.sources.containers.tree import Tree, base_name
from build_c.sources.formats.arrays import Array, spooled
from build_c.sources.listing import SourceRequest

_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class Batches:
    """Each split's file names, as a pattern; the pickles' field of labels; the binary records' bytes of labels."""

    names: dict[str, str]
    label_field: str
    label_bytes: int


def cifar_images(layout: Batches, tree: Tree, request: SourceRequest, spool: Spool) -> list[Found]:
    """Empty if the tree holds no batches."""
    for version in ("", r"\.bin"):
        names = sorted(
            name for name in tree if re.fullmatch(layout.names[request.split or "test"] + version, base_name(name))
        )
        found: list[Found] = []
        for name in names:
            images, labels = (_binary if version else _pickled)(tree[name], layout, request.title)
            found += spooled(images, labels, tree[name].describe(), spool, first=len(found))
        if found:
            return found
    return []


def _binary(batch: Stored, layout: Batches, title: str) -> tuple[Array, Array]:
    record = _PIXELS + layout.label_bytes  # CIFAR-100 has a coarse label before the fine one
    content = batch.read()
    if len(content) % record:
        raise BuildCError(f"{batch.describe()} is cut, or is not a batch of {title}.")
    records = np.frombuffer(content, np.uint8).reshape(-1, record)
    return records[:, -_PIXELS:], records[:, -_PIXELS - 1]


class _Inert:
    """Stands in for NumPy's constructors, and only remembers what they were given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _BatchUnpickler(pickle.Unpickler):
    """Builds lists, dictionaries and bytes. No function that a file names is imported or called."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 spells bytes in the old protocols
            return lambda text, _encoding: str.encode(text, "latin-1")
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        raise UsageError(f"A CIFAR batch holds only arrays, but this one asks to run {module}.{name}; refused.")


def _pickled(batch: Stored, layout: Batches, title: str) -> tuple[Array, Array]:
    content = batch.read()
    try:
        loaded = _BatchUnpickler(io.BytesIO(content), encoding="bytes").load()
        fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in loaded.items()}
        data, labels = fields["data"], fields[layout.label_field]
        fortran, values = data.state[-2:] if data.state else (data.arguments[3] == "F", data.arguments[0])
        images = np.frombuffer(values, np.uint8).reshape(len(labels), _PIXELS, order="F" if fortran else "C")
        return images, np.fromiter(labels, np.int64)
    except UsageError:
        raise
    except Exception as error:  # a damaged pickle raises many kinds
        raise BuildCError(f"{batch.describe()} is damaged, or is not a batch of {title}.") from error

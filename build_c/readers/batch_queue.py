"""The queue that carries batches from the workers to the main process.

It is a few files in a task group's folder, so it works in a local pool and on a cluster alike:

- `NAME.slot` holds a batch's pixels. The main process maps it into memory, so they are not copied again.
- `TASK-POSITION.header` holds the rest of the batch, and names its slot. It appears when the batch is whole.
- `NAME.free` says that nothing uses that slot any more. The worker that deletes this file may fill it again.
"""

# Paths are text here, because pathlib takes longer than the system calls do.
# ruff: noqa: PTH105, PTH108, PTH110, PTH123, PTH208

import math
import mmap
import os
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from build_c.files import errors_naming
from build_c.manifests.layouts import StoredSample
from build_c.readers.reader import Frames, SampleBatch
from build_c.variants import Variant

_MAX_MAPPED_SLOTS = 128  # each takes a file descriptor, and a model may keep its batches
_POLL_SECONDS = 0.005


class _Header(msgspec.Struct):
    """A batch without its pixels."""

    block: int | None
    slot: str = ""
    variants: list[Variant] = []
    samples: list[StoredSample] = []
    hashes: list[int] = []
    shapes: list[tuple[int, ...]] = []  # one for each sample, or one for all


_HEADERS = msgspec.msgpack.Decoder(_Header)


class BatchSender:
    """One task's end of the queue. Use it in a `with` statement."""

    def __init__(self, folder: Path, task: int, block: int | None = None) -> None:
        self._folder, self._task = folder, task
        self._header = _Header(block)
        self._slot: BinaryIO | None = None
        self._sent = 0

    def __enter__(self) -> "BatchSender":
        return self

    def __exit__(self, *_: object) -> None:
        if self._slot:
            with suppress(OSError):  # a write has failed, and its error names the folder
                self._slot.close()

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each sample that was added but not yet sent."""
        return self._header.shapes

    def add(self, variant: Variant, sample: StoredSample, members_hash: int, frames: Frames) -> None:
        header = self._header
        with errors_naming(self._folder):
            self._slot = self._slot or self._open_slot()
            self._slot.write(frames.data)
        header.variants.append(variant)
        header.samples.append(sample)
        header.hashes.append(members_hash)
        header.shapes.append(frames.shape)

    def send(self) -> None:
        """Send the samples that were added, if there are any."""
        if not self._slot:
            return
        header, temporary = self._header, f"{self._folder}/{self._header.slot}.part"
        if len(set(header.shapes)) == 1:
            del header.shapes[1:]
        with errors_naming(self._folder):
            self._slot.close()
            with open(temporary, "wb") as file:
                file.write(msgspec.msgpack.encode(header))
        os.replace(temporary, _header_path(self._folder, self._task, self._sent))
        self._header, self._slot = _Header(header.block), None
        self._sent += 1

    def wait(self, most_waiting: int) -> None:
        """Wait until the main process has taken all but this many batches."""
        while os.path.exists(_header_path(self._folder, self._task, self._sent - 1 - most_waiting)):
            time.sleep(_POLL_SECONDS)

    def _open_slot(self) -> BinaryIO:
        for name in os.listdir(self._folder):
            if name.endswith(".free"):
                with suppress(FileNotFoundError):  # another worker was faster
                    os.unlink(f"{self._folder}/{name}")
                    self._header.slot = name.removesuffix(".free")
                    return open(f"{self._folder}/{self._header.slot}.slot", "r+b")
        self._header.slot = uuid.uuid4().hex
        return open(f"{self._folder}/{self._header.slot}.slot", "wb")


class BatchReceiver:
    """The main process's end of the queue. Memory is `shared` only with workers on this machine."""

    def __init__(self, folder: Path, *, shared: bool) -> None:
        self._folder, self._shared = folder, shared
        self._taken = Counter[int]()  # how many batches, by task
        self._mapped: dict[str, mmap.mmap] = {}  # by slot; mapping one anew costs more than reading it

    def ready(self) -> Iterator[SampleBatch]:
        """Yield the next batch of each task that has one waiting."""
        names = [name.removesuffix(".header") for name in os.listdir(self._folder) if name.endswith(".header")]
        waiting = [tuple(map(int, name.split("-"))) for name in names]
        for task, position in sorted(waiting, reverse=True):
            if position == self._taken[task]:
                yield self.take(task)
            elif position < self._taken[task]:  # Dask runs a task again if its worker dies
                _set_free(self._folder, self._take_header(task, position).slot)

    def take(self, task: int) -> SampleBatch:
        """Take a task's next batch, which must be waiting."""
        header = self._take_header(task, self._taken[task])
        self._taken[task] += 1
        frames: list[Frames] | NDArray[np.uint8]
        if len(header.shapes) == 1:
            shape = len(header.samples), *header.shapes[0]
            frames = self._pixels(header.slot, math.prod(shape)).reshape(shape)
        else:
            ends = np.cumsum([math.prod(shape) for shape in header.shapes])
            parts = np.split(self._pixels(header.slot, int(ends[-1])), ends[:-1])
            frames = [part.reshape(shape) for part, shape in zip(parts, header.shapes, strict=True)]
        return SampleBatch(header.variants, header.samples, header.hashes, frames, header.block)

    def _take_header(self, task: int, position: int) -> _Header:
        path = _header_path(self._folder, task, position)
        with open(path, "rb", buffering=0) as file:
            header = _HEADERS.decode(file.read())
        os.unlink(path)
        return header

    def _pixels(self, slot: str, size: int) -> NDArray[np.uint8]:
        path = f"{self._folder}/{slot}.slot"
        if not self._shared or (slot not in self._mapped and len(self._mapped) >= _MAX_MAPPED_SLOTS):
            pixels = np.fromfile(path, np.uint8, size)
            _set_free(self._folder, slot)
            return pixels
        if slot not in self._mapped or len(self._mapped[slot]) < size:
            with open(path, "r+b") as file:
                self._mapped[slot] = mmap.mmap(file.fileno(), 0)
        pixels = np.ndarray((size,), np.uint8, self._mapped[slot])
        weakref.finalize(pixels, _set_free, self._folder, slot, os.getpid())  # when no view of it is left
        return pixels


def _header_path(folder: Path, task: int, position: int) -> str:
    return f"{folder}/{task}-{position}.header"


def _set_free(folder: Path, slot: str, owner: int | None = None) -> None:
    if owner in (None, os.getpid()):  # not in a fork of the main process
        with suppress(OSError):  # the tasks have ended
            open(f"{folder}/{slot}.free", "wb", buffering=0).close()

"""Passing decoded samples from a worker to the process that runs the model, whole batches at a time.

The queue is a few files in the task's folder, which works alike in a pool and on a cluster. A parcel's pixels lie in a
slot: a file that the reader maps, so that both share its memory, and that the worker fills again once it is free.
"""

# ruff: noqa: PTH104, PTH108, PTH116, PTH123, PTH208

import math
import mmap
import os
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from build_c.builders.execution.maker import Made
from build_c.builders.storage.sinks import Members, Sink
from build_c.files import naming
from build_c.manifests.manifest import Settings, Shard
from build_c.manifests.shards import StoredSample
from build_c.readers.decoding import frames_of, members_hash
from build_c.readers.feed import Parcel, samples_per_batch
from build_c.variants import Variant

_PARCEL_BYTES = 2_000_000  # small images go several batches at a time
_MOST_PARCELS_WAITING = 2
_MOST_MAPPED = 128  # each takes a file descriptor, and a model may keep its batches


class _Note(msgspec.Struct):
    """What a slot holds."""

    block: int
    shape: tuple[int, ...]
    variants: list[Variant] = []
    samples: list[StoredSample] = []
    hashes: list[int] = []


_NOTES = msgspec.msgpack.Decoder(_Note)


class Handover(Sink):
    """The worker's end. It waits while the reader is behind."""

    wants_decoded = True

    def __init__(
        self, settings: Settings, block: int, batch_size: int, keys: Collection[str] | None, folder: Path
    ) -> None:
        super().__init__(folder)
        self._settings, self._block, self._batch_size, self._keys = settings, block, batch_size, keys
        self._filling: tuple[_Note, BinaryIO] | None = None
        self._sent = 0

    def take_sample(self, variant: Variant, key: str, made: Made, carried: Members) -> None:
        if self._keys is not None and key not in self._keys:
            return
        whole = StoredSample(key, made.images | carried)
        frames = frames_of(self._settings, variant, whole, made.decoded)
        if self._filling and self._filling[0].shape != frames.shape:
            self._send()
        note, slot = self._filling = self._filling or (_Note(self._block, frames.shape), self._free_slot())
        with naming(self.folder):
            slot.write(frames.data)
        note.variants.append(variant)
        note.samples.append(StoredSample(key, carried))
        note.hashes.append(members_hash(whole))
        count = len(note.samples)
        if count % samples_per_batch(self._batch_size, frames) == 0 and count * frames.nbytes >= _PARCEL_BYTES:
            self._send()

    def finish(self, shards: Sequence[Shard]) -> None:
        self._send()
        self._wait_for_reader(0)

    def _path(self, number: int, ending: str) -> Path:
        return self.folder / f"{number:09}.{ending}"

    def _free_slot(self) -> BinaryIO:
        slot = self._path(self._sent, "slot")
        if free := next(self.folder.glob("*.free"), None):
            return free.rename(slot).open("r+b")
        return slot.open("wb")

    def _send(self) -> None:
        if not self._filling:
            return
        (note, slot), self._filling = self._filling, None
        with naming(self.folder):
            slot.close()
            self._path(self._sent, "part").write_bytes(msgspec.msgpack.encode(note))
        self._path(self._sent, "part").rename(self._path(self._sent, "note"))
        self._sent += 1
        self._wait_for_reader(_MOST_PARCELS_WAITING)

    def _wait_for_reader(self, most_waiting: int) -> None:
        while self._path(self._sent - 1 - most_waiting, "note").exists():
            time.sleep(0.005)


class Inbox:
    """The reader's end. Memory is only `shared` with workers on this machine; other workers' pixels are copied."""

    def __init__(self, scratch: Path, *, shared: bool) -> None:
        self._scratch, self._shared = str(scratch), shared  # as text, since pathlib takes longer than the calls do
        self._slots: dict[str, dict[int, mmap.mmap]] = {}  # by task and inode; mapping one anew costs more than its use
        self._mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def parcels(self) -> Iterator[Parcel]:
        """Each running task's oldest."""
        self._slots = {folder: self._slots.get(folder, {}) for folder in os.listdir(self._scratch)}
        for folder, slots in self._slots.items():
            with suppress(FileNotFoundError):  # its task has just ended
                if notes := [name for name in os.listdir(f"{self._scratch}/{folder}") if name.endswith(".note")]:
                    yield self._take(f"{self._scratch}/{folder}/{min(notes).removesuffix('.note')}", slots)

    def _take(self, stem: str, slots: dict[int, mmap.mmap]) -> Parcel:
        with open(f"{stem}.note", "rb", buffering=0) as file:
            note = _NOTES.decode(file.read())
        shape = len(note.samples), *note.shape
        if memory := self._memory(f"{stem}.slot", slots):
            images = np.ndarray(shape, np.uint8, memory)
            weakref.finalize(images, _set_free, stem)  # once no array looks at it
        else:
            images = np.fromfile(f"{stem}.slot", np.uint8, math.prod(shape)).reshape(shape)
            _set_free(stem)
        os.unlink(f"{stem}.note")
        return Parcel(note.block, note.variants, note.samples, note.hashes, images)

    def _memory(self, slot: str, slots: dict[int, mmap.mmap]) -> mmap.mmap | None:
        status = os.stat(slot)
        if len(slots.get(status.st_ino, b"")) != status.st_size:
            if not self._shared or len(self._mapped) >= _MOST_MAPPED:
                return None
            with open(slot, "r+b") as file:
                slots[status.st_ino] = mmap.mmap(file.fileno(), 0)
            self._mapped.add(slots[status.st_ino])
        return slots[status.st_ino]


def _set_free(stem: str) -> None:
    with suppress(OSError):  # its task has ended
        os.rename(f"{stem}.slot", f"{stem}.free")

"""The files that a task of a copy writes for one variant."""

import hashlib
import math
import os
import shutil
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import xxhash
from PIL import Image

from build_c.builders.copies.pictures import Picture
from build_c.builders.destinations import Receiver
from build_c.builders.encoding import encode_jpeg
from build_c.corruptions.buffers import padded_copy
from build_c.files import errors_naming
from build_c.manifests.layouts import Index, StoredFile, files_digest
from build_c.manifests.manifest import Shard
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.recipe import KernelError, Pixels
from build_c.variants import Variant

_PREVIEW_SIDE = 224


class Output:
    """One block in one variant. Its files wait in `folder` until the task ends; without a destination, none is kept."""

    def __init__(
        self, variant: Variant, corruptor: Corruptor, folder: Path, destination: Receiver | None, *, previews: bool
    ) -> None:
        self.variant, self.pixels = variant, xxhash.xxh3_128()
        self._corruptor, self._folder, self._destination = corruptor, folder, destination
        self._files: list[StoredFile] = []
        self.needs_preview, self._preview, self._index = previews, b"", b""
        folder.mkdir()

    @property
    def next_file(self) -> Path:
        """Where to write the file that is added next."""
        return self._folder / str(len(self._files))

    def path_of(self, name: str) -> str:
        return f"data/{self.variant}/{name}"

    def prepare(self, picture: Picture) -> Picture:
        """Do the work on a picture that is the same in every variant."""
        return replace(picture, pixels=padded_copy(picture.pixels), key=self._corruptor.pixel_key(picture.pixels))

    def corrupt(self, picture: Picture) -> Pixels:
        try:
            return np.ascontiguousarray(self._corruptor.apply_first(picture.pixels, picture.key))
        except KernelError as error:
            raise KernelError(f"{error.message} The image was {picture.name}.") from error.__cause__

    def render(self, picture: Picture) -> bytes:
        """Corrupt and encode the block's next image."""
        pixels = self.corrupt(picture)
        self.pixels.update(xxhash.xxh3_128_digest(pixels.data))
        self.show(pixels)
        return picture.encode(pixels)

    def show(self, pixels: Pixels) -> None:
        """Keep the first image for the dataset's preview."""
        if self.needs_preview:
            image = Image.fromarray(pixels)
            image = image.reduce(math.ceil(max(image.size) / _PREVIEW_SIDE))
            self.needs_preview, self._preview = False, encode_jpeg(np.asarray(image), quality=95)

    def add_bytes(self, name: str, content: bytes, digest: str | None = None) -> None:
        if self._destination:
            with errors_naming(self._destination.root / self.path_of(name)):
                self.next_file.write_bytes(content)
        self._files.append(StoredFile(self.path_of(name), len(content), hashlib.sha256(content).hexdigest(), digest))

    def add_written(self, name: str, digest: str | None) -> None:
        """Add the file that was written to `next_file`."""
        with self.next_file.open("rb") as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        if not self._destination:
            self.next_file.unlink()
        self._files.append(StoredFile(self.path_of(name), size, sha256, digest))

    def add_link(self, stored: StoredFile, name: str, original: Path) -> None:
        """Add a file that has the bytes of `original`. Some file systems have no hard links."""
        if self._destination:
            try:
                os.link(original, self.next_file)
            except OSError:
                shutil.copyfile(original, self.next_file)
        self._files.append(msgspec.structs.replace(stored, path=self.path_of(name)))

    def finish(self, path: str, block: int) -> Shard:
        files = self._files
        self._index = msgspec.json.encode(Index(self._preview, files))
        return Shard(
            path,
            samples=len(files),
            size=len(self._index),
            sha256=hashlib.sha256(self._index).hexdigest(),
            pixels=self.pixels.hexdigest(),
            place=(str(self.variant), block),
            other_files=len(files),
            other_bytes=sum(file.size for file in files),
            content=files_digest(files),
        )

    def deliver(self, path: str) -> None:
        """Give the files to the destination. The index comes last, because it lists the others."""
        if self._destination:
            self.next_file.write_bytes(self._index)
            for number, each in enumerate([*(file.path for file in self._files), path]):
                self._destination.put(self._folder / str(number), each)

"""The task of a copy: some of the source's files, each read once and written in some variants."""

import hashlib
import os
import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import xxhash

from build_c.builders.copies.outputs import Output
from build_c.builders.copies.pictures import Picture, array_picture, read_picture
from build_c.builders.tasks import BlockTask, Progress, SampleListener, TaskResult
from build_c.checks import FULL_RANGE
from build_c.errors import BuildCError
from build_c.manifests.content import content_digest, image_digest
from build_c.manifests.layouts import StoredFile
from build_c.manifests.manifest import Skipped
from build_c.manifests.shards import is_whole
from build_c.recipes.corruptor import Corruptor
from build_c.sources.copies.arrays import ArrayFile, ArrayWriter, read_arrays
from build_c.sources.copies.files import CopiedFile, ImageFile, file_size, open_file
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Location
from build_c.variants import CLEAN

_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class CopyTask(BlockTask):
    files: list[CopiedFile]

    @property
    def steps(self) -> int:
        return sum(max(1, file.images) for file in self.files) * max(1, len(self.variants))

    def run_in(self, folder: Path, listener: SampleListener | None) -> TaskResult:
        return CopyRun(self, folder).finish()


class CopyRun:
    """One run of a task."""

    def __init__(self, task: CopyTask, folder: Path) -> None:
        self.task, self.folder, self.progress = task, folder, Progress(folder)
        renderer = task.renderer
        assert renderer.recipe
        self.outputs = [
            Output(
                variant,
                Corruptor(renderer.recipe, [variant], renderer.settings.seed, renderer.assets, keep_grey=True),
                folder / str(number),
                task.destination,
                previews=task.block == 0,
            )
            for number, variant in enumerate(task.variants)
        ]
        self.clean = [output for output in self.outputs if output.variant == CLEAN]  # one or none
        self.corrupted = [output for output in self.outputs if output.variant != CLEAN]
        self._range = renderer.settings.reading.get("range", FULL_RANGE)
        self._skipped: list[Skipped] = []

    def finish(self) -> TaskResult:
        task, source = self.task, xxhash.xxh3_128()
        for file in task.files:
            try:
                source.update(self._add(file).encode())
            except MemoryError:
                raise BuildCError(
                    f"There is not enough memory for {file.name}. Run the same command again with fewer --workers."
                ) from None
        paths = [task.layout.shard_path(variant, task.block) for variant in task.variants]
        shards = tuple(output.finish(path, task.block) for output, path in zip(self.outputs, paths, strict=True))
        task.check(shards)
        for output, path in zip(self.outputs, paths, strict=True):
            output.deliver(path)
        return TaskResult(task.block, len(task.files), source.hexdigest(), tuple(self._skipped), shards)

    def picture(self, location: Location, key: str | None = None) -> Picture | None:
        """Decode an image. With --skip-bad, one that cannot be used is noted under `key`, and stays as it is."""
        assert self.task.renderer.settings.quality
        try:
            return self.outputs[0].prepare(read_picture(location, self._range, self.task.renderer.settings.quality))
        except UnreadableImage as error:
            if not self.task.skip_bad:
                raise BuildCError(
                    f"Cannot use {error.name}: {error.reason}. Replace it, or add --skip-bad to copy it unchanged; "
                    "finished files are kept either way."
                ) from None
            self._skipped.append(Skipped(key or error.name, error.reason))
            return None

    def _add(self, file: CopiedFile) -> str:
        """Write a file in each variant, and return a hash of the source's own."""
        if not self.outputs or not file.images:
            self.progress.add(file.images or max(1, len(self.outputs)))
            return self._add_unchanged(file, self.outputs)
        if isinstance(file, ImageFile):
            return self._add_image(file)
        if isinstance(file, ArrayFile):
            self._write_arrays(file)
        else:
            from build_c.builders.copies.tables import write_tables  # pyarrow is slow to load

            write_tables(self, file)
        for output in self.corrupted:
            output.add_written(file.name, content_digest(output.next_file, file.name) if file.digest else None)
        return self._add_unchanged(file, self.clean)

    def _add_unchanged(self, file: CopiedFile, outputs: list[Output]) -> str:
        """Store a file once, and link it into each variant. An earlier run's clean copy will do, but not the source."""
        if file.digest and not outputs:
            return file.digest
        with open_file(file.location) as source:
            sha256 = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
            stored = StoredFile(f"data/{CLEAN}/{file.name}", file_size(file.location), sha256, file.digest or None)
            own = self.folder / "original"
            if outputs and (destination := self.task.destination):
                with suppress(OSError):
                    os.link(destination.root / stored.path, own)
                if not is_whole(own, stored, set()):
                    own.unlink(missing_ok=True)
                    source.seek(0)
                    with own.open("wb") as copy:
                        shutil.copyfileobj(source, copy, _CHUNK_BYTES)
        for output in outputs:
            output.add_link(stored, file.name, own)
        own.unlink(missing_ok=True)
        return file.digest or sha256

    def _add_image(self, file: ImageFile) -> str:
        if picture := self.picture(file.location, file.name):
            for output in self.corrupted:
                content = output.render(picture)
                output.add_bytes(file.name, content, None if picture.is_portable else image_digest(content))
                self.progress.add(1)
            for output in self.clean:
                output.show(picture.pixels)
        self.progress.add(len(self.clean if picture else self.outputs))
        return self._add_unchanged(file, self.clean if picture else self.outputs)

    def _write_arrays(self, file: ArrayFile) -> None:
        with ExitStack() as files:
            opened = (files.enter_context(output.next_file.open("wb")) for output in self.corrupted)
            writers = [ArrayWriter(file.name, each, files) for each in opened]
            for array in read_arrays(file.name, file.location):
                with ExitStack() as stack:
                    members = [stack.enter_context(writer.member(array)) for writer in writers]
                    for member in members:
                        member.write(array.header)
                    for values in array.images() if array.member in file.members else ():
                        picture = self.outputs[0].prepare(array_picture(values, self._range, array.where))
                        for output, member in zip(self.corrupted, members, strict=True):
                            member.write(output.render(picture))
                        for output in self.clean:
                            output.show(picture.pixels)
                        self.progress.add(len(self.outputs))
                    for chunk in iter(partial(array.values.read, _CHUNK_BYTES), b""):
                        for member in members:
                            member.write(chunk)

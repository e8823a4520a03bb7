"""Samples computed one by one in this process, with exactly the members that their shards would hold."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import getpid
from pathlib import Path

from build_c.builders.execution.maker import Maker, MakeVariants
from build_c.builders.planning.changes import readable
from build_c.builders.planning.draft import EarlierWork, ManifestDraft
from build_c.builders.planning.spec import BuildSpec
from build_c.console import log
from build_c.errors import some_of
from build_c.manifests.shards import StoredSample
from build_c.sources.listing import Sample
from build_c.variants import Variant


class Scratch:
    """A folder for what a source offers only as a stream. It goes with its last user in the process that made it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="build-c-"))
        weakref.finalize(self, _remove, self.path, getpid())


def _remove(folder: Path, owner: int) -> None:
    if getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass
class ComputedRun:
    """Makes a sample when it is asked for, in the process that asks."""

    variant: Variant
    maker: Maker
    samples: Sequence[Sample]
    scratch: Scratch

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def keys(self) -> list[str]:
        return [sample.key for sample in self.samples]

    def read(self, position: int) -> StoredSample:
        sample = self.samples[position]
        return StoredSample(sample.key, next(self._make(sample, self.maker.read(sample))).images | sample.carried())

    @cached_property
    def _make(self) -> MakeVariants:
        return self.maker.for_variants([self.variant])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_make"}


def listed(spec: BuildSpec, scratch: Scratch) -> tuple[ManifestDraft, list[Sample]]:
    """The build that `spec` describes, and the samples that it would keep."""
    draft = ManifestDraft(spec, EarlierWork(scratch.path), scratch.path)
    if not spec.skip_bad:
        return draft, draft.samples
    kept = readable(draft.samples, draft.maker)
    if skipped := sorted({sample.key for sample in draft.samples} - {sample.key for sample in kept}):
        log.info(f"Leaving out {len(skipped):,} unreadable image(s): {some_of(skipped)}.")
    return draft, kept

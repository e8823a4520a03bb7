"""What an evaluation reads: a dataset's decoded samples, whether or not any shard exists."""

from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from build_c.manifests.manifest import Manifest, Settings
from build_c.manifests.shards import StoredSample
from build_c.variants import Variant

Wanted = Mapping[Variant, Collection[int]]  # blocks, by variant
Pick = tuple[Variant, str]  # a variant and a key
Frames = NDArray[np.uint8]  # frames × height × width × channels; a still image has one frame
Result = TypeVar("Result")

_MOST_BATCH_BYTES = 128_000_000  # keeps a batch of full-size photographs in memory


class Picked(NamedTuple):
    sample: StoredSample
    frames: Frames


class Parcel(NamedTuple):
    """Samples of one block and one size. They may lack their image members, but `hashes` are of all members."""

    block: int
    variants: list[Variant]
    samples: list[StoredSample]
    hashes: list[int]
    images: NDArray[np.uint8]  # each sample's frames


class ShardsEnd(NamedTuple):
    """This block has been given whole in these variants, and their hashes are as expected."""

    block: int
    variants: tuple[Variant, ...]


@dataclass(frozen=True)
class DatasetFacts:
    """What is known before any sample is read.

    A build that was never run has no `digest` yet, and its `blocks` (index → samples) count images that
    `--skip-bad` may still leave out. `identity` names the settings and the source's listing, whatever the variants.
    """

    name: str
    settings: Settings
    data_version: int
    variants: tuple[Variant, ...]
    blocks: dict[int, int]
    classes: tuple[str, ...]
    class_subset: tuple[int, ...] | None
    annotation_header: dict[str, Any] | None
    extras: tuple[str, ...]
    identity: str
    digest: str | None
    doubts: tuple[str, ...] = ()  # about the labels, from reading the source

    @classmethod
    def of(cls, name: str, manifest: Manifest, variants: tuple[Variant, ...]) -> "DatasetFacts":
        return cls(
            name,
            manifest.settings,
            manifest.data_version,
            variants,
            {block.index: block.samples for block in manifest.source.blocks},
            manifest.classes,
            manifest.class_subset,
            manifest.annotation_header,
            manifest.source.extras,
            manifest.digest,
            manifest.digest,
        )


class Reader(Protocol):
    """A feed that is open for some wanted shards."""

    def labelled(self) -> list[StoredSample]:
        """Every sample in the dataset's order, with only the members that hold its labels."""

    def parcels(self, batch_size: int, keys: Collection[str] | None) -> Generator[Parcel | ShardsEnd, None, None]:
        """The wanted shards, or their samples with these `keys`, as they come soonest. Close it when done.

        Each shard's samples are in order, but several shards may be under way at once.
        """

    def check(self) -> None:
        """Hash the wanted shards, and compare them with the manifest if there is one. `parcels` does so as it goes."""

    def picked(self, batches: Iterable[Sequence[Pick]]) -> Generator[list[Picked], None, None]:
        """Any samples, in the order asked for. Close it when done."""


class Feed(Protocol):
    @property
    def facts(self) -> DatasetFacts: ...

    def check_archives(self) -> None:
        """Say whether a release's archives have their published hashes, and keep that for the manifest."""

    def carried(self) -> Iterator[StoredSample]:
        """The samples in order, with at least the members that are the same in every variant."""

    def opened(self, wanted: Wanted) -> AbstractContextManager[Reader]: ...

    def manifest(self) -> Manifest:
        """The dataset's manifest; of a computed one, only after `parcels` or `check` has run to its end."""


def samples_per_batch(batch_size: int, frames: Frames) -> int:
    """Of samples like this one."""
    return max(1, min(batch_size // len(frames), _MOST_BATCH_BYTES // frames.nbytes))


def in_turn(futures: Iterable[Future[Result]], ahead: int) -> Iterator[Result]:
    """The results in order. Only `ahead` futures are drawn before their turn, so lazy ones take bounded memory."""
    waiting: deque[Future[Result]] = deque()
    try:
        for future in futures:
            waiting.append(future)
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()

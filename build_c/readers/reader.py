"""What an evaluation reads: batches of decoded samples, whether or not any shard exists."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from build_c.errors import BuildCError
from build_c.manifests.images import decode_sample
from build_c.manifests.layouts import Members, StoredSample
from build_c.manifests.manifest import Manifest, Settings
from build_c.recipes.preprocessing import ImageSizeError, resize_256_and_crop
from build_c.suites import SUITES
from build_c.variants import Variant

BlocksByVariant = Mapping[Variant, Collection[int]]
SampleName = tuple[Variant, str]  # a variant and a key
Frames = NDArray[np.uint8]  # frames × height × width × channels; a still image has one frame

_MAX_BATCH_BYTES = 128_000_000  # so that a batch of full-size photographs fits in memory


@dataclass(frozen=True)
class DatasetInfo:
    """What is known about a dataset before any sample is read."""

    name: str
    settings: Settings
    data_version: int
    variants: tuple[Variant, ...]
    blocks: dict[int, int]  # the samples in each; without a digest, --skip-bad may still leave some out
    classes: tuple[str, ...]
    class_subset: tuple[int, ...] | None
    annotation_header: dict[str, Any] | None
    extras: tuple[str, ...]
    fingerprint: str  # the digest, or else a hash of the settings and the source's listing, whatever the variants
    digest: str | None  # None if the dataset was never built
    warnings: tuple[str, ...] = ()  # about the labels, from reading the source
    originals: int = 0  # in a stream: the number of source images

    @classmethod
    def of(cls, name: str, manifest: Manifest, variants: tuple[Variant, ...]) -> Self:
        return cls(
            name=name,
            settings=manifest.settings,
            data_version=manifest.data_version,
            variants=variants,
            blocks={block.index: block.samples for block in manifest.source.blocks},
            classes=manifest.classes,
            class_subset=manifest.class_subset,
            annotation_header=manifest.annotation_header,
            extras=manifest.source.extras,
            fingerprint=manifest.digest,
            digest=manifest.digest,
            originals=manifest.source.originals,
        )


@dataclass(frozen=True)
class SampleBatch:
    """Some samples with their pixels. Each list has an entry for every sample."""

    variants: list[Variant]
    samples: list[StoredSample]
    hashes: list[int]  # of all a sample's members, to tell whether a prediction was made from these bytes
    frames: list[Frames] | NDArray[np.uint8]  # one array, if they were stacked already
    block: int | None = None

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def keys(self) -> list[str]:
        return [sample.key for sample in self.samples]

    @property
    def is_uniform(self) -> bool:
        """Whether all the samples have one size."""
        return isinstance(self.frames, np.ndarray) or len({frames.shape for frames in self.frames}) <= 1

    @cached_property
    def images(self) -> NDArray[np.uint8]:
        """The pixels of a uniform batch as one array: samples × frames × height × width × channels."""
        return self.frames if isinstance(self.frames, np.ndarray) else np.array(self.frames)

    def select(self, positions: Sequence[int]) -> "SampleBatch":
        """Return the samples at these ascending positions. Consecutive ones are not copied."""
        if len(positions) == len(self):
            return self
        if len(positions) and positions[-1] - positions[0] == len(positions) - 1:
            part = slice(positions[0], positions[-1] + 1)
            return SampleBatch(
                self.variants[part], self.samples[part], self.hashes[part], self.frames[part], self.block
            )
        return SampleBatch(
            [self.variants[at] for at in positions],
            [self.samples[at] for at in positions],
            [self.hashes[at] for at in positions],
            [self.frames[at] for at in positions],
            self.block,
        )


class BlockEnd(NamedTuple):
    """All samples of this block have come in these variants, and their shards have the expected hashes."""

    block: int
    variants: tuple[Variant, ...]


class DatasetReader(ABC):
    """Reads a stored or a computed dataset. Close the generators of `scan` and `fetch` if you stop early."""

    info: DatasetInfo
    remembers_source = True  # False if nothing shows that an earlier run saw the same source pixels

    @abstractmethod
    def labels(self) -> list[StoredSample]:
        """Return every sample in order, with only its `cls` and `json` members."""

    @abstractmethod
    def annotations(self) -> Iterator[StoredSample]:
        """Yield the samples in order, with at least the members that are the same in every variant."""

    @abstractmethod
    def scan(
        self, blocks: BlocksByVariant, batch_size: int, keys: Collection[str] | None = None
    ) -> Generator[SampleBatch | BlockEnd, None, None]:
        """Yield the samples of these shards, or only those with these `keys`, in the order that is fastest.

        A batch is uniform, belongs to one block, and has at most `samples_per_batch` samples, which may lack their
        image members. Each shard's samples come in order, but several shards may be under way at once.
        """

    @abstractmethod
    def fetch(self, batches: Iterable[Sequence[SampleName]]) -> Generator[SampleBatch, None, None]:
        """Yield exactly these batches, in order. Only a few are read ahead, so `batches` may be endless."""

    @abstractmethod
    def in_order(self, batch_size: int, start: int = 0, stop: int | None = None) -> Generator[SampleBatch, None, None]:
        """Yield a stream's images from position `start` to `stop`, in batches that cross its steps and shards.

        This is the only way to read a stream. A sample has the key of its source image. Each shard is checked.
        """

    @abstractmethod
    def check(self, variants: Iterable[Variant]) -> None:
        """Hash these variants, and compare them with the manifest if there is one. `scan` does so as it goes."""

    @abstractmethod
    def manifest(self) -> Manifest:
        """Return the manifest. A computed dataset first hashes the shards that have no hash yet."""


def samples_per_batch(batch_size: int, frames: Frames) -> int:
    """Return how many samples like this one go into a batch. Each frame of a sequence counts."""
    return max(1, min(batch_size // len(frames), _MAX_BATCH_BYTES // frames.nbytes))


def members_hash(members: Members) -> int:
    return xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(members, order="sorted"))


def model_input(
    settings: Settings, variant: Variant, sample: StoredSample, decoded: NDArray[np.uint8] | None = None
) -> Frames:
    """Return the pixels that a model sees. `decoded` saves decoding the members. Only a packed set is cropped."""
    pixels = decode_sample(settings, variant, sample) if decoded is None else decoded
    if not settings.kind.has_corruptions:
        pixels = _standard_crop(settings, sample.key, pixels)
    frames = pixels if len(settings.image_members(variant)) > 1 else pixels[None]
    return frames if frames.ndim == 4 else frames[..., None]


def _standard_crop(settings: Settings, key: str, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    suite = SUITES.get(settings.suite)
    if suite and suite.border:
        pixels = pixels[suite.border : -suite.border, suite.border : -suite.border]
    if not pixels.size:
        raise BuildCError(f"{key!r} is too thin: nothing is left without its border.")
    try:
        return np.array(resize_256_and_crop(Image.fromarray(pixels), 224))
    except ImageSizeError as error:
        raise BuildCError(f"Cannot use {key!r}: {error}.") from None

"""What an evaluation reads: a dataset's samples with their stored members, whether or not any shard exists."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from build_c.manifests.manifest import Manifest, Settings
from build_c.manifests.shards import StoredSample
from build_c.variants import Variant

Wanted = Mapping[Variant, Collection[int]]  # blocks, by variant


class Fed(NamedTuple):
    variant: Variant
    block: int
    sample: StoredSample


class ShardEnd(NamedTuple):
    """This variant's block has been given whole, and its hash is as expected."""

    variant: Variant
    block: int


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


class Feed(Protocol):
    @property
    def facts(self) -> DatasetFacts: ...

    def samples(self, wanted: Wanted) -> Iterator[Fed | ShardEnd]:
        """Each shard's samples are in order, but several shards may be under way at once. Close it when done."""

    def manifest(self) -> Manifest:
        """The dataset's manifest; of a computed one, only after `samples` has run to its end."""

"""`load`, and the map-style dataset that it and `generate` return."""

import json
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np

from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset, find_variant
from build_c.manifests.images import decode_member, decode_sample, is_image_member
from build_c.manifests.layouts import StoredSample
from build_c.manifests.manifest import Settings
from build_c.manifests.shards import ShardReader, verify_shards
from build_c.options import Options
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import known_recipe
from build_c.recipes.selection import filter_variants
from build_c.remote.lookup import open_stored
from build_c.variants import CLEAN, Variant, parse_names

UNLABELLED = -1  # not None, which torch's default collate refuses
Transform = Callable[[Any], Any]


class SampleStore(Protocol):
    """Samples of one variant, by position. It keeps no file open, so it survives fork and pickle."""

    @property
    def keys(self) -> Sequence[str]: ...

    def read(self, position: int) -> StoredSample: ...


class Segment(NamedTuple):
    """Consecutive samples of a store."""

    variant: Variant
    store: SampleStore
    positions: range


class Samples:
    """The samples of some variants, one variant after another, as `(key, image, label)`.

    You can index it, iterate over it, or give it to a PyTorch `DataLoader`.

    Attributes:
        classes: The class names, by label.

    Example:
        >>> samples = build_c.load("imagenet-c", "fog", 3)
        >>> key, image, label = samples[0]
    """

    def __init__(
        self, settings: Settings, classes: Sequence[str], segments: Sequence[Segment], options: Options
    ) -> None:
        self.classes = list(classes)
        self._settings, self._segments = settings, segments
        self._transform, self._extras = checked_transform(options.get("transform")), options.get("extras", False)
        self._starts = [0, *accumulate(len(segment.positions) for segment in segments)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        position = range(len(self))[operator.index(index)]
        number = bisect_right(self._starts, position) - 1
        variant, store, positions = self._segments[number]
        sample = store.read(positions[position - self._starts[number]])
        try:
            label = UNLABELLED if sample.label is None else sample.label
        except ValueError:
            raise BuildCError(f"The label of {sample.key!r} in {variant} is not a number.") from None
        image = decode_sample(self._settings, variant, sample)
        item = sample.key, self._transform(image) if self._transform else image, label
        if not self._extras:
            return item
        others = sample.members.keys() - {"cls", *self._settings.image_members(variant)}
        return *item, {name: _decode_extra(sample, name) for name in sorted(others)}

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(self.__getitem__, range(len(self)))


def load(options: Options) -> Samples:
    """Open and verify the samples that the options of `build_c.load` name."""
    own_positions(0, options)  # a wrong call should not wait for the network
    stored = open_stored(options["dir_or_repo"], options.get("revision"))
    dataset = stored.dataset
    dataset.require_shards()
    manifest = dataset.manifest
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    positions = own_positions(manifest.source.samples, options)
    segments, readers = [], []
    for variant in named_variants(recipe, dataset.variants, options):
        for reader, own in _shards_at(dataset, variant, positions):
            segments.append(Segment(variant, reader, own))
            readers.append(reader)
    stored.fetch(list(dict.fromkeys(reader.shard for reader in readers)))
    verify_shards(readers)
    return Samples(manifest.settings, manifest.classes, segments, options)


def positions_by_key(samples: Samples) -> dict[str, int]:
    """Return the position of each key in the samples of one variant, without decoding any."""
    keys = (key for _, store, own in samples._segments for key in store.keys[own.start : own.stop])
    return {key: position for position, key in enumerate(keys)}


def checked_transform(transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        raise UsageError(f"transform must be a function of an image; got {transform!r}.")
    return transform


def named_variants(recipe: Recipe | None, held: Sequence[Variant], options: Options) -> list[Variant]:
    """Return the variant of each named corruption, in the given order. A group stands for all its corruptions."""
    corruptions, variants = {variant.corruption for variant in held}, []
    for word in corruption_names(options):
        names = [word]
        if word not in corruptions and word != CLEAN.corruption:
            names = [each.corruption for each in filter_variants(recipe, held, word, None) if each != CLEAN]
        variants += [find_variant(held, name, options.get("severity")) for name in dict.fromkeys(names)]
    return variants


def corruption_names(options: Options) -> list[str]:
    if "corruption" not in options:
        raise UsageError("Give a corruption, such as 'fog' or 'clean'.")
    return parse_names(options["corruption"])


def own_positions(total: int, options: Options) -> range:
    """Return the positions of one rank. The ranks' numbers of samples differ by one at most."""
    rank, world_size = options.get("rank", 0), options.get("world_size", 1)
    if rank >= world_size:
        raise UsageError(f"rank runs from 0 to world_size - 1; got rank {rank} and world_size {world_size}.")
    return range(total * rank // world_size, total * (rank + 1) // world_size)


def _shards_at(dataset: Dataset, variant: Variant, positions: range) -> Iterator[tuple[ShardReader, range]]:
    """Yield the shards that hold these positions of a variant, each with the positions inside it."""
    start = 0
    for shard in dataset.shards_by_variant[variant]:
        if inside := range(max(positions.start - start, 0), min(positions.stop - start, shard.samples)):
            yield dataset.reader(shard), inside
        start += shard.samples


def _decode_extra(sample: StoredSample, member: str) -> Any:
    """Decode an image to its own values (a palette's indices, all 16 bits), JSON and text. Others stay bytes."""
    name, content = f"{sample.key}.{member}", sample.members[member]
    if is_image_member(member):
        return np.array(decode_member(name, content))
    extension = member.rpartition(".")[2].lower()
    try:
        if extension == "json":
            return json.loads(content)
        return content.decode() if extension == "txt" else content
    except ValueError as error:
        raise BuildCError(f"{name!r} cannot be decoded: {error}") from error

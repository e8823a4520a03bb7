"""What `load` and `generate` return: the samples of some variants, one variant after another."""

import json
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from build_c import checks
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import find_variant
from build_c.manifests.manifest import Settings
from build_c.manifests.pixels import is_picture, member_image, sample_pixels
from build_c.manifests.shards import StoredSample
from build_c.recipes.recipe import Recipe
from build_c.recipes.variant_choice import choose_among
from build_c.variants import CLEAN, Names, Variant, parse_names

UNLABELLED = -1  # not None, which torch's default collate refuses
Transform = Callable[[Any], Any]


class Run(Protocol):
    """Consecutive samples of one variant. It keeps no file open, so it survives fork and pickle."""

    variant: Variant

    @property
    def keys(self) -> Sequence[str]: ...

    def __len__(self) -> int: ...

    def read(self, position: int) -> StoredSample: ...


class Samples:
    """(key, image, label) by position or in order: what a PyTorch DataLoader calls a map-style dataset."""

    def __init__(
        self, settings: Settings, classes: Sequence[str], runs: Sequence[Run], transform: Transform | None, extras: bool
    ) -> None:
        self.classes = list(classes)
        self._settings, self._runs, self._transform, self._extras = settings, runs, checked_transform(transform), extras
        self._starts = [0, *accumulate(map(len, runs))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        position = range(len(self))[operator.index(index)]
        number = bisect_right(self._starts, position) - 1
        variant, sample = self._runs[number].variant, self._runs[number].read(position - self._starts[number])
        try:
            label = sample.label
        except ValueError:
            raise BuildCError(f"The label of {sample.key!r} in {variant} is not a number.") from None
        image = sample_pixels(self._settings, variant, sample)
        found = sample.key, self._transform(image) if self._transform else image, UNLABELLED if label is None else label
        if not self._extras:
            return found
        others = sample.members.keys() - {"cls", *self._settings.image_members(variant)}
        return *found, {kind: decoded_extra(sample, kind) for kind in sorted(others)}

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(self.__getitem__, range(len(self)))


def positions_by_key(samples: Samples) -> dict[str, int]:
    """Of one variant's samples, with none of them decoded."""
    return {key: position for position, key in enumerate(key for run in samples._runs for key in run.keys)}


def checked_transform(transform: Transform | None) -> Transform | None:
    if transform is not None and not callable(transform):
        raise UsageError(f"transform must be a function of an image; got {transform!r}.")
    return transform


def decoded_extra(sample: StoredSample, kind: str) -> Any:
    """A picture as its own values (a palette's indices, all 16 bits), JSON parsed, text as text; else the bytes."""
    name, content, extension = f"{sample.key}.{kind}", sample.members[kind], kind.rpartition(".")[2].lower()
    if is_picture(kind):
        return np.array(member_image(name, content))
    try:
        return json.loads(content) if extension == "json" else content.decode() if extension == "txt" else content
    except ValueError as error:
        raise BuildCError(f"{name!r} cannot be decoded: {error}") from error


def in_given_order(
    recipe: Recipe | None, held: Sequence[Variant], corruptions: Names, severity: int | None
) -> list[Variant]:
    """A variant for each name, and for each member of a named group."""
    names, variants = {variant.corruption for variant in held}, []
    severity = None if severity is None else checks.whole_number("The severity", severity, 0)
    for word in parse_names(corruptions if corruptions is not None else 0):  # type: ignore[arg-type]
        members = [word]
        if word not in names and word != CLEAN.corruption:
            members = [each.corruption for each in choose_among(recipe, held, word, None) if each != CLEAN]
        variants += [find_variant(held, name, severity) for name in dict.fromkeys(members)]
    return variants


def share_of(total: int, rank: object, world_size: object) -> range:
    """One rank's positions. Shares differ in length by one at most."""
    own, ranks = checks.whole_number("rank", rank, 0), checks.whole_number("world_size", world_size)
    if own >= ranks:
        raise UsageError(f"rank runs from 0 to world_size - 1; got rank {rank} and world_size {world_size}.")
    return range(total * own // ranks, total * (own + 1) // ranks)

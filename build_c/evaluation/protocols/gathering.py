"""Cutting and joining samples into batches of one size. A batch that arrives whole is not copied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from build_c.evaluation.job import Batch
from build_c.evaluation.resume.unfinished import Entry
from build_c.readers.feed import samples_per_batch
from build_c.variants import Variant


@dataclass(frozen=True, kw_only=True)
class Portion(Batch):
    """Any number of samples, with where each one's prediction goes."""

    entries: list[Entry]

    def part(self, places: Sequence[int]) -> "Portion":
        """`places` ascend."""
        if len(places) == len(self.keys):
            return self
        is_a_stretch = bool(places) and places[-1] - places[0] == len(places) - 1
        images = self.images[places[0] : places[-1] + 1] if is_a_stretch else self.images[list(places)]
        keys, truths = [self.keys[at] for at in places], [self.truths[at] for at in places]
        return Portion(images, keys, truths, self.attack, entries=[self.entries[at] for at in places])


class Gatherer:
    def __init__(self, batch_size: int) -> None:
        self._batch_size = batch_size
        self._waiting: dict[Variant | None, list[Portion]] = {}  # by attack
        self._counts: dict[Variant | None, int] = {}

    def add(self, portion: Portion) -> Iterator[Portion]:
        """The batches that are full now."""
        count, attack = len(portion.keys), portion.attack
        if not count:
            return
        full = samples_per_batch(self._batch_size, portion.images[0])
        whole = count - count % full
        for start in range(0, whole, full):
            yield portion.part(range(start, start + full))
        if whole == count:
            return
        if attack in self._waiting:
            is_alike = self._waiting[attack][0].images.shape[1:] == portion.images.shape[1:]
            if not is_alike or self._counts[attack] + count - whole > full:
                yield self._joined(attack)
        self._waiting.setdefault(attack, []).append(portion.part(range(whole, count)))
        self._counts[attack] = self._counts.get(attack, 0) + count - whole
        if self._counts[attack] == full:
            yield self._joined(attack)

    def rest(self) -> Iterator[Portion]:
        for attack in list(self._waiting):
            yield self._joined(attack)

    def _joined(self, attack: Variant | None) -> Portion:
        parts = self._waiting.pop(attack)
        del self._counts[attack]
        return Portion(
            np.concatenate([part.images for part in parts]),
            list(chain.from_iterable(part.keys for part in parts)),
            list(chain.from_iterable(part.truths for part in parts)),
            attack,
            entries=list(chain.from_iterable(part.entries for part in parts)),
        )

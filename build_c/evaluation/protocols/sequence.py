"""A sequence of batches and resets, and the digest that names it."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice, tee
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.manifests.shards import StoredSample
from build_c.readers.feed import Picked, Reader
from build_c.scores.records.results import Step
from build_c.variants import Variant

Places = NDArray[np.int64]  # each is a step's number within the round × the number of samples + a sample's position

# From a round's variants, the samples and the seed to stretches of the round, each of which is cut into batches.
Order = Callable[[Sequence[Variant], Sequence[StoredSample], int], Iterable[Places]]


class Planned(NamedTuple):
    """A batch: its number in the whole run, whether a reset comes first, and each sample's step and position."""

    number: int
    reset: bool
    steps: list[Step]
    positions: list[int]


class Shown(NamedTuple):
    """`digest` names this batch and all before it."""

    planned: Planned
    picked: list[Picked]
    digest: str


@dataclass(frozen=True)
class BatchSequence:
    variants: Sequence[Variant]
    rounds: int
    samples: Sequence[StoredSample]
    order: Order
    resets_each_stretch: bool
    batch_size: int
    seed: int

    @property
    def steps(self) -> list[Step]:
        length = len(self.variants)
        return [Step(self.variants[at % length], at // length + 1, at) for at in range(self.rounds * length)]

    def planned(self) -> Iterator[Planned]:
        steps, numbers = self.steps, count()
        for first_step in range(0, len(steps), len(self.variants)):
            for stretch in self.order(self.variants, self.samples, self.seed):
                for start in range(0, len(stretch), self.batch_size):
                    number = next(numbers)
                    own, positions = np.divmod(stretch[start : start + self.batch_size], len(self.samples))
                    reset = number == 0 or (start == 0 and self.resets_each_stretch)
                    yield Planned(number, reset, [steps[first_step + at] for at in own.tolist()], positions.tolist())

    def shown(self, reader: Reader, first: int = 0, digest: str = "") -> Generator[Shown, None, None]:
        """From the batch `first` on; `digest` names those before it."""
        ahead, plans = tee(islice(self.planned(), first, None))
        picks = (
            [(step.variant, self.samples[at].key) for step, at in zip(each.steps, each.positions, strict=True)]
            for each in ahead
        )
        with closing(reader.picked(picks)) as batches:
            for planned, picked in zip(plans, batches, strict=True):
                digest = _digest_after(digest, planned, picked)
                yield Shown(planned, picked, digest)


def _digest_after(before: str, planned: Planned, picked: Sequence[Picked]) -> str:
    """It is of the samples' own bytes, so it does not depend on shards, or on variants that are not shown."""
    digest = hashlib.sha256(f"{before} {'reset' if planned.reset else 'next'}\n".encode())
    for step, (sample, _) in zip(planned.steps, picked, strict=True):
        for kind, content in sorted(sample.members.items()):
            digest.update(f"{step.variant}/{sample.key}.{kind} {len(content)}\n".encode())
            digest.update(content)
    return digest.hexdigest()

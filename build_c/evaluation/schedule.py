"""The batches and resets of a protocol on one dataset, and the digest that names them."""

import hashlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import count, islice, tee
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c import checks
from build_c.errors import UsageError
from build_c.evaluation.data import EvalBatch, EvalData
from build_c.evaluation.protocols import Protocol, find_protocol
from build_c.evaluation.settings import EvalSettings
from build_c.manifests.layouts import StoredSample
from build_c.readers.reader import DatasetInfo, SampleBatch
from build_c.readers.samples import UNLABELLED
from build_c.scores.results import Step
from build_c.sources import robustbench
from build_c.suites import SUITES

_DEFAULT_BATCH_SIZE = 64
_STREAM_PROTOCOL = "continual"  # the dataset's order, with no reset after the start


class PlannedBatch(NamedTuple):
    """A batch before its images are read. `steps` and `keys` have an entry for each sample."""

    number: int
    reset: bool
    steps: list[Step]
    keys: list[str]


def complete_settings(settings: EvalSettings, info: DatasetInfo) -> EvalSettings:
    """Add what the dataset decides: a stream's protocol, and a protocol's batch size."""
    if info.settings.stream:
        protocol, defaults = find_protocol(_STREAM_PROTOCOL), EvalSettings()
        for name in ("protocol", "rounds", "classes", "per_class", "attacks"):
            if getattr(settings, name) not in (getattr(defaults, name), protocol):
                raise UsageError(
                    f"{info.name} is a stream, which a model sees once and as it is; leave out {checks.flag(name)}."
                )
        settings = replace(settings, protocol=protocol)
    if settings.mode == "train" and not settings.protocol:
        raise UsageError("With --mode=train the outputs depend on the batches, so give a --protocol that fixes them.")
    if settings.protocol and not settings.batch_size:
        suite = SUITES.get(info.settings.suite)
        return replace(settings, batch_size=suite.adaptation_batch_size if suite else _DEFAULT_BATCH_SIZE)
    return settings


def labels_of(samples: Iterable[StoredSample]) -> NDArray[np.int64]:
    return np.array([UNLABELLED if sample.label is None else sample.label for sample in samples], np.int64)


class Schedule:
    """Cuts a protocol's order into batches. Batches are planned and read as they are needed.

    Attributes:
        steps: The steps of all rounds.
        keys: The keys of every step's samples, in the dataset's order.
    """

    def __init__(self, protocol: Protocol, data: EvalData, rounds: int, batch_size: int) -> None:
        self._protocol, self._data, self._batch_size = protocol, data, batch_size
        length = len(data.variants)
        self.steps = [
            Step(data.variants[index % length], index // length + 1, index) for index in range(rounds * length)
        ]
        samples = data.choose_samples()
        self.keys = [sample.key for sample in samples]
        if robustbench.is_the_subset(data.info.settings.subset or self.keys):
            samples = sorted(samples, key=lambda sample: robustbench.place_of(sample.key) or 0)
        self._ordered_keys = [sample.key for sample in samples]
        self._labels = labels_of(samples)
        self._check_order()

    def __len__(self) -> int:
        return sum(1 for _ in self.plan())

    def plan(self) -> Iterator[PlannedBatch]:
        numbers = count()
        for first_step in range(0, len(self.steps), len(self._data.variants)):
            for steps, samples in self._parts():
                for start in range(0, len(samples), self._batch_size):
                    number, end = next(numbers), start + self._batch_size
                    yield PlannedBatch(
                        number,
                        reset=number == 0 or (start == 0 and self._protocol.reset_each_part),
                        steps=[self.steps[first_step + step] for step in steps[start:end].tolist()],
                        keys=[self._ordered_keys[sample] for sample in samples[start:end].tolist()],
                    )

    def read(self, start: int = 0, stop: int | None = None, digest: str = "") -> Generator[EvalBatch, None, None]:
        """Read the batches with the numbers from `start` to `stop`. `digest` is that of the batch before `start`."""
        plan, plan_ahead = tee(islice(self.plan(), start, stop))
        requests = ([(step.variant, key) for step, key in zip(b.steps, b.keys, strict=True)] for b in plan_ahead)
        with closing(self._data.reader.fetch(requests)) as fetched:
            for planned, samples in zip(plan, fetched, strict=True):
                digest = next_digest(digest, planned.reset, samples)
                yield EvalBatch(samples, planned.steps, reset=planned.reset, number=planned.number, digest=digest)

    def _parts(self) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """Yield the step numbers and the sample numbers of each part of a round."""
        for steps, samples in self._protocol.order(self._data.variants, self._labels, self._data.info.settings.seed):
            yield np.broadcast_to(steps, np.shape(samples)), np.asarray(samples)

    def _check_order(self) -> None:
        """Metrics compare steps sample by sample, so an order must show each sample of each step exactly once."""
        shown, total = np.zeros((len(self._data.variants), len(self.keys)), bool), 0
        problem = f"The order of --protocol={self._protocol.name} must give each sample of each step exactly once"
        try:
            for steps, samples in self._parts():
                shown.flat[np.ravel_multi_index((steps, samples), shown.shape)] = True
                total += len(samples)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{problem}, as pairs of step numbers and sample numbers: {error}.") from error
        if total != shown.size or not shown.all():
            raise UsageError(f"{problem}. It gives {shown.sum():,} different ones of {shown.size:,}, {total:,} in all.")


def next_digest(previous: str, reset: bool, batch: SampleBatch) -> str:
    """Chain a batch to the digest. Only the samples' own bytes enter it, so it does not depend on their shards."""
    digest = hashlib.sha256(f"{previous} {'reset' if reset else 'next'}\n".encode())
    for variant, sample in zip(batch.variants, batch.samples, strict=True):
        for name, content in sorted(sample.members.items()):
            digest.update(f"{variant}/{sample.key}.{name} {len(content)}\n".encode())
            digest.update(content)
    return digest.hexdigest()

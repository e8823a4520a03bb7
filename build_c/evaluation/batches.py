"""A protocol's batches for the user's own loop: what `build_c.batches` returns."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError
from build_c.evaluation.data import EvalBatch, open_data
from build_c.evaluation.schedule import Schedule, default_batch_size, labels_of
from build_c.evaluation.settings import split_options
from build_c.evaluation.tasks.outputs import is_tensor
from build_c.files import temporary_folder
from build_c.options import Options


class Batch(NamedTuple):
    """One batch of a protocol.

    Attributes:
        images: A uint8 array N×H×W×C, or the stacked results of `transform`.
        labels: The class of each image, or -1 if it has none.
        keys: The key of each image.
        corruptions: The corruption of each image.
        severities: The severity of each image.
        reset: Whether to reset the model before it sees this batch.
    """

    images: Any
    labels: NDArray[np.int64]
    keys: list[str]
    corruptions: list[str]
    severities: list[int]
    reset: bool


class Batches:
    """The batches of a protocol, in order. You can iterate over them again and again. `build_c.batches` makes one.

    Attributes:
        classes: The dataset's class names.
        sequence_digest: The digest that names the whole sequence. It is None until an iteration has reached the end.
    """

    def __init__(self, options: Options, transform: Callable[[Any], Any] | None = None) -> None:
        settings, image_options = split_options(options)
        if settings.protocol is None:
            raise UsageError("Give a --protocol, such as continual.")
        with ExitStack() as resources:
            folder = resources.enter_context(temporary_folder())
            data = resources.enter_context(open_data(settings, image_options, folder / "work"))
            if data.info.digest:  # there is a manifest to check the images against
                data.reader.check(data.variants)
            batch_size = settings.batch_size or default_batch_size(data.info)
            self._schedule = Schedule(settings.protocol, data, settings.rounds, batch_size)
            weakref.finalize(self, resources.pop_all().close)
        self._transform = transform
        self.classes = list(data.info.classes)
        self.sequence_digest: str | None = None

    def __len__(self) -> int:
        return sum(1 for _ in self._schedule.plan())

    def __iter__(self) -> Iterator[Batch]:
        with closing(self._schedule.read()) as batches:
            for batch in batches:
                yield self._convert(batch)
        self.sequence_digest = batch.digest

    def _convert(self, batch: EvalBatch) -> Batch:
        samples = batch.samples
        images = [frames[0] for frames in samples.frames]
        if self._transform:  # it gets grey images without a channel axis, as in `load`
            images = [self._transform(image[..., 0] if image.shape[2] == 1 else image) for image in images]
        return Batch(
            _stack(images),
            labels_of(samples.samples),
            samples.keys,
            [variant.corruption for variant in samples.variants],
            [variant.severity for variant in samples.variants],
            batch.reset,
        )


def _stack(images: list[Any]) -> Any:
    """Stack arrays or tensors. Anything else that a transform returns stays a list."""
    if not (is_tensor(images[0]) or isinstance(images[0], np.ndarray)):
        return images
    if len({image.shape for image in images}) > 1:
        raise UsageError("These images differ in size; give --batch-size=1, or a transform that resizes them.")
    if not is_tensor(images[0]):
        return np.stack(images)
    import torch

    return torch.stack(images)

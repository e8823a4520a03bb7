"""A protocol's batches for the user's own loop: what `build_c.batches` returns."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.errors import UsageError
from build_c.evaluation.data import EvalBatch, open_data
from build_c.evaluation.schedule import Schedule, complete_settings, labels_of
from build_c.evaluation.settings import split_options
from build_c.evaluation.streams import StreamSchedule
from build_c.evaluation.tasks.outputs import is_tensor
from build_c.files import temporary_folder
from build_c.options import Options


class Batch(NamedTuple):
    """One batch of a protocol.

    Attributes:
        images: A uint8 array N×H×W×C, or the stacked results of `transform`.
        labels: The class of each image, or -1 if it has none.
        keys: The key of each image.
        corruptions: The corruption of each image. In a stream it has two, as in `snow+fog`.
        severities: The severity of each image. In a stream it is a pair, such as (2.75, 0.5).
        reset: Whether to reset the model before it sees this batch.
    """

    images: Any
    labels: NDArray[np.int64]
    keys: list[str]
    corruptions: list[str]
    severities: list[Any]
    reset: bool


class Batches:
    """The batches of a protocol, in order. You can iterate over them again and again. `build_c.batches` makes one.

    Attributes:
        classes: The dataset's class names.
        sequence_digest: The digest that names the whole sequence. It is None until an iteration has reached the end.
    """

    def __init__(self, options: Options, transform: Callable[[Any], Any] | None = None) -> None:
        settings, image_options = split_options(options)
        with ExitStack() as resources:
            folder = resources.enter_context(temporary_folder())
            data = resources.enter_context(open_data(settings, image_options, folder / "work"))
            settings = complete_settings(settings, data.info)
            if not (settings.protocol and settings.batch_size):
                raise UsageError("Give a --protocol, such as continual.")
            self._schedule: Schedule | StreamSchedule
            if data.info.settings.stream:
                self._schedule = StreamSchedule(data, settings.batch_size)
            else:
                if data.info.digest:  # there is a manifest to check the images against
                    data.reader.check(data.variants)
                self._schedule = Schedule(settings.protocol, data, settings.rounds, settings.batch_size)
            weakref.finalize(self, resources.pop_all().close)
        self._transform = transform
        self.classes = list(data.info.classes)
        self.sequence_digest: str | None = None

    def __len__(self) -> int:
        return len(self._schedule)

    def __iter__(self) -> Iterator[Batch]:
        of_stream = self._schedule.corruptions() if isinstance(self._schedule, StreamSchedule) else None
        with closing(self._schedule.read()) as batches:
            for batch in batches:
                samples = batch.samples
                yield self._convert(batch, list(islice(of_stream, len(samples))) if of_stream else samples.variants)
        self.sequence_digest = batch.digest

    def _convert(self, batch: EvalBatch, variants: Sequence[tuple[str, Any]]) -> Batch:
        samples = batch.samples
        images = [frames[0] for frames in samples.frames]
        if self._transform:  # it gets grey images without a channel axis, as in `load`
            images = [self._transform(image[..., 0] if image.shape[2] == 1 else image) for image in images]
        return Batch(
            _stack(images),
            labels_of(samples.samples),
            samples.keys,
            [corruption for corruption, _ in variants],
            [severity for _, severity in variants],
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

"""`build_c.batches`: a protocol's batches, for one's own loop."""

import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c import checks
from build_c.api.opening import ImageRequest, given_options
from build_c.errors import UsageError
from build_c.evaluation.protocols.adapting import Adapting
from build_c.evaluation.protocols.sequence import Shown
from build_c.evaluation.selection import chosen_samples, competing_classes
from build_c.evaluation.spec import checked_batch_size
from build_c.readers.samples import UNLABELLED, Transform, checked_transform


class Batch(NamedTuple):
    """`corruptions` and `severities` have an entry for each sample. With `reset`, the model is to be reset first."""

    images: Any
    labels: NDArray[np.int64]
    keys: list[str]
    corruptions: list[str]
    severities: list[int]
    reset: bool


def batches(
    dataset: checks.AnyPath | None = None,
    *,
    protocol: str,
    batch_size: int | None = None,
    transform: Transform | None = None,
    **options: Any,
) -> "Batches":
    """The batches that `evaluate` would show a model with these options, in order.

    Images are uint8, N×H×W×C. `transform` is applied to each image, as in `load`, and its results are stacked.
    """
    own, others = given_options(options | {"protocol": checks.text("protocol", protocol)}, ("classes", "per_class"))
    request = ImageRequest.checked(dataset, others)
    classes, per_class = checks.path("--classes", own.get("classes")), checks.count("--per-class", own.get("per_class"))
    return Batches(request, checked_batch_size(batch_size), classes, per_class, checked_transform(transform))


class Batches:
    """It can be iterated again and again. `sequence_digest` is there once that has gone to the end."""

    def __init__(
        self,
        request: ImageRequest,
        batch_size: int | None,
        classes: Path | None,
        per_class: int | None,
        transform: Transform | None,
    ) -> None:
        protocol = request.protocol
        assert isinstance(protocol, Adapting)
        self.sequence_digest: str | None = None
        self._transform = transform
        held = ExitStack()
        weakref.finalize(self, held.close)
        work = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="build-c-")), "work")
        images = held.enter_context(request.opened(work))
        self._feed, facts = images.feed, images.feed.facts
        self.classes = list(facts.classes)
        protocol.check(facts, ())
        self._wanted = dict.fromkeys(images.chosen, facts.blocks)
        with self._feed.opened(self._wanted) as reader:
            if facts.digest:  # there are hashes to hold the images against
                reader.check()
            samples = chosen_samples(facts, reader.labelled(), competing_classes(facts, classes)[0], per_class)
        self._sequence = protocol.sequence(facts, images.chosen, samples, batch_size or protocol.batch_size(facts))

    def __len__(self) -> int:
        return sum(1 for _ in self._sequence.planned())

    def __iter__(self) -> Iterator[Batch]:
        with self._feed.opened(self._wanted) as reader, closing(self._sequence.shown(reader)) as sequence:
            for shown in sequence:
                yield self._batch(shown)
        self.sequence_digest = shown.digest

    def _batch(self, shown: Shown) -> Batch:
        images = [frames[0] for _, frames in shown.picked]
        if self._transform:
            images = [self._transform(image[..., 0] if image.shape[2] == 1 else image) for image in images]
        labels = [sample.label for sample, _ in shown.picked]
        return Batch(
            _stacked(images),
            np.array([UNLABELLED if label is None else label for label in labels], np.int64),
            [sample.key for sample, _ in shown.picked],
            [step.variant.corruption for step in shown.planned.steps],
            [step.variant.severity for step in shown.planned.steps],
            shown.planned.reset,
        )


def _stacked(images: Sequence[Any]) -> Any:
    """Tensors and arrays become one; whatever else a transform returns stays a list."""
    torch = sys.modules.get("torch")
    is_tensor = torch and torch.is_tensor(images[0])
    if not is_tensor and not isinstance(images[0], np.ndarray):
        return images
    if len({image.shape for image in images}) > 1:
        raise UsageError("These images differ in size; give batch_size=1, or a transform that resizes them.")
    return torch.stack(images) if torch and is_tensor else np.stack(images)

"""Running a model on the samples of one shard."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
from PIL import Image

from build_c.cropping import MAX_ASPECT, central, short_side_256
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Shard
from build_c.manifests.pixels import sample_pixels
from build_c.manifests.shards import StoredSample, read_shard
from build_c.scores.models import Batch, Model
from build_c.scores.predictions import TOP, Ranking, Truth, predictions_table, truth_of
from build_c.variants import Variant

_OBJECTNET_BORDER = 2
_MOST_BATCH_BYTES = 128_000_000  # keeps a batch of full-size photographs in memory


@dataclass(frozen=True)
class Inference:
    """Only the classes in `competing` can be predicted, and only their samples are run; None means all."""

    dataset: Dataset
    model: Model
    competing: tuple[int, ...] | None
    batch_size: int

    def run(self, shard: Shard, done: Callable[[int], object]) -> pa.Table:
        """The shard's predictions. `done` is told of each number of images as they finish."""
        settings, variant = self.dataset.manifest.settings, shard.variant
        frames, competing = len(settings.image_members(variant)), set(self.competing or ())
        keys, truths = list[str](), list[Truth]()

        def wanted() -> Iterator[StoredSample]:
            for sample in read_shard(self.dataset.root, shard):
                truth = truth_of(sample, packed=settings.recipe is None)
                if competing and competing.isdisjoint(truth.labels):
                    done(frames)
                    continue
                keys.append(sample.key)
                truths.append(truth)
                yield sample

        rankings: list[Ranking] = []
        for batch in self._batches(self._decoded(wanted(), variant, frames)):
            rankings.append(self._rank(batch))
            done(len(batch))
        per_sample = np.concatenate(rankings).reshape(len(keys), frames, -1) if keys else np.empty(0, np.int32)
        return predictions_table(variant, keys, truths, per_sample)

    def _decoded(self, samples: Iterator[StoredSample], variant: Variant, frames: int) -> Iterator[Batch]:
        """Each image in order, decoded by threads that stay up to one batch ahead of the model."""
        own_size = self.dataset.manifest.settings.resize is None and self.dataset.manifest.settings.recipe
        ahead = 4 if own_size else 2 + self.batch_size // frames
        with ThreadPoolExecutor(8) as pool:
            started = (pool.submit(self._frames, sample, variant) for sample in samples)
            waiting: deque[Future[Batch]] = deque(islice(started, ahead))
            while waiting:
                waiting.extend(islice(started, 1))
                yield from waiting.popleft().result()

    def _frames(self, sample: StoredSample, variant: Variant) -> Batch:
        settings = self.dataset.manifest.settings
        pixels = sample_pixels(settings, variant, sample)
        if settings.recipe == "mnist":
            pixels = pixels[..., None]
        elif settings.recipe is None:  # a build's images are prepared already, and are never cropped again
            if settings.suite == "objectnet":
                pixels = pixels[_OBJECTNET_BORDER:-_OBJECTNET_BORDER, _OBJECTNET_BORDER:-_OBJECTNET_BORDER]
            short, long = sorted(pixels.shape[:2])
            if not short or long > MAX_ASPECT * short:
                raise BuildCError(f"{sample.key!r} is too thin to resize: {short}×{long} pixels.")
            pixels = np.asarray(central(short_side_256(Image.fromarray(pixels)), 224, 224))
        return pixels.reshape(-1, *pixels.shape[-3:])

    def _batches(self, images: Iterable[Batch]) -> Iterator[Batch]:
        """A batch ends early where the images' size changes."""
        batch: list[Batch] = []
        for image in images:
            full = len(batch) == self.batch_size or len(batch) * image.nbytes > _MOST_BATCH_BYTES
            if batch and (full or image.shape != batch[0].shape):
                yield np.stack(batch)
                batch = []
            batch.append(image)
        if batch:
            yield np.stack(batch)

    def _rank(self, batch: Batch) -> Ranking:
        scores, classes = self.model.scores(batch), len(self.dataset.manifest.classes)
        outputs = scores.shape[1]
        indices = np.array(self.competing or range(outputs), np.int32)
        if outputs == classes:
            scores = scores[:, indices]
        elif not outputs or (classes and outputs != len(self.competing or ())):
            subset = f", of which {len(self.competing)} compete" if self.competing else ""
            raise UsageError(
                f"{self.model.name} gives {outputs:,} class scores, but {self.dataset.root} has {classes:,} "
                f"classes{subset}; wrap it in a module:function that returns one score for each, in order."
            )
        return indices[np.argsort(-scores, axis=1, kind="stable")[:, :TOP]]

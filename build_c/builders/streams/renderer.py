"""Which source image is at each position of a stream, and what becomes of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import xxhash

from build_c.builders.encoding import encode_jpeg
from build_c.builders.renderer import Renderer
from build_c.builders.tasks import unusable_image
from build_c.corruptions.bilinear import resize, resized_axis
from build_c.corruptions.stream import Stream
from build_c.manifests.layouts import StoredSample, serial_info
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.recipe import Pixels
from build_c.recipes.streams import Crop, StreamRules, StreamStep, random_crop
from build_c.sources.images import decode
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Sample


class Draw(NamedTuple):
    """One image of a stream, before it is read."""

    position: int
    step: StreamStep
    sample: Sample


class StreamImage(NamedTuple):
    """One image of a stream, as its shard takes it."""

    sample: StoredSample
    source_digest: bytes  # of the whole source image
    pixels_digest: bytes  # before encoding


@dataclass(frozen=True)
class StreamRenderer(Renderer):
    """Each image depends only on the settings, its position and the source. So any part can be made alone."""

    @property
    def rules(self) -> StreamRules:
        assert self.recipe
        assert self.recipe.stream
        return self.recipe.stream

    def draws(self, samples: Sequence[Sample], positions: range) -> Iterator[Draw]:
        """Yield the images at these positions.

        Each step ranks the samples by a random function of their keys, and takes the first. So leaving out a sample
        changes only the steps that drew it.
        """
        stream, seed = self.settings.stream, self.settings.seed
        assert stream
        hashes = np.array([xxhash.xxh3_64_intdigest(sample.key.encode()) for sample in samples], np.uint64)
        first_step = positions.start // stream.speed
        steps = islice(self.rules.steps(stream.difficulty, seed), first_step, None)
        for start, step in zip(range(first_step * stream.speed, positions.stop, stream.speed), steps, strict=False):
            mask, factor = Stream(seed, "images", 0, self._rng_key(start)).words(2)
            ranks = (hashes ^ mask) * (factor | np.uint64(1))  # an odd factor keeps different numbers different
            chosen = np.argpartition(ranks, stream.speed - 1)[: stream.speed]
            for position, index in enumerate(chosen[np.argsort(ranks[chosen])].tolist(), start):
                if position in positions:
                    yield Draw(position, step, samples[index])

    def source_digest(self, sample: Sample) -> bytes:
        return _digest(self._decode(sample))

    def render(self, draws: Iterable[Draw], *, decoding: bool = False) -> Iterator[tuple[StreamImage, Pixels | None]]:
        """Yield each image, and with `decoding` also the pixels that its file decodes to."""
        assert self.recipe
        assert self.preprocessing
        seed, side = self.settings.seed, self.preprocessing.side
        for step, same_step in groupby(draws, lambda draw: draw.step):
            parts = step.first, step.second
            corruptors = [Corruptor(self.recipe, [part], seed) for part in parts if part.severity]
            stored = [(self.rules.stored_names.get(name, name), severity) for name, severity in parts]
            for position, _, sample in same_step:
                try:
                    source = self._decode(sample)
                except UnreadableImage as error:
                    raise unusable_image(error) from None
                key = self._rng_key(position)
                crop = random_crop(source.shape[1], len(source), Stream(seed, "crop", 0, key))
                pixels = resized_crop(source, crop, side)
                for corruptor in corruptors:
                    pixels = corruptor.apply_first(pixels, key)
                decoded = np.empty(pixels.shape, np.uint8) if decoding else None
                members = {"info": serial_info(sample.key, stored), "jpg": encode_jpeg(pixels, decoded)}
                made = StoredSample(sample.key, members | sample.unchanged_members())
                yield StreamImage(made, _digest(source), _digest(pixels)), decoded

    def _decode(self, sample: Sample) -> Pixels:
        return np.asarray(decode(sample.image, grey=False, upright=self.upright, reading=self.settings.reading))

    def _rng_key(self, position: int) -> str:
        """The streams of one seed share their steps at most, and no other random choice."""
        stream = self.settings.stream
        assert stream
        return f"{stream.difficulty}/{stream.speed}/{position}"


def resized_crop(image: Pixels, crop: Crop, side: int) -> Pixels:
    """Cut a part out of an image, mirror it if `crop` says so, and resize it to `side`×`side`."""
    across = resized_axis(crop.width, side)
    across = across.mirrored(crop.width) if crop.is_mirrored else across
    return resize(image, across.shifted(crop.left), resized_axis(crop.height, side).shifted(crop.top))


def _digest(pixels: Pixels) -> bytes:
    return xxhash.xxh3_128_digest(np.ascontiguousarray(pixels).data, seed=pixels.shape[1])

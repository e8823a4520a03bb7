"""Streams: long sequences of images in which one corruption fades into the next. Here are their steps and crops."""

import csv
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from build_c.corruptions import portable
from build_c.variants import Step

if TYPE_CHECKING:
    from build_c.corruptions.stream import Rng

_KNOWN_BITS = 26  # of each 32-bit word of Python's generator, `random()` shows at least these top bits
_CROP_TRIES = 10
_CROP_AREAS = (0.08, 1)  # as fractions of the image
_LOG_WIDEST = float(portable.log(4 / 3))


class StreamStep(NamedTuple):
    """The two corruptions that some consecutive images get. At severity 0, one is skipped."""

    first: Step
    second: Step
    accuracy: float  # in percent: what the reference model should score on the whole walk that this step is in


class Crop(NamedTuple):
    """A part of an image, and whether to mirror that part left to right."""

    left: int
    top: int
    width: int
    height: int
    is_mirrored: bool


@dataclass(frozen=True)
class StreamRules:
    """How a stream goes from corruption to corruption, and how long it is. A *walk* fades one into another."""

    walks: str  # the name of a CSV file beside this module
    difficulties: Mapping[str, int]  # each one's baseline: the accuracy, in percent, that its walks stay near
    default_difficulty: str
    speeds: tuple[int, ...]  # the published ones, with the default first
    seeds: tuple[int, ...]  # likewise
    images: int  # it ends with the shard that reaches this number
    shard_images: int  # a shard ends with the step that reaches this number
    stored_names: Mapping[str, str]  # of the corruptions that a shard spells differently

    def name(self, difficulty: str, speed: int, seed: int) -> str:
        return f"baseline_{self.difficulties[difficulty]}_transition+speed_{speed}_seed_{seed}"

    def shard_size(self, speed: int) -> int:
        return math.ceil(self.shard_images / speed) * speed

    def length(self, speed: int) -> int:
        """Return the number of images in a whole stream."""
        return math.ceil(self.images / self.shard_size(speed)) * self.shard_size(speed)

    def corruptions(self, difficulty: str) -> list[str]:
        return list(dict.fromkeys(first for first, _ in _read_walks(self.walks, self.difficulties[difficulty])))

    def steps(self, difficulty: str, seed: int) -> Iterator[StreamStep]:
        """Yield the steps, without end. They are the same at every speed."""
        walks = _read_walks(self.walks, self.difficulties[difficulty])
        choices = _choices(self.corruptions(difficulty), seed)
        first = next(choices)
        for second in choices:
            if second != first:
                yield from walks[first, second]
                first = second


@cache
def _read_walks(file_name: str, baseline: int) -> dict[tuple[str, str], list[StreamStep]]:
    """In `moves`, D lowers the first corruption by a quarter of a severity, and U raises the second."""
    walks = {}
    for row in csv.DictReader(Path(__file__).with_name(file_name).read_text("utf-8").splitlines()):
        if int(row["baseline"]) == baseline:
            first, second, moves = row["first"], row["second"], row["moves"]
            walks[first, second] = [
                StreamStep(
                    Step(first, (int(row["start"]) - moves.count("D", 0, made)) / 4),
                    Step(second, moves.count("U", 0, made) / 4),
                    float(row["accuracy"]),
                )
                for made in range(len(moves) + 1)
            ]
    return walks


def _choices(names: list[str], seed: int) -> Iterator[str]:
    """Yield what `random.Random(seed).choice(names)` gave, call after call, in the Python of the published generator.

    Only `random()` is sure to stay the same in later versions. It joins the top 27 bits of one word of the generator
    and the top 26 of the next. `choice` took the top bits of each word, until they were a valid index.
    """
    generator = random.Random(seed)
    while True:
        first, second = divmod(int(generator.random() * 2**53), 2**_KNOWN_BITS)
        for bits in (first >> 1, second):
            index = bits >> (_KNOWN_BITS - len(names).bit_length())
            if index < len(names):
                yield names[index]


def random_crop(full_width: int, full_height: int, rng: "Rng") -> Crop:
    """Choose as in training on ImageNet: mirror half of the images, and then take a random part."""
    is_mirrored = bool(rng.integer(0, 2))
    left, top, width, height = _random_box(full_width, full_height, rng)
    return Crop(full_width - left - width if is_mirrored else left, top, width, height, is_mirrored)


def _random_box(full_width: int, full_height: int, rng: "Rng") -> tuple[int, int, int, int]:
    """Return a part's left, top, width and height. Its aspect ratio is between 3/4 and 4/3."""
    for _ in range(_CROP_TRIES):
        area = full_width * full_height * rng.number(*_CROP_AREAS)
        ratio = float(portable.exp(rng.number(-_LOG_WIDEST, _LOG_WIDEST)))
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < width <= full_width and 0 < height <= full_height:
            top = rng.integer(0, full_height - height + 1)
            return rng.integer(0, full_width - width + 1), top, width, height
    width, height = min(full_width, round(4 * full_height / 3)), min(full_height, round(4 * full_width / 3))
    return (full_width - width) // 2, (full_height - height) // 2, width, height

"""A seeded sample of a source. Each image is decoded once, and then corrupted and stored as a build would."""

import hashlib
import math
import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, TypeVar

import loky
import numpy as np

from build_c.builders.copies.sampling import sample_pictures
from build_c.builders.encoding import ENCODERS
from build_c.builders.job import open_job
from build_c.builders.plan import Plan
from build_c.builders.spec import BuildSpec, Execution, make_spec
from build_c.builders.tasks import unusable_image
from build_c.checkpoint import Checkpoints
from build_c.console import warn
from build_c.errors import UsageError
from build_c.manifests.layouts import StoredSample
from build_c.manifests.manifest import Format
from build_c.options import Options
from build_c.readers.computed import ComputedReader
from build_c.readers.reader import DatasetReader
from build_c.recipes.corruptor import Assets, Corruptor
from build_c.recipes.imagecorruptions import IMAGECORRUPTIONS
from build_c.recipes.recipe import Pixels, Recipe
from build_c.sources import samples
from build_c.sources.locations import UnreadableImage
from build_c.suites import find_suite
from build_c.variants import CLEAN, Variant

Result = TypeVar("Result")


class Image(NamedTuple):
    """An image of the sample."""

    key: str | None  # of its random numbers
    original: Pixels  # what is corrupted
    clean: Pixels  # what the dataset's clean variant holds
    store: Callable[[Pixels], Pixels]  # returns what a reader gets back from the stored file
    target: StoredSample  # its name and labels

    def corrupted(self, corruptor: Corruptor) -> Pixels:
        return self.store(corruptor.apply_first(self.original, self.key))


class Threads(ThreadPoolExecutor):
    """The workers. Threads will do, because the kernels release the GIL."""

    def __init__(self, count: int | None) -> None:
        self._count = count or loky.cpu_count()
        super().__init__(self._count)

    def each(self, function: Callable[[Image], Result], images: Sequence[Image]) -> list[Result]:
        """Like `map`, but with few tasks, because a task costs more than a small image does."""
        size = math.ceil(len(images) / (2 * self._count))
        chunks = self.map(lambda start: [*map(function, images[start : start + size])], range(0, len(images), size))
        return [result for chunk in chunks for result in chunk]


@dataclass(frozen=True)
class Sample:
    """The images, and what a build would do with them."""

    recipe: Recipe
    variants: tuple[Variant, ...]
    seed: int
    assets: Assets
    images: list[Image]
    storage: str  # their size and format, in words
    reader: DatasetReader | None  # describes the labels, if there can be any
    keeps_grey: bool = False  # whether a grey image stays grey under every recipe


@contextmanager
def open_sample(options: Options, size: int, work: Path, pool: Threads) -> Iterator[Sample]:
    """Take `size` images of the source that `options` describe."""
    spec = _make_spec(dict(options))
    with open_job(spec, Execution(), out=work, work=work, checkpoints=Checkpoints(work / "checkpoints")) as job:
        plan, renderer, settings = job.plan, job.plan.renderer, job.plan.settings
        assert renderer.recipe
        described = partial(Sample, renderer.recipe, spec.variants, settings.seed, renderer.assets)
        if spec.suite.kind.has_samples:
            side = renderer.preprocessing.side if renderer.preprocessing else None
            storage = f"at {side}×{side} pixels" if side else "at their own size"
            storage += f", stored as {settings.format.upper()}"
            images = _mapped(_built_images(plan, size, pool), work)
            yield described(images, storage, ComputedReader(source_name(options), job))
        else:
            pictures = sample_pictures(replace(spec, settings=settings), size, job.scratch)
            images = [
                Image(None, each.pixels, each.pixels, each.stored, StoredSample(each.name, {})) for each in pictures
            ]
            storage = f"in their own size and format (JPEG at quality {settings.quality})"
            yield described(_mapped(images, work), storage, reader=None, keeps_grey=True)


def _make_spec(options: dict[str, Any]) -> BuildSpec:
    """Return the spec of the build that will use the recipe file."""
    default = "coco" if "annotations" in options else "corrupt" if options.keys() & {"images", "quality"} else "folder"
    suite = find_suite(options.pop("suite", default))
    if not (suite.recipe and suite.kind.computed and suite.recipe.makes_stills):
        raise UsageError(f"--suite {suite.name} makes no variants of still images, so there is nothing to calibrate.")
    if IMAGECORRUPTIONS.name in suite.recipes:
        options.setdefault("recipe", IMAGECORRUPTIONS.name)
    return make_spec(suite.name, options)


def _built_images(plan: Plan, size: int, pool: Threads) -> Iterator[Image]:
    """Yield a sample of a plan's images. With seed 0, it is the same as a build's with --limit."""
    renderer, seed = plan.renderer, plan.settings.seed
    assert renderer.recipe
    store, make_clean = partial(_stored, plan.settings.format), Corruptor(renderer.recipe, [CLEAN], seed)

    def read(sample: samples.Sample) -> Image | None:
        try:
            [pixels], target = renderer.read(sample), StoredSample(sample.key, sample.unchanged_members())
        except UnreadableImage as error:
            if not plan.spec.skip_bad:
                raise unusable_image(error) from None
            warn(f"Skipped: {error}")
            return None
        return Image(sample.key, pixels, store(make_clean.apply_first(pixels, sample.key)), store, target)

    ordered = sorted(plan.samples, key=lambda sample: hashlib.sha256(f"{seed or ''}{sample.key}".encode()).digest())
    return filter(None, pool.map(read, ordered[:size]))


def source_name(options: Options) -> str:
    """Return the last part of the source's path. The rest would tell the card's readers about this machine."""
    return Path(options.get("source", "")).resolve().name if "source" in options else "the source"


def _mapped(images: Iterable[Image], work: Path) -> list[Image]:
    """Move the pixels into one memory-mapped file, so that the sample need not fit in memory."""
    with TemporaryFile(dir=work) as file:

        def write(pixels: Pixels) -> Callable[[], Pixels]:
            start, shape = file.tell(), pixels.shape
            file.write(pixels.tobytes())
            return lambda: np.ndarray(shape, np.uint8, memory, start)

        written = []
        for image in images:
            original = write(image.original)
            clean = original if np.array_equal(image.original, image.clean) else write(image.clean)
            written.append((image.key, original, clean, image.store, image.target))
        if len(written) < 2:
            raise UsageError(f"A calibration needs at least two images, and the sample has {len(written)}.")
        file.flush()
        memory = mmap.mmap(file.fileno(), 0)
    return [Image(key, original(), clean(), store, target) for key, original, clean, store, target in written]


def _stored(file_format: Format, pixels: Pixels) -> Pixels:
    if file_format != "jpeg":  # the others are lossless
        return pixels
    decoded = np.empty(pixels.shape, np.uint8)
    ENCODERS[file_format](pixels, decoded)
    return decoded

"""Estimates of what a build needs: space on the disk, and memory for its workers."""

import statistics
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import loky
import psutil

from build_c.builders.encoding import ENCODERS
from build_c.builders.renderer import Renderer
from build_c.console import format_size, log, warn
from build_c.recipes.selection import corruptions_in
from build_c.sources.images import pixel_count
from build_c.sources.locations import UnreadableImage
from build_c.sources.samples import Location, Sample
from build_c.variants import Variant

if TYPE_CHECKING:
    from build_c.builders.plan import Plan, VariantsByBlock

# Bytes per pixel of a JPEG file. These are means over ImageNet photographs at 224×224.
_USUAL_RATE = 0.21
_GRAINY_RATE = 0.62
_GRAINY_PNG_FRACTION = 0.7  # of the raw bytes
_CORRUPTED_OVER_CLEAN = 0.85
_MEMBER_OVERHEAD = 900  # what the layout adds to a file, and an image's own header
_LABEL_BYTES = 1024
_SMALL_IMAGE_PIXELS = 64 * 64

_IDLE_WORKER_BYTES = 200_000_000
_BYTES_TO_DECODE, _BYTES_TO_CORRUPT = 12, 100  # per pixel of a source image; the second if it keeps its size
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def estimate_size(plan: "Plan", wanted: "VariantsByBlock") -> int:
    """Estimate the bytes of these shards from the first samples."""
    renderer, settings, samples = plan.renderer, plan.settings, plan.samples[:200]
    pixels, rate, grainy_rate = _pixels_and_rates(renderer, samples)
    images = statistics.fmean(len(sample.images) for sample in samples)
    labels = statistics.fmean(map(_label_bytes, samples))
    extras = statistics.fmean(sum(_size(at) + _MEMBER_OVERHEAD for _, at in each.extras) for each in samples[:16])

    @cache
    def sample_bytes(variant: Variant) -> float:
        corruptions = corruptions_in(renderer.recipe, [variant]) if renderer.recipe else []
        is_grainy = any(corruption.grainy for corruption in corruptions)
        file_bytes = pixels * (grainy_rate if is_grainy else rate) + _MEMBER_OVERHEAD
        return images * len(settings.image_members(variant)) * file_bytes + labels + extras

    return int(sum(len(plan.blocks[block]) * sum(map(sample_bytes, variants)) for block, variants in wanted.items()))


def warn_of_small_images(plan: "Plan") -> None:
    recipe = plan.renderer.recipe
    if recipe and recipe.preprocessing and not plan.renderer.preprocessing:
        pixels = _mean(map(pixel_count, _images(plan.samples[:32])))
        if 0 < pixels <= _SMALL_IMAGE_PIXELS < recipe.preprocessing.side**2:
            warn("These images are very small for this recipe; --recipe=cifar or `build-c calibrate` may suit them.")


def default_workers(plan: "Plan") -> int:
    """Return one worker per core, or fewer if that many would not fit in memory."""
    cores, suite = loky.cpu_count(), plan.spec.suite
    pixels = max(map(pixel_count, _images(plan.samples[:32])), default=0)
    corrupts_at_own_size = suite.kind.computed and not suite.preprocessing
    each = _IDLE_WORKER_BYTES + pixels * (_BYTES_TO_CORRUPT if corrupts_at_own_size else _BYTES_TO_DECODE)
    free = available_memory()
    fitting = max(1, free // each)
    if fitting < cores:
        log.info(
            f"Using {fitting} of {cores} cores: a worker needs about {format_size(each)}, of {format_size(free)} free."
        )
    return int(min(cores, fitting))


def available_memory() -> int:
    amounts = [psutil.virtual_memory().available]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no container, or "max"
            amounts.append(int(Path(limit).read_text()))
    return int(min(amounts))


def _pixels_and_rates(renderer: Renderer, samples: Sequence[Sample]) -> tuple[float, float, float]:
    """Return an image's mean pixels, and the bytes stored for each, usually and if grainy. A packed byte is a pixel."""
    if renderer.recipe is None:
        return _mean(map(_size, _images(samples))), 1, 1
    side = renderer.preprocessing.side if renderer.preprocessing else None
    pixels = side**2 if side else _mean(map(pixel_count, _images(samples)))
    if renderer.settings.format == "jpeg":
        return pixels, _USUAL_RATE if side else min(_USUAL_RATE, _measured_rate(renderer, samples[:4])), _GRAINY_RATE
    channels = 1 if renderer.recipe.grey else 3
    if renderer.settings.compressed:
        return pixels, _measured_rate(renderer, samples[:4]), channels * _GRAINY_PNG_FRACTION
    return pixels, channels, channels


def _measured_rate(renderer: Renderer, samples: Sequence[Sample]) -> float:
    """Encode a few images, because the detail in a pixel differs much from source to source."""
    encode, stored, pixels = ENCODERS[renderer.settings.encoder], 0, 0
    for sample in samples:
        with suppress(UnreadableImage, MemoryError):  # the task that meets the image will name it
            for image in renderer.read(sample):
                stored, pixels = stored + len(encode(image)), pixels + image.shape[0] * image.shape[1]
    return _CORRUPTED_OVER_CLEAN * stored / max(1, pixels)


def _images(samples: Iterable[Sample]) -> list[Location]:
    return [location for sample in samples for _, location in sample.images]


def _mean(values: Iterable[float]) -> float:
    return statistics.fmean(list(values) or [0])


def _label_bytes(sample: Sample) -> int:
    return (0 if sample.label is None else _LABEL_BYTES) + len(sample.annotation or b"")


def _size(location: Location) -> int:
    try:
        return len(location.read())
    except UnreadableImage:
        return 0

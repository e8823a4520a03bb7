"""Estimating a build's size, and refusing one that will not fit."""

import shutil
import statistics
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from build_c.builders.encoding import encode_jpeg
from build_c.builders.prepare import SIDES, prepare
from build_c.builders.sources.images import UnreadableImage, original_bytes, pixel_count
from build_c.builders.sources.listing import Sample
from build_c.builders.task import Task
from build_c.console import format_size, say
from build_c.corruptions.catalogue import SEQUENCE_RECIPE
from build_c.corruptions.variants import Variant
from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings

# JPEG bytes per pixel: means over ImageNet photographs at 224×224.
_USUAL_RATE = 0.21
_NOISY_RATE = 0.62
_CORRUPTED_OVER_CLEAN = 0.85
_MEMBER_OVERHEAD = 900  # a tar header, padding, and the image's own header
_MEASURED_SAMPLES = 200
_SMALL_IMAGE_PIXELS = 64 * 64


def check_space(root: Path, settings: Settings, tasks: Iterable[Task], samples: list[Sample]) -> int:
    """The estimated number of bytes that the tasks will write."""
    measured = samples[:_MEASURED_SAMPLES]
    extent, rate = _extent_and_rate(settings, measured)
    if settings.suite == "folder" and settings.resize is None and 0 < extent <= _SMALL_IMAGE_PIXELS:
        say("Hint: these images are very small for ImageNet-C's strengths; --recipe cifar may suit them better.")
    labels = statistics.fmean(1024 * (sample.label is not None) + len(sample.annotation or b"") for sample in measured)

    def sample_bytes(variant: Variant) -> float:
        noisy = settings.format == "jpeg" and settings.recipe != SEQUENCE_RECIPE and "_noise" in variant.corruption
        image = extent * (_NOISY_RATE if noisy else rate) + _MEMBER_OVERHEAD
        return len(settings.image_members(variant)) * image + labels

    needed = int(sum(len(task.samples) * sample_bytes(variant) for task in tasks for variant in task.variants))
    free = shutil.disk_usage(root).free
    if needed > free:
        raise BuildCError(
            f"This build needs about {format_size(needed)}, but {root} has {format_size(free)} free; "
            "free some space, choose another --out, or ask for fewer variants."
        )
    return needed


def _extent_and_rate(settings: Settings, samples: list[Sample]) -> tuple[float, float]:
    """The mean pixels of an image and the bytes stored for each; in a packed set, its bytes and 1."""
    if settings.recipe is None:
        sizes = []
        for sample in samples:
            with suppress(UnreadableImage):
                sizes.append(len(original_bytes(sample.location)))
        return statistics.fmean(sizes or [0]), 1
    lossless_rate = None if settings.format == "jpeg" else 1 if settings.recipe == "mnist" else 3
    if settings.resize:
        return SIDES[settings.resize] ** 2, lossless_rate or _USUAL_RATE
    extent = statistics.fmean(pixel_count(sample.location) for sample in samples)
    return extent, lossless_rate or _own_jpeg_rate(settings, samples[:4])


def _own_jpeg_rate(settings: Settings, samples: list[Sample]) -> float:
    """Large photographs have less detail per pixel than ImageNet's."""
    stored = pixels = 0
    for sample in samples:
        with suppress(UnreadableImage):
            image = prepare(sample.location, settings)
            stored, pixels = stored + len(encode_jpeg(image)), pixels + image.size // 3
    return min(_USUAL_RATE, _CORRUPTED_OVER_CLEAN * stored / max(1, pixels))

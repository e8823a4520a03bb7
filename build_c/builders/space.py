"""Estimating a build's size, and refusing one that will not fit."""

import shutil
import statistics
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from build_c.builders.prepare import SIDES, prepare
from build_c.builders.sources.images import UnreadableImage, original_bytes
from build_c.builders.sources.listing import Sample
from build_c.builders.task import Task
from build_c.console import format_size, say
from build_c.corruptions.variants import Variant
from build_c.errors import BuildCError
from build_c.manifests.manifest import Settings

# Means over ImageNet photographs at 224×224.
_JPEG_BYTES_PER_PIXEL = 0.25
_NOISY_JPEG_BYTES_PER_PIXEL = 0.65
_MEMBER_OVERHEAD = 768  # a tar header, and half a block of padding
_MEASURED_SAMPLES = 8
_SMALL_IMAGE_PIXELS = 64 * 64


def check_space(root: Path, settings: Settings, tasks: Iterable[Task], samples: list[Sample]) -> int:
    """The estimated number of bytes that the tasks will write."""
    measured = samples[:_MEASURED_SAMPLES]
    extent = SIDES[settings.resize] ** 2 if settings.resize else _mean_extent(settings, measured)
    if settings.suite == "folder" and settings.resize is None and 0 < extent <= _SMALL_IMAGE_PIXELS:
        say("Hint: these images are very small for ImageNet-C's strengths; --recipe cifar may suit them better.")
    labels = statistics.fmean(1024 * (sample.label is not None) + len(sample.annotation or b"") for sample in measured)
    needed = int(
        sum(
            len(task.samples) * (_image_bytes(settings, variant, extent) + labels)
            for task in tasks
            for variant in task.variants
        )
    )
    free = shutil.disk_usage(root).free
    if needed > free:
        raise BuildCError(
            f"This build needs about {format_size(needed)}, but {root} has {format_size(free)} free; "
            "free some space, choose another --out, or ask for fewer variants."
        )
    return needed


def _mean_extent(settings: Settings, samples: list[Sample]) -> float:
    """Pixels per image; bytes per image in a packed set."""
    extents = []
    for sample in samples:
        with suppress(UnreadableImage):
            if settings.recipe is None:
                extents.append(len(original_bytes(sample.location)))
            else:
                height, width = prepare(sample.location, settings).shape[:2]
                extents.append(height * width)
    return statistics.fmean(extents or [0])


def _image_bytes(settings: Settings, variant: Variant, extent: float) -> float:
    if settings.recipe is None:
        rate = 1.0
    elif settings.format == "png":
        rate = 1 if settings.recipe == "mnist" else 3
    else:
        rate = _NOISY_JPEG_BYTES_PER_PIXEL if "_noise" in variant.corruption else _JPEG_BYTES_PER_PIXEL
    return len(settings.image_members(variant)) * (rate * extent + _MEMBER_OVERHEAD)

"""Estimating a build's size, and refusing one that will not fit."""

import shutil
import statistics
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from build_c.builders.execution.maker import Maker
from build_c.builders.execution.task import Task
from build_c.builders.planning.draft import ManifestDraft
from build_c.builders.storage.encoding import encode_jpeg
from build_c.console import format_size, log
from build_c.errors import BuildCError
from build_c.recipes.variant_choice import corruptions_in
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.formats.images import pixel_count
from build_c.sources.listing import Location, Sample
from build_c.variants import Variant

# JPEG bytes per pixel: means over ImageNet photographs at 224×224.
_USUAL_RATE = 0.21
_NOISY_RATE = 0.62
_CORRUPTED_OVER_CLEAN = 0.85
_MEMBER_OVERHEAD = 900  # a tar header, padding, and the image's own header
_LABEL_MEMBER = 1024
_MEASURED_SAMPLES = 200
_SMALL_IMAGE_PIXELS = 64 * 64


def check_space(root: Path, draft: ManifestDraft, tasks: Iterable[Task]) -> int:
    """The estimated number of bytes that the tasks will write."""
    maker, settings, measured = draft.maker, draft.settings, draft.samples[:_MEASURED_SAMPLES]
    extent, rate = _extent_and_rate(maker, measured)
    made_for = maker.recipe and maker.recipe.preparation
    if made_for and not maker.preparation and 0 < extent <= _SMALL_IMAGE_PIXELS < made_for.side**2:
        log.info(
            "Hint: these images are very small for this recipe's strengths; `folder --recipe cifar` may suit them."
        )
    carried = statistics.fmean(map(_label_bytes, measured))
    carried += statistics.fmean(sum(_size(at) + _MEMBER_OVERHEAD for _, at in each.extras) for each in measured[:16])

    @cache
    def sample_bytes(variant: Variant) -> float:
        corruptions = corruptions_in(maker.recipe, [variant]) if maker.recipe else []
        noisy = settings.format == "jpeg" and any(each.grainy for each in corruptions)
        image = extent * (_NOISY_RATE if noisy else rate) + _MEMBER_OVERHEAD
        return len(settings.image_members(variant)) * image + carried

    needed = int(sum(len(task.samples) * sample_bytes(variant) for task in tasks for variant in task.variants))
    free = shutil.disk_usage(root).free
    if needed > free:
        raise BuildCError(
            f"This build needs about {format_size(needed)}, but {root} has {format_size(free)} free; "
            "free some space, choose another --out, or ask for fewer variants."
        )
    return needed


def _label_bytes(sample: Sample) -> int:
    return (0 if sample.label is None else _LABEL_MEMBER) + len(sample.annotation or b"")


def _size(location: Location) -> int:
    try:
        return len(location.read())
    except UnreadableImage:
        return 0


def _extent_and_rate(maker: Maker, samples: list[Sample]) -> tuple[float, float]:
    """The mean pixels of an image and the bytes stored for each; in a packed set, its bytes and 1."""
    if maker.recipe is None:
        return statistics.fmean(_size(sample.location) for sample in samples), 1
    channels = 1 if maker.recipe.grey else 3
    lossless_rate = None if maker.settings.format == "jpeg" else channels
    if maker.preparation:
        return maker.preparation.side**2, lossless_rate or _USUAL_RATE
    extent = statistics.fmean(pixel_count(sample.location) for sample in samples)
    return extent, lossless_rate or _own_jpeg_rate(maker, samples[:4])


def _own_jpeg_rate(maker: Maker, samples: list[Sample]) -> float:
    """Large photographs have less detail per pixel than ImageNet's."""
    stored = pixels = 0
    for sample in samples:
        with suppress(UnreadableImage, MemoryError):  # the task that meets the image names it
            image = maker.read(sample)
            stored, pixels = stored + len(encode_jpeg(image)), pixels + image.size // 3
    return min(_USUAL_RATE, _CORRUPTED_OVER_CLEAN * stored / max(1, pixels))

"""How many workers a machine has room for."""

from contextlib import suppress
from pathlib import Path

import loky
import psutil

from build_c.builders.planning.draft import ManifestDraft
from build_c.console import format_size, log
from build_c.sources.formats.images import pixel_count

_IDLE_WORKER_BYTES = 200_000_000
_BYTES_TO_DECODE, _BYTES_TO_CORRUPT = 12, 100  # for each pixel; the second where an image keeps its size
_MEASURED_SAMPLES = 32
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_workers(draft: ManifestDraft) -> int:
    """One for each core, or fewer if the largest of some images would not let that many fit."""
    cores, suite = loky.cpu_count(), draft.spec.suite
    pixels = max(pixel_count(sample.location) for sample in draft.samples[:_MEASURED_SAMPLES])
    corrupts_at_own_size = suite.kind.computed and not suite.preparation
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

"""Ordering samples, cutting them into blocks, and cutting the work that is left into tasks."""

import hashlib
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from build_c.builders.planning.spec import BuildSpec
from build_c.console import log
from build_c.errors import BuildCError, some_of
from build_c.recipes.recipe import BENCHMARK
from build_c.sources.listing import ReleasedFiles, Sample
from build_c.variants import CLEAN, Variant

Blocks = dict[int, list[Sample]]

_DECODING_SHARE = 0.05  # of a block's time; every part of a split block spends it again
_SMALLEST_SPLIT_BLOCK = 16


def in_hash_order(samples: Iterable[Sample]) -> list[Sample]:
    """Every shard mixes classes, and the first N samples are a fair subset."""
    return sorted(samples, key=lambda sample: hashlib.sha256(sample.key.encode()).digest())


def listing_digest(samples: Iterable[Sample]) -> str:
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(f"{sample.key}\0{sample.label}\0".encode() + (sample.annotation or b"") + b"\0")
    return digest.hexdigest()


def among_released(spec: BuildSpec, files: ReleasedFiles) -> list[Variant]:
    """Those of the wanted variants that a download holds. To reproduce a manifest, it must hold them all."""
    held = [variant for variant in spec.variants if variant in files.variants]
    lacking = [str(variant) for variant in spec.variants if variant not in held]
    if lacking and (spec.reproduces or not held):
        advice = "; the clean images are given with --clean" if CLEAN in spec.variants and CLEAN not in held else ""
        raise BuildCError(f"The source lacks {some_of(lacking)}{advice}.")
    assert spec.suite.recipe
    declared = spec.suite.recipe.by_name
    benchmark = {name for name, each in declared.items() if each.group == BENCHMARK}
    if missed := [name for name in lacking if name.partition("/")[0] in benchmark]:
        log.info(f"This copy lacks {len(missed)} variant(s), and is taken as the part it is: {some_of(missed)}.")
    return held


def default_shard_size(samples: int, largest: int) -> int:
    """Equal blocks, a power of two of them, so that usual numbers of workers all finish together."""
    blocks = 2
    while blocks * largest < samples:
        blocks *= 2
    return math.ceil(samples / blocks)


def cut(samples: Sequence[Sample], sizes: Iterable[tuple[int, int]]) -> Blocks:
    """Consecutive blocks, of the given (index, size), until the samples run out."""
    blocks: Blocks = {}
    start = 0
    for index, size in sizes:
        if start >= len(samples):
            break
        blocks[index] = list(samples[start : start + size])
        start += size
    return blocks


def cut_evenly(samples: Sequence[Sample], size: int) -> Blocks:
    return cut(samples, enumerate(itertools.repeat(size)))


def share_out(
    blocks: Blocks, missing: Mapping[int, Sequence[Variant]], workers: int
) -> Iterator[tuple[int, tuple[Variant, ...]]]:
    """One task a block, so that an image is decoded once.

    Only where the last round would leave workers idle are its blocks split by corruption.
    """
    last_round = len(missing) % workers
    for position, (index, variants) in enumerate(missing.items()):
        names = list(dict.fromkeys(variant.corruption for variant in variants))
        split = position >= len(missing) - last_round and len(blocks[index]) >= _SMALLEST_SPLIT_BLOCK
        parts = _best_parts(last_round, workers, names) if split else 1
        for part in range(parts):
            yield index, tuple(variant for variant in variants if variant.corruption in names[part::parts])


def _best_parts(blocks: int, workers: int, names: Collection[str]) -> int:
    def duration(parts: int) -> float:
        return math.ceil(blocks * parts / workers) * (1 / parts + _DECODING_SHARE)

    return min(range(1, len(names) + 1), key=duration)

"""The plan of a copy."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash
from msgspec.structs import replace

from build_c.builders.copies.task import CopyTask
from build_c.builders.destinations import Receiver
from build_c.builders.plan import Plan, VariantsByBlock, default_shard_size, listing_digest
from build_c.builders.tasks import BlockTask
from build_c.cards.gate import with_imagenet_terms
from build_c.manifests.manifest import Block, Manifest, Settings, Source
from build_c.sources.copies.files import CopiedFile, ImageFile, file_size
from build_c.sources.copies.listing import list_copy
from build_c.sources.samples import Listing, Sample
from build_c.variants import CLEAN, Variant

_MOST_BLOCKS = 256  # of images, and as many of other files. It keeps the manifest small
_TASK_IMAGES, _TASK_VARIANTS = 20_000, 200  # a task should write no more images, and keep no more files open


class CopyPlan(Plan):
    """Its samples are the source's files. A block has only files with images, or only files without."""

    def task(self, block: int, variants: Sequence[Variant], destination: Receiver | None, skip_bad: bool) -> BlockTask:
        expected, skip_bad = self.known_shards(block, variants), skip_bad or self._skipped_before_any
        return CopyTask(
            self.renderer,
            self.layout,
            block,
            [],
            tuple(variants),
            destination,
            expected,
            skip_bad,
            files=self._in(block),
        )

    def block_images(self, block: int) -> int:
        return sum(file.images for file in self._in(block))

    def least_tasks(self, block: int, variants: int) -> int:
        """Other files are never split among tasks, because one task links them."""
        images = self.block_images(block)
        return math.ceil(max(images * variants / _TASK_IMAGES, variants / _TASK_VARIANTS)) if images else 1

    def paths(self, wanted: VariantsByBlock) -> Iterator[str]:
        yield from super().paths(wanted)
        for block, variants in wanted.items():
            yield from (f"data/{variant}/{sample.key}" for variant in variants for sample in self.blocks[block])

    def estimate_size(self, wanted: VariantsByBlock) -> int:
        """A corrupted file is about as large as its source, and other files are stored once."""
        total = 0
        for block, variants in wanted.items():
            copies = len(variants) if self.block_images(block) else CLEAN in variants
            total += copies * sum(file_size(file.location) for file in self._in(block))
        return total

    @property
    def _skipped_before_any(self) -> bool:
        return bool(self.base and self.base.source.skipped)

    def _in(self, block: int) -> list[CopiedFile]:
        return [self._files[sample.key] for sample in self.blocks[block]]

    def _list_source(self, earlier_variants: Sequence[Variant], scratch: Path) -> Listing:
        spec = self.spec
        skip_bad = spec.skip_bad or self._skipped_before_any
        self._copy = list_copy(spec.source, spec.settings.images, spec.settings.limit, scratch, skip_bad=skip_bad)
        self._files = {file.name: file for file in sorted(self._copy.files, key=lambda file: not file.images)}
        return Listing([_sample(file) for file in self._files.values()])

    def _choose_samples(self) -> tuple[Settings, list[Sample]]:
        images = self._copy.copy.images
        usual = max(default_shard_size(images, self.spec.suite.max_shard_size), math.ceil(images / _MOST_BLOCKS))
        size = self.spec.shard_size or (self.base.settings.shard_size if self.base else usual)
        settings = replace(self.spec.settings, shard_size=size, layout=self._copy.layout, images=self._copy.words)
        return settings, self.listing.samples

    def _survey_images(self, settings: Settings) -> Settings:
        """Listing the source has done that. The names of images in a table may show that they are ImageNet's."""
        spec = self.spec
        about = with_imagenet_terms(spec.suite.about, self._copy.names_in_tables)
        self.spec = dataclasses.replace(spec, suite=dataclasses.replace(spec.suite, about=about))
        return settings

    def _cut_blocks(self) -> dict[int, list[Sample]]:
        """A parquet or array file is never cut, so its block may be larger."""
        size, blocks, images = self.settings.shard_size, list[list[Sample]](), math.inf
        others = [sample for sample in self.samples if not self._files[sample.key].images]
        for sample in self.samples[: len(self.samples) - len(others)]:
            if images + self._files[sample.key].images > size:
                blocks.append([])
                images = 0
            blocks[-1].append(sample)
            images += self._files[sample.key].images
        step = max(self.spec.suite.max_shard_size, math.ceil(len(others) / _MOST_BLOCKS))
        return dict(enumerate([*blocks, *(others[start : start + step] for start in range(0, len(others), step))]))

    def _leave_out_skipped(self, base: Manifest) -> None:
        """A skipped image stays in the copy."""

    def _describe_source(self) -> Source:
        readings = [self._readings[block] for block in self.blocks]
        return Source(
            samples=len(self.samples),
            listing=listing_digest(self.samples),
            pixels=xxhash.xxh3_128_hexdigest("".join(reading.pixels for reading in readings).encode()),
            partial=self.settings.limit is not None,
            annotated=False,
            blocks=tuple(Block(reading.block, reading.samples, reading.pixels) for reading in readings),
            skipped=tuple(skip for reading in readings for skip in reading.skipped),
            copy=self._copy.copy,
        )


def _sample(file: CopiedFile) -> Sample:
    return Sample(file.name, (("image", file.location),) if isinstance(file, ImageFile) else ())

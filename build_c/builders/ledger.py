"""What a dataset is to hold and what is known of it so far, from its manifest and from receipts.

Whatever does not continue the earlier work in the folder is refused here, before anything is written.
"""

import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import xxhash
from msgspec.structs import replace
from PIL import features

from build_c.builders import changes, plan
from build_c.builders.journal import Job, Journal, Receipt
from build_c.builders.order import Order
from build_c.builders.sources.listing import Listing, Sample
from build_c.builders.sources.subset import read_subset
from build_c.corruptions.variants import Variant, in_order
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.differences import settings_differences
from build_c.manifests.manifest import (
    DATA_VERSION,
    MANIFEST_NAME,
    Block,
    Manifest,
    Settings,
    Shard,
    Skipped,
    Source,
    shard_path,
)


class Ledger:
    def __init__(self, order: Order, journal: Journal, listing: Listing) -> None:
        self._order, self.listing = order, listing
        job = journal.job()
        held = open_dataset(order.out) if (order.out / MANIFEST_NAME).exists() else None
        self._refuse_other_target(job, held)
        self._base = order.reproduces or (held.manifest if held else None)
        earlier = self._base or job

        self.settings, self.samples = self._select(earlier.settings if earlier else None)
        wanted = (*order.variants, *(job.variants if job else held.variants if held else ()))
        self.variants = (
            tuple(variant for variant in order.reproduces.variants if variant in wanted)
            if order.reproduces
            else in_order(self.settings.recipe, wanted)
        )
        self.shards = {shard.path: shard for shard in self._base.shards} if self._base else {}
        self._read: dict[int, Receipt] = {}
        self._left_out: list[Sample] = []
        if self._base:
            self.blocks = self._follow(self._base)
        else:
            self.blocks = plan.cut_evenly(self.samples, self.settings.shard_size)
        self.enter(journal.receipts() if job else ())
        if earlier:
            self._refuse_changes(earlier)

    @property
    def read_blocks(self) -> list[int]:
        """The blocks whose source pixels are on record."""
        return sorted(self._read)

    def is_empty(self, block: int) -> bool:
        return block in self._read and not self._read[block].samples

    def expected(self, block: int, variants: Iterable[Variant]) -> tuple[Shard, ...]:
        paths = (shard_path(variant, block) for variant in variants)
        return tuple(self.shards[path] for path in paths if path in self.shards)

    def enter(self, receipts: Iterable[Receipt]) -> None:
        for receipt in receipts:
            if self._read.setdefault(receipt.block, receipt).pixels != receipt.pixels:
                raise self._other_source("its images changed while the build was running")
            self.shards.update((shard.path, shard) for shard in receipt.shards)

    def check_source(self, readings: Iterable[Receipt]) -> None:
        """Compare a fresh reading of the blocks with the record."""
        for reading in readings:
            recorded = self._read[reading.block]
            if unreadable := [skip.key for skip in reading.skipped if skip not in recorded.skipped]:
                raise self._other_source(f"{some_of(unreadable, 3)} cannot be read")
            if reading.pixels != recorded.pixels:
                stored = self.expected(reading.block, self.variants)
                samples = self.blocks[reading.block]
                raise self._other_source(changes.pixel_change(self._order.out, stored, self.settings, samples))
        if not self._order.reproduces and (mended := changes.readable(self._left_out, self.settings)):
            raise self._other_source(f"{some_of(mended, 3)}, skipped before, can now be read")

    def dataset(self, deviations: Sequence[str]) -> Dataset:
        if self._base and set(self.variants) <= set(self._base.variants):
            return Dataset(self._order.out, self._base, self.variants)
        source = self._base.source if self._base else self._source()
        manifest = Manifest(
            settings=self.settings,
            about=self._order.suite.about,
            libraries=_libraries(deviations),
            source=source,
            classes=self.listing.classes,
            class_subset=self.listing.class_subset,
            annotation_header=self.listing.annotation_header,
            shards=tuple(
                self.shards[shard_path(variant, block.index)] for variant in self.variants for block in source.blocks
            ),
        )
        return Dataset(self._order.out, manifest.sealed(), self.variants)

    def _select(self, earlier: Settings | None) -> tuple[Settings, list[Sample]]:
        order, samples = self._order, self.listing.samples
        settings = order.settings
        if order.subset:
            settings = replace(settings, subset=tuple(sorted(read_subset(order.subset, samples))))
        if settings.subset is not None:
            chosen = set(settings.subset)
            samples = [sample for sample in samples if sample.key in chosen]
        samples = plan.in_hash_order(samples)[: settings.limit]
        size = order.shard_size or (earlier and earlier.shard_size)
        size = size or plan.default_shard_size(len(samples), order.suite.largest_shard)
        return replace(settings, shard_size=size), samples

    def _follow(self, manifest: Manifest) -> plan.Blocks:
        """Cut the samples as the manifest did, whether or not the source still has the images it skipped."""
        source = manifest.source
        skipped = {skip.key for skip in source.skipped}
        self._left_out = [sample for sample in self.samples if sample.key in skipped]
        self.samples = [sample for sample in self.samples if sample.key not in skipped]
        if skipped and self.settings.limit:
            del self.samples[self.settings.limit - len(skipped) :]
        self.enter(Receipt(block.index, block.samples, block.pixels, (), ()) for block in source.blocks)
        return plan.cut(self.samples, ((block.index, block.samples) for block in source.blocks))

    def _refuse_other_target(self, job: Job | None, held: Dataset | None) -> None:
        out, target = self._order.out, self._order.reproduces
        digest = target.digest if target else None
        if job and job.reproduces != digest:
            raise UsageError(f"{out} holds other unfinished work; finish that, or choose another --out.")
        if held and digest and held.manifest.digest != digest:
            raise UsageError(f"{out} already holds another dataset; choose another --out.")

    def _refuse_changes(self, earlier: Manifest | Job) -> None:
        changed = settings_differences(earlier.settings, self.settings)
        if earlier.data_version != DATA_VERSION:
            changed.append(f"data_version {earlier.data_version} instead of {DATA_VERSION}")
        if changed:
            raise UsageError(f"{self._order.out} was built with {', '.join(changed)}; choose another --out.")
        source = earlier.source if isinstance(earlier, Manifest) else earlier
        if source.listing != plan.listing_digest(self.samples):
            change = changes.listing_change(self._order.out, self.shards.values(), source.samples, self.samples)
            raise self._other_source(change)
        if earlier.classes != self.listing.classes:
            raise self._other_source("its class names differ")

    def _other_source(self, change: str) -> BuildCError:
        if self._order.reproduces:
            return BuildCError(f"This is a different source from the manifest's: {change}.")
        return BuildCError(
            f"The source has changed since {self._order.out} was begun: {change}. Restore it, or choose another --out."
        )

    def _source(self) -> Source:
        readings = [self._read[index] for index in self.blocks]
        skipped: tuple[Skipped, ...] = tuple(skip for reading in readings for skip in reading.skipped)
        skipped_keys = {skip.key for skip in skipped}
        kept = [sample for sample in self.samples if sample.key not in skipped_keys]
        if not kept:
            raise BuildCError(f"None of the source's {len(skipped):,} images can be used ({skipped[0].reason}).")
        suite = self._order.suite
        whole = suite.whole.get(self.settings.split, len(self.listing.samples))
        blocks = tuple(Block(read.block, read.samples, read.pixels) for read in readings if read.samples)
        return Source(
            samples=len(kept),
            listing=plan.listing_digest(kept),
            pixels=xxhash.xxh3_128_hexdigest("".join(block.pixels for block in blocks).encode()),
            partial=len(kept) != whole or not all(suite.key_mark in sample.key for sample in kept),
            annotated=any(sample.annotation is not None for sample in kept),
            blocks=blocks,
            skipped=skipped,
        )


def _libraries(deviations: Sequence[str]) -> dict[str, str]:
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in ("build-c", "numba", "numpy", "pillow")},
        "libjpeg-turbo": str(features.version("libjpeg_turbo")),
        "self-check": f"differs in: {', '.join(deviations)}" if deviations else "passed",
    }

"""The manifest in the making: what a dataset is to hold, and what is known of it from earlier work and receipts.

Whatever does not continue the earlier work is refused here, before anything is written.
"""

import dataclasses
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import xxhash
from msgspec.structs import replace
from PIL import features

from build_c.builders.execution.receipts import Receipt, UnfinishedBuild
from build_c.builders.planning import changes, plan
from build_c.builders.planning.maker_choice import maker_for
from build_c.builders.planning.spec import BuildSpec
from build_c.console import log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.differences import settings_differences
from build_c.manifests.manifest import Archive, Block, Manifest, Settings, Shard, Skipped, Source, shard_path
from build_c.recipes.variant_choice import in_order
from build_c.sources.listing import Listing, Sample
from build_c.sources.reader import read_source
from build_c.sources.released.archives import checked_archives
from build_c.sources.subset import read_subset
from build_c.suites.released import refuse_a_release
from build_c.variants import Variant

_READ_OTHERWISE = " If the source is unchanged, it now reads otherwise than in build-c 0.1, which misread some layouts."


@dataclass(frozen=True)
class EarlierWork:
    """What lies at `place` already: a finished dataset, an unfinished build with its receipts, or both."""

    place: Path
    dataset: Dataset | None = None
    unfinished: UnfinishedBuild | None = None
    receipts: Sequence[Receipt] = ()

    @property
    def variants(self) -> tuple[Variant, ...]:
        held = (self.dataset.variants or self.dataset.manifest.variants) if self.dataset else ()
        return (*held, *self.unfinished.variants) if self.unfinished else held


class ManifestDraft:
    def __init__(self, spec: BuildSpec, earlier: EarlierWork, scratch: Path) -> None:
        """List the source. What it offers only as a stream is copied into `scratch`."""
        self.spec, self._earlier = spec, earlier
        self._refuse_other_target()
        self.listing = listing = _listing(spec, earlier, scratch)
        self._base = spec.reproduces or (earlier.dataset.manifest if earlier.dataset else None)
        latest = earlier.unfinished or self._base  # an extension may have added a plugin or an outside file

        self.variants = self._variants()
        settings, self.samples = self._select(latest.settings if latest else None)
        if latest:
            self._refuse_other_settings(latest, settings)
        self.maker = maker_for(spec, settings, listing, self.variants, latest.settings if latest else None)
        self.settings = self.maker.settings
        self.shards = {shard.path: shard for shard in self._base.shards} if self._base else {}
        self._read: dict[int, Receipt] = {}
        self._left_out: list[Sample] = []
        self.archives: tuple[Archive, ...] = ()
        if self._base:
            self.blocks = self._follow(self._base)
        else:
            self.blocks = plan.cut_evenly(self.samples, self.settings.shard_size)
        self.enter(earlier.receipts)
        if begun := self._base or earlier.unfinished:
            self._refuse_other_listing(begun)

    def check_archives(self) -> None:
        """Say whether a release's archives match their published hashes, and keep that for the manifest."""
        if self.listing.released:
            self.archives = checked_archives(self.listing.released.archives, self.spec.suite.published_hashes)

    @property
    def read_blocks(self) -> list[int]:
        """The blocks whose source pixels are on record."""
        return sorted(self._read)

    def unknown(self) -> dict[int, list[Variant]]:
        """Per block, the variants whose shard has no hash yet."""
        return self.lacking(self.shards.keys())

    def lacking(self, paths: Iterable[str]) -> dict[int, list[Variant]]:
        """Per block, the variants whose shard is not among `paths`."""
        held = set(paths)
        filled = (index for index in self.blocks if index not in self._read or self._read[index].samples)
        found = {index: [each for each in self.variants if shard_path(each, index) not in held] for index in filled}
        return {index: variants for index, variants in found.items() if variants}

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
                stored, samples = self.expected(reading.block, self.variants), self.blocks[reading.block]
                raise self._other_source(changes.pixel_change(self._earlier.place, stored, self.maker, samples))
        if not self.spec.reproduces and (mended := changes.readable(self._left_out, self.maker)):
            raise self._other_source(
                f"{some_of([each.location.describe() for each in mended], 3)}, skipped before, can now be read"
            )

    def unfinished(self) -> UnfinishedBuild:
        return UnfinishedBuild(
            self.spec.data_version,
            self.settings,
            self.variants,
            len(self.samples),
            plan.listing_digest(self.samples),
            self.listing.classes,
            self.spec.reproduces.digest if self.spec.reproduces else None,
        )

    def manifest(self, deviations: Sequence[str]) -> Manifest:
        """The manifest, once every shard of `variants` is known. It may list more variants than these."""
        base = self._base
        about = replace(base.about if base else self.spec.suite.about, **self.spec.about)
        if base and set(self.variants) <= set(base.variants):
            if other := dict.fromkeys(str(each.variant) for each in base.shards if each != self.shards[each.path]):
                log.info(
                    f"{some_of(list(other))} came out with other bytes than the manifest's, as a network's output may "
                    "on another machine. That is no fault, but this copy has a digest of its own."
                )
            return replace(base, about=about, shards=tuple(self.shards[each.path] for each in base.shards)).sealed()
        source = base.source if base else self._source()
        about = replace(about, archives=tuple(dict.fromkeys((*about.archives, *self.archives))))
        return Manifest(
            data_version=self.spec.data_version,
            settings=self.settings,
            about=about,
            libraries=_libraries(deviations),
            source=source,
            classes=self.listing.classes,
            class_subset=self.listing.class_subset,
            annotation_header=self.listing.annotation_header,
            shards=tuple(
                self.shards[shard_path(variant, block.index)] for variant in self.variants for block in source.blocks
            ),
        ).sealed()

    def is_partial(self, kept: Sequence[Sample]) -> bool:
        """Whether these are not the suite's whole standard set."""
        suite = self.spec.suite
        whole = suite.whole.get(self.settings.split, len(self.listing.samples))
        return self.listing.partial or len(kept) != whole or not all(suite.key_mark in each.key for each in kept)

    def _variants(self) -> tuple[Variant, ...]:
        spec, released = self.spec, self.listing.released
        wanted = (*(plan.among_released(spec, released) if released else spec.variants), *self._earlier.variants)
        if spec.reproduces:
            return tuple(variant for variant in spec.reproduces.variants if variant in wanted)
        return in_order(spec.suite.recipe, wanted)

    def _select(self, earlier: Settings | None) -> tuple[Settings, list[Sample]]:
        spec, samples = self.spec, self.listing.samples
        settings = spec.settings
        if earlier and spec.any_format:
            settings = replace(settings, format=earlier.format)
        if spec.subset:
            settings = replace(settings, subset=tuple(sorted(read_subset(spec.subset, samples))))
        if settings.subset is not None:
            chosen = set(settings.subset)
            samples = [sample for sample in samples if sample.key in chosen]
        samples = plan.in_hash_order(samples)[: settings.limit]
        size = spec.shard_size or (earlier and earlier.shard_size)
        size = size or plan.default_shard_size(len(samples), spec.suite.largest_shard)
        return replace(settings, shard_size=size), samples

    def _follow(self, manifest: Manifest) -> plan.Blocks:
        """Cut the samples as the manifest did, whether or not the source still has the images it skipped."""
        source = manifest.source
        skipped = {skip.key for skip in source.skipped}
        self._left_out = [sample for sample in self.samples if sample.key in skipped]
        self.samples = [sample for sample in self.samples if sample.key not in skipped]
        if skipped and self.settings.limit:
            del self.samples[self.settings.limit - len(skipped) :]
        found = set(extra_kinds(self.samples))
        if lacking := sorted(set(source.extras) - found):
            raise self._other_source(f"its samples have no {some_of(lacking)}; masks are given with --masks")
        if (more := found - set(source.extras)) and self.spec.source.masks:
            raise self._other_source(f"its samples now have {some_of(sorted(more))}")
        if more:  # the first release left a WebDataset's other members behind
            self.samples = [
                sample._replace(extras=tuple(extra for extra in sample.extras if extra[0] not in more))
                for sample in self.samples
            ]
        self.enter(Receipt(block.index, block.samples, block.pixels, (), ()) for block in source.blocks)
        return plan.cut(self.samples, ((block.index, block.samples) for block in source.blocks))

    def _refuse_other_target(self) -> None:
        earlier, digest = self._earlier, self.spec.reproduces.digest if self.spec.reproduces else None
        if earlier.unfinished and earlier.unfinished.reproduces != digest:
            raise UsageError(f"{earlier.place} holds other unfinished work; finish that, or choose another --out.")
        if earlier.dataset and self.spec.reproduces and not changes.is_rebuild(earlier.dataset, self.spec.reproduces):
            raise UsageError(f"{earlier.place} already holds another dataset; choose another --out.")

    def _refuse_other_settings(self, begun: Manifest | UnfinishedBuild, settings: Settings) -> None:
        changed = settings_differences(changes.grown_to(begun.settings, settings), settings)
        if begun.data_version != self.spec.data_version:
            changed.append(f"data_version {begun.data_version} instead of {self.spec.data_version}")
        if changed and self.spec.reproduces:
            raise BuildCError(f"The manifest's dataset was built with {', '.join(changed)}.")
        if changed:
            raise UsageError(f"{self._earlier.place} was built with {', '.join(changed)}; choose another --out.")

    def _refuse_other_listing(self, begun: Manifest | UnfinishedBuild) -> None:
        source = begun.source if isinstance(begun, Manifest) else begun
        if source.listing != plan.listing_digest(self.samples):
            stored = self.shards.values()
            raise self._other_source(changes.listing_change(self._earlier.place, stored, source.samples, self.samples))
        if begun.classes != self.listing.classes:
            raise self._other_source("its class names differ")

    def _other_source(self, change: str) -> BuildCError:
        by_first_release = self._base and self._base.libraries.get("build-c", "").startswith("0.1.")
        why = _READ_OTHERWISE if by_first_release else ""
        if self.spec.reproduces:
            return BuildCError(f"This is a different source from the manifest's: {change}.{why}")
        return BuildCError(
            f"The source has changed since {self._earlier.place} was begun: {change}.{why} "
            "Restore it, or choose another --out."
        )

    def _source(self) -> Source:
        readings = [self._read[index] for index in self.blocks]
        skipped: tuple[Skipped, ...] = tuple(skip for reading in readings for skip in reading.skipped)
        skipped_keys = {skip.key for skip in skipped}
        kept = [sample for sample in self.samples if sample.key not in skipped_keys]
        if not kept:
            raise BuildCError(f"None of the source's {len(skipped):,} images can be used ({skipped[0].reason}).")
        blocks = tuple(Block(read.block, read.samples, read.pixels) for read in readings if read.samples)
        return Source(
            samples=len(kept),
            listing=plan.listing_digest(kept),
            pixels=xxhash.xxh3_128_hexdigest("".join(block.pixels for block in blocks).encode()),
            partial=self.is_partial(kept),
            annotated=any(sample.annotation is not None for sample in kept),
            blocks=blocks,
            skipped=skipped,
            extras=extra_kinds(kept),
            edition=self.listing.edition,
        )


def _listing(spec: BuildSpec, earlier: EarlierWork, scratch: Path) -> Listing:
    rules = spec.suite.source
    if rules.release:
        return rules.release.listing(
            dataclasses.replace(spec.source, variants=(*spec.variants, *earlier.variants)), scratch
        )
    if spec.suite.kind.computed and not (rules.bundled or spec.reproduces or earlier.dataset):
        refuse_a_release(spec.source.source)
    try:
        return read_source(rules, spec.source, scratch)
    except UsageError as error:
        if spec.source.made_by.startswith("0.1."):
            raise BuildCError(f"{error}{_READ_OTHERWISE}") from None
        raise


def extra_kinds(samples: Iterable[Sample]) -> tuple[str, ...]:
    return tuple(sorted({kind for sample in samples for kind, _ in sample.extras}))


def _libraries(deviations: Sequence[str]) -> dict[str, str]:
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in ("build-c", "numba", "numpy", "pillow")},
        "libjpeg-turbo": str(features.version("libjpeg_turbo")),
        "self-check": f"differs in: {', '.join(deviations)}" if deviations else "passed",
    }

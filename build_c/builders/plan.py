"""The plan of a build: its samples, blocks and variants, and what is known so far about its shards.

A plan refuses anything that does not continue the dataset that is there already, before a file is written.
"""

import dataclasses
import hashlib
import math
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import xxhash
from msgspec.structs import replace
from PIL import features

from build_c import migrations
from build_c.builders.destinations import Receiver
from build_c.builders.estimates import estimate_size
from build_c.builders.renderer import Renderer, make_renderer
from build_c.builders.spec import BuildSpec, keeping_objects_in_place
from build_c.builders.tasks import BlockTask, TaskResult
from build_c.cards.gate import with_imagenet_terms
from build_c.console import warn
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.dataset import Dataset, layout_of
from build_c.manifests.manifest import Archive, Block, Manifest, Settings, Shard, Skipped, Source
from build_c.manifests.verification import settings_differences
from build_c.recipes.recipe import BENCHMARK
from build_c.recipes.selection import sort_variants
from build_c.sources.reader import read_source
from build_c.sources.samples import Listing, ReleasedFiles, Sample
from build_c.sources.subset import read_subset
from build_c.sources.survey import survey_images
from build_c.suites import refuse_released_source
from build_c.variants import CLEAN, Variant

VariantsByBlock = Mapping[int, Sequence[Variant]]


class Plan:
    """A build's samples, cut into blocks. It collects the tasks' results, and makes the manifest from them.

    Args:
        spec: What to build.
        scratch: A folder for a copy of a source that can only be read as a stream.
        earlier: The finished dataset that this build repairs or extends.
        begun: The variants that an interrupted run was building.
    """

    def __init__(
        self, spec: BuildSpec, scratch: Path, earlier: Dataset | None = None, begun: Sequence[Variant] = ()
    ) -> None:
        self.spec, self._earlier = spec, earlier
        if earlier and spec.reproduces and not _is_rebuild(earlier.manifest, spec.reproduces):
            raise UsageError(f"{earlier.location} already holds another dataset; choose another --out.")
        self.base = spec.reproduces or (earlier.manifest if earlier else None)  # what the new manifest continues
        held = (earlier.variants or earlier.manifest.variants) if earlier else ()
        self.listing = self._list_source((*held, *begun), scratch)
        annotations = self.listing.spatial if spec.suite.kind.has_samples else "labels"  # a copy may have any
        if annotations and not spec.reproduces:
            self.spec = spec = keeping_objects_in_place(spec, annotations)
        self.variants = self._choose_variants((*held, *begun))
        settings, self.samples = self._choose_samples()
        if "range" in spec.suite.source.choices and not spec.reproduces:
            settings = self._survey_images(settings)
        if self.base:
            settings = self._continue_settings(self.base, settings)
        self.renderer = self._make_renderer(settings)
        self.settings = self.renderer.settings
        self.layout = layout_of(self.settings)

        self._shards: dict[tuple[Variant, int], Shard] = {}  # by variant and block
        self._readings: dict[int, TaskResult] = {}  # the first result of each block
        self._skipped_before: list[Sample] = []
        self.blocks = self._follow_blocks(self.base) if self.base else self._cut_blocks()
        unusable = [self.listing.unusable[each.key] for each in self.samples if each.key in self.listing.unusable]
        if unusable and not spec.skip_bad:
            raise UsageError(f"{some_of(unusable)}. Mend that, or add --skip-bad to leave {len(unusable):,} out.")

    @property
    def read_blocks(self) -> list[int]:
        """The blocks whose source pixels have a digest already."""
        return sorted(self._readings)

    def add(self, result: TaskResult) -> None:
        if self._readings.setdefault(result.block, result).pixels != result.pixels:
            raise self._source_changed("its images changed while the build was running")
        self._shards.update(((shard.variant, result.block), shard) for shard in result.shards)

    def known_shards(self, block: int, variants: Iterable[Variant]) -> tuple[Shard, ...]:
        """Return the shards of a block that have a hash already."""
        return tuple(self._shards[variant, block] for variant in variants if (variant, block) in self._shards)

    def missing(self, present: Iterable[Shard]) -> dict[int, list[Variant]]:
        """Return the variants of each block whose shard is not `present`."""
        places, missing = {(shard.variant, shard.block) for shard in present}, {}
        for block in self.blocks:
            all_skipped = block in self._readings and not self._readings[block].samples
            variants = [variant for variant in self.variants if (variant, block) not in places]
            if variants and not all_skipped:
                missing[block] = variants
        return missing

    def unhashed(self) -> dict[int, list[Variant]]:
        """Return the variants of each block whose shard has no hash yet."""
        return self.missing(self._shards.values())

    def task(self, block: int, variants: Sequence[Variant], destination: Receiver | None, skip_bad: bool) -> BlockTask:
        samples, expected = self.blocks[block], self.known_shards(block, variants)
        return BlockTask(self.renderer, self.layout, block, samples, tuple(variants), destination, expected, skip_bad)

    def block_images(self, block: int) -> int:
        return len(self.blocks[block])

    def least_tasks(self, block: int, variants: int) -> int:
        """Return the number of tasks among which so many variants of a block should be split, at least."""
        return 1

    def most_tasks(self, variants: Sequence[Variant]) -> int:
        """Return the number of workers that could be busy with these variants."""
        return len(self.blocks) * max(1, len({variant.corruption for variant in variants}))

    def kernel_variants(self, variants: Sequence[Variant]) -> list[Variant]:
        """Return variants that use the same kernels as these, and that the self-check has answers for."""
        return list(variants)

    def paths(self, wanted: VariantsByBlock) -> Iterator[str]:
        """Yield the paths of these shards, and of any other files that they list."""
        return (self.layout.shard_path(variant, block) for block, variants in wanted.items() for variant in variants)

    def estimate_size(self, wanted: VariantsByBlock) -> int:
        return estimate_size(self, wanted)

    def check_source(self, readings: Iterable[TaskResult]) -> None:
        """Compare a new reading of some blocks with the earlier one."""
        for reading in readings:
            before = self._readings[reading.block]
            if unreadable := [skip.key for skip in reading.skipped if skip not in before.skipped]:
                raise self._source_changed(f"{some_of(unreadable, 3)} cannot be read")
            if reading.pixels != before.pixels:
                keys = [sample.key for sample in self.blocks[reading.block]]
                raise self._source_changed(f"the pixels differ in at least one of {some_of(keys, 3)}")
        if not self.spec.reproduces:
            readable = [sample.key for sample in self._skipped_before if self.renderer.is_readable(sample)]
            if readable:
                raise self._source_changed(f"{some_of(readable, 3)} was skipped before, but can now be read")

    def manifest(self, deviations: Sequence[str], archives: Sequence[Archive]) -> Manifest:
        """Make the manifest, once every shard has a hash. That of a partial copy lists further variants."""
        base = self.base
        about = replace(base.about if base else self.spec.suite.about, **self.spec.about)
        if self.settings.kind.computed and not self.spec.reproduces:
            about = with_imagenet_terms(about, (sample.key for sample in self.samples))
        if base and set(self.variants) <= set(base.variants):
            shards = tuple(self._shards[shard.variant, shard.block] for shard in base.shards)
            pairs = zip(shards, base.shards, strict=True)
            if changed := sorted({str(new.variant) for new, old in pairs if new.identity != old.identity}):
                warn(
                    f"{some_of(changed)} came out with other bytes than the manifest's, as a network's output may "
                    "on another machine. That is no fault, but this copy has a digest of its own."
                )
            return replace(base, about=about, shards=shards).sealed()
        source = base.source if base else self._describe_source()
        return Manifest(
            data_version=self.spec.data_version,
            settings=self.settings,
            about=replace(about, archives=tuple(dict.fromkeys((*about.archives, *archives)))),
            libraries=_libraries(deviations),
            source=source,
            classes=self.listing.classes,
            class_subset=self.listing.class_subset,
            annotation_header=self.listing.annotation_header,
            shards=tuple(self._shards[variant, block.index] for variant in self.variants for block in source.blocks),
        ).sealed()

    def _list_source(self, earlier_variants: Sequence[Variant], scratch: Path) -> Listing:
        spec, rules = self.spec, self.spec.suite.source
        if spec.suite.kind.computed and not (rules.bundled or self.base):
            refuse_released_source(spec.source.source)
        options = dataclasses.replace(spec.source, variants=(*spec.variants, *earlier_variants))
        try:
            return read_source(rules, options, scratch)
        except UsageError as error:
            if hint := migrations.misread_source_hint(spec.source.made_by):
                raise BuildCError(f"{error.message}{hint}") from None
            raise

    def _choose_variants(self, earlier_variants: Sequence[Variant]) -> tuple[Variant, ...]:
        spec, released = self.spec, self.listing.released
        wanted = (*(_variants_in_release(spec, released) if released else spec.variants), *earlier_variants)
        if spec.reproduces:
            return tuple(variant for variant in spec.reproduces.variants if variant in wanted)
        return sort_variants(spec.suite.recipe, wanted)

    def _make_renderer(self, settings: Settings) -> Renderer:
        return make_renderer(self.spec, settings, self.listing, self.variants)

    def _ordered_subset(self) -> tuple[Settings, list[Sample]]:
        """Order the samples by the hash of their keys, so that shards mix classes and --limit is a fair subset."""
        spec, settings, samples = self.spec, self.spec.settings, self.listing.samples
        if spec.subset:
            settings = replace(settings, subset=tuple(sorted(read_subset(spec.subset, samples))))
        if settings.subset is not None:
            keys = set(settings.subset)
            samples = [sample for sample in samples if sample.key in keys]
        return settings, sorted(samples, key=lambda sample: hashlib.sha256(sample.key.encode()).digest())

    def _choose_samples(self) -> tuple[Settings, list[Sample]]:
        spec, (settings, samples) = self.spec, self._ordered_subset()
        samples = samples[: settings.limit]
        if spec.shard_size:
            shard_size = spec.shard_size
        elif self.base:
            shard_size = self.base.settings.shard_size
        else:
            shard_size = default_shard_size(len(samples), spec.suite.max_shard_size)
        return replace(settings, shard_size=shard_size), samples

    def _survey_images(self, settings: Settings) -> Settings:
        """Record how deep and transparent images are read. Those that `--skip-bad` must skip become unreadable."""
        images = [image for sample in self.samples for _, image in sample.images]
        reading, unusable = survey_images(images, settings.reading, skip_bad=self.spec.skip_bad)
        if unusable:
            self.samples = [
                sample._replace(images=tuple((name, unusable.get(image, image)) for name, image in sample.images))
                for sample in self.samples
            ]
        return replace(settings, reading=reading)

    def _continue_settings(self, base: Manifest, settings: Settings) -> Settings:
        """Refuse settings that differ from the manifest's. More corruptions may add plugins and assets."""
        before = base.settings
        settings = replace(settings, assets=before.assets, machine_dependent=before.machine_dependent)
        if settings.format == before.format and not before.compressed:  # uncompressed PNG is continued as it is
            settings = replace(settings, compressed=False)
        given = [(plugin.sha256, plugin.corruptions) for plugin in settings.plugins]  # a file may have been renamed
        if all((plugin.sha256, plugin.corruptions) in given for plugin in before.plugins):
            before = replace(before, plugins=settings.plugins)
        changes = settings_differences(before, settings)
        if base.data_version != self.spec.data_version:
            changes.append(f"data_version {base.data_version} instead of {self.spec.data_version}")
        if not changes:
            return settings
        if self._earlier and not self.spec.reproduces:
            raise UsageError(f"{self._earlier.location} was built with {', '.join(changes)}; choose another --out.")
        raise BuildCError(f"The manifest's dataset was built with {', '.join(changes)}.")

    def _cut_blocks(self) -> dict[int, list[Sample]]:
        size = self.settings.shard_size
        return {start // size: self.samples[start : start + size] for start in range(0, len(self.samples), size)}

    def _follow_blocks(self, base: Manifest) -> dict[int, list[Sample]]:
        """Cut the samples as the manifest did, whether or not the source still has the images that it skipped."""
        self._leave_out_skipped(base)
        self._check_listing(base)
        self._shards = {(shard.variant, shard.block): shard for shard in base.shards}
        blocks, start = {}, 0
        for block in base.source.blocks:
            self._readings[block.index] = TaskResult(block.index, block.samples, block.pixels, (), ())
            blocks[block.index] = self.samples[start : start + block.samples]
            start += block.samples
        return blocks

    def _leave_out_skipped(self, base: Manifest) -> None:
        skipped = {skip.key for skip in base.source.skipped}
        self._skipped_before = [sample for sample in self.samples if sample.key in skipped]
        self.samples = [sample for sample in self.samples if sample.key not in skipped]
        if self.settings.limit and not self.settings.stream:
            del self.samples[self.settings.limit - len(skipped) :]

    def _check_listing(self, base: Manifest) -> None:
        recorded, found = set(base.source.extras), set(extra_members(self.samples))
        if recorded - found:
            lacking = some_of(sorted(recorded - found))
            raise self._source_changed(f"its samples have no {lacking}; masks are given with --masks")
        if found - recorded and self.spec.source.masks:
            raise self._source_changed(f"its samples now have {some_of(sorted(found - recorded))}")
        if found - recorded:
            self.samples = [
                sample._replace(extras=migrations.recorded_extras(sample.extras, recorded)) for sample in self.samples
            ]
        if len(self.samples) != base.source.listed:
            raise self._source_changed(f"it has {len(self.samples):,} images instead of {base.source.listed:,}")
        if listing_digest(self.samples) != base.source.listing:
            raise self._source_changed("its names, labels or annotations differ")
        if self.listing.classes != base.classes:
            raise self._source_changed("its class names differ")

    def _source_changed(self, change: str) -> BuildCError:
        hint = migrations.misread_source_hint(self.base.libraries.get("build-c", "") if self.base else "")
        if self.spec.reproduces:
            return BuildCError(f"This is a different source from the manifest's: {change}.{hint}")
        return BuildCError(
            f"The source has changed since the first run: {change}.{hint} Restore it, or choose another --out."
        )

    def _describe_source(self) -> Source:
        readings = [self._readings[block] for block in self.blocks]
        skipped = tuple(skip for reading in readings for skip in reading.skipped)
        skipped_keys = {skip.key for skip in skipped}
        kept = [sample for sample in self.samples if sample.key not in skipped_keys]
        if not kept:
            raise BuildCError(f"None of the source's {len(skipped):,} images can be used ({skipped[0].reason}).")
        blocks = tuple(Block(each.block, each.samples, each.pixels) for each in readings if each.samples)
        return self._source_of(kept, blocks, skipped)

    def _source_of(self, kept: Sequence[Sample], blocks: tuple[Block, ...], skipped: tuple[Skipped, ...]) -> Source:
        suite = self.spec.suite
        standard_size = suite.standard_sizes.get(self.settings.split, len(self.listing.samples))
        is_standard = len(kept) == standard_size and all(suite.key_marker in sample.key for sample in kept)
        return Source(
            samples=len(kept),
            listing=listing_digest(kept),
            pixels=xxhash.xxh3_128_hexdigest("".join(block.pixels for block in blocks).encode()),
            partial=self.listing.partial or not is_standard,
            annotated=any(sample.annotation is not None for sample in kept),
            blocks=blocks,
            skipped=skipped,
            extras=extra_members(kept),
            edition=self.listing.edition,
        )


def default_shard_size(samples: int, largest: int) -> int:
    """Return the size that gives equal blocks, a power of two of them, so that the workers finish together."""
    blocks = 2
    while blocks * largest < samples:
        blocks *= 2
    return math.ceil(samples / blocks)


def listing_digest(samples: Iterable[Sample]) -> str:
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(f"{sample.key}\0{sample.label}\0".encode() + (sample.annotation or b"") + b"\0")
    return digest.hexdigest()


def extra_members(samples: Iterable[Sample]) -> tuple[str, ...]:
    return tuple(sorted({name for sample in samples for name, _ in sample.extras}))


def _variants_in_release(spec: BuildSpec, files: ReleasedFiles) -> list[Variant]:
    """Return the wanted variants that a download holds. To reproduce a manifest, it must hold them all."""
    held = [variant for variant in spec.variants if variant in files.variants]
    lacking = [variant for variant in spec.variants if variant not in held]
    if lacking and (spec.reproduces or not held):
        advice = "; the clean images are given with --clean" if CLEAN in lacking else ""
        raise BuildCError(f"The source lacks {some_of(list(map(str, lacking)))}{advice}.")
    assert spec.suite.recipe
    benchmark = {each.name for each in spec.suite.recipe.corruptions if each.group == BENCHMARK}
    if missed := [str(variant) for variant in lacking if variant.corruption in benchmark]:
        warn(f"This copy lacks {len(missed)} variant(s), so only the others are used: {some_of(missed)}.")
    return held


def _is_rebuild(found: Manifest, target: Manifest) -> bool:
    """Return whether two manifests are the same, apart from shards that differ from machine to machine."""
    wanted = {shard.path: shard for shard in target.shards}
    shards = tuple(
        shard if found.settings.is_portable(shard.variant) else wanted.get(shard.path, shard) for shard in found.shards
    )
    return replace(found, shards=shards).content_digest() == target.digest


def _libraries(deviations: Sequence[str]) -> dict[str, str]:
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in ("build-c", "numba", "numpy", "pillow")},
        "libjpeg-turbo": str(features.version("libjpeg_turbo")),
        "self-check": f"differs in: {', '.join(deviations)}" if deviations else "passed",
    }

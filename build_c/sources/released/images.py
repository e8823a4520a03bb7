"""List a release of image files: `<corruption>/<severity>/<WordNet id>/<name>.JPEG`, in any folders or archives."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from build_c.console import log, progress_bar, warn
from build_c.errors import BuildCError, UsageError, some_of
from build_c.sources.archives import archive_files
from build_c.sources.classes import class_names
from build_c.sources.filenames import folder_of, is_archive
from build_c.sources.keys import make_keys
from build_c.sources.locations import DiskFile, SourceFile, Spool
from build_c.sources.reader import SourceRules
from build_c.sources.released.download import (
    SkippedFiles,
    as_posix,
    download_path,
    files_under,
    read_clean,
    with_clean_images,
)
from build_c.sources.released.index import IndexWriter, ReleasedImages, VariantFolder, jpeg_size
from build_c.sources.samples import Listing, Sample, SourceOptions
from build_c.variants import CLEAN, Variant, by_corruption, stored_name

_VARIANT = r"(?P<variant>[^/]+/[0-9]{1,2}(?:\.[0-9]+)?)"  # a corruption, and its severity or level
_CLASS = r"(?P<wordnet_id>n[0-9]{8})"
_IMAGE_PATH = re.compile(rf"(?P<folder>(?:.*/)?{_VARIANT})/(?P<name>{_CLASS}/[^/]+\.(?i:jpe?g))", re.DOTALL)
_CLASS_FOLDER = re.compile(rf".*/{_VARIANT}/{_CLASS}", re.DOTALL)
_MEASURED_IMAGES = 5


@dataclass(frozen=True)
class ImageRelease:
    """The layout of ImageNet-C and its relatives.

    Attributes:
        published: Its variants.
        side: The width and height of its images.
        originals: How to read `--clean`.
        class_count: How many classes it has, if not all of ImageNet's.
        levels: Each corruption's levels, if folders may be named by level, as in `sparkles/5.00`.
        pairs_with_originals: Whether its images were made from those of `--clean`.
    """

    published: Collection[Variant]
    side: int
    originals: SourceRules
    class_count: int | None = None
    levels: Mapping[str, Sequence[object]] = field(default_factory=dict)
    pairs_with_originals: bool = True

    def recognises(self, path: str) -> bool:
        match = _IMAGE_PATH.fullmatch(path)
        return bool(match and self.parse_variant(match["variant"]) not in (None, CLEAN))

    def parse_variant(self, folders: str) -> Variant | None:
        """Parse `fog/3` or `sparkles/5.00`. Return None if this release has no such variant."""
        corruption, number = folders.split("/")
        name = stored_name(corruption)
        severity_of = {level: severity for severity, level in enumerate(self.levels.get(name, ()), 1)}
        variant = Variant(name, severity_of.get(float(number), -1) if "." in number else int(number))
        return variant if variant == CLEAN or variant in self.published else None

    def listing(self, options: SourceOptions, scratch: Path) -> Listing:
        clean = read_clean(self.originals, options, scratch)
        with closing(IndexWriter(scratch)) as index:
            scan = _DownloadScan(index, self, options)
            with Spool(scratch) as spool:
                scan.read(download_path(options), spool)
            folders = scan.one_folder_per_variant()
            surplus = self._surplus_classes(scan.classes, folders, clean)
            names, folders = _common_images(index, folders, surplus)
            keys = make_keys(names)
            index.finish(dict(zip(names, keys, strict=True)))
        files = ReleasedImages(index.path, folders)

        classes = self._classes(set(map(folder_of, keys)), clean)
        numbers = {name: number for number, name in enumerate(classes)}
        locations = files.locations(next(iter(folders.values())), keys)
        samples = [Sample.single(key, at, numbers[folder_of(key)]) for key, at in zip(keys, locations, strict=True)]
        clean_samples = self._clean_samples(samples, clean) if clean else None
        size = self._usual_size(files, keys[:_MEASURED_IMAGES])
        files = replace(
            files,
            clean_is_source=bool(clean_samples) and CLEAN not in folders,
            size=None if options.rebuilding else size,  # the manifest's hashes check more than the size
        )
        return Listing(
            clean_samples or samples,
            classes,
            partial=size != (self.side, self.side),
            warnings=() if clean and classes == clean.classes else self._check_classes(classes, options),
            released=files,
        )

    def _surplus_classes(
        self, classes: Mapping[str, set[str]], wanted: Iterable[Variant], clean: Listing | None
    ) -> dict[str, set[str]]:
        """Return the classes that only one corruption has. In one copy of Tiny-ImageNet-C, `frost` has 1,000."""
        if not self.class_count:
            return {}
        surplus = {}
        for corruption in by_corruption(wanted):
            own = classes[corruption]
            others = {name for other, names in classes.items() if other != corruption for name in names}
            if not others and clean:
                others = set(clean.classes)
            if others and others < own and len(own) != self.class_count:
                surplus[corruption] = own - others
                log.info(
                    f"{corruption} has {len(own):,} classes, and the rest of the set has {len(others):,}. Skipping "
                    f"the other {len(own - others):,}, so that every corruption is scored on the same classes."
                )
        return surplus

    def _classes(self, present: set[str], clean: Listing | None) -> tuple[str, ...]:
        if unknown := sorted(present - set(class_names("imagenet"))):
            raise UsageError(f"ImageNet has no class {some_of(unknown)}, so this is not the release.")
        if self.class_count is None:
            return class_names("imagenet")
        if clean and present <= set(clean.classes):
            return clean.classes
        if len(present) > self.class_count:
            raise UsageError(
                f"The source has {len(present):,} classes, but this release has {self.class_count}. To tell which, "
                "give the original set as --clean, or put another corruption beside this one."
            )
        return tuple(sorted(present))

    def _check_classes(self, classes: tuple[str, ...], options: SourceOptions) -> tuple[str, ...]:
        """Stop, unless a manifest has recorded the labels already. Then return a warning for its score."""
        if len(classes) >= (self.class_count or 0):
            return ()
        message = (
            f"The source has only {len(classes)} of the {self.class_count} classes, so their labels differ from those "
            "of a model trained on all. Give the whole original set as --clean."
        )
        if not options.rebuilding:
            raise UsageError(message)
        return (message,)

    def _clean_samples(self, samples: list[Sample], clean: Listing) -> list[Sample] | None:
        clean_keys = {sample.key for sample in clean.samples}
        is_a_rebuild = 2 * sum(sample.key in clean_keys for sample in samples) > len(samples)  # exported by us
        if self.pairs_with_originals or is_a_rebuild:
            return with_clean_images(samples, clean)
        return _with_stand_ins(samples, clean)

    def _usual_size(self, files: ReleasedImages, keys: list[str]) -> tuple[int, int]:
        """Measure a few images of each variant. All others are compared with the result when they are read."""
        locations = (location for folder in files.folders.values() for location in files.locations(folder, keys))
        sizes = [size for location in locations if (size := jpeg_size(location.read()))]
        width, height = statistics.mode(sizes or [(self.side, self.side)])
        if (width, height) != (self.side, self.side):
            warn(
                f"This copy has images of {width}×{height}, not {self.side}×{self.side}, "
                "so it does not count as the standard set."
            )
        return width, height


def _with_stand_ins(samples: list[Sample], clean: Listing) -> list[Sample] | None:
    """Give each sample a different clean image of its class. Return None if a class has too few."""
    by_class = defaultdict(list)
    for original in sorted(clean.samples, key=lambda sample: sample.key, reverse=True):
        by_class[original.label].append(original)
    needed = Counter(sample.label for sample in samples)
    if any(count > len(by_class[label]) for label, count in needed.items()):
        warn(
            "The images of --clean are not the originals of the release's, and some class has too few to stand in "
            "for them. They only number the classes, so there will be no clean score."
        )
        return None
    log.info(
        f"The clean images are not the originals of the release's. {len(samples):,} of the {len(clean.samples):,} "
        "stand in for them, each under the key of an image of its class."
    )
    return [sample.with_image(by_class[sample.label].pop().image) for sample in samples]


class _DownloadScan:
    """One pass over a download, which adds the images of the wanted variants to the index.

    `classes` has the classes of every corruption, wanted or not.
    """

    def __init__(self, index: IndexWriter, release: ImageRelease, options: SourceOptions) -> None:
        self._index = index
        self._options = options
        self._wanted = {*options.variants, CLEAN}
        self._parse_variant = cache(release.parse_variant)
        self._folders: dict[tuple[str | None, str], VariantFolder] = {}  # by archive and path
        self._copies: dict[Variant, list[VariantFolder]] = defaultdict(list)
        self._skipped = SkippedFiles()
        self.classes: dict[str, set[str]] = defaultdict(set)

    def read(self, path: Path, spool: Spool) -> None:
        with progress_bar("Listing", 0, " files", delay=2) as bar:
            for file in files_under(path, self._should_enter):
                if is_archive(file.path):
                    for name, member in archive_files(file.path, spool, hard_links=False):
                        self._add(name, member, file.path)
                else:
                    self._add(as_posix(file.path), file, None)
                    bar.update()
        self._skipped.log()

    def one_folder_per_variant(self) -> dict[Variant, VariantFolder]:
        """If an archive lies beside its unpacked folder, take the archive, which nobody has changed."""
        options = self._options
        has_corrupted = bool(self._copies.keys() - {CLEAN})
        if not has_corrupted and not (self._copies and set(options.variants) == {CLEAN}):
            raise UsageError(
                f"{options.source} holds none of the wanted variants of {options.title}, "
                "as <corruption>/<severity>/<WordNet id>/<name>.JPEG in archives or folders."
            )
        folders = {}
        for variant, copies in self._copies.items():
            best = [folder for folder in copies if folder.archive] or copies
            if len(best) > 1:
                raise UsageError(f"The source holds {variant} twice, as {best[0]} and {best[1]}. Pass only one copy.")
            folders[variant] = best[0]
        if unpacked := [str(variant) for variant, copies in self._copies.items() if len(copies) > 1]:
            log.info(f"Taking {some_of(unpacked, 3)} from the archives, not from the unpacked folders beside them.")
        return folders

    def _should_enter(self, path: str) -> bool:
        match = _CLASS_FOLDER.fullmatch(path)
        if not match or not (variant := self._parse_variant(match["variant"])):
            return True
        self.classes[variant.corruption].add(match["wordnet_id"])
        return variant in self._wanted

    def _add(self, path: str, file: SourceFile, archive: str | None) -> None:
        match = _IMAGE_PATH.fullmatch(path)
        if not match or not (variant := self._parse_variant(match["variant"])):
            self._skipped.add(file.describe())
            return
        self.classes[variant.corruption].add(match["wordnet_id"])
        if variant not in self._wanted:
            return
        folder = self._folders.get((archive, match["folder"]))
        if not folder:
            holder = "" if isinstance(file, DiskFile) else file.path
            folder = VariantFolder(len(self._folders), match["folder"], archive, holder)
            self._folders[archive, match["folder"]] = folder
            self._copies[variant].append(folder)
        self._index.add(folder, match["name"], file)


def _common_images(
    index: IndexWriter, folders: dict[Variant, VariantFolder], surplus: Mapping[str, set[str]]
) -> tuple[list[str], dict[Variant, VariantFolder]]:
    """Check that all variants have the same images, apart from `surplus` classes. Return those, and the variants."""
    names = list(index.images)

    def images_in(variant: Variant) -> set[int]:
        images = index.images_in(folders[variant])
        if variant.corruption in surplus:
            return {image for image in images if folder_of(names[image]) not in surplus[variant.corruption]}
        return images

    expected: set[int] = set()
    for variant in [variant for variant in folders if variant.corruption not in surplus] or folders:
        expected |= images_in(variant)
    # A corruption that was made from another set of images may have other images in the right classes too.
    different = {each.corruption for each in folders if each.corruption in surplus and images_in(each) - expected}
    if different:
        warn(f"Leaving out {some_of(sorted(different))}, whose images are not those of the other corruptions.")
        folders = {variant: folder for variant, folder in folders.items() if variant.corruption not in different}

    gaps = []
    for variant in folders:
        if missing := sorted(names[image] for image in expected - images_in(variant)):
            gaps.append(f"{variant} lacks {len(missing):,} ({some_of(missing[:3])})")
    if gaps:
        raise BuildCError(
            f"The variants do not hold the same {len(expected):,} images: {some_of(gaps, 4)}. "
            "Download or unpack them again, or choose the complete ones with --corruptions and --severities."
        )
    return sorted(names[image] for image in expected), folders

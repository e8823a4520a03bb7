"""Releases of image files: `<corruption>/<severity>/<WordNet id>/<name>.JPEG`, under any folders."""

import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from build_c.console import log, progress_bar, warn
from build_c.errors import BuildCError, UsageError, some_of
from build_c.sources.containers.archives import archive_members
from build_c.sources.containers.locations import File, Spool, Stored
from build_c.sources.containers.tree import is_archive
from build_c.sources.keys import keys_for
from build_c.sources.labels.standard_classes import class_names
from build_c.sources.listing import Listing, Sample, SourceRequest
from build_c.sources.released.download import as_posix, download_path, files_under
from build_c.sources.released.image_index import IndexWriter, Place, ReleasedImages, jpeg_size
from build_c.sources.released.originals import Originals, PassedOver
from build_c.sources.rules import SourceRules
from build_c.variants import CLEAN, Variant, by_corruption, stored_name

_FOLDERS = r"[^/]+/[0-9]{1,2}(?:\.[0-9]+)?"  # a corruption, and its severity or level
_IN_A_VARIANT = re.compile(rf"((?:.*/)?({_FOLDERS}))/((n[0-9]{{8}})/[^/]+\.(?i:jpe?g))", re.DOTALL)
_VARIANT_FOLDER = re.compile(rf".*/({_FOLDERS})(?:/(n[0-9]{{8}}))?", re.DOTALL)
_MEASURED_IMAGES = 5


@dataclass(frozen=True)
class ImageRelease:
    """`published` are its variants. Its classes are all of ImageNet's, or the `class_count` that it holds.

    Its generator may name a folder by a level in place of the severity, as in `sparkles/5.00`: `levels` has each
    corruption's. Unless it `pairs_with_originals`, its images were not made from those of the clean set.
    """

    published: Collection[Variant]
    side: int
    originals: SourceRules
    class_count: int | None = None
    levels: Mapping[str, Sequence[object]] = field(default_factory=dict)
    pairs_with_originals: bool = True

    def recognises(self, path: str) -> bool:
        match = _IN_A_VARIANT.fullmatch(path)
        return bool(match and self.variant_in(match[2]) not in (None, CLEAN))

    def variant_in(self, folders: str) -> Variant | None:
        """Of `fog/3` or `sparkles/5.00`; None if this release has no such."""
        typed, number = folders.split("/")
        name = stored_name(typed)
        severity_at = {level: severity for severity, level in enumerate(self.levels.get(name, ()), 1)}
        variant = Variant(name, severity_at.get(float(number), -1) if "." in number else int(number))
        return variant if variant == CLEAN or variant in self.published else None

    def listing(self, request: SourceRequest, scratch: Path) -> Listing:
        originals = Originals.of(self.originals, request, scratch)
        with closing(IndexWriter(scratch)) as index:
            scan = _Scan(index, self, {*request.variants, CLEAN})
            with Spool(scratch) as spool:
                scan.read(download_path(request), spool)
            places = scan.one_copy_each(request)
            surplus = self._surplus_classes(scan.classes, places, originals)
            names, places = _common_images(index, places, surplus)
            keys = keys_for(names)
            index.finish(dict(zip(names, keys, strict=True)))
        files = ReleasedImages(index.path, places)
        classes = self._classes({key.partition("/")[0] for key in keys}, originals)
        numbers = {name: number for number, name in enumerate(classes)}
        first = files.locations(next(iter(places.values())), keys)
        samples = [Sample.single(k, at, numbers[k.partition("/")[0]]) for k, at in zip(keys, first, strict=True)]
        size = self._usual_size(files, keys[:_MEASURED_IMAGES])
        clean = self._clean_samples(originals, samples) if originals else None
        files = replace(
            files,
            clean_is_source=bool(clean) and CLEAN not in places,
            size=None if request.rebuilding else size,  # the manifest's hashes check more than that
        )
        odd_size = size != (self.side, self.side)
        return Listing(clean or samples, classes, partial=odd_size, doubts=self._doubts(classes), released=files)

    def _clean_samples(self, originals: Originals, samples: list[Sample]) -> list[Sample] | None:
        if self.pairs_with_originals or originals.has_most_of(samples):  # such as the export of a rebuild
            return originals.matched(samples)
        return originals.standing_in(samples)

    def _surplus_classes(
        self, classes: Mapping[str, set[str]], wanted: Iterable[Variant], originals: Originals | None
    ) -> dict[str, set[str]]:
        """By corruption, the classes that no other one has: in one copy of Tiny-ImageNet-C, `frost` has 1,000."""
        surplus = {}
        for name in by_corruption(wanted) if self.class_count else ():
            others = {each for other, some in classes.items() if other != name for each in some}
            if not others and originals:
                others = set(originals.listing.classes)
            if others and others < classes[name] and len(classes[name]) != self.class_count:
                surplus[name] = classes[name] - others
                log.info(
                    f"{name} has {len(classes[name]):,} classes, and the rest of the set {len(others):,}. Passing over "
                    f"the other {len(surplus[name]):,}, so that its error is on the same classes as every other."
                )
        return surplus

    def _classes(self, present: set[str], originals: Originals | None) -> tuple[str, ...]:
        if strange := sorted(present - set(class_names("imagenet"))):
            raise UsageError(f"ImageNet has no class {some_of(strange)}, so this is not the release.")
        if self.class_count is None:
            return class_names("imagenet")
        if originals and present <= set(originals.listing.classes):
            return originals.listing.classes
        if len(present) > self.class_count:
            raise UsageError(
                f"The source has {len(present):,} classes, but this release has {self.class_count}; "
                "give the original set as --clean, or another corruption beside this one, to tell which."
            )
        return tuple(sorted(present))

    def _doubts(self, classes: tuple[str, ...]) -> tuple[str, ...]:
        if len(classes) >= (self.class_count or 0):
            return ()
        doubt = (
            f"The source has {len(classes)} of the {self.class_count} classes, and they are numbered among "
            "themselves, not as a model trained on all would. --clean with the whole original set mends that."
        )
        warn(doubt)
        return (doubt,)

    def _usual_size(self, files: ReleasedImages, keys: list[str]) -> tuple[int, int]:
        """Of some images in each variant. Every image is compared with it when it is read."""
        some = (location for place in files.places.values() for location in files.locations(place, keys))
        sizes = [size for location in some if (size := jpeg_size(location.read()))]
        width, height = statistics.mode(sizes or [(self.side, self.side)])
        if (width, height) != (self.side, self.side):
            warn(
                f"This copy has images of {width}×{height}, not {self.side}×{self.side}, "
                "so it does not count as the standard set."
            )
        return width, height


class _Scan:
    """One pass over a download, which enters the wanted variants' images in the index.

    `classes` are those of every corruption, wanted or not.
    """

    def __init__(self, index: IndexWriter, release: ImageRelease, wanted: set[Variant]) -> None:
        self._index, self._published, self._wanted = index, release.published, wanted
        self._variant_in = cache(release.variant_in)
        self._places: dict[tuple[str | None, str], Place] = {}
        self._copies = defaultdict[Variant, list[Place]](list)
        self._passed_over = PassedOver()
        self.classes = defaultdict[str, set[str]](set)

    def read(self, path: Path, spool: Spool) -> None:
        with progress_bar("Listing", 0, " files", delay=2) as bar:
            for file in files_under(path, self._enters):
                if is_archive(file.path):
                    self._read_archive(file.path, spool)
                else:
                    self._add(as_posix(file.path), file, None)
                    bar.update()
        self._passed_over.report()

    def one_copy_each(self, request: SourceRequest) -> dict[Variant, Place]:
        """An archive beside what it was unpacked to is no second copy; the archive is the untouched one."""
        if not self._copies.keys() - {CLEAN} and (not self._copies or set(request.variants) != {CLEAN}):
            raise UsageError(
                f"{request.source} holds none of the wanted variants of {request.title}, "
                "as <corruption>/<severity>/<WordNet id>/<name>.JPEG in archives or folders."
            )
        places = {}
        for variant, copies in self._copies.items():
            best = [place for place in copies if place.archive] or copies
            if len(best) > 1:
                raise UsageError(f"The source holds {variant} twice, as {best[0]} and {best[1]}; pass only one copy.")
            places[variant] = best[0]
        if twice := [str(variant) for variant, copies in self._copies.items() if len(copies) > 1]:
            log.info(f"Taking {some_of(twice, 3)} from the archives, not from the unpacked folders beside them.")
        return places

    def _enters(self, folder: str) -> bool:
        match = _VARIANT_FOLDER.fullmatch(folder)
        if not match or not (variant := self._variant_in(match[1])) or not match[2]:
            return True
        self.classes[variant.corruption].add(match[2])
        return variant in self._wanted

    def _read_archive(self, archive: str, spool: Spool) -> None:
        last, seen = None, set[Variant]()
        try:
            for name, file in archive_members(archive, spool, hard_links=False):
                last = self._add(name, file, archive) or last
                seen.add(last or CLEAN)
        except BuildCError as error:
            if last is None or isinstance(error, UsageError):
                raise
            begun = {variant.corruption for variant in seen}
            lost = [str(each) for each in self._published if each.corruption in begun and each not in seen]
            raise BuildCError(
                f"{error} It breaks off in {last}, and lacks {some_of([*lost, 'whatever came after'], 10)}. "
                "Download it again."
            ) from None

    def _add(self, name: str, file: Stored, archive: str | None) -> Variant | None:
        match = _IN_A_VARIANT.fullmatch(name)
        if not match or not (variant := self._variant_in(match[2])):
            self._passed_over.add(file.describe())
            return None
        self.classes[variant.corruption].add(match[4])
        if variant in self._wanted:
            if not (place := self._places.get((archive, match[1]))):
                place = Place(len(self._places), match[1], archive, "" if isinstance(file, File) else file.path)
                self._places[archive, match[1]] = place
                self._copies[variant].append(place)
            self._index.add(place, match[3], file)
        return variant


def _common_images(
    index: IndexWriter, places: dict[Variant, Place], surplus: Mapping[str, set[str]]
) -> tuple[list[str], dict[Variant, Place]]:
    """The images that every variant holds, if that is all of them but the `surplus` classes; and those variants."""
    names = list(index.images)

    def held_by(variant: Variant) -> set[int]:
        held, others = index.held_by(places[variant]), surplus.get(variant.corruption)
        return {each for each in held if names[each].partition("/")[0] not in others} if others else held

    everything = set[int]()
    for variant in [each for each in places if each.corruption not in surplus] or places:
        everything |= held_by(variant)
    # A corruption that was made from another set of images may have other ones in the right classes too.
    apart = {each.corruption for each in places if each.corruption in surplus and held_by(each) - everything}
    if apart:
        warn(f"Leaving out {some_of(sorted(apart))}, whose images are not those of the other corruptions.")
        places = {variant: place for variant, place in places.items() if variant.corruption not in apart}
    gaps = []
    for variant in places:
        if lacking := everything - held_by(variant):
            gaps.append(f"{variant} lacks {len(lacking):,} ({some_of(sorted(names[each] for each in lacking)[:3], 3)})")
    if gaps:
        raise BuildCError(
            f"The variants do not hold the same {len(everything):,} images: {some_of(gaps, 4)}. "
            "Fetch or unpack them again, or choose the sound ones with --corruptions and --severities."
        )
    return sorted(names[each] for each in everything), places

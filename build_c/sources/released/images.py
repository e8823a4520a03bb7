"""Releases of image files: `<corruption>/<severity>/<WordNet id>/<name>.JPEG`, under any folders."""

import io
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from PIL import Image

from build_c.console import progress_bar, say
from build_c.errors import BuildCError, UsageError, some_of
from build_c.sources.containers.locations import File, Spool, Stored
from build_c.sources.containers.tree import archive_members
from build_c.sources.keys import keys_for
from build_c.sources.labels.standard_classes import class_names
from build_c.sources.listing import Listing, Sample, SourceRequest
from build_c.sources.released.download import as_posix, download_path, files_under, is_archive
from build_c.sources.released.image_index import IndexWriter, Place, ReleasedImages
from build_c.sources.released.originals import Originals, PassedOver
from build_c.sources.rules import SourceRules
from build_c.variants import CLEAN, Variant, stored_name

_IN_A_VARIANT = re.compile(r"((?:.*/)?([^/]+/[0-5]))/(n[0-9]{8}/[^/]+\.(?i:jpe?g))", re.DOTALL)
_VARIANT_FOLDER = re.compile(r".*/([^/]+/[0-5])", re.DOTALL)


@lru_cache(maxsize=256)
def _variant(folders: str) -> Variant:
    name, severity = folders.split("/")
    return Variant(stored_name(name), int(severity))


@dataclass(frozen=True)
class ImageRelease:
    """`published` are its variants. Its classes are all of ImageNet's, or the `class_count` that it holds."""

    published: Collection[Variant]
    side: int
    originals: SourceRules
    class_count: int | None = None

    def recognises(self, path: str) -> bool:
        match = _IN_A_VARIANT.fullmatch(path)
        return bool(match and _variant(match[2]) in self.published)

    def listing(self, request: SourceRequest, scratch: Path) -> Listing:
        with closing(IndexWriter(scratch)) as index:
            scan = _Scan(index, self.published, {*request.variants, CLEAN})
            with Spool(scratch) as spool:
                scan.read(download_path(request), spool)
            places = scan.one_copy_each(request)
            names = _common_images(index, places)
            keys = keys_for(names)
            index.finish(dict(zip(names, keys, strict=True)))
        files, originals = ReleasedImages(index.path, places), Originals.of(self.originals, request, scratch)
        classes = self._classes({key.partition("/")[0] for key in keys}, originals)
        numbers = {name: number for number, name in enumerate(classes)}
        first = files.locations(next(iter(places.values())), keys)
        samples = [Sample(key, numbers[key.partition("/")[0]], at) for key, at in zip(keys, first, strict=True)]
        odd_size = self._has_another_size(files, keys[0])
        if originals:
            samples, files = originals.matched(samples), replace(files, clean_is_source=CLEAN not in places)
        return Listing(samples, classes, partial=odd_size, released=files)

    def _classes(self, present: set[str], originals: Originals | None) -> tuple[str, ...]:
        if strange := sorted(present - set(class_names("imagenet"))):
            raise UsageError(f"ImageNet has no class {some_of(strange)}, so this is not the release.")
        if self.class_count is None:
            return class_names("imagenet")
        if originals and present <= set(originals.listing.classes):
            return originals.listing.classes
        if len(present) > self.class_count:
            raise UsageError(f"The source has {len(present):,} classes, but this release has {self.class_count}.")
        if len(present) < self.class_count:
            say(
                f"Warning: the source has {len(present)} of the {self.class_count} classes, and they are numbered "
                "among themselves, not as a model trained on all would. --clean with the whole original set mends that."
            )
        return tuple(sorted(present))

    def _has_another_size(self, files: ReleasedImages, key: str) -> bool:
        for variant, place in files.places.items():
            content = files.checked_bytes(next(files.locations(place, [key])))
            with suppress(OSError), Image.open(io.BytesIO(content), formats=("JPEG",)) as image:
                if image.size != (self.side, self.side):
                    say(
                        f"Warning: {variant} has images of {image.width}×{image.height}, not {self.side}×{self.side}, "
                        "so this does not count as the standard set."
                    )
                    return True
        return False


class _Scan:
    """One pass over a download, which enters the wanted variants' images in the index."""

    def __init__(self, index: IndexWriter, published: Collection[Variant], wanted: set[Variant]) -> None:
        self._index, self._published, self._wanted = index, published, wanted
        self._places: dict[tuple[str | None, str], Place] = {}
        self._copies = defaultdict[Variant, list[Place]](list)
        self._passed_over = PassedOver()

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
            say(f"Taking {some_of(twice, 3)} from the archives, not from the unpacked folders beside them.")
        return places

    def _enters(self, folder: str) -> bool:
        match = _VARIANT_FOLDER.fullmatch(folder)
        return not match or _variant(match[1]) in self._wanted or _variant(match[1]) not in self._published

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
        if not match or ((variant := _variant(match[2])) not in self._published and variant != CLEAN):
            self._passed_over.add(file.describe())
            return None
        if variant in self._wanted:
            if not (place := self._places.get((archive, match[1]))):
                place = Place(len(self._places), match[1], archive, "" if isinstance(file, File) else file.path)
                self._places[archive, match[1]] = place
                self._copies[variant].append(place)
            self._index.add(place, match[3], file)
        return variant


def _common_images(index: IndexWriter, places: dict[Variant, Place]) -> list[str]:
    """The images that every variant holds, if that is all of them."""
    names, everything = list(index.images), set[int]()
    for place in places.values():
        everything |= index.held_by(place)
    gaps = []
    for variant, place in places.items():
        if lacking := everything - index.held_by(place):
            gaps.append(f"{variant} lacks {len(lacking):,} ({some_of(sorted(names[each] for each in lacking)[:3], 3)})")
    if gaps:
        raise BuildCError(
            f"The variants do not hold the same {len(everything):,} images: {some_of(gaps, 4)}. "
            "Fetch or unpack them again, or choose the sound ones with --corruptions and --severities."
        )
    return sorted(names[each] for each in everything)

"""Recognising a source and listing its samples."""

from dataclasses import replace
from pathlib import Path

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Spool, holds_pixels
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import is_archive, is_image
from build_c.sources.formats.images import rare_format
from build_c.sources.listing import Listing, SourceRequest
from build_c.sources.notices import passing_over
from build_c.sources.opening import files_at, unpacked, with_images
from build_c.sources.rules import OpenedSource as OpenedSource
from build_c.sources.rules import Release as Release
from build_c.sources.rules import SourceRules as SourceRules

_DOCUMENTS = (".txt", ".md", ".json", ".jsonl", ".csv", ".xml", ".parquet", ".py", ".pdf", ".html", ".yaml")


def read_source(rules: SourceRules, request: SourceRequest, scratch: Path) -> Listing:
    """List the samples without decoding any. What has no random access is copied into `scratch`."""
    if rules.release:
        return rules.release.listing(request, scratch)
    surroundings = Surroundings()
    if rules.bundled:
        return rules.list_samples(OpenedSource(request, rules.bundled(), {}, surroundings, scratch))
    listing = rules.list_samples(_open(rules, request, scratch, surroundings))
    if rules.files_only and (rare := [s.location.describe() for s in listing.samples if rare_format(s.location)]):
        warn(
            f"{len(rare):,} AVIF, JPEG 2000 or PNM file(s) are stored as they are, as jpg or png members that "
            f"other readers may not open: {some_of(rare, 3)}."
        )
    return replace(listing, doubts=tuple(surroundings.doubts))


def _open(rules: SourceRules, request: SourceRequest, scratch: Path, surroundings: Surroundings) -> OpenedSource:
    address = rules.default if request.source is None else request.source
    if address is None:
        raise UsageError(f"{request.title} needs --source: {rules.download}, or its folder.")
    wanted = ("train",) if request.split == "train" else rules.splits
    with Spool(scratch) as spool:
        tree = unpacked(files_at(address, wanted, surroundings), wanted, spool, surroundings)
        rows = own(tree, request, spool) if (own := rules.own_format or rules.own_form) else []
        opened = OpenedSource(request, rows, tree, surroundings, scratch, in_rows=bool(rows))
        if not rows:
            opened = with_images(opened, wanted, spool)
    _name_the_rest(surroundings)
    if not opened.images:
        split = f" of {request.title}'s {wanted[0]} split" if len(wanted) in (1, 2) else ""
        message = f"{address} holds no images{split}, as files, an archive, arrays or parquet."
        if any(map(is_archive, tree)):
            message += " An archive in an archive is not opened; unpack the outer one."
        raise UsageError(message)
    if rules.files_only and holds_pixels(opened.images[0].location):
        raise UsageError(f"{address} holds arrays, but `pack` stores image files as they are.")
    return opened


def _name_the_rest(surroundings: Surroundings) -> None:
    splits = [f"{name}/" for name in surroundings.other_splits if not name.startswith("../")] + surroundings.other_files
    passing_over(sorted(set(splits)), "folder(s) or file(s) of other splits")
    rest = sorted(set(surroundings.passed_over), key=lambda name: (name.lower().endswith(_DOCUMENTS), name))
    passing_over([name for name in rest if is_image(name)], "image file(s) that are hidden or no sample's")
    if others := [name for name in rest if not is_image(name)]:
        log.info(f"Taking no image from {len(others):,} file(s) without an image's extension: {some_of(others)}.")

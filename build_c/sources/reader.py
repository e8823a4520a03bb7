"""Recognising a source and listing its samples."""

from dataclasses import replace
from pathlib import Path

from build_c.console import say
from build_c.errors import BuildCError, UsageError, some_of
from build_c.sources.containers.locations import Spool
from build_c.sources.containers.splits import Preference, names_a_split
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import ARCHIVES, Tree, base_name, is_image
from build_c.sources.containers.unpacking import Contents, contents, local_tree, opened
from build_c.sources.formats.images import rare_format
from build_c.sources.listing import Listing, SourceRequest
from build_c.sources.notices import ReadsOtherwise, passing_over
from build_c.sources.rules import OpenedSource, SourceRules

_DOCUMENTS = (".txt", ".md", ".json", ".jsonl", ".csv", ".xml", ".parquet", ".py", ".pdf", ".html", ".yaml")


def read_source(rules: SourceRules, request: SourceRequest, scratch: Path) -> Listing:
    """List the samples without decoding any. What has no random access is copied into `scratch`."""
    surroundings = Surroundings()
    if rules.bundled:
        return rules.labelling(OpenedSource(request, Contents(rules.bundled(), surroundings), {}, scratch))
    try:
        listing = rules.labelling(_open(rules, request, scratch, surroundings))
    except ReadsOtherwise as error:
        if request.rebuilding and error.before:
            raise BuildCError(f"The source now reads otherwise than in build-c 0.1: {error.before}. {error}") from None
        raise
    if rules.files_only and (rare := [s.location.describe() for s in listing.samples if rare_format(s.location)]):
        say(
            f"Warning: {len(rare):,} AVIF, JPEG 2000 or PNM file(s) are stored as they are, as jpg or png members that "
            f"other readers may not open: {some_of(rare, 3)}."
        )
    return replace(listing, corrections=tuple(dict.fromkeys((*listing.corrections, *surroundings.corrections))))


def _open(rules: SourceRules, request: SourceRequest, scratch: Path, surroundings: Surroundings) -> OpenedSource:
    address = rules.default if request.source is None else request.source
    if address is None:
        raise UsageError(f"{request.title} needs --source: {rules.download}, or its folder.")
    wanted = ("train",) if request.split == "train" else rules.splits
    with Spool(scratch) as spool:
        tree = opened(_files(address, wanted, surroundings), wanted, spool, surroundings)
        if batches := rules.own_form(tree, request, spool) if rules.own_form else []:
            source = Contents(batches, surroundings, in_rows=True)
        else:
            source = contents(tree, wanted, spool, surroundings, request.reading)
    _name_the_rest(surroundings)
    if not source.images:
        split = f" of {request.title}'s {wanted[0]} split" if len(wanted) in (1, 2) else ""
        nested = " An archive in an archive is not opened; unpack the outer one." * any(
            name.lower().endswith(ARCHIVES) for name in tree
        )
        raise UsageError(f"{address} holds no images{split}, as files, an archive, arrays or parquet.{nested}")
    if rules.files_only and getattr(source.images[0].location, "shape", None):
        raise UsageError(f"{address} holds arrays, but `pack` stores image files as they are.")
    return OpenedSource(request, source, tree, scratch)


def _name_the_rest(surroundings: Surroundings) -> None:
    splits = [f"{name}/" for name in surroundings.other_splits if not name.startswith("../")] + surroundings.other_files
    if unknown := [
        name for name in surroundings.other_splits if not (name[:3] == "../" or names_a_split(base_name(name)))
    ]:
        surroundings.corrections.append(f"it did not know {unknown[0]}/ for another split")
    passing_over(sorted(set(splits)), "folder(s) or file(s) of other splits")
    rest = sorted(set(surroundings.passed_over), key=lambda name: (name.lower().endswith(_DOCUMENTS), name))
    passing_over([name for name in rest if is_image(name)], "image file(s) that are hidden or no sample's")
    if others := [name for name in rest if not is_image(name)]:
        say(f"Taking no image from {len(others):,} file(s) without an image's extension: {some_of(others)}.")


def _files(address: str, wanted: Preference, surroundings: Surroundings) -> Tree:
    if address.startswith("hf:"):
        from build_c.sources.containers.remote import hub_tree

        return hub_tree(address, wanted, surroundings)
    if address.startswith(("http://", "https://")):
        raise UsageError(f"--source takes a path or hf://datasets/ORG/NAME; download {address} first.")
    return local_tree(address, wanted, surroundings)

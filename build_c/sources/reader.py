"""Open a source and list its samples, by the rules of a suite."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from build_c.addresses import is_url, parse_url
from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.arrays import read_arrays
from build_c.sources.filenames import (
    USE_CORRUPT,
    folder_of,
    is_archive,
    is_array_file,
    is_image,
    is_parquet,
    log_skipped,
)
from build_c.sources.folders import Files, FileTree, source_path
from build_c.sources.locations import ByteRange, SourceImage, Spool, ZipMember, full_path, holds_pixels
from build_c.sources.samples import Listing, SourceOptions
from build_c.sources.splits import Splits, hub_split, mentions_split, split_named
from build_c.sources.tree import read_local, unpack_archives
from build_c.sources.webdataset import read_webdataset

USE_FOLDER = "For your own classes, use `build-c folder`."
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_DOCUMENTS = (".txt", ".md", ".json", ".jsonl", ".csv", ".xml", ".parquet", ".py", ".pdf", ".html", ".yaml")


@dataclass
class OpenedSource:
    """The images of a source, before they have keys.

    Attributes:
        scratch: A folder for temporary files.
        in_rows: Whether the images are rows of a table or an array, and so have an order.
        classes: The names that a parquet file gives to its numbered labels.
        other_labels: The class names in the parquet files of the other splits.
        warnings: Reasons why the labels may not be the numbers that a model was trained with.
    """

    options: SourceOptions
    scratch: Path
    tree: FileTree
    images: list[SourceImage] = field(default_factory=list)
    in_rows: bool = False
    classes: tuple[str, ...] = ()
    other_labels: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    def stop_about_labels(self, message: str) -> None:
        """Stop, unless a manifest has recorded the labels already. Then its score gets the message."""
        if not self.options.rebuilding:
            raise UsageError(message)
        self.warnings.append(message)

    def log_unused_extras(self) -> None:
        """A standard benchmark has only images and labels, so it leaves out the other members of a shard."""
        kinds = sorted({kind for image in self.images for kind, _ in image.extras})
        log_skipped(kinds, "kind(s) of member that the benchmark does not have")


class Release(Protocol):
    """The file layout of a published benchmark."""

    def listing(self, options: SourceOptions, scratch: Path) -> Listing: ...

    def recognises(self, path: str) -> bool:
        """Return whether a path, which may continue into an archive, is one of its corrupted images or arrays."""


@dataclass(frozen=True)
class SourceRules:
    """How a suite reads its source.

    Attributes:
        list_samples: Gives the images their keys and labels.
        splits: The splits that may be read, the preferred one first.
        options: The options that name further inputs, such as `labels`.
        choices: The options that decide between two readings. The manifest records them.
        default: Where the images are without `--source`.
        download: What to ask the user for if there is no default.
        own_format: Finds the images in a file format that only this dataset has.
        bundled: Returns images that need no source.
        files_only: Whether arrays are refused.
        upright: Whether EXIF rotation is applied. The published generators ignore it.
        release: Lists a published benchmark, in place of `list_samples`.
    """

    list_samples: Callable[[OpenedSource], Listing]
    splits: Splits = ("test", "val", "train")
    options: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    default: str | None = None
    download: str = "an archive of the images"
    own_format: Callable[[Files, SourceOptions, Spool], list[SourceImage]] | None = None
    bundled: Callable[[], list[SourceImage]] | None = None
    files_only: bool = False
    upright: bool = False
    release: Release | None = None


def read_source(rules: SourceRules, options: SourceOptions, scratch: Path) -> Listing:
    """List the samples without decoding any. What has no random access is copied into `scratch`."""
    if rules.release:
        return rules.release.listing(options, scratch)
    if rules.bundled:
        source = OpenedSource(options, scratch, FileTree(), rules.bundled())
    else:
        source = _open(rules, options, scratch)
    listing = rules.list_samples(source)
    return replace(listing, warnings=tuple(source.warnings))


def _open(rules: SourceRules, options: SourceOptions, scratch: Path) -> OpenedSource:
    address = rules.default if options.source is None else options.source
    if address is None:
        raise UsageError(f"{options.title} needs --source: {rules.download}, or its folder.")
    chosen = options.reading.get("split")
    wanted = (split_named(chosen) or chosen,) if chosen else ("train",) if options.split == "train" else rules.splits
    source = OpenedSource(options, scratch, _read_tree(address, wanted))
    with Spool(scratch) as spool:
        unpack_archives(source.tree, wanted, spool)
        if "split" in rules.choices and not options.rebuilding:
            _check_one_split(source.tree)
        _find_images(source, rules, wanted, spool)
    _log_skipped_files(source.tree)

    if not source.images:
        split = f" of {options.title}'s {wanted[0]} split" if len(wanted) in (1, 2) else ""
        message = f"{address} holds no images{split}, as files, an archive, arrays or parquet."
        if any(map(is_archive, source.tree.files)):
            message += " An archive in an archive is not opened, so unpack the outer one."
        raise UsageError(message)
    if rules.files_only and holds_pixels(source.images[0].location):
        raise UsageError(f"{address} holds arrays, but `pack` stores image files as they are.")
    if chosen and not mentions_split(full_path(source.images[0].location), wanted[0]):
        is_in_npz = holds_pixels(source.images[0].location) and source.tree.skipped_splits
        if not is_in_npz:
            raise UsageError(f"{address} has no split {chosen!r} for --split.")
    if not options.rebuilding:
        _check_names(source.images)
    return source


def _check_one_split(tree: FileTree) -> None:
    splits = sorted({split for name in tree.files if is_parquet(name) and (split := hub_split(name))})
    if len(splits) > 1:
        raise UsageError(f"The source has the splits {some_of(splits)}. Choose one with --split.")
    folders = sorted({folder_of(name) or "." for name in tree.files if is_parquet(name) and hub_split(name)})
    if len(folders) > 1:
        raise UsageError(f"The source has the subsets {some_of(folders)}. Pass one as --source. {USE_CORRUPT}")


def _check_names(images: list[SourceImage]) -> None:
    """Stop if an archive's names are in an unknown encoding. They give the keys, and the order of the classes."""
    for name, file, *_ in images:
        if isinstance(file, ZipMember):
            is_garbled = file.garbled
        else:
            is_garbled = isinstance(file, ByteRange) and _NOT_UTF8.search(folder_of(name)) is not None
        if is_garbled:
            raise UsageError(
                f"The names in {file.path} are not UTF-8, such as {name!a}. Unpack it first, in the encoding of the "
                "computer that made it (as with `unzip -O gbk`), and pass the folder."
            )


def _read_tree(address: str, wanted: Splits) -> FileTree:
    if not is_url(address):
        return read_local(source_path(address, "the original images"), wanted)
    try:
        repository = parse_url(address)
    except UsageError:
        raise UsageError(f"--source takes a path or hf://datasets/ORG/NAME. Download {address} first.") from None
    from build_c.sources.hub import read_hub  # the Hub's client is slow to load

    log.info(f"Taking the images from {address}.")
    return read_hub(repository, wanted)


def _find_images(source: OpenedSource, rules: SourceRules, wanted: Splits, spool: Spool) -> None:
    """Set `source.images`, by the format of the files."""
    tree, reading = source.tree, source.options.reading
    if not tree.files:
        return
    if rules.own_format and (images := rules.own_format(tree.files, source.options, spool)):
        source.images, source.in_rows = images, True
    elif all(map(is_parquet, tree.files)):
        from build_c.sources.parquet import read_parquet  # pyarrow is slow to load

        may_ask = "image_member" in rules.choices and not source.options.rebuilding
        source.images, source.classes, source.other_labels = read_parquet(tree, reading, spool, may_ask=may_ask)
        source.in_rows = True
    elif all(map(is_array_file, tree.files)):
        value_range = reading.get("range", "") if "range" in rules.choices else None
        source.images, source.in_rows = read_arrays(tree, wanted, spool, value_range, source.options.made_by), True
    elif (samples := read_webdataset(tree, reading.get("image_member"), source.options.made_by)) is not None:
        source.images = samples
    else:
        for name, file in tree.files.items():
            if is_image(name):
                source.images.append(SourceImage(name, file))
            else:
                tree.skipped.append(name)


def _log_skipped_files(tree: FileTree) -> None:
    folders = {f"{name}/" for name in tree.other_splits if not name.startswith("../")}
    log_skipped(sorted(folders.union(tree.skipped_splits)), "folder(s) or file(s) of other splits")
    # Documents come last, since a file of an unknown type is more likely to be a lost image.
    skipped = sorted(set(tree.skipped), key=lambda name: (name.lower().endswith(_DOCUMENTS), name))
    log_skipped([name for name in skipped if is_image(name)], "image file(s) that are hidden or not part of a sample")
    log_skipped([name for name in skipped if not is_image(name)], "file(s) without an image's extension")

"""List the files in a folder. The folders of other splits, which may hold millions, are not entered."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from build_c.errors import UsageError
from build_c.manifests.dataset import CHECKSUMS_NAME, WORK_FOLDER
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.sources.archives import archive_files
from build_c.sources.filenames import CLASS_LIST, METADATA_FILES, base_name, is_hidden, is_hidden_image, is_image
from build_c.sources.locations import DiskFile, SourceFile, Spool
from build_c.sources.splits import Splits, class_folders, has_split_word, split_folders, unwanted_folders

Files = dict[str, SourceFile]  # by relative path


@dataclass
class FileTree:
    """The files of one split of a source, and what its labels may depend on besides.

    Attributes:
        files: The files that hold the images.
        side_files: Class lists and metadata. Names that start with `../` are beside the split's folder.
        outer_class_list: A class list beside a source that is a single file. It may be about other files.
        folders: All folders of the split, including the empty ones.
        outputs: The folders that build-c wrote, which are not part of the source.
        other_splits: The folders of the other splits, each with its class folders.
        unopened_splits: Those of them that would hold archives, arrays or parquet files, which may have labels.
        other_metadata: The metadata files of the other splits.
        other_parquet: The parquet files of the other splits, if they are on this machine.
        unseen_splits: The other splits that could not be listed.
        skipped_splits: The files of the other splits, to name in the log.
        skipped: The other files that are not used, to name in the log.
    """

    files: Files = field(default_factory=dict)
    side_files: Files = field(default_factory=dict)
    outer_class_list: SourceFile | None = None
    folders: set[str] = field(default_factory=set)
    outputs: list[str] = field(default_factory=list)
    other_splits: dict[str, set[str]] = field(default_factory=dict)
    unopened_splits: list[str] = field(default_factory=list)
    other_metadata: list[SourceFile] = field(default_factory=list)
    other_parquet: list[SourceFile] = field(default_factory=list)
    unseen_splits: list[str] = field(default_factory=list)
    skipped_splits: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


class FolderEntries(NamedTuple):
    """One folder in a walk. `prefix` is its relative path with a final slash, and the dicts map names to paths."""

    prefix: str
    files: dict[str, str]
    subfolders: dict[str, str]
    hidden: list[str]
    is_output: bool = False


def source_path(address: str, wanted: str) -> Path:
    """Return the local path that `--source` names. `wanted` says what it should hold."""
    path = Path(address).expanduser().absolute()
    if not address or not path.exists():
        raise UsageError(f"There is no file or folder {address!r} for --source.")
    if (path / MANIFEST_NAME).is_file() and (path / CHECKSUMS_NAME).is_file():
        raise UsageError(f"{address} is a dataset that build-c made. Pass {wanted} as --source.")
    return path


def walk(path: str, prefix: str = "", parents: tuple[str, ...] = ()) -> Iterator[FolderEntries]:
    """Yield a folder and all below it, in sorted order. As with `os.walk`, delete a subfolder to skip it.

    Links are followed, except in circles. A folder that build-c wrote is yielded as empty.
    """
    real_path = os.path.realpath(path)
    if real_path in parents:
        return
    entries = _scan(path)
    if prefix and (WORK_FOLDER in entries or {MANIFEST_NAME, CHECKSUMS_NAME} <= entries.keys()):
        yield FolderEntries(prefix, {}, {}, [], is_output=True)
        return
    folder = FolderEntries(prefix, {}, {}, [])
    for name in sorted(entries):
        entry = entries[name]
        if is_hidden(name):
            folder.hidden.append(name)
        elif entry.is_dir():
            folder.subfolders[name] = entry.path
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            folder.files[name] = entry.path
    yield folder
    for name, subfolder in folder.subfolders.items():
        yield from walk(subfolder, f"{prefix}{name}/", (*parents, real_path))


def all_files(path: Path, scratch: Path) -> Files:
    """Return the files of a folder or an archive, of all splits."""
    if path.is_dir():
        folders = walk(str(path.absolute()))
        return {folder.prefix + name: DiskFile(file) for folder in folders for name, file in folder.files.items()}
    with Spool(scratch) as spool:
        return dict(archive_files(str(path.absolute()), spool))


def find_file(files: Files, file_name: str) -> SourceFile | None:
    """Return the file of this name that is nearest to the top."""
    names = [name for name in files if base_name(name) == file_name]
    return files[min(names, key=len)] if names else None


def read_folder(path: Path, wanted: Splits) -> FileTree:
    """List the files of the wanted split, and note the classes of the others."""
    tree = FileTree()
    _note_sibling_splits(tree, path)
    for folder in walk(str(path)):
        if folder.is_output:
            tree.outputs.append(folder.prefix)
            continue
        if folder.prefix:
            tree.folders.add(folder.prefix[:-1])
        tree.files.update((folder.prefix + name, DiskFile(file)) for name, file in folder.files.items())
        tree.skipped += (folder.prefix + name for name in folder.hidden if is_hidden_image(name))
        for name in _unwanted_subfolders(tree, path / folder.prefix, folder.subfolders, wanted):
            _note_split(tree, Path(folder.subfolders.pop(name)), folder.prefix + name)
    return tree


def _unwanted_subfolders(tree: FileTree, parent: Path, subfolders: dict[str, str], wanted: Splits) -> list[str]:
    def has_images(name: str) -> bool:
        return any(is_image(file) for folder in walk(subfolders[name], f"{name}/") for file in folder.files)

    return list(unwanted_folders(subfolders, wanted, lambda name: _subfolders(tree, parent / name), has_images))


def _note_sibling_splits(tree: FileTree, path: Path) -> None:
    """If the source is one split's folder, look beside it, so that it gets the classes of the whole set."""
    own = path.parent if path.name in ("images", path.parent.name) else path
    if not has_split_word(own.name) or not os.access(own.parent, os.R_OK):
        return
    siblings = sorted(own.parent.iterdir())
    splits = split_folders(sibling.name for sibling in siblings if sibling.is_dir())
    if own.name not in splits:
        return
    for sibling in siblings:
        if sibling != own and sibling.name in splits:
            _note_split(tree, sibling, f"../{sibling.name}")
        elif sibling.name in (CLASS_LIST, "wnids.txt", *METADATA_FILES) and sibling.is_file():
            tree.side_files[f"../{sibling.name}"] = DiskFile(str(sibling))


def _note_split(tree: FileTree, folder: Path, name: str) -> None:
    tree.other_splits[name] = class_folders(folder.name, lambda inside: _subfolders(tree, folder.parent / inside))
    tables = (str(folder / file) for file in METADATA_FILES)
    tree.other_metadata += map(DiskFile, filter(os.path.isfile, tables))  # unlike Path's, it hides a PermissionError


def _subfolders(tree: FileTree, folder: Path) -> set[str]:
    try:
        return {name for name, entry in _scan(str(folder)).items() if not is_hidden(name) and entry.is_dir()}
    except PermissionError:
        tree.unseen_splits.append(str(folder))
        return set()


def _scan(folder: str) -> dict[str, os.DirEntry[str]]:
    """Names are decoded as UTF-8 whatever the locale, so that keys are the same everywhere."""
    with os.scandir(folder) as entries:
        return {os.fsencode(entry.name).decode(errors="surrogateescape"): entry for entry in entries}

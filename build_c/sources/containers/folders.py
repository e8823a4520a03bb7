"""The files in a folder, without those of other splits, which may be millions."""

import os
from collections.abc import Set
from functools import cache
from pathlib import Path

from build_c.errors import UsageError
from build_c.manifests.dataset import CHECKSUMS_NAME, WORK_FOLDER
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.sources.containers.archives import archive_members
from build_c.sources.containers.locations import File, Spool
from build_c.sources.containers.splits import Preference, class_folders, may_name_a_split, other_splits, splits_among
from build_c.sources.containers.surroundings import CLASS_LIST, METADATA, Surroundings
from build_c.sources.containers.tree import Tree, is_hidden, is_hidden_image, is_image


def source_path(address: str, wanted: str) -> Path:
    """What `--source` names on this machine. `wanted` is what it should hold."""
    path = Path(address).expanduser().absolute()
    if not address or not path.exists():
        raise UsageError(f"There is no file or folder {address!r} for --source.")
    if (path / MANIFEST_NAME).is_file() and (path / CHECKSUMS_NAME).is_file():
        raise UsageError(f"{address} is a dataset that build-c made; pass {wanted} as --source.")
    return path


def is_our_output(names: Set[str]) -> bool:
    """Whether a folder with these entries is one that build-c wrote, or is writing."""
    return WORK_FOLDER in names or {MANIFEST_NAME, CHECKSUMS_NAME} <= names


def folder_tree(path: Path, wanted: Preference, surroundings: Surroundings) -> Tree:
    """A split's folder has the same classes as the whole set, so what lies beside it counts."""
    own = path.parent if path.name in ("images", path.parent.name) else path
    if may_name_a_split(own.name) and os.access(own.parent, os.R_OK):
        beside = sorted(own.parent.iterdir())
        splits = splits_among(other.name for other in beside if other.is_dir())
        for other in beside if own.name in splits else ():
            if other != own and other.name in splits:
                _note_split(other, f"../{other.name}", surroundings)
            elif other.name in (CLASS_LIST, "wnids.txt", *METADATA) and other.is_file():
                surroundings.side_files[f"../{other.name}"] = File(str(other))
    return _walk(path, "", (), wanted, surroundings)


def all_files(path: Path, scratch: Path) -> Tree:
    """Those of a folder or of an archive, whatever their split."""
    if path.is_dir():
        return _walk(path.absolute(), "", (), (), Surroundings())
    with Spool(scratch) as spool:
        return dict(archive_members(str(path.absolute()), spool))


def _entries(folder: Path) -> dict[str, os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        return {os.fsencode(entry.name).decode(errors="surrogateescape"): entry for entry in scan}  # any locale


def _walk(folder: Path, prefix: str, above: tuple[str, ...], wanted: Preference, surroundings: Surroundings) -> Tree:
    """Follows links, except in circles. It never enters what build-c wrote."""
    if (real := os.path.realpath(folder)) in above:
        return {}
    entries = _entries(folder)
    if prefix and is_our_output(entries.keys()):
        surroundings.outputs.append(prefix)
        return {}
    if prefix:
        surroundings.folders.add(prefix[:-1])
    surroundings.passed_over += (prefix + name for name in entries if is_hidden_image(name))
    tree: Tree = {}
    folders = {}
    for name in sorted(name for name in entries if not is_hidden(name)):
        if (entry := entries[name]).is_dir():
            folders[name] = Path(entry.path)
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            tree[prefix + name] = File(entry.path)

    @cache
    def enter(name: str) -> Tree:
        return _walk(folders[name], f"{prefix}{name}/", (*above, real), wanted, surroundings)

    others = other_splits(
        folders,
        wanted,
        lambda name: _subfolders(folder / name, surroundings),
        lambda name: any(map(is_image, enter(name))),
    )
    for name, path in folders.items():
        if name in others:
            _note_split(path, prefix + name, surroundings)
        else:
            tree |= enter(name)
    return tree


def _subfolders(folder: Path, surroundings: Surroundings) -> set[str]:
    try:
        return {name for name, entry in _entries(folder).items() if not is_hidden(name) and entry.is_dir()}
    except PermissionError:
        surroundings.unseen_splits.append(str(folder))
        return set()


def _note_split(folder: Path, name: str, surroundings: Surroundings) -> None:
    """Take what labels depend on from another split's folder."""
    classes = class_folders(folder.name, lambda inside: _subfolders(folder.parent / inside, surroundings))
    surroundings.other_splits[name] = classes
    tables = (str(folder / file) for file in METADATA)
    surroundings.other_tables += map(File, filter(os.path.isfile, tables))

"""From the files of a source to its images, whatever holds them."""

import re
from pathlib import Path
from typing import NamedTuple

from build_c.errors import UsageError
from build_c.manifests.dataset import CHECKSUMS_NAME
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.sources.arrays import array_images, holds_labels, is_array_file
from build_c.sources.keys import original_name, without_extension
from build_c.sources.locations import File, Found, Spool, Stored
from build_c.sources.splits import Preference, wanted_files
from build_c.sources.tree import ARCHIVES, Tree, base_name, is_image, unpack, walk, without_other_splits

_FIRST_BATCHES = ("test_batch", "test_batch.bin", "test", "test.bin")


class Contents(NamedTuple):
    """`classes` are the source's names for its numbered labels. Images `in_rows` have an order."""

    images: list[Found]
    classes: tuple[str, ...] = ()
    in_rows: bool = False


def local_tree(source: str, wanted: Preference) -> Tree:
    path = Path(source).expanduser().absolute()
    if not source or not path.exists():
        raise UsageError(f"There is no file or folder {source!r} for --source.")
    if (path / MANIFEST_NAME).is_file() and (path / CHECKSUMS_NAME).is_file():
        raise UsageError(f"{source} is a dataset that build-c made; pass the original images as --source.")
    if path.is_dir():
        return walk(path, wanted)
    tree: Tree = {path.name: File(str(path))}
    if is_array_file(path.name) and path.suffix.lower() != ".npz":
        beside = (file for file in path.parent.iterdir() if is_array_file(file.name) and file.is_file())
        tree |= {file.name: File(str(file)) for file in beside if holds_labels(file.name)}
    return tree


def needed_files(names: list[str], wanted: Preference) -> list[str]:
    """The files that hold the wanted split. Containers count unless loose images outnumber them."""
    names = without_other_splits(names, wanted)
    loose = sum(map(is_image, names))
    if any(base_name(name) in _FIRST_BATCHES for name in names):
        return names
    for holds_images in (_is_parquet, is_array_file, _is_archive):
        if (containers := list(filter(holds_images, names))) and len(containers) >= loose:
            return containers if holds_images is is_array_file else wanted_files(containers, wanted)
    return names


def opened(tree: Tree, wanted: Preference, spool: Spool) -> Tree:
    """The needed files, with archives replaced by what they hold."""
    names = needed_files(list(tree), wanted)
    if not names or not all(map(_is_archive, names)):
        return {name: tree[name] for name in names}
    members: Tree = {}
    for name in names:
        for member, location in unpack(tree[name].path, spool).items():
            if is_image(member) and member in members:
                raise UsageError(f"{member} is in more than one archive, such as {name}; pass only one copy.")
            members[member] = location
    kept = needed_files(list(members), wanted)
    # An archive of a folder has that folder's name in front of everything.
    tops = {name.partition("/")[0] if "/" in name else "" for name in members}
    wrapped = len(names) == len(tops) == 1 and not re.fullmatch(r"|n[0-9]{8}|[0-9]+", next(iter(tops)))
    wrapped = wrapped and not any(name.endswith(".cls") for name in kept)
    return {name.partition("/")[2] if wrapped else name: members[name] for name in kept}


def contents(tree: Tree, wanted: Preference, spool: Spool) -> Contents:
    if tree and all(map(_is_parquet, tree)):
        from build_c.sources.parquet import parquet_images

        return Contents(*parquet_images(list(tree.values()), spool), in_rows=True)
    if tree and all(map(is_array_file, tree)):
        return Contents(array_images(tree, wanted, spool), in_rows=True)
    images = []
    for name in filter(is_image, tree):
        if label := tree.get(f"{without_extension(name)}.cls"):  # WebDataset, whose names are keys already
            images.append(Found(original_name(name), tree[name], _class_number(label)))
        else:
            images.append(Found(name, tree[name]))
    return Contents(images)


def _class_number(file: Stored) -> int:
    try:
        return int(file.read())
    except ValueError:
        raise UsageError(f"{file.describe()} must hold a class number.") from None


def _is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def _is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVES)

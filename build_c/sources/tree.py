"""Decide which of a source's files hold the images of the wanted split, and unpack the archives among them."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from build_c.errors import UsageError
from build_c.sources.archives import archive_entries
from build_c.sources.filenames import (
    CLASS_LIST,
    base_name,
    folder_of,
    is_archive,
    is_array_file,
    is_class_list,
    is_hidden,
    is_hidden_image,
    is_image,
    is_label_array,
    is_metadata,
    is_parquet,
)
from build_c.sources.folders import FileTree, read_folder
from build_c.sources.locations import DiskFile, SourceFile, Spool
from build_c.sources.splits import Splits, split_named, unwanted_folders, wanted_files

Fetch = Callable[[str], SourceFile]  # returns a file by name, and downloads it if necessary

_CIFAR_TEST_BATCHES = ("test_batch", "test_batch.bin", "test", "test.bin")


def read_local(path: Path, wanted: Splits) -> FileTree:
    """Return the files that hold the wanted split of a local folder or file."""
    tree = read_folder(path, wanted) if path.is_dir() else _single_file(path)
    select_files(tree, list(tree.files), wanted, tree.files.__getitem__)
    return tree


def _single_file(path: Path) -> FileTree:
    """An array of images needs the labels beside it, and numbered labels may have a class list nearby."""
    tree = FileTree({path.name: DiskFile(str(path))})
    if is_array_file(path.name) and path.suffix.lower() != ".npz":
        for file in path.parent.iterdir():
            if is_array_file(file.name) and is_label_array(file.name) and file.is_file():
                tree.files[file.name] = DiskFile(str(file))
    folders = path.parents[:2] if split_named(path.parent.name) else path.parents[:1]
    class_lists = (folder / CLASS_LIST for folder in folders)
    tree.outer_class_list = next((DiskFile(str(file)) for file in class_lists if file.is_file()), None)
    return tree


def select_files(tree: FileTree, names: list[str], wanted: Splits, fetch: Fetch) -> None:
    """Make `tree.files` those of `names` that hold the images of the wanted split, and sort out the rest."""
    own = without_other_splits(tree, names, wanted)
    tree.other_metadata += (fetch(name) for name in sorted(set(names) - set(own)) if is_metadata(name))
    side_files = {name: fetch(name) for name in own if is_class_list(name) or is_metadata(name)}
    tree.side_files |= side_files
    names = [name for name in own if name not in side_files]

    if is_container := _container_type(names, wanted, fetch):
        containers = _containers(names, is_container)
        # The split of an .npz is in the names of its arrays, so arrays are chosen later.
        chosen = containers if is_container is is_array_file else wanted_files(containers, wanted)
        for name in sorted(set(names) - set(chosen)):
            if not is_container(name):
                tree.skipped.append(name)
                continue
            tree.skipped_splits.append(name)
            if is_parquet(name) and name in tree.files:
                tree.other_parquet.append(tree.files[name])
        names = chosen
        tree.unopened_splits += (name for name in tree.other_splits if not name.startswith("../"))
    tree.files = {name: fetch(name) for name in names}


def _container_type(names: list[str], wanted: Splits, fetch: Fetch) -> Callable[[str], bool] | None:
    """Return the test for the type of file that holds the images, or None if they are plain files.

    Containers count unless plain images outnumber them. So neither a figure beside some parquet files nor an archive
    beside its unpacked content is taken for the dataset.
    """
    if any(base_name(name) in _CIFAR_TEST_BATCHES for name in names):
        return None
    others = [name for name in names if not is_image(name)]
    image_count = len(names) - len(others)
    for is_container in (is_parquet, is_array_file, is_archive):
        if not any(map(is_container, others)):
            continue
        containers = _containers(names, is_container)
        if not containers or len(containers) < image_count:
            continue
        if is_container is is_parquet and (image_count or any(map(is_archive, others))):
            from build_c.sources.parquet import has_images  # pyarrow is slow to load

            if not has_images(fetch(wanted_files(containers, wanted)[0])):
                continue  # a table about the images, as img2dataset writes beside each shard
        return is_container
    return None


def _containers(names: list[str], is_container: Callable[[str], bool]) -> list[str]:
    """`a.depth.npy` beside `a.jpg` is part of that sample, and not an array of images."""
    containers = [name for name in names if is_container(name)]
    if is_container is is_array_file:
        samples = {_up_to_first_dot(name) for name in names if is_image(name)}
        return [name for name in containers if _up_to_first_dot(name) not in samples]
    return containers


def _up_to_first_dot(name: str) -> tuple[str, str]:
    return folder_of(name), base_name(name).partition(".")[0]


def without_other_splits(tree: FileTree, names: list[str], wanted: Splits) -> list[str]:
    """Return the names that are not in another split's folder, and note those folders in the tree."""
    image_folders = {folder_of(name) for name in names if is_image(name)}
    subfolders = defaultdict(set)  # by the parent's path, with a final slash
    folders_with_images = set()
    for folder in set(map(folder_of, names)) | tree.folders:
        parent = ""
        for part in filter(None, folder.split("/")):
            subfolders[parent].add(part)
            parent += f"{part}/"
            if folder in image_folders:
                folders_with_images.add(parent)

    def unwanted_in(parent: str) -> dict[str, set[str]]:
        return unwanted_folders(
            subfolders[parent],
            wanted,
            lambda name: subfolders[f"{parent}{name}/"],
            lambda name: f"{parent}{name}/" in folders_with_images,
        )

    dropped: tuple[str, ...] = ()
    for parent in sorted(subfolders):
        if not parent.startswith(dropped):
            for name, classes in unwanted_in(parent).items():
                tree.other_splits[parent + name] = classes
                dropped += (f"{parent}{name}/",)
    tree.folders = {folder for folder in tree.folders if not f"{folder}/".startswith(dropped)}
    return [name for name in names if not name.startswith(dropped)]


def unpack_archives(tree: FileTree, wanted: Splits, spool: Spool) -> None:
    """If the tree's files are archives, replace them with the files of the wanted split in them."""
    if not tree.files or not all(map(is_archive, tree.files)):
        return
    inner = FileTree()
    for archive in tree.files.values():
        _add_archive(inner, archive.path, spool)
    top_folders = {name.partition("/")[0] if "/" in name else "" for name in inner.files}
    top_folders |= {folder.partition("/")[0] for folder in inner.folders}
    select_files(inner, list(inner.files), wanted, inner.files.__getitem__)

    # An archive of a folder has that folder's name before every path. A WordNet id or a number is a class, though,
    # and the names in a labelled shard are keys.
    prefix = ""
    if len(tree.files) == len(top_folders) == 1 and not any(name.endswith(".cls") for name in inner.files):
        [top] = top_folders
        if top and not re.fullmatch(r"n[0-9]{8}|[0-9]+", top):
            prefix = f"{top}/"
    tree.files = {name.removeprefix(prefix): file for name, file in inner.files.items()}
    tree.folders = {name.removeprefix(prefix) for name in inner.folders if name.startswith(prefix)}
    tree.side_files |= {name.removeprefix(prefix): file for name, file in inner.side_files.items()}
    tree.unopened_splits += inner.unopened_splits
    tree.other_splits |= {name.removeprefix(prefix): classes for name, classes in inner.other_splits.items()}
    tree.other_metadata += inner.other_metadata
    tree.skipped_splits += inner.skipped_splits
    tree.skipped += inner.skipped


def _add_archive(tree: FileTree, path: str, spool: Spool) -> None:
    files = {}
    for name, location in archive_entries(path, spool):
        folder = folder_of(name)
        if folder and folder not in tree.folders and not is_hidden(folder):
            tree.folders.add(folder)
        if is_hidden(name):
            if is_hidden_image(name):
                tree.skipped.append(name)
        elif location:
            files[name] = location
        elif not name.endswith("/"):
            tree.skipped.append(name)
    if repeated := [name for name in files if name in tree.files and is_image(name)]:
        raise UsageError(f"{repeated[0]} is in more than one archive, such as {path}. Pass only one copy.")
    tree.files |= files

"""From a source's address to its images, whatever holds them."""

import re
from collections.abc import Callable
from dataclasses import replace

from build_c.errors import UsageError
from build_c.sources.containers.archives import archive_members
from build_c.sources.containers.folders import folder_tree, source_path
from build_c.sources.containers.locations import File, Found, Spool, Stored
from build_c.sources.containers.splits import Preference, names_a_split, wanted_files, without_other_splits
from build_c.sources.containers.surroundings import CLASS_LIST, Surroundings, is_metadata, is_side_file
from build_c.sources.containers.tree import Tree, base_name, is_archive, is_image
from build_c.sources.formats.arrays import array_images, holds_labels, is_array_file
from build_c.sources.formats.webdataset import grouped_images
from build_c.sources.rules import OpenedSource

_FIRST_BATCHES = ("test_batch", "test_batch.bin", "test", "test.bin")


def files_at(address: str, wanted: Preference, surroundings: Surroundings) -> Tree:
    if address.startswith("hf:"):
        from build_c.sources.containers.hub import hub_tree

        return hub_tree(address, wanted, surroundings, _needed_files)
    if address.startswith(("http://", "https://")):
        raise UsageError(f"--source takes a path or hf://datasets/ORG/NAME; download {address} first.")
    path = source_path(address, "the original images")
    if path.is_dir():
        return folder_tree(path, wanted, surroundings)
    tree: Tree = {path.name: File(str(path))}
    if is_array_file(path.name) and path.suffix.lower() != ".npz":
        beside = (file for file in path.parent.iterdir() if is_array_file(file.name) and file.is_file())
        tree |= {file.name: File(str(file)) for file in beside if holds_labels(file.name)}
    lists = [folder / CLASS_LIST for folder in path.parents[: 1 + names_a_split(path.parent.name)]]
    surroundings.outer_list = next((File(str(file)) for file in lists if file.is_file()), None)
    return tree


def _needed_files(
    names: list[str], wanted: Preference, fetch: Callable[[str], Stored], surroundings: Surroundings
) -> list[str]:
    """The files that hold the wanted split. Containers count unless loose images outnumber them."""
    own = without_other_splits(names, wanted, surroundings)
    surroundings.other_tables += (fetch(name) for name in sorted(set(names) - set(own)) if is_metadata(name))
    surroundings.side_files |= {name: fetch(name) for name in own if is_side_file(name)}
    names = [name for name in own if not is_side_file(name)]
    if any(base_name(name) in _FIRST_BATCHES for name in names):
        return names
    loose, shards = sum(map(is_image, names)), {_shard_name(name) for name in names if is_archive(name)}
    samples = {_sample_name(name) for name in names if is_image(name)}
    for holds_images in (_is_parquet, is_array_file, is_archive):
        containers = [name for name in names if holds_images(name) and not _is_member(name, samples)]
        if holds_images is is_array_file and all(_shard_name(name) in shards for name in containers):
            continue  # one beside each shard
        if containers and len(containers) >= loose:
            chosen = containers if holds_images is is_array_file else wanted_files(containers, wanted)
            if holds_images is _is_parquet and (shards or loose) and not _has_images(fetch(chosen[0])):
                continue
            unused = sorted(set(names) - set(chosen))
            surroundings.other_files += (name for name in unused if holds_images(name))
            surroundings.passed_over += (name for name in unused if not holds_images(name))
            return chosen
    return names


def unpacked(tree: Tree, wanted: Preference, spool: Spool, surroundings: Surroundings) -> Tree:
    """The needed files, with archives replaced by what they hold."""
    names = _needed_files(list(tree), wanted, tree.__getitem__, surroundings)
    surroundings.other_rows += (tree[name] for name in surroundings.other_files if name in tree and _is_parquet(name))
    if not names or not all(map(is_archive, names)):
        return {name: tree[name] for name in names}
    members: Tree = {}
    inner = replace(surroundings, folders=set(), side_files={})  # it shares the other lists
    for name in names:
        for member, location in dict(archive_members(tree[name].path, spool, surroundings=inner)).items():
            if is_image(member) and member in members:
                raise UsageError(f"{member} is in more than one archive, such as {name}; pass only one copy.")
            members[member] = location
    # An archive of a folder has that folder's name in front of everything.
    tops = {name.partition("/")[0] if "/" in name else "" for name in members}
    tops |= {folder.partition("/")[0] for folder in inner.folders}
    kept = _needed_files(list(members), wanted, members.__getitem__, inner)
    wrapped = len(names) == len(tops) == 1 and not re.fullmatch(r"|n[0-9]{8}|[0-9]+", next(iter(tops)))
    prefix = f"{tops.pop()}/" if wrapped and not any(name.endswith(".cls") for name in kept) else ""
    surroundings.folders = {name.removeprefix(prefix) for name in inner.folders if name.startswith(prefix)}
    surroundings.side_files |= {name.removeprefix(prefix): file for name, file in inner.side_files.items()}
    surroundings.other_splits = {name.removeprefix(prefix): some for name, some in surroundings.other_splits.items()}
    return {name.removeprefix(prefix): members[name] for name in kept}


def with_images(opened: OpenedSource, wanted: Preference, spool: Spool) -> OpenedSource:
    """Find the images in the tree, by the format of its files."""
    tree, surroundings, reading = opened.tree, opened.surroundings, opened.request.reading
    if tree and all(map(_is_parquet, tree)):
        from build_c.sources.formats.parquet import parquet_images

        rows, classes, others = parquet_images(list(tree.values()), spool, surroundings, reading)
        return opened._replace(images=rows, in_rows=True, classes=classes, other_labels=others)
    if tree and all(map(is_array_file, tree)):
        return opened._replace(images=array_images(tree, wanted, spool, surroundings), in_rows=True)
    images = grouped_images(tree, reading.get("image_member"), surroundings)
    if images is None:
        images = [Found(name, tree[name]) for name in tree if is_image(name)]
        surroundings.passed_over += (name for name in tree if not is_image(name))
    return opened._replace(images=images)


def _sample_name(name: str) -> str:
    return name.removesuffix(base_name(name)) + base_name(name).partition(".")[0]


def _is_member(name: str, samples: set[str]) -> bool:
    """As `a.depth.npy` is of the sample with the image `a.jpg`."""
    return is_array_file(name) and _sample_name(name) in samples


def _shard_name(name: str) -> str:
    """`00007` of `00007.tar` and of `img_emb_0007.npy` alike."""
    stem = base_name(name).partition(".")[0]
    return str(int(match[0])) if (match := re.search(r"[0-9]{1,18}\Z", stem)) else stem


def _has_images(file: Stored) -> bool:
    from build_c.sources.formats.parquet import has_images

    return has_images(file)


def _is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")

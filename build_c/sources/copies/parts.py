"""The part of a source that --split or --limit keeps. A file that is cut is written anew, under `scratch`."""

from collections import defaultdict
from pathlib import Path

from build_c.errors import UsageError
from build_c.manifests.manifest import Config
from build_c.sources.copies import subsets
from build_c.sources.copies.arrays import Array, is_numpy, keep_part, read_arrays
from build_c.sources.copies.configs import only_split, split_files
from build_c.sources.copies.files import SourceFiles
from build_c.sources.copies.patterns import name_parts
from build_c.sources.copies.references import text_chunks
from build_c.sources.copies.selection import Selection
from build_c.sources.filenames import base_name, folder_of, is_parquet, without_extension
from build_c.sources.folders import Files
from build_c.sources.splits import split_folders, split_named, split_of_file


def keep_config_split(source: SourceFiles, configs: list[Config], split: str) -> list[Config]:
    """Remove the files of the other splits, and return the configs without them."""
    names = source.names

    def files_of(configs: list[Config]) -> set[str]:
        return {name for config in configs for paths in config.splits.values() for name in split_files(paths, names)}

    kept = only_split(configs, split)
    dropped = files_of(configs) - files_of(kept)
    source.names = [name for name in names if name not in dropped]
    return kept


def keep_folder_split(source: SourceFiles, wanted: str) -> bool:
    """Remove the folders of the other splits. Return whether the source has a folder of this one."""
    subfolders = defaultdict(set)
    for folder in {*map(folder_of, source.names), *source.empty_folders}:
        while folder:
            subfolders[folder_of(folder)].add(base_name(folder))
            folder = folder_of(folder)
    splits = {
        f"{parent}/{name}/".lstrip("/"): split
        for parent, names in subfolders.items()
        for name, split in split_folders(names).items()
    }
    named = (split for folder, split in splits.items() if base_name(folder[:-1]) == wanted)  # such as val2017
    chosen = next(named, split_named(wanted))
    if chosen not in splits.values():
        return False
    parents = {folder_of(folder[:-1]) for folder, split in splits.items() if split == chosen}
    # Elsewhere, `train` may be a class.
    dropped = tuple(folder for folder, split in splits.items() if split != chosen and folder_of(folder[:-1]) in parents)
    source.names = [name for name in source.names if not name.startswith(dropped)]
    source.empty_folders = [name for name in source.empty_folders if not f"{name}/".startswith(dropped)]
    return True


def keep_named_split(files: Files, selection: Selection, wanted: str, scratch: Path) -> Files:
    """Keep a split that is in the names of arrays, or in a list such as VOC's `val.txt`."""
    split = split_named(wanted) or wanted.lower()
    selected = (f"{name}/{member}" for name, members in selection.members.items() for member in members)
    if split in map(split_of_file, selected):
        kept = {}
        for name, file in files.items():
            members = [array.member for array in read_arrays(name, file)] if is_numpy(name) else []
            own = [member for member in members if split_of_file(f"{name}/{member}") in (None, split)]
            if own or not members:
                kept[name] = file if own == members else keep_part(name, file, own, {}, scratch)
        return kept
    stems = {name: without_extension(base_name(name)) for name in files if name.lower().endswith(".txt")}
    lists = [name for name, stem in stems.items() if (split_named(stem) or stem.lower()) == split]
    samples = subsets.listed_samples(files, lists) & {name_parts(name).sample for name in selection.image_files}
    if not samples:
        raise UsageError(f"--split: the source has no folder, list or array of images for the split {wanted!r}.")
    return subsets.keep_samples(files, selection.image_files, samples, scratch, "--split")


def _selected_arrays(files: Files, selection: Selection) -> dict[str, list[Array]]:
    return {
        name: [array for array in read_arrays(name, files[name]) if array.member in members]
        for name, members in selection.members.items()
        if name in files
    }


def keep_limit(files: Files, selection: Selection, configs: list[Config], limit: int, scratch: Path) -> Files:
    arrays = _selected_arrays(files, selection)
    lengths = {array.shape[0] for each in arrays.values() for array in each if array.shape != array.image_shape}
    single = selection.image_files & files.keys() | (set() if lengths else arrays.keys())
    if sum(map(bool, (single, selection.columns, lengths))) > 1:
        raise UsageError("--limit cannot match the rows of tables or arrays with other images; leave it out.")
    if single:
        return subsets.keep_samples(files, single, subsets.fair_samples(files, single, limit), scratch, "--limit")
    if selection.columns:
        return _limited_tables(files, selection, configs, limit, scratch)
    rows = {length: subsets.fair_rows(length, limit) for length in lengths if length > limit}
    kept = dict(files)
    for name, file in files.items():
        arrays_of_file = list(read_arrays(name, file)) if is_numpy(name) else []
        if any(array.shape[:1] in {(length,) for length in rows} for array in arrays_of_file):
            kept[name] = keep_part(name, file, [array.member for array in arrays_of_file], rows, scratch)
        elif rows and not name.lower().endswith(".md"):
            lines = sum(text.count("\n") for text in text_chunks(name, file))
            if any(abs(lines - length) <= 1 for length in rows):  # a label on each line
                raise subsets.cannot_cut(name, "--limit")
    return kept


def _limited_tables(files: Files, selection: Selection, configs: list[Config], limit: int, scratch: Path) -> Files:
    """Each split keeps `limit` rows, because `datasets` refuses an empty one."""
    from build_c.sources.copies.parquet import keep_rows, row_count  # pyarrow is slow to load

    if others := [name for name in files if is_parquet(name) and name not in selection.columns]:
        raise subsets.cannot_cut(others[0], "--limit")
    splits = [split_files(paths, selection.columns) for config in configs for paths in config.splits.values()]
    kept = dict(files)
    for names in [*splits, *([name] for name in selection.columns)]:
        counts = {name: row_count(files[name]) for name in names if kept[name] == files[name]}
        rows, start = subsets.fair_rows(sum(counts.values()), limit), 0
        for name, count in counts.items():
            if len(own := [row - start for row in rows if start <= row < start + count]) < count:
                kept[name] = keep_rows(files[name], own, scratch)
            start += count
    return kept

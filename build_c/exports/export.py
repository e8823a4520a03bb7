"""Writing a dataset in the layout that its suite declares."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from build_c.console import log, progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.exports.annotated import write_annotated
from build_c.exports.arrays import write_array_folders, write_stacked_arrays
from build_c.exports.extras import check_folders_are_free
from build_c.exports.folders import write_folders
from build_c.exports.video import find_ffmpeg
from build_c.exports.writing import Reader
from build_c.files import SYSTEM_FILES
from build_c.manifests.dataset import UNFINISHED_MARKER, WORK_FOLDER, Dataset, open_dataset
from build_c.manifests.lock import claimed
from build_c.manifests.shards import StoredSample, read_shard
from build_c.suites.catalogue import SUITES
from build_c.suites.layouts import AnnotatedFolders, ArrayFolders, ImageFolders, Layout, StackedArrays, Videos
from build_c.variants import Variant

_WRITERS: dict[type[Layout], Callable[[Any, Dataset, Reader, Path], None]] = {
    ImageFolders: write_folders,
    Videos: write_folders,
    StackedArrays: write_stacked_arrays,
    ArrayFolders: write_array_folders,
    AnnotatedFolders: write_annotated,
}


def export(folder: Path, out: Path, *, empty_folders: bool = True) -> Dataset:
    """Every shard is verified before it is read, and nothing appears in `out` until all is written."""
    dataset, out = open_dataset(folder), out.expanduser()
    dataset.require_shards()
    check_folders_are_free(dataset)
    layout = _layout(dataset)
    if isinstance(layout, ImageFolders):
        layout = replace(layout, empty_folders=empty_folders)
    if isinstance(layout, Videos):
        find_ffmpeg()
    if out.resolve().is_relative_to(dataset.root.resolve() / "data"):
        raise UsageError(f"--out {out} lies among the dataset's shards; choose another folder.")
    _refuse_used(out)
    total = sum(shard.samples for shard in dataset.shards)
    with claimed(out) as work, progress_bar("Exporting", total, "sample") as bar:
        _refuse_used(out)  # another export may have ended while this one waited

        def read(variant: Variant) -> Iterator[StoredSample]:
            for shard in dataset.shards_by_variant[variant]:
                yield from read_shard(dataset.root, shard)
                bar.update(shard.samples)

        staged = work / "export"
        shutil.rmtree(staged, ignore_errors=True)  # a killed export's
        staged.mkdir()
        try:
            _WRITERS[type(layout)](layout, dataset, read, staged)
        except (LookupError, ValueError, TypeError) as error:  # a dataset may come from anyone
            suite = dataset.manifest.settings.suite
            raise BuildCError(f"The shards of {folder} do not hold what a {suite} dataset holds.") from error
        for path in list(staged.iterdir()):
            path.rename(out / path.name)
    return dataset


def _layout(dataset: Dataset) -> Layout:
    settings = dataset.manifest.settings
    if suite := SUITES.get(settings.suite):
        return suite.layout
    log.info(f"This build-c does not know the layout of {settings.suite}, so it writes plain folders.")
    return Videos() if settings.has_sequences else ImageFolders()


def _refuse_used(out: Path) -> None:
    names = {path.name for path in out.iterdir()} if out.is_dir() else set()
    if names - SYSTEM_FILES - {WORK_FOLDER} or (out / UNFINISHED_MARKER).exists():
        raise UsageError(f"{out} is not empty; choose an empty or new folder for --out.")

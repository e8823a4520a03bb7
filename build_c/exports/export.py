"""The export formats by name, and the function that runs one."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from build_c.console import log, progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.exports.arrays import write_array_folders, write_stacked_arrays
from build_c.exports.folders import write_coco, write_folders
from build_c.exports.job import EXTRAS_FOLDER, MASKS_FOLDER, ExportJob
from build_c.exports.video import write_videos
from build_c.files import SYSTEM_FILES
from build_c.manifests.dataset import UNFINISHED_MARKER, WORK_FOLDER, Dataset, lock_dataset, open_dataset
from build_c.suites import SUITES

# A suite names one of these as its `export_format`.
EXPORT_FORMATS: dict[str, Callable[[ExportJob], None]] = {
    "folders": write_folders,
    "imagenet": functools.partial(write_folders, jpeg_extension="JPEG"),
    "imagenet-v2": functools.partial(write_folders, jpeg_extension="jpeg", numbered_classes=True),
    "imagenet-p": write_videos,
    "cifar-c": write_stacked_arrays,
    "mnist-c": write_array_folders,
    "coco": write_coco,
}


def export(folder: Path, out: Path, *, partial: bool = False) -> Dataset:
    """Write the dataset in `folder` in its suite's export format. Nothing appears in `out` until all is written."""
    dataset, out = open_dataset(folder), out.expanduser()
    dataset.require_shards()
    taken = {MASKS_FOLDER, EXTRAS_FOLDER} & dataset.variants_by_corruption.keys()
    if taken and dataset.manifest.source.extras:
        raise BuildCError(f"The corruption {min(taken)} has the same name as the folder for extras. Rename it.")
    if out.resolve().is_relative_to(dataset.root.resolve() / "data"):
        raise UsageError(f"--out is inside the dataset's data folder: {out}. Choose another folder.")
    write = _export_format(dataset)
    _require_empty(out)
    total = sum(shard.samples for shard in dataset.shards)
    with lock_dataset(out) as work, progress_bar("Exporting", total, "sample") as bar:
        _require_empty(out)  # another export may have finished while this one waited for the lock
        staging = work / "export"
        shutil.rmtree(staging, ignore_errors=True)  # left by an export that was killed
        staging.mkdir()
        try:
            write(ExportJob(dataset, staging, partial, bar.update))
        except BuildCError:
            raise
        except (LookupError, ValueError, TypeError) as error:  # a dataset may come from anyone
            suite = dataset.manifest.settings.suite
            raise BuildCError(f"The shards of {folder} do not hold what a {suite} dataset holds.") from error
        for path in list(staging.iterdir()):
            path.rename(out / path.name)
    return dataset


def _export_format(dataset: Dataset) -> Callable[[ExportJob], None]:
    settings = dataset.manifest.settings
    if suite := SUITES.get(settings.suite):
        return EXPORT_FORMATS[suite.export_format]
    log.info(f"This version of build-c does not know the suite {settings.suite}, so it writes plain folders.")
    return write_videos if settings.has_sequences else write_folders


def _require_empty(out: Path) -> None:
    names = {path.name for path in out.iterdir()} if out.is_dir() else set()
    if names - SYSTEM_FILES - {WORK_FOLDER} or (out / UNFINISHED_MARKER).exists():
        raise UsageError(f"{out} is not empty. Choose an empty or new folder for --out.")

"""Writing a dataset in the layout of its original release."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from build_c.console import progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.exports.arrays import Reader, write_cifar, write_mnist
from build_c.exports.video import find_ffmpeg, write_videos
from build_c.manifests.dataset import UNFINISHED_MARKER, WORK_FOLDER, Dataset, open_dataset
from build_c.manifests.lock import claimed
from build_c.manifests.shards import StoredSample, read_shard
from build_c.sources.keys import original_name
from build_c.suites.catalogue import SUITES
from build_c.suites.layouts import AnnotatedFolders, ArrayFolders, ImageFolders, Layout, StackedArrays, Videos
from build_c.variants import CLEAN, Variant

_NOT_A_FILE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]|\A[. ]*\Z')


def export(folder: Path, out: Path) -> Dataset:
    """Every shard is verified before it is read, and nothing appears in `out` until all is written."""
    dataset, out = open_dataset(folder), out.expanduser()
    suite = dataset.manifest.settings.suite
    dataset.require_shards()
    layout = _layout(dataset)
    if isinstance(layout, Videos):
        find_ffmpeg()
    if out.resolve().is_relative_to(dataset.root.resolve() / "data"):
        raise UsageError(f"--out {out} lies among the dataset's shards; choose another folder.")
    _refuse_used(out)
    total = sum(shard.samples for shard in dataset.shards)
    with claimed(out) as work, progress_bar("Exporting", total, "sample", delay=1) as bar:
        _refuse_used(out)  # another export may have ended while this one waited

        def read(variant: Variant) -> Iterator[StoredSample]:
            for shard in dataset.shards_by_variant[variant]:
                yield from read_shard(dataset.root, shard)
                bar.update(shard.samples)

        staged = work / "export"
        shutil.rmtree(staged, ignore_errors=True)  # a killed export's
        staged.mkdir()
        write = {StackedArrays: write_cifar, ArrayFolders: write_mnist, AnnotatedFolders: _write_coco}
        try:
            write.get(type(layout), _write_folders)(dataset, read, staged)
        except (KeyError, ValueError, TypeError) as error:  # a dataset may come from anyone
            raise BuildCError(f"The shards of {folder} do not hold what a {suite} dataset holds.") from error
        for path in list(staged.iterdir()):
            path.rename(out / path.name)
    return dataset


def _layout(dataset: Dataset) -> Layout:
    suite = SUITES.get(dataset.manifest.settings.suite)
    return suite.layout if suite else ImageFolders()


def _refuse_used(out: Path) -> None:
    names = {path.name for path in out.iterdir()} if out.is_dir() else set()
    if names - {WORK_FOLDER, ".DS_Store", "lost+found"} or (out / UNFINISHED_MARKER).exists():
        raise UsageError(f"{out} is not empty; choose an empty or new folder for --out.")


def _file_name(key: str) -> str:
    """The original name. A part that could lead out of the folder, or that Windows refuses, stays escaped."""
    parts = ((part, original_name(part)) for part in key.split("/"))
    return "/".join(part if _NOT_A_FILE_NAME.search(name) else name for part, name in parts)


def _write_new(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)


def _write_folders(dataset: Dataset, read: Reader, out: Path) -> None:
    settings = dataset.manifest.settings
    layout = _layout(dataset)
    assert isinstance(layout, ImageFolders)
    extension = layout.jpeg_extension if settings.format == "jpeg" else "png"
    annotations = {}
    for variant in dataset.variants:
        if isinstance(layout, Videos) and variant != CLEAN:
            folder = out / (variant.corruption + (f"_{variant.severity}" if variant.severity > 1 else ""))
            videos = ((folder / f"{_file_name(sample.key)}.mp4", sample) for sample in read(variant))
            write_videos(videos, settings.image_members(variant), noise=variant.corruption.endswith("_noise"))
            continue
        for sample in read(variant):
            name = f"{_file_name(sample.key)}.{extension}"
            if layout.numbered:
                name = f"{sample.label}/{name.partition('/')[2]}"
            _write_new(out / (str(variant) if settings.recipe else "") / name, sample.members[settings.extension])
            if "json" in sample.members:
                annotations[name] = json.loads(sample.members["json"])
    if annotations:
        _write_new(out / "annotations.json", json.dumps(annotations, sort_keys=True).encode())


def _write_coco(dataset: Dataset, read: Reader, out: Path) -> None:
    extension = dataset.manifest.settings.extension
    endings = (".jpg", ".jpeg") if extension == "jpg" else (".png",)
    images, annotations, names = [], [], {}
    for variant in dataset.variants:
        for sample in read(variant):
            if variant == CLEAN:
                own = json.loads(sample.members["json"])
                stem, listed = _file_name(sample.key), own["image"]["file_name"]
                fits = listed.startswith(stem) and listed[len(stem) :].lower() in endings
                names[sample.key] = listed if fits else f"{stem}.{extension}"
                images.append(own["image"] | {"file_name": names[sample.key]})
                annotations += own["annotations"]
            _write_new(out / str(variant) / names[sample.key], sample.members[extension])
    images.sort(key=lambda image: image["file_name"])
    whole = (dataset.manifest.annotation_header or {}) | {"images": images, "annotations": annotations}
    _write_new(out / "annotations.json", json.dumps(whole).encode())

"""Export formats with one image file per sample: class folders, and COCO's folders with an annotation file."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from build_c.console import log
from build_c.errors import some_of
from build_c.exports.job import ExportJob, file_stem
from build_c.manifests.layouts import StoredSample
from build_c.variants import Variant

LABELS_NAME = "labels.json"
CLASS_MAP_NAME = "class_map.txt"
ANNOTATIONS_NAME = "annotations.json"

StemOf = Callable[[StoredSample], str]  # a sample's path in a variant's folder, without the extension


def write_folders(job: ExportJob, *, jpeg_extension: str = "jpg", numbered_classes: bool = False) -> None:
    """Write `<corruption>/<severity>/<key>.<extension>`. With `numbered_classes`, a class folder is its label."""
    has_corruptions = job.dataset.manifest.settings.kind.has_corruptions
    folders = {variant: Path(str(variant) if has_corruptions else "") for variant in job.dataset.variants}
    extension = jpeg_extension if job.dataset.manifest.settings.format == "jpeg" else "png"
    write_images(job, folders, extension, _in_label_folder if numbered_classes else name_samples(job, extension))


def _in_label_folder(sample: StoredSample) -> str:
    return f"{sample.label}/{file_stem(sample.key).partition('/')[2]}"


def write_images(job: ExportJob, folders: Mapping[Variant, Path], extension: str, stem_of: StemOf) -> None:
    """Write each variant's images into its folder, and the extras and annotations once."""
    manifest, annotations = job.dataset.manifest, {}
    for index, (variant, folder) in enumerate(folders.items()):
        for sample in job.samples(variant):
            stem = stem_of(sample)
            job.write(folder / f"{stem}.{extension}", sample.members[manifest.settings.extension])
            if index == 0:
                job.write_extras(sample, stem)
                if manifest.source.annotated:
                    annotations[f"{stem}.{extension}"] = json.loads(sample.members["json"])
    if annotations:
        job.write(ANNOTATIONS_NAME, json.dumps(annotations, sort_keys=True).encode())


def name_samples(job: ExportJob, extension: str) -> StemOf:
    """Choose the samples' paths, so that a loader gets the right labels although it numbers the folders that it finds.

    If the folders would sort into another order, each starts with its label. If one is missing, no name can help.
    Wherever the plain names do not give the labels, `labels.json` does.
    """
    dataset, manifest = job.dataset, job.dataset.manifest
    shards = () if manifest.source.annotated else dataset.shards_by_variant[dataset.variants[0]]
    labels = {each.key: each.label for shard in shards for each in dataset.reader(shard) if each.label is not None}
    folders = {label: file_stem(key).partition("/")[0] for key, label in sorted(labels.items(), key=lambda it: it[1])}
    has_folders = all(file_stem(key).startswith(f"{folders[label]}/") for key, label in labels.items())
    expected = sorted(manifest.class_subset or range(len(manifest.classes)))
    missing = [label for label in expected if label < max(folders, default=0) and label not in folders]
    names = list(folders.values())
    is_in_order = names == sorted(set(names)) == sorted(names, key=_timms_order)
    has_prefixes = has_folders and not missing and not is_in_order

    def stem(key: str) -> str:
        return (f"{labels[key]:0{len(str(max(folders)))}}_" if has_prefixes else "") + file_stem(key)

    if missing and has_folders:
        job.check_partial(
            f"{len(missing):,} classes have no image ({some_of([manifest.classes[label] for label in missing], 3)}), "
            "so a loader that numbers the class folders would give wrong labels.",
            LABELS_NAME,
        )
        lines = (folders.get(label, f"no image {label}") for label in expected)
        job.write(CLASS_MAP_NAME, "\n".join(lines).encode(errors="surrogateescape"))
    if missing or not (has_folders and is_in_order):
        by_path = {f"{stem(key)}.{extension}": label for key, label in sorted(labels.items())}
        job.write(LABELS_NAME, json.dumps({"classes": manifest.classes, "labels": by_path}).encode())
        log.info(f"The labels are in {LABELS_NAME}{', and at the start of the folder names' * has_prefixes}.")
    return lambda sample: stem(sample.key)


def _timms_order(name: str) -> list[int | str]:
    """torchvision sorts names as they are, but timm ignores case and compares numbers by value."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name.lower())]


def write_coco(job: ExportJob) -> None:
    """Write `<corruption>/<severity>/<file_name>`, and one COCO annotation file that fits every folder."""
    manifest = job.dataset.manifest
    extension = manifest.settings.extension
    suffixes = (".jpg", ".jpeg") if extension == "jpg" else (".png",)
    images, annotations, file_names = [], [], {}
    for variant in job.dataset.variants:
        for sample in job.samples(variant):
            if sample.key not in file_names:
                record = json.loads(sample.members["json"])
                stem, original = file_stem(sample.key), record["image"]["file_name"]
                original_fits = original.startswith(stem) and original[len(stem) :].lower() in suffixes
                file_names[sample.key] = original if original_fits else f"{stem}.{extension}"
                images.append(record["image"] | {"file_name": file_names[sample.key]})
                annotations += record["annotations"]
                job.write_extras(sample, stem)
            job.write(f"{variant}/{file_names[sample.key]}", sample.members[extension])
    images.sort(key=lambda image: image["file_name"])
    content = (manifest.annotation_header or {}) | {"images": images, "annotations": annotations}
    job.write(ANNOTATIONS_NAME, json.dumps(content).encode())

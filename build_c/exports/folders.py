"""Export formats with one image file per sample: class folders, and COCO's folders with an annotation file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from build_c.console import warn
from build_c.errors import some_of
from build_c.exports.job import ExportJob, file_stem, is_safe_name
from build_c.sources.keys import escape
from build_c.variants import Variant

LABELS_NAME = "labels.json"
ANNOTATIONS_NAME = "annotations.json"


def write_folders(job: ExportJob, *, jpeg_extension: str = "jpg", numbered_classes: bool = False) -> None:
    """Write `<corruption>/<severity>/<key>.<extension>`. With `numbered_classes`, a class folder is its label."""
    variants = job.dataset.variants
    has_corruptions = job.dataset.manifest.settings.kind.has_corruptions
    folders = {variant: Path(str(variant) if has_corruptions else "") for variant in variants}
    labels = write_images(job, folders, jpeg_extension, numbered_classes)
    preserve_labels(job, labels, list(folders.values()), numbered_classes)


def write_images(
    job: ExportJob, folders: Mapping[Variant, Path], jpeg_extension: str, numbered_classes: bool = False
) -> dict[str, int]:
    """Write each variant's images into its folder, and the extras and annotations once. Return each file's label."""
    manifest, settings = job.dataset.manifest, job.dataset.manifest.settings
    extension = jpeg_extension if settings.format == "jpeg" else "png"
    labels, annotations = {}, {}
    for index, (variant, folder) in enumerate(folders.items()):
        for sample in job.samples(variant):
            stem = file_stem(sample.key)
            if numbered_classes:
                stem = f"{sample.label}/{stem.partition('/')[2]}"
            name = f"{stem}.{extension}"
            job.write(folder / name, sample.members[settings.extension])
            if index == 0:
                job.write_extras(sample, stem)
                if manifest.source.annotated:
                    annotations[name] = json.loads(sample.members["json"])
                elif sample.label is not None:
                    labels[name] = sample.label
    if annotations:
        job.write(ANNOTATIONS_NAME, json.dumps(annotations, sort_keys=True).encode())
    return labels


def preserve_labels(
    job: ExportJob, labels: Mapping[str, int], variant_folders: Sequence[Path], numbered_classes: bool = False
) -> None:
    """Make sure that a loader gets the right labels, although it numbers the class folders that it finds.

    Add an empty folder for each class that has no image. If folders cannot give the labels, write `labels.json`.
    """
    if not labels:
        return
    manifest = job.dataset.manifest
    class_folders = {
        label: str(label) if numbered_classes else file_stem(escape(manifest.classes[label]))
        for label in manifest.class_subset or range(len(manifest.classes))
    }
    names = list(class_folders.values())
    in_class_folders = all(map(is_safe_name, names)) and all(
        path.startswith(f"{class_folders.get(label, '')}/") for path, label in labels.items()
    )
    if in_class_folders and numbered_classes:
        return
    used = set(labels.values())
    last_used = max(used)  # a missing class after this one shifts no label
    missing = [name for label, name in class_folders.items() if label < last_used and label not in used]
    if not in_class_folders or names != sorted(set(names)) or (missing and not job.empty_folders):
        content = {"classes": manifest.classes, "labels": dict(sorted(labels.items()))}
        job.write(LABELS_NAME, json.dumps(content).encode())
        warn(f"Numbering the folders in sorted order would give wrong labels. Read them from {LABELS_NAME}.")
    elif missing:
        for folder in variant_folders:
            for name in missing:
                (job.out / folder / name).mkdir(exist_ok=True)
        warn(
            f"{len(missing):,} classes have no image ({some_of(missing, 3)}), so each variant has empty folders for "
            "them. Keep these, or a loader that numbers the folders gives wrong labels. torchvision's ImageFolder "
            f"needs allow_empty=True. With --no-empty-folders, {LABELS_NAME} is written instead."
        )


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

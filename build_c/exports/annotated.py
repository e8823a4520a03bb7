"""Folders of images with one annotation file in COCO's format, which fits every folder."""

import json
from pathlib import Path

from build_c.exports.extras import write_extras
from build_c.exports.writing import Reader, file_name, write_new
from build_c.manifests.dataset import Dataset
from build_c.suites.layouts import AnnotatedFolders


def write_annotated(_layout: AnnotatedFolders, dataset: Dataset, read: Reader, out: Path) -> None:
    extension = dataset.manifest.settings.extension
    endings = (".jpg", ".jpeg") if extension == "jpg" else (".png",)
    images, annotations, names = [], [], {}
    for variant in dataset.variants:
        for sample in read(variant):
            if sample.key not in names:
                own = json.loads(sample.members["json"])
                stem, listed = file_name(sample.key), own["image"]["file_name"]
                fits = listed.startswith(stem) and listed[len(stem) :].lower() in endings
                names[sample.key] = listed if fits else f"{stem}.{extension}"
                images.append(own["image"] | {"file_name": names[sample.key]})
                annotations += own["annotations"]
                write_extras(dataset, sample, stem, out)
            write_new(out / str(variant) / names[sample.key], sample.members[extension])
    images.sort(key=lambda image: image["file_name"])
    whole = (dataset.manifest.annotation_header or {}) | {"images": images, "annotations": annotations}
    write_new(out / "annotations.json", json.dumps(whole).encode())

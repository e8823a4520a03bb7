"""A file for each sample: an image, or a sequence's video."""

import json
from pathlib import Path

from build_c.exports.classes import keep_labels
from build_c.exports.extras import write_extras
from build_c.exports.video import write_videos
from build_c.exports.writing import Reader, file_name, write_new
from build_c.manifests.dataset import Dataset
from build_c.manifests.shards import StoredSample
from build_c.recipes.catalogue import known_recipe
from build_c.suites.layouts import ImageFolders, Videos
from build_c.variants import CLEAN


def write_folders(layout: ImageFolders, dataset: Dataset, read: Reader, out: Path) -> None:
    manifest, settings = dataset.manifest, dataset.manifest.settings
    extension = layout.jpeg_extension if settings.format == "jpeg" else "png"
    recipe = known_recipe(settings.recipe, manifest.data_version)
    noisy = [each.name for each in recipe.corruptions if each.fresh_noise] if recipe else []
    trees, labels, annotations = [], {}, {}
    for variant in dataset.variants:
        if isinstance(layout, Videos) and variant != CLEAN:
            trees.append(out / (variant.corruption + (f"_{variant.severity}" if variant.severity > 1 else "")))
            videos = ((trees[-1] / f"{_stem(layout, sample)}.mp4", sample) for sample in read(variant))
            write_videos(videos, settings, variant, grainy=variant.corruption in noisy)
            continue
        trees.append(out / str(variant) if settings.kind.has_corruptions else out)
        for sample in read(variant):
            stem = _stem(layout, sample)
            name = f"{stem}.{extension}"
            write_new(trees[-1] / name, sample.members[settings.extension])
            if len(trees) == 1:
                write_extras(dataset, sample, stem, out)
                if manifest.source.annotated:
                    annotations[name] = json.loads(sample.members["json"])
                elif sample.label is not None:
                    labels[name] = sample.label
    if annotations:
        write_new(out / "annotations.json", json.dumps(annotations, sort_keys=True).encode())
    if labels:
        keep_labels(layout, manifest, labels, trees, out)


def _stem(layout: ImageFolders, sample: StoredSample) -> str:
    name = file_name(sample.key)
    return f"{sample.label}/{name.partition('/')[2]}" if layout.numbered else name

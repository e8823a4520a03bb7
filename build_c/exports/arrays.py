"""The .npy layouts."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from build_c.console import log, warn
from build_c.errors import some_of
from build_c.exports.writing import Reader
from build_c.files import naming
from build_c.manifests.dataset import Dataset
from build_c.manifests.pixels import sample_pixels
from build_c.recipes.catalogue import known_recipe
from build_c.suites.layouts import ArrayFolders, StackedArrays
from build_c.variants import CLEAN, SEVERITIES, Variant


def write_stacked_arrays(layout: StackedArrays, dataset: Dataset, read: Reader, out: Path) -> None:
    stacks = dataset.variants_by_corruption
    for name, variants in stacks.items():
        path = out / f"{name}.npy"
        with naming(path), path.open("xb") as file:
            for variant in variants:
                images, labels = _in_source_order(dataset, read, variant)
                if variant == variants[0]:
                    shape = (len(variants) * len(images), *images.shape[1:])
                    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                if images.shape[1:] != shape[1:]:
                    raise ValueError(images.shape)
                file.write(images.data)
    smallest = np.min_scalar_type(max(len(dataset.manifest.classes) - 1, 0))
    np.save(out / "labels.npy", np.tile(labels, max(map(len, stacks.values()))).astype(smallest))
    short = [
        f"{name}.npy has {','.join(str(each.severity) for each in variants)}"
        for name, variants in stacks.items()
        if variants != [CLEAN] and tuple(each.severity for each in variants[: len(SEVERITIES)]) != SEVERITIES
    ]
    if short:
        log.info(f"The release's arrays stack all five severities, and these only the ones held: {some_of(short, 3)}.")
    if short or len(labels) != layout.rows:
        warn(
            f"RobustBench misreads this export, since it takes severity s from row {layout.rows:,}·(s − 1) "
            f"of any file. Here each severity that is held has {len(labels):,} rows. For RobustBench, export the "
            "whole test set at all five severities, and give it n_examples in place of --limit."
        )


def write_array_folders(layout: ArrayFolders, dataset: Dataset, read: Reader, out: Path) -> None:
    manifest = dataset.manifest
    split = manifest.settings.split or "test"
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    for variant in dataset.variants:
        declared = recipe.by_name.get(variant.corruption) if recipe else None
        published = declared and declared.default_severities == (variant.severity,)
        name = variant.corruption if published else f"{variant.corruption}_{variant.severity}"
        folder = out / (layout.clean_name if variant == CLEAN else name)
        folder.mkdir()
        images, labels = _in_source_order(dataset, read, variant)
        np.save(folder / f"{split}_images.npy", images)
        np.save(folder / f"{split}_labels.npy", labels)


def _in_source_order(dataset: Dataset, read: Reader, variant: Variant) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Samples × height × width × channels, and the labels."""
    ordered = sorted(read(variant), key=lambda sample: int(sample.key))
    images = np.stack([np.atleast_3d(sample_pixels(dataset.manifest.settings, variant, each)) for each in ordered])
    return images, np.array([sample.label for sample in ordered], np.int64)

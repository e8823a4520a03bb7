"""The .npy layouts of CIFAR-C and MNIST-C."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c.console import say
from build_c.manifests.dataset import Dataset
from build_c.manifests.shards import StoredSample
from build_c.recipes.catalogue import known_recipe
from build_c.variants import CLEAN, SEVERITIES, Variant

Reader = Callable[[Variant], Iterable[StoredSample]]


def write_cifar(dataset: Dataset, read: Reader, out: Path) -> None:
    stacks = dataset.variants_by_corruption
    for name, variants in stacks.items():
        shape = (len(variants) * dataset.manifest.source.samples, 32, 32, 3)
        with (out / f"{name}.npy").open("xb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
            for variant in variants:
                images, labels = _in_source_order(dataset, read(variant), shape[1:])
                file.write(images.data)
    deepest = max(map(len, stacks.values()))
    np.save(out / "labels.npy", np.tile(labels, deepest).astype(np.uint8))
    if deepest < len(SEVERITIES):
        say("The arrays stack only the severities that this dataset holds; the release's stack all five.")


def write_mnist(dataset: Dataset, read: Reader, out: Path) -> None:
    split = dataset.manifest.settings.split or "test"
    for variant in dataset.variants:
        recipe = known_recipe(dataset.manifest.settings.recipe, dataset.manifest.data_version)
        entry = recipe.by_name.get(variant.corruption) if recipe else None
        published = entry and entry.default_severities == (variant.severity,)
        name = variant.corruption if published else f"{variant.corruption}_{variant.severity}"
        folder = out / ("identity" if variant == CLEAN else name)
        folder.mkdir()
        images, labels = _in_source_order(dataset, read(variant), (28, 28, 1))
        np.save(folder / f"{split}_images.npy", images)
        np.save(folder / f"{split}_labels.npy", labels)


def _in_source_order(
    dataset: Dataset, samples: Iterable[StoredSample], shape: tuple[int, ...]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    ordered = sorted(samples, key=lambda sample: int(sample.key))
    images = np.empty((len(ordered), *shape), np.uint8)
    for pixels, sample in zip(images, ordered, strict=True):
        content = sample.members[dataset.manifest.settings.extension]
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG"))
        if image.size != shape[:2]:
            raise ValueError(image.size)
        pixels[:] = np.asarray(image).reshape(shape)
    return images, np.array([sample.label for sample in ordered], np.int64)

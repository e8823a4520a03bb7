"""Export formats made of .npy files: those of CIFAR-C and MNIST-C."""

import json

import numpy as np
from numpy.typing import NDArray

from build_c.errors import some_of
from build_c.exports.job import ExportJob
from build_c.files import errors_naming
from build_c.manifests.images import decode_sample
from build_c.variants import CLEAN, SEVERITIES, Variant

ROWS_PER_SEVERITY = 10_000  # what the loaders of CIFAR-C expect
SEVERITIES_NAME = "severities.json"


def write_stacked_arrays(job: ExportJob) -> None:
    """Write `<corruption>.npy` with the severities stacked, and `labels.npy`."""
    stacks = job.dataset.variants_by_corruption
    _describe_if_partial(job, stacks)
    for name, variants in stacks.items():
        path = job.out / f"{name}.npy"
        with errors_naming(path), path.open("xb") as file:  # one severity at a time, to save memory
            for variant in variants:
                images, labels = _read_arrays(job, variant)
                if variant == variants[0]:
                    shape = (len(variants) * len(images), *images.shape[1:])
                    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                if images.shape[1:] != shape[1:]:
                    raise ValueError(f"The images of {name} differ in size.")
                file.write(images.data)
    label_type = np.min_scalar_type(max(len(job.dataset.manifest.classes) - 1, 0))
    np.save(job.out / "labels.npy", np.tile(labels, max(map(len, stacks.values()))).astype(label_type))


def _describe_if_partial(job: ExportJob, stacks: dict[str, list[Variant]]) -> None:
    """The loaders of CIFAR-C take severity s from row 10,000·(s − 1), whatever the file's length."""
    rows = job.dataset.manifest.source.samples
    severities = {f"{name}.npy": [variant.severity for variant in variants] for name, variants in stacks.items()}
    problems = [] if rows == ROWS_PER_SEVERITY else [f"a severity has {rows:,} rows"]
    for (name, own), (first, *_) in zip(severities.items(), stacks.values(), strict=True):
        corruption = job.corruption(first)
        expected = list(corruption.severities if corruption else SEVERITIES)
        if first != CLEAN and own[: len(expected)] != expected:
            problems.append(f"{name} has only the severities {','.join(map(str, own))}")
    if problems:
        job.check_partial(
            f"RobustBench and other loaders expect {ROWS_PER_SEVERITY:,} rows for each of five severities, and would "
            f"take the wrong rows here: {some_of(problems, 3)}.",
            SEVERITIES_NAME,
        )
        job.write(SEVERITIES_NAME, json.dumps({"rows_per_severity": rows, "severities": severities}).encode())


def write_array_folders(job: ExportJob) -> None:
    """Write `<corruption>/<split>_images.npy` and `<split>_labels.npy`."""
    split = job.dataset.manifest.settings.split or "test"
    for variant in job.dataset.variants:
        corruption = job.corruption(variant)
        if variant == CLEAN:
            folder = job.out / "identity"
        elif corruption and corruption.default_severities == (variant.severity,):  # the one that was published
            folder = job.out / variant.corruption
        else:
            folder = job.out / f"{variant.corruption}_{variant.severity}"
        folder.mkdir()
        images, labels = _read_arrays(job, variant)
        np.save(folder / f"{split}_images.npy", images)
        np.save(folder / f"{split}_labels.npy", labels)


def _read_arrays(job: ExportJob, variant: Variant) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return a variant's images (N×H×W×C) and labels, in the order of the source."""
    settings = job.dataset.manifest.settings
    samples = sorted(job.samples(variant), key=lambda sample: int(sample.key))
    images = np.stack([np.atleast_3d(decode_sample(settings, variant, sample)) for sample in samples])
    return images, np.array([sample.label for sample in samples], np.int64)

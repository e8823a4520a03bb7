"""Masks and other extras. They are the same in every variant, so they are written once."""

from pathlib import Path

from build_c.errors import BuildCError
from build_c.exports.writing import write_new
from build_c.manifests.dataset import Dataset
from build_c.manifests.shards import StoredSample

MASKS, OTHERS = "masks", "extras"


def check_folders_are_free(dataset: Dataset) -> None:
    if dataset.manifest.source.extras and (taken := {MASKS, OTHERS} & dataset.variants_by_corruption.keys()):
        raise BuildCError(f"The corruption {min(taken)} has the name of the folder for the extras; rename it.")


def write_extras(dataset: Dataset, sample: StoredSample, stem: str, out: Path) -> None:
    """A mask has its image's relative path, which is how mmsegmentation pairs them."""
    for kind in sample.members.keys() & dataset.manifest.source.extras:
        what, _, extension = kind.partition(".")
        path = out / MASKS / f"{stem}.{extension}" if what == "mask" and extension else out / OTHERS / f"{stem}.{kind}"
        write_new(path, sample.members[kind])

"""The layouts of the original releases. `exports` has a writer for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImageFolders:
    """`<corruption>/<severity>/<key>.<extension>`. With `numbered` classes, a folder is named by its index.

    `empty_folders` stand in for classes with no image, so that a loader numbers the others rightly.
    """

    jpeg_extension: str = "jpg"
    numbered: bool = False
    empty_folders: bool = True


@dataclass(frozen=True)
class Videos(ImageFolders):
    """An MP4 file for each sequence, and the clean images in folders."""


@dataclass(frozen=True)
class StackedArrays:
    """`<corruption>.npy` with the severities stacked, and `labels.npy`. Loaders expect `rows` in each severity."""

    rows: int = 10_000


@dataclass(frozen=True)
class ArrayFolders:
    """`<corruption>/<split>_images.npy` and `<split>_labels.npy`."""

    clean_name: str = "identity"


@dataclass(frozen=True)
class AnnotatedFolders:
    """`<corruption>/<severity>/<file_name>`, and one COCO annotation file."""


Layout = ImageFolders | StackedArrays | ArrayFolders | AnnotatedFolders

"""The layouts of the original releases. `exports` has a writer for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImageFolders:
    """`<corruption>/<severity>/<key>.<extension>`. With `numbered` classes, a folder is named by its index."""

    jpeg_extension: str = "jpg"
    numbered: bool = False


@dataclass(frozen=True)
class Videos(ImageFolders):
    """An MP4 file for each sequence, and the clean images in folders. `grainy` ones are encoded to keep their noise."""

    grainy: tuple[str, ...] = ("gaussian_noise", "shot_noise", "speckle_noise")


@dataclass(frozen=True)
class StackedArrays:
    """`<corruption>.npy` with the severities stacked, and `labels.npy`."""


@dataclass(frozen=True)
class ArrayFolders:
    """`<corruption>/<split>_images.npy` and `<split>_labels.npy`."""

    clean_name: str = "identity"


@dataclass(frozen=True)
class AnnotatedFolders:
    """`<corruption>/<severity>/<file_name>`, and one COCO annotation file."""


Layout = ImageFolders | StackedArrays | ArrayFolders | AnnotatedFolders

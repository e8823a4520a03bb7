"""List CIFAR and MNIST, whose keys are the images' indices in their split, and read CIFAR's official batches."""

import io
import pickle
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from build_c.console import log
from build_c.errors import BuildCError, UsageError
from build_c.sources.arrays import array_rows
from build_c.sources.classes import class_names, class_numbers
from build_c.sources.filenames import base_name, folder_of, is_parquet, without_extension
from build_c.sources.folders import Files
from build_c.sources.label_tables import read_metadata
from build_c.sources.locations import SourceFile, SourceImage, Spool
from build_c.sources.numbering import declared_classes, is_number
from build_c.sources.reader import USE_FOLDER, OpenedSource
from build_c.sources.samples import Listing, Sample, SourceOptions

_CIFAR_BYTES = 3 * 32 * 32


def list_indexed(source: OpenedSource, *, class_list: str, reordered_on_hub: bool = False) -> Listing:
    """List a set with fixed classes. If it is `reordered_on_hub`, its training rows there may have another order."""
    title, classes = source.options.title, class_names(class_list)
    images = source.images if source.in_rows else sorted(source.images, key=lambda image: image.name)
    has_labels = any(
        image.label is not None or _class_number(_own_folder(image), class_list) is not None for image in images
    )
    if not has_labels and (table := read_metadata(source, images)):
        images = table.images
    if reordered_on_hub and source.options.split == "train" and any(map(is_parquet, source.tree.files)):
        log.info(
            "The Hub's training rows may not be in the original order. Keys and noise follow the rows, "
            "so the result may differ from a build from the official batches."
        )
    declared = source.classes
    if isinstance(images[0].label, int):
        declared = declared_classes(source, labels_are_numbers=True)
    if declared and len(declared) != len(classes):
        raise UsageError(f"The source has {len(declared):,} classes, so it is not {title}. {USE_FOLDER}")
    source.log_unused_extras()

    indices = range(len(images)) if source.in_rows else _indices_in_names(images)
    samples = [
        Sample.single(f"{index:05}", image.location, _standard_label(image, class_list, declared, title))
        for index, image in zip(indices, images, strict=True)
    ]
    return Listing(samples, classes)


def _indices_in_names(images: list[SourceImage]) -> list[int]:
    stems = (without_extension(base_name(image.name)) for image in images)
    numbers = [int(match[1]) for stem in stems if (match := re.fullmatch(r"\D*([0-9]{1,18})", stem))]
    if len(set(numbers)) == len(images):
        return numbers
    log.info("The file names do not give each image's index in the split, so keys follow the order of the names.")
    return list(range(len(images)))


def _own_folder(image: SourceImage) -> str:
    return base_name(folder_of(image.name))


def _class_number(label: int | str, class_list: str) -> int | None:
    numbers = class_numbers(class_list)
    number = int(label) if is_number(str(label)) else numbers.get(str(label).lower().replace(" ", "_"))
    return number if number is not None and number < len(numbers) else None


def _standard_label(image: SourceImage, class_list: str, declared: tuple[str, ...], title: str) -> int:
    """A source that declares the standard names in another order is renumbered."""
    label = _own_folder(image) if image.label is None else image.label
    if isinstance(label, int) and 0 <= label < len(declared):
        name = declared[label].lower().replace(" ", "_")
        label = name if name in class_numbers(class_list) else label
    if label == "":
        raise UsageError(f"{image.location.describe()} has no label. For unlabelled images, use `build-c folder`.")
    number = _class_number(label, class_list)
    if number is None:
        raise UsageError(f"{image.location.describe()} has the class {label!r}, which {title} lacks. {USE_FOLDER}")
    return number


@dataclass(frozen=True)
class CifarBatches:
    """The official files of CIFAR-10 or CIFAR-100.

    Attributes:
        names: For each split, a pattern for its file names, without the binary version's `.bin`.
        label_field: The key of the labels in the Python version.
        label_bytes: How many bytes come before each image in the binary version. The last is its label.
    """

    names: dict[str, str]
    label_field: str
    label_bytes: int


def read_cifar(batches: CifarBatches, files: Files, options: SourceOptions, spool: Spool) -> list[SourceImage]:
    """Read the Python version, or else the binary one. The result is empty if there is neither."""
    pattern = batches.names[options.split or "test"]
    images: list[SourceImage] = []
    for extension, read in (("", _read_pickled_batch), (r"\.bin", _read_binary_batch)):
        for name in sorted(name for name in files if re.fullmatch(pattern + extension, base_name(name))):
            rows, labels = read(files[name], batches, options.title)
            pixels = rows.reshape(-1, 3, 32, 32)
            images += array_rows(pixels, labels, files[name].describe(), spool, first=len(images))
        if images:
            break
    return images


def _read_binary_batch(file: SourceFile, batches: CifarBatches, title: str) -> tuple[NDArray[Any], NDArray[Any]]:
    record_size = batches.label_bytes + _CIFAR_BYTES
    content = file.read()
    if len(content) % record_size:
        raise BuildCError(f"{file.describe()} is cut, or is not a batch of {title}.")
    records = np.frombuffer(content, np.uint8).reshape(-1, record_size)
    return records[:, batches.label_bytes :], records[:, batches.label_bytes - 1]


class _RecordedCall:
    """Stands in for NumPy's constructors in a pickle, and only remembers what they were given."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _BatchUnpickler(pickle.Unpickler):
    """Builds lists, dictionaries and bytes. No function that a file names is imported or called."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the old protocols
            return lambda text, _encoding: str.encode(text, "latin-1")
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _RecordedCall
        raise UsageError(f"A CIFAR batch holds only arrays, but this one asks to run {module}.{name}. It is refused.")


def _read_pickled_batch(file: SourceFile, batches: CifarBatches, title: str) -> tuple[NDArray[Any], NDArray[Any]]:
    content = file.read()
    try:
        loaded = _BatchUnpickler(io.BytesIO(content), encoding="bytes").load()
        fields = {key.decode() if isinstance(key, bytes) else key: value for key, value in loaded.items()}
        array, labels = fields["data"], fields[batches.label_field]
        if array.state:
            is_fortran, values = array.state[-2:]
        else:  # pickle's protocol 5
            is_fortran, values = array.arguments[3] == "F", array.arguments[0]
        rows = np.frombuffer(values, np.uint8).reshape(len(labels), _CIFAR_BYTES, order="F" if is_fortran else "C")
        return rows, np.fromiter(labels, np.int64)
    except UsageError:
        raise
    except Exception as error:  # a damaged pickle raises many kinds
        raise BuildCError(f"{file.describe()} is damaged, or is not a batch of {title}.") from error

"""The three corruption loaders of RobustBench (Croce et al. 2021), with the same signatures. They download nothing.

`data_dir` contains the released folder `CIFAR-10-C`, `CIFAR-100-C` or `ImageNet-C`, or is a dataset that build-c made.
With `source=`, the images are computed from the clean ones instead.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c import checks
from build_c.api.samples import generate, load
from build_c.checks import AnyPath
from build_c.console import warn
from build_c.errors import UsageError, unknown_name
from build_c.manifests.dataset import open_dataset
from build_c.manifests.images import decode_member, is_image_member
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.readers.samples import Samples, positions_by_key
from build_c.sources.classes import class_names, class_numbers
from build_c.sources.robustbench import keys_in_order, validation_numbers
from build_c.variants import SEVERITIES, parse_names

__all__ = ["CORRUPTIONS", "load_cifar10c", "load_cifar100c", "load_imagenetc"]

CORRUPTIONS = (
    "shot_noise", "motion_blur", "snow", "pixelate", "gaussian_noise", "defocus_blur", "brightness", "fog",
    "zoom_blur", "frost", "glass_blur", "impulse_noise", "contrast", "jpeg_compression", "elastic_transform",
)  # fmt: skip

_Tensors = tuple[Any, Any]  # images and labels; torch is optional, so its types are not named here


def load_cifar10c(
    n_examples: int = 10_000,
    severity: int = 5,
    data_dir: AnyPath = "./data",
    shuffle: bool = False,
    corruptions: Sequence[str] = CORRUPTIONS,
    prepr: object = None,
    *,
    source: AnyPath | None = None,
) -> _Tensors:
    """Load the first test images of CIFAR-10-C, for one corruption after another.

    Args:
        n_examples: The total number of images. It is divided evenly among the corruptions.
        severity: From 1 to 5.
        data_dir: The folder that contains `CIFAR-10-C`, or a dataset that build-c made.
        shuffle: Whether to shuffle the images with NumPy's global generator.
        corruptions: The names of the corruptions.
        prepr: It is ignored, as in RobustBench.
        source: The clean test set. If it is given, the corrupted images are computed from it.

    Returns:
        The images as a float32 tensor (N×3×32×32, from 0 to 1), and their labels.

    Example:
        >>> images, labels = load_cifar10c(1000, 5, "data", corruptions=["fog"])
    """
    data = _DataSource("cifar10", "CIFAR-10-C", data_dir, source)
    return _load_cifar(data, n_examples, severity, shuffle, corruptions)


def load_cifar100c(
    n_examples: int = 10_000,
    severity: int = 5,
    data_dir: AnyPath = "./data",
    shuffle: bool = False,
    corruptions: Sequence[str] = CORRUPTIONS,
    prepr: object = None,
    *,
    source: AnyPath | None = None,
) -> _Tensors:
    """Load the first test images of CIFAR-100-C. The arguments and the result are those of `load_cifar10c`.

    Example:
        >>> images, labels = load_cifar100c(1000, 5, "data", corruptions=["fog"])
    """
    data = _DataSource("cifar100", "CIFAR-100-C", data_dir, source)
    return _load_cifar(data, n_examples, severity, shuffle, corruptions)


def load_imagenetc(
    n_examples: int | None = 5000,
    severity: int = 5,
    data_dir: AnyPath = "./data",
    shuffle: bool = False,
    corruptions: Sequence[str] = CORRUPTIONS,
    prepr: Callable[[Image.Image], Any] | str | None = None,
    *,
    source: AnyPath | None = None,
) -> _Tensors:
    """Load one corruption of RobustBench's subset of 5,000 ImageNet images.

    Args:
        n_examples: The number of images, from the start of the subset. None loads all of it.
        severity: From 1 to 5.
        data_dir: The folder that contains `ImageNet-C`, or a dataset that build-c made.
        shuffle: Whether to draw the images at random, with torch's global generator.
        corruptions: A list with exactly one name.
        prepr: A function that turns a PIL image into a tensor, or RobustBench's name for one, such as
            `Res256Crop224`. The default only scales the image to values from 0 to 1.
        source: The clean validation images. If they are given, the corrupted images are computed from them.

    Returns:
        The images as one tensor, and their labels. These are ImageNet's own, even if class folders are missing.

    Example:
        >>> images, labels = load_imagenetc(5000, 5, corruptions=["fog"], source="val")
    """
    import torch

    subset_size, names, severity = len(validation_numbers()), parse_names(corruptions), _check_severity(severity)
    count = subset_size if n_examples is None else checks.integer("n_examples", n_examples)
    if count > subset_size:
        raise UsageError(f"RobustBench's subset has {subset_size:,} images; got n_examples={count:,}.")
    if len(names) != 1:
        raise UsageError(f"load_imagenetc takes exactly one corruption, as in corruptions=['fog']; got {len(names)}.")
    preprocess = _named_preprocessing(prepr) if isinstance(prepr, str) else prepr
    data = _DataSource("imagenet", "ImageNet-C", data_dir, source)
    samples = data.samples(names[0], severity)
    locations = positions_by_key(samples) if samples else _released_files(data.folder / names[0] / str(severity))
    keys = keys_in_order(locations, None if shuffle else count)
    if shuffle:
        keys = next(iter(torch.utils.data.DataLoader(keys, count, shuffle=True)))
    images, labels = [], []
    for key in keys:
        location = locations[key]
        if isinstance(location, Path):
            image = decode_member(str(location), location.read_bytes()).convert("RGB")
            label = class_numbers("imagenet")[location.parent.name]
        else:
            assert samples
            _, pixels, label = samples[location]
            image = Image.fromarray(pixels)
        images.append(preprocess(image) if preprocess else _to_tensor(np.array(image)[None])[0])
        labels.append(label)
    return torch.stack(images), torch.tensor(labels)


class _DataSource(NamedTuple):
    """Where a loader gets its images: released files, a dataset of build-c, or the clean images."""

    suite: str
    release: str  # the name of the released folder
    data_dir: AnyPath
    source: AnyPath | None

    @property
    def folder(self) -> Path:
        root = Path(checks.path_text("data_dir", self.data_dir)).expanduser()
        folder = root if (root / MANIFEST_NAME).is_file() else root / self.release
        if not folder.is_dir():
            raise UsageError(
                f"There is no folder {folder}, and nothing is downloaded. Unpack the released {self.release} there, "
                f"or give the clean images as source= to compute a rebuild. data_dir may also be the folder "
                f"that `build-c {self.suite}` wrote."
            )
        return folder

    def samples(self, corruption: str, severity: int) -> Samples | None:
        """Return the computed or stored samples, or None if the folder holds the released files."""
        if self.source is not None:
            warn(f"This is a seeded rebuild of {self.release}, not the released files. Scores are close, not equal.")
            return generate(self.suite, corruption, severity, source=self.source)
        if not (self.folder / MANIFEST_NAME).is_file():
            return None
        manifest = open_dataset(self.folder).manifest
        if manifest.classes != class_names(self.suite) or manifest.settings.split == "train":
            raise UsageError(f"{self.folder} is not {self.release}: it was not made from {self.suite}'s test images.")
        return load(self.folder, corruption, severity)


def _named_preprocessing(name: str) -> Any:
    from torchvision.transforms import CenterCrop, Compose, InterpolationMode, Resize, ToTensor

    steps = {
        "none": [],
        "Res224": [Resize((224, 224))],
        "Res256Crop224": [Resize(256), CenterCrop(224)],
        "BicubicRes256Crop224": [Resize(256, InterpolationMode.BICUBIC), CenterCrop(224)],
        "Crop288": [CenterCrop(288)],
    }
    if name not in steps:
        raise unknown_name("prepr", name, steps)
    return Compose([*steps[name], ToTensor()])


def _released_files(folder: Path) -> dict[str, Path]:
    """Return the images of one variant of ImageNet-C, by key."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. Unpack the archive that holds {folder.parent.name} there.")
    paths = (path for name in class_names("imagenet") for path in (folder / name).glob("[!.]*"))
    return {f"{path.parent.name}/{path.stem}": path for path in paths if is_image_member(path.name)}


def _load_cifar(
    data: _DataSource, n_examples: int, severity: int, shuffle: bool, corruptions: Sequence[str]
) -> _Tensors:
    import torch

    count, severity = checks.integer("n_examples", n_examples), _check_severity(severity)
    names = parse_names(corruptions)
    parts = [_first_images(data, name, severity, math.ceil(count / len(names))) for name in names]
    images = np.concatenate([images for images, _ in parts])
    labels = np.concatenate([labels for _, labels in parts])
    order = np.random.permutation(len(images)) if shuffle else np.arange(len(images))
    return _to_tensor(images[order[:count]]), torch.tensor(labels[order[:count]])


def _first_images(data: _DataSource, corruption: str, severity: int, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the first images of one variant in the order of the test set, and their labels."""
    if samples := data.samples(corruption, severity):
        positions = {int(key): position for key, position in positions_by_key(samples).items() if key.isdecimal()}
        for index in range(count):
            if index not in positions:
                raise UsageError(f"The first {count:,} test images are needed, but image {index} is missing.")
        _, images, labels = zip(*(samples[positions[index]] for index in range(count)), strict=True)
        return np.stack(images), np.array(labels, np.int64)
    stacked, all_labels = _load_array(data.folder / f"{corruption}.npy"), _load_array(data.folder / "labels.npy")
    rows, remainder = divmod(len(stacked), len(SEVERITIES))
    if remainder or count > min(rows, len(all_labels)):
        raise UsageError(
            f"{count:,} images at each of five severities are needed, but {data.folder} has {len(stacked):,} "
            f"of {corruption} and {len(all_labels):,} labels."
        )
    return stacked[(severity - 1) * rows :][:count], all_labels[:count]


def _load_array(path: Path) -> NDArray[Any]:
    if not path.exists():
        names = sorted(other.stem for other in path.parent.glob("*.npy"))
        raise unknown_name(f"array in {path.parent},", path.stem, names)
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(f"{path} is damaged ({error}). Unpack the release again.") from error


def _check_severity(value: object) -> int:
    severity = checks.integer("severity", value)
    if severity not in SEVERITIES:
        raise UsageError(f"severity must be from 1 to 5; got {severity}.")
    return severity


def _to_tensor(images: NDArray[np.uint8]) -> Any:
    """Convert uint8 N×H×W×C to float32 N×C×H×W, from 0 to 1."""
    import torch

    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255

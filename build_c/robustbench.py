"""The three corruption loaders of RobustBench (Croce et al. 2021), with its signatures. They download nothing.

`data_dir` holds the released files as `CIFAR-10-C`, `CIFAR-100-C` or `ImageNet-C`, or is a dataset that build-c made.
With `source=`, the images are computed from the clean ones.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from build_c import checks
from build_c.api.loading import load
from build_c.console import log
from build_c.errors import UsageError, unknown_name
from build_c.manifests.dataset import open_dataset
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.manifests.pixels import is_picture, member_image
from build_c.readers.samples import Samples, positions_by_key
from build_c.sources.datasets.robustbench_subset import keys_in_order, validation_numbers
from build_c.sources.labels.standard_classes import class_names, class_numbers
from build_c.variants import SEVERITIES, parse_names

__all__ = ["CORRUPTIONS", "load_cifar10c", "load_cifar100c", "load_imagenetc"]

CORRUPTIONS = (
    "shot_noise", "motion_blur", "snow", "pixelate", "gaussian_noise", "defocus_blur", "brightness", "fog",
    "zoom_blur", "frost", "glass_blur", "impulse_noise", "contrast", "jpeg_compression", "elastic_transform",
)  # fmt: skip

_Tensors = tuple[Any, Any]  # float32 images, N×C×H×W in [0, 1], and their labels


class _Place(NamedTuple):
    """Where the images of `suite` are to come from. `release` is the name of the released folder."""

    suite: str
    release: str
    data_dir: checks.AnyPath
    source: checks.AnyPath | None

    @property
    def folder(self) -> Path:
        root = Path(checks.path_text("data_dir", self.data_dir)).expanduser()
        found = root if (root / MANIFEST_NAME).is_file() else root / self.release
        if not found.is_dir():
            raise UsageError(
                f"There is no folder {found}, and nothing is downloaded. Either unpack the released {self.release} "
                f"there, or give source= the clean images to compute a rebuild. data_dir may also be the folder "
                f"that `build-c {self.suite}` wrote."
            )
        return found

    def samples(self, corruption: str, severity: int) -> Samples | None:
        """Ours, unless the folder holds the released files."""
        if self.source is not None:
            _tell_of_rebuild(self.release)
            from build_c.api.generating import generate  # it loads Numba

            return generate(self.suite, corruption, severity, source=self.source)
        if not (self.folder / MANIFEST_NAME).is_file():
            return None
        manifest = open_dataset(self.folder).manifest
        if manifest.classes != class_names(self.suite) or manifest.settings.split == "train":
            raise UsageError(f"{self.folder} is not made of {self.suite}'s test images, so it is no {self.release}.")
        return load(self.folder, corruption, severity)


def load_cifar10c(
    n_examples: int,
    severity: int = 5,
    data_dir: checks.AnyPath = "./data",
    shuffle: bool = False,
    corruptions: Sequence[str] = CORRUPTIONS,
    _: object = None,
    *,
    source: checks.AnyPath | None = None,
) -> _Tensors:
    """The first test images of each corruption in turn, `n_examples` in all. NumPy's global generator shuffles."""
    return _cifar(_Place("cifar10", "CIFAR-10-C", data_dir, source), n_examples, severity, shuffle, corruptions)


def load_cifar100c(
    n_examples: int,
    severity: int = 5,
    data_dir: checks.AnyPath = "./data",
    shuffle: bool = False,
    corruptions: Sequence[str] = CORRUPTIONS,
    _: object = None,
    *,
    source: checks.AnyPath | None = None,
) -> _Tensors:
    """As `load_cifar10c`."""
    return _cifar(_Place("cifar100", "CIFAR-100-C", data_dir, source), n_examples, severity, shuffle, corruptions)


def load_imagenetc(
    n_examples: int | None = 5000,
    severity: int = 5,
    data_dir: checks.AnyPath = "./data",
    shuffle: bool = False,
    corruptions: Sequence[str] = CORRUPTIONS,
    prepr: Callable[[Image.Image], Any] | None = None,
    *,
    source: checks.AnyPath | None = None,
) -> _Tensors:
    """One corruption of the first of RobustBench's 5,000 images; with `shuffle`, of some that torch draws.

    `prepr` turns a PIL image into a tensor. Labels are ImageNet's own, whichever class folders there are.
    """
    import torch

    listed, names = len(validation_numbers()), parse_names(corruptions)
    count, severity = checks.count("n_examples", n_examples) or listed, _severity(severity)
    if count > listed:
        raise UsageError(f"RobustBench's subset has {listed:,} images; got n_examples={count:,}.")
    if len(names) != 1:
        raise UsageError(f"load_imagenetc takes exactly one corruption, as in corruptions=['fog']; got {len(names)}.")
    place = _Place("imagenet", "ImageNet-C", data_dir, source)
    ours = place.samples(names[0], severity)
    held = positions_by_key(ours) if ours else _released_files(place.folder / names[0] / str(severity))
    keys = keys_in_order(held, None if shuffle else count)
    if shuffle:
        keys = next(iter(torch.utils.data.DataLoader(keys, count, shuffle=True)))
    indices = class_numbers("imagenet")
    images, labels = [], []
    for key in keys:
        found = held[key]
        if isinstance(found, Path):
            image, label = member_image(str(found), found.read_bytes()).convert("RGB"), indices[found.parent.name]
        else:
            assert ours
            _, pixels, label = ours[found]
            image = Image.fromarray(pixels)
        images.append(prepr(image) if prepr else _as_floats(np.array(image)[None])[0])
        labels.append(label)
    return torch.stack(images), torch.tensor(labels)


def _released_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}; unpack the archive that holds {folder.parent.name} there.")
    classes = (folder / name for name in class_names("imagenet"))
    files = (path for each in classes for path in each.glob("[!.]*") if is_picture(path.name))
    return {f"{path.parent.name}/{path.stem}": path for path in files}


def _cifar(place: _Place, n_examples: int, severity: int, shuffle: bool, corruptions: Sequence[str]) -> _Tensors:
    import torch

    count, severity, names = (
        checks.whole_number("n_examples", n_examples),
        _severity(severity),
        parse_names(corruptions),
    )
    parts = [_first_images(place, name, severity, math.ceil(count / len(names))) for name in names]
    images, labels = (np.concatenate(each) for each in zip(*parts, strict=True))
    order = np.random.permutation(len(images)) if shuffle else np.arange(len(images))
    return _as_floats(images[order[:count]]), torch.tensor(labels[order[:count]])


def _first_images(place: _Place, corruption: str, severity: int, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """By their index in the test set."""
    if ours := place.samples(corruption, severity):
        positions = {int(key): position for key, position in positions_by_key(ours).items() if key.isdecimal()}
        if (missing := next((index for index in range(count) if index not in positions), None)) is not None:
            raise UsageError(f"The first {count:,} test images are needed, but image {missing} is not there.")
        _, images, labels = zip(*(ours[positions[index]] for index in range(count)), strict=True)
        return np.stack(images), np.array(labels, np.int64)
    stacked, all_labels = (_array(place.folder / f"{name}.npy") for name in (corruption, "labels"))
    rows, rest = divmod(len(stacked), len(SEVERITIES))
    if rest or count > min(rows, len(all_labels)):
        raise UsageError(
            f"{count:,} images at each of five severities are needed, but {place.folder} has {len(stacked):,} "
            f"of {corruption} and {len(all_labels):,} labels."
        )
    return stacked[(severity - 1) * rows :][:count], all_labels[:count]


def _array(path: Path) -> NDArray[Any]:
    if not path.exists():
        raise unknown_name(
            f"array in {path.parent},", path.stem, sorted(each.stem for each in path.parent.glob("*.npy"))
        )
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (OSError, ValueError, EOFError) as error:
        raise UsageError(f"{path} is damaged ({error}); unpack the release again.") from error


def _severity(given: object) -> int:
    if (severity := checks.whole_number("severity", given)) not in SEVERITIES:
        raise UsageError(f"Severities run from 1 to 5; got {severity}.")
    return severity


def _as_floats(images: NDArray[np.uint8]) -> Any:
    import torch

    return torch.from_numpy(images).permute(0, 3, 1, 2).contiguous() / 255


@cache
def _tell_of_rebuild(release: str) -> None:
    log.info(f"These images are a seeded rebuild of {release}, not the released files: scores are close, not equal.")

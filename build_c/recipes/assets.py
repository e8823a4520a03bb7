"""Assets: files that a corruption needs, but that do not come with build-c.

MNIST-C's noise matrix is here. The paintings and weights of `stylize` are in `stylize.py`.
"""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from build_c.errors import BuildCError, UsageError


class LoadedAsset(NamedTuple):
    """An asset that is ready for use. The kernel gets `value`, which must pickle. The manifest records `hashes`."""

    value: Any
    hashes: Mapping[str, str] = {}


@dataclass(frozen=True)
class Asset:
    """A file or a folder that a kernel needs.

    Args:
        option: The option of a build that gives its path.
        argument: The keyword argument of the kernel that receives it.
        load: A function that reads and checks it. The path is None if the user gave none.
        stand_in: A function that makes a fake value, so that the self-check can run the kernel without the file.
    """

    option: str
    argument: str
    load: Callable[[Path | None], LoadedAsset]
    stand_in: Callable[[], Any] | None = None


def pattern_image(height: int, width: int) -> NDArray[np.uint8]:
    """Return the RGB image that the self-check uses. It has gradients, edges and fine detail."""
    row, column, channel = np.ogrid[:height, :width, :3]
    return np.asarray((row * (3 + channel) + column * column // 5 + row * column % 11 + 70 * channel) % 256, np.uint8)


MATRIX_URL = "https://raw.githubusercontent.com/google-research/mnist-c/bba57e4ccc282f106907c5239958e72298451ea7/pessimal_noise_matrix"
MATRIX_SHA256 = "18fb9fe744d3594be4b92d84b4a8948074e5400f32511d7272705d117a838910"
_MATRIX_SIZE = 196 * 196  # float32 values
_MATRIX_OFFSET = 153  # bytes before the first value


def load_noise_matrix(path: Path | None = None) -> LoadedAsset:
    """Read the matrix of `pessimal_noise` from `path`, from $BUILD_C_NOISE_MATRIX, or from the authors' repository.

    The file is a pickle, but it is never unpickled: once its hash matches, the values are at a known offset.
    Only one file is accepted, so a manifest does not record its hash.
    """
    path = path or Path(os.environ.get("BUILD_C_NOISE_MATRIX") or _download_noise_matrix())
    with path.open("rb") as file:
        content = file.read(1_000_000)
    sha256 = hashlib.sha256(content).hexdigest()
    if sha256 != MATRIX_SHA256:
        raise UsageError(
            f"{path} is not MNIST-C's pessimal_noise_matrix: its SHA-256 is {sha256}, not {MATRIX_SHA256}."
        )
    return LoadedAsset(content[_MATRIX_OFFSET : _MATRIX_OFFSET + 4 * _MATRIX_SIZE])


def _download_noise_matrix() -> str:
    import pooch

    try:
        return str(pooch.retrieve(MATRIX_URL, MATRIX_SHA256, "pessimal_noise_matrix", pooch.os_cache("build-c")))
    except (OSError, ValueError) as error:
        raise BuildCError(
            f"pessimal_noise needs MNIST-C's noise matrix, and the download failed ({type(error).__name__}). "
            f"Download {MATRIX_URL} yourself, and give its path in --noise-matrix or BUILD_C_NOISE_MATRIX."
        ) from None


def _fake_noise_matrix() -> bytes:
    return np.resize(pattern_image(41, 50), _MATRIX_SIZE).astype("<f4").tobytes()


NOISE_MATRIX = Asset("noise_matrix", "matrix", load_noise_matrix, _fake_noise_matrix)

"""MNIST-C's noise matrix, which `pessimal_noise` needs."""

import hashlib
import os
from pathlib import Path

import numpy as np

from build_c.errors import BuildCError, UsageError
from build_c.recipes.pattern import pattern
from build_c.recipes.recipe import Loaded, OutsideFile

URL = "https://raw.githubusercontent.com/google-research/mnist-c/bba57e4ccc282f106907c5239958e72298451ea7/pessimal_noise_matrix"
SHA256 = "18fb9fe744d3594be4b92d84b4a8948074e5400f32511d7272705d117a838910"
_VALUES = 196 * 196
_START = 153


def read_matrix(path: Path | None = None) -> Loaded:
    """The float32 values, from `path`, $BUILD_C_NOISE_MATRIX or the authors' repository.

    The file is a pickle. It is never unpickled: once its hash matches, the values are at a known place.
    There is only one right file, so a manifest need not record it.
    """
    path = path or Path(os.environ.get("BUILD_C_NOISE_MATRIX") or _downloaded())
    with path.open("rb") as file:
        content = file.read(1_000_000)
    if (found := hashlib.sha256(content).hexdigest()) != SHA256:
        raise UsageError(f"{path} is not MNIST-C's pessimal_noise_matrix: its SHA-256 is {found}, not {SHA256}.")
    return Loaded(content[_START : _START + 4 * _VALUES])


def _downloaded() -> str:
    import pooch

    try:
        return str(pooch.retrieve(URL, SHA256, "pessimal_noise_matrix", pooch.os_cache("build-c")))
    except (OSError, ValueError) as error:
        raise BuildCError(
            f"pessimal_noise needs MNIST-C's noise matrix, and downloading it failed ({type(error).__name__}); "
            f"fetch {URL} and name the file in --noise-matrix or BUILD_C_NOISE_MATRIX."
        ) from None


def _stand_in() -> bytes:
    return np.resize(pattern(41, 50), _VALUES).astype("<f4").tobytes()


NOISE_MATRIX = OutsideFile(
    "noise_matrix",
    "matrix",
    read_matrix,
    "F",
    "Your copy of MNIST-C's pessimal_noise_matrix. Default: download it when needed.",
    _stand_in,
)

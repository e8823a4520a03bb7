"""The two inputs that are neither image nor parameter: the frost photographs, and MNIST-C's noise matrix."""

import hashlib
import io
import json
import os
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from build_c.corruptions.jit import Bytes
from build_c.errors import BuildCError, UsageError

# The published generator has a sixth photograph, which it never draws.
FROST_FILES: dict[str, str] = json.loads(Path(__file__).with_name("frost.json").read_bytes())  # name -> SHA-256
MATRIX_URL = "https://raw.githubusercontent.com/google-research/mnist-c/bba57e4ccc282f106907c5239958e72298451ea7/pessimal_noise_matrix"
MATRIX_SHA256 = "18fb9fe744d3594be4b92d84b4a8948074e5400f32511d7272705d117a838910"
MATRIX_SIDE = 196
_MATRIX_START = 153


@cache
def frost_photograph(name: str) -> Bytes:
    """hatch_build.py puts the photographs there when build-c is installed."""
    path = Path(__file__).with_name("frost") / name
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != FROST_FILES[name]:
        raise BuildCError(
            f"frost needs the photograph {path}, which is missing or changed; install build-c again with pip."
        )
    return np.array(Image.open(io.BytesIO(content)).convert("RGB"))


def noise_matrix(path: Path | None = None) -> bytes:
    """The matrix's float32 values, from `path`, $BUILD_C_NOISE_MATRIX or the authors' repository.

    The file is a pickle. It is never unpickled: once its hash matches, the values are at a known place.
    """
    path = path or Path(os.environ.get("BUILD_C_NOISE_MATRIX") or _downloaded_matrix())
    with path.open("rb") as file:
        content = file.read(1_000_000)
    if (found := hashlib.sha256(content).hexdigest()) != MATRIX_SHA256:
        raise UsageError(f"{path} is not MNIST-C's pessimal_noise_matrix: its SHA-256 is {found}, not {MATRIX_SHA256}.")
    return content[_MATRIX_START : _MATRIX_START + 4 * MATRIX_SIDE**2]


def _downloaded_matrix() -> str:
    import pooch

    try:
        return str(pooch.retrieve(MATRIX_URL, MATRIX_SHA256, "pessimal_noise_matrix", pooch.os_cache("build-c")))
    except (OSError, ValueError) as error:
        raise BuildCError(
            f"pessimal_noise needs MNIST-C's noise matrix, and downloading it failed ({type(error).__name__}); "
            f"fetch {MATRIX_URL} and name the file in --noise-matrix or BUILD_C_NOISE_MATRIX."
        ) from None

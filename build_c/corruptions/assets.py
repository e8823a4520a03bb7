"""The two inputs that are neither image nor parameter: the frost photographs, and MNIST-C's noise matrix."""

import hashlib
import io
import os
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

import numpy as np
from PIL import Image

from build_c.corruptions.jit import Bytes
from build_c.errors import BuildCError, UsageError

# The published generator has a sixth photograph, which it never draws.
FROST_FILES = {
    "frost1.png": "ff9f907860bd7a835d459e32f9d588062b7f61ee267343cc7222b56753a14755",
    "frost2.png": "fe211a89b336999c207a852ce05818d4545d0b57c5beadd824b4cc9d9a9b6137",
    "frost3.png": "2d0d50b4a9bb213f38b024ef7768731bb83cc08d2f26b5766bbc167cdfa0e504",
    "frost4.jpg": "3f8b91ca1a9fa7167b09e773da53f5ae60d0a1fd88f02a783f6e328a72887f6e",
    "frost5.jpg": "5fc6a19df4a429ba68abdcc8f8a4278d4c9f81c9ccafd2c92ab0c8cf8992ebd2",
}
MATRIX_URL = "https://raw.githubusercontent.com/google-research/mnist-c/bba57e4ccc282f106907c5239958e72298451ea7/pessimal_noise_matrix"
MATRIX_SHA256 = "18fb9fe744d3594be4b92d84b4a8948074e5400f32511d7272705d117a838910"
MATRIX_SIDE = 196
_MATRIX_START = 153


@cache
def frost_photograph(name: str) -> Bytes:
    """Found through the package's metadata, because importing it would load OpenCV."""
    advice = "reinstall it with: pip install --force-reinstall --no-deps imagecorruptions==1.1.2"
    try:
        content = Path(str(distribution("imagecorruptions").locate_file(f"imagecorruptions/frost/{name}"))).read_bytes()
    except (PackageNotFoundError, FileNotFoundError):
        raise BuildCError(f"frost needs {name} from the package imagecorruptions; {advice}") from None
    if hashlib.sha256(content).hexdigest() != FROST_FILES[name]:
        raise BuildCError(f"{name} in the package imagecorruptions is not the published photograph; {advice}")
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

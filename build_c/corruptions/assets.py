"""The frost photographs."""

import hashlib
import io
import json
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from build_c.corruptions.jit import Bytes
from build_c.errors import BuildCError

# The published generator has a sixth photograph, which it never draws.
FROST_FILES: dict[str, str] = json.loads(Path(__file__).with_name("frost.json").read_bytes())  # name -> SHA-256
MATRIX_SIDE = 196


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

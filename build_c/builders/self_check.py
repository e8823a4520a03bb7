"""Whether this machine gives the bytes that `data_version` stands for, tried on one small image.

Running it also compiles the kernels, once, before any worker needs them.
"""

import io
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files

import numpy as np
import xxhash
from numba.core import event
from PIL import Image

from build_c.builders.encoding import ENCODERS
from build_c.console import say
from build_c.corruptions.assets import MATRIX_SIDE
from build_c.corruptions.catalogue import SEQUENCE_RECIPE
from build_c.corruptions.jit import Bytes
from build_c.corruptions.render import Renderer
from build_c.corruptions.stream import Stream
from build_c.corruptions.variants import Variant, steps
from build_c.cropping import bilinear
from build_c.manifests.manifest import Settings

_REFERENCES = files("build_c.builders") / "self_check_references"


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _event: object) -> None:
        if not self.said:
            say("Compiling the kernels for this machine. It takes some seconds, and later runs reuse them.")
        self.said = True

    def on_end(self, _event: object) -> None:
        pass


def self_check(settings: Settings, variants: Sequence[Variant]) -> list[str]:
    """The codecs and corruptions that this build needs, and that come out otherwise here."""
    if settings.recipe is None or not variants:
        return []
    singles = dict.fromkeys(step for variant in variants for step in steps(settings.recipe, variant))
    with event.install_listener("numba:compile", _Announcer()):
        common, kernels = common_answers(), kernel_answers(settings.recipe, singles)
    del common["PNG encoding" if settings.format == "jpeg" else "JPEG encoding"]
    known = expected_answers()
    expected = known["common"] | known[settings.recipe]
    differing = (part for part, answer in (common | kernels).items() if answer != expected[part])
    return list(dict.fromkeys(part.partition("/")[0] for part in differing))


def expected_answers() -> dict[str, dict[str, str]]:
    return dict(json.loads((_REFERENCES / "answers.json").read_bytes()))


def common_answers() -> dict[str, str]:
    pattern = _pattern(41, 50)
    results = {
        "JPEG decoding": Image.open(io.BytesIO((_REFERENCES / "pattern.jpg").read_bytes())).tobytes(),
        "resizing": b"".join(bilinear(Image.fromarray(pattern), side, side).tobytes() for side in (17, 64)),
        "JPEG encoding": ENCODERS["jpeg"](pattern),
        "PNG encoding": ENCODERS["png"](pattern),
        "the random stream": Stream(0, "", 0, "").normal((20_000,)).tobytes(),
    }
    return {part: xxhash.xxh32_hexdigest(result) for part, result in results.items()}


def kernel_answers(recipe: str, variants: Iterable[Variant]) -> dict[str, str]:
    variants = list(variants)
    image = _pattern(256, 261) if recipe == SEQUENCE_RECIPE else _pattern(41, 50)
    matrix = np.resize(_pattern(41, 50), MATRIX_SIDE**2).astype("<f4").tobytes()
    results = Renderer(recipe, variants, 0, matrix).render(image[..., 0] if recipe == "mnist" else image, "")
    return {
        str(variant): xxhash.xxh32_hexdigest(result.tobytes())
        for variant, result in zip(variants, results, strict=True)
    }


def _pattern(height: int, width: int) -> Bytes:
    """Slopes, edges and fine detail."""
    row, column, channel = np.ogrid[:height, :width, :3]
    return np.asarray((row * (3 + channel) + column * column // 5 + row * column % 11 + 70 * channel) % 256, np.uint8)

"""Whether this machine gives the bytes that `data_version` stands for, tried on one small image.

Running it also compiles the kernels, once, before any worker needs them.
"""

import io
import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import xxhash
from numba.core import event
from PIL import Image

from build_c.builders.execution.maker import Maker
from build_c.builders.storage.encoding import ENCODERS
from build_c.console import log, warn
from build_c.corruptions.stream import Stream
from build_c.cropping import bilinear
from build_c.errors import some_of
from build_c.recipes.catalogue import known_recipe
from build_c.recipes.pattern import pattern
from build_c.recipes.recipe import Recipe
from build_c.recipes.render import Renderer
from build_c.recipes.variant_choice import steps
from build_c.variants import Variant

_REFERENCES = Path(__file__).with_name("self_check_references")
ANSWERS = _REFERENCES / "answers.json"  # written by `python -m tests.corruptions.answers`


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _event: object) -> None:
        if not self.said:
            log.info("Compiling the kernels for this machine. It takes some seconds, and later runs reuse them.")
        self.said = True

    def on_end(self, _event: object) -> None:
        pass


def warn_of_deviations(maker: Maker, variants: Sequence[Variant], *, decoding: bool = False) -> list[str]:
    if deviations := self_check(maker, variants, decoding=decoding):
        warn(f"This machine gives other bytes than the reference in: {some_of(deviations, 10)}.")
    return deviations


def self_check(maker: Maker, variants: Sequence[Variant], *, decoding: bool = False) -> list[str]:
    """The codecs and corruptions that this build needs, and that come out otherwise here.

    A user's strengths have no known answers, so the published ones try the same kernels. With `decoding`, the encoder
    is also to give the pixels that its files decode to.
    """
    if maker.recipe is None or not variants:
        return []
    recipe = known_recipe(maker.recipe.name, maker.recipe.data_version)
    known = expected_answers()
    expected = known["common"] | (known.get(answers_name(recipe), {}) if recipe else {})
    singles = dict.fromkeys(step for variant in variants for step in steps(maker.recipe, variant))
    with event.install_listener("numba:compile", _Announcer()):
        answers = common_answers([maker.settings.format], decoding=decoding)
        if recipe and maker.settings.kind.computed:
            answers |= kernel_answers(recipe, [step for step in singles if str(step) in expected])
    differing = (part for part, answer in answers.items() if answer != expected[part])
    return list(dict.fromkeys(part.partition("/")[0] for part in differing))


def answers_name(recipe: Recipe) -> str:
    return recipe.name if recipe.data_version == 1 else f"{recipe.name}@{recipe.data_version}"


def expected_answers() -> dict[str, dict[str, str]]:
    return dict(json.loads(ANSWERS.read_bytes()))


def common_answers(formats: Collection[str] = tuple(ENCODERS), *, decoding: bool = True) -> dict[str, str]:
    image = pattern(41, 50)
    results = {
        "JPEG decoding": Image.open(io.BytesIO((_REFERENCES / "pattern.jpg").read_bytes())).tobytes(),
        "resizing": b"".join(bilinear(Image.fromarray(image), side, side).tobytes() for side in (17, 64)),
        "the random stream": Stream(0, "", 0, "").normal((20_000,)).tobytes(),
    }
    for name in formats:
        results[f"{name.upper()} encoding"] = ENCODERS[name](image)
    if "jpeg" in formats:
        results["JPEG encoding/whole blocks"] = ENCODERS["jpeg"](pattern(48, 48))
        if decoding:
            decoded = np.empty((48, 48, 3), np.uint8)
            ENCODERS["jpeg"](pattern(48, 48), decoded)
            results["JPEG decoding/by the encoder"] = decoded.tobytes()
    return {part: xxhash.xxh32_hexdigest(result) for part, result in results.items()}


def kernel_answers(recipe: Recipe, variants: Iterable[Variant]) -> dict[str, str]:
    variants = list(variants)
    image = pattern(256, 261) if recipe.frames else pattern(41, 50)
    outside = {file.option: file.stand_in() for file in recipe.outside_files if file.stand_in}
    results = Renderer(recipe, variants, 0, outside).render(image[..., 0] if recipe.grey else image, "")
    return {
        str(variant): xxhash.xxh32_hexdigest(result.tobytes())
        for variant, result in zip(variants, results, strict=True)
    }

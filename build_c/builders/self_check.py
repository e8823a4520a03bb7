"""The self-check: whether this machine gives the expected bytes for one small image."""

import io
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import xxhash
from PIL import Image

from build_c.builders.encoding import ENCODERS
from build_c.builders.renderer import Renderer
from build_c.corruptions.stream import Stream
from build_c.manifests.manifest import RAW_PNG
from build_c.recipes.assets import pattern_image
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.preprocessing import resize_bilinear
from build_c.recipes.recipe import Recipe
from build_c.recipes.registry import known_recipe
from build_c.recipes.selection import steps_of
from build_c.variants import Step, Variant

_REFERENCES = Path(__file__).with_name("self_check_references")
ANSWERS = _REFERENCES / "answers.json"  # the known answers, written by `python -m tests.corruptions.answers`


Part = Callable[[], dict[str, str]]  # it gives some of the answers


def self_check(renderer: Renderer, variants: Sequence[Variant], *, decoding: bool = False) -> list[str]:
    """Return the codecs and corruptions that these variants need, and that give other bytes on this machine.

    A user's parameters have no known answers, so the same kernels run with the published ones. With `decoding`, the
    pixels that the encoder gives for its own files are checked too.
    """
    expected, parts = plan_self_check(renderer, variants, decoding=decoding)
    differing = (name for part in parts for name, answer in part().items() if answer != expected[name])
    return list(dict.fromkeys(name.partition("/")[0] for name in differing))


def plan_self_check(
    renderer: Renderer, variants: Sequence[Variant], *, decoding: bool
) -> tuple[dict[str, str], list[Part]]:
    """Return the expected answers, and the parts of the check: one for the codecs, and one for each corruption."""
    if renderer.recipe is None or not variants:
        return {}, []
    recipe = known_recipe(renderer.recipe.name, renderer.recipe.data_version)
    known = expected_answers()
    expected = known["common"] | (known.get(answers_name(recipe), {}) if recipe else {})
    encoders = [renderer.settings.encoder] if renderer.settings.kind.has_samples else ["jpeg", "png"]
    parts: list[Part] = [partial(common_answers, encoders, decoding=decoding)]
    if recipe and renderer.settings.kind.computed:
        steps = dict.fromkeys(step for variant in variants for step in steps_of(renderer.recipe, variant))
        for _, own in groupby((step for step in steps if str(step) in expected), lambda step: step.corruption):
            parts.append(partial(kernel_answers, recipe, list(own)))
    return expected, parts


def answers_name(recipe: Recipe) -> str:
    return recipe.name if recipe.data_version == 1 else f"{recipe.name}@{recipe.data_version}"


def expected_answers() -> dict[str, dict[str, str]]:
    return dict(json.loads(ANSWERS.read_bytes()))


def common_answers(formats: Collection[str] = tuple(ENCODERS), *, decoding: bool = True) -> dict[str, str]:
    """Hash the output of the parts that every recipe uses."""
    image = pattern_image(41, 50)
    results = {
        "JPEG decoding": Image.open(io.BytesIO((_REFERENCES / "pattern.jpg").read_bytes())).tobytes(),
        "resizing": b"".join(resize_bilinear(Image.fromarray(image), side, side).tobytes() for side in (17, 64)),
        "the random stream": Stream(0, "", 0, "").normal((20_000,)).tobytes(),
    }
    if RAW_PNG in formats:
        results["PNG encoding"] = ENCODERS[RAW_PNG](image)
    if "png" in formats:
        results["PNG encoding/compressed"] = ENCODERS["png"](np.tile(image, (4, 5, 1)).repeat(2, axis=0))
    if "jpeg" in formats:
        results["JPEG encoding"] = ENCODERS["jpeg"](image)
        results["JPEG encoding/whole blocks"] = ENCODERS["jpeg"](pattern_image(48, 48))
        results["JPEG encoding/grey"] = ENCODERS["jpeg"](image[..., 1], quality=95)
    if "jpeg" in formats and decoding:
        for part, pixels in (("by the encoder", pattern_image(48, 48)), ("at an edge", image)):
            ENCODERS["jpeg"](pixels, decoded := np.empty(pixels.shape, np.uint8))
            results[f"JPEG decoding/{part}"] = decoded.tobytes()
    return {part: xxhash.xxh32_hexdigest(result) for part, result in results.items()}


def kernel_answers(recipe: Recipe, variants: Iterable[Variant | Step]) -> dict[str, str]:
    """Hash the output of each variant."""
    variants = list(variants)
    image = pattern_image(256, 261) if recipe.frames else pattern_image(41, 50)
    assets = {asset.option: asset.stand_in() for asset in recipe.assets if asset.stand_in}
    results = Corruptor(recipe, variants, 0, assets).apply_all(image[..., 0] if recipe.grey else image, "")
    return {
        str(variant): xxhash.xxh32_hexdigest(result.tobytes())
        for variant, result in zip(variants, results, strict=True)
    }

"""Digests of every variant, which guard `data_version` against drift. The goldens say what is right.

A digest here never changes: different output needs a new `data_version`, with this one kept.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from build_c.builders.execution import self_check
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.render import Renderer
from build_c.variants import Variant
from tests.catalogue import IMAGE_RECIPES, SEQUENCE_RECIPE, entries
from tests.corruptions.published import golden

RECIPES = (*IMAGE_RECIPES, SEQUENCE_RECIPE)
MATRIX = (np.arange(196 * 196) % 23 - 11).astype("<f4").tobytes()


def every_variant(recipe):
    return [Variant(name, severity) for name, entry in entries(recipe).items() for severity in entry.severities]


def inputs(recipe):
    if recipe == SEQUENCE_RECIPE:
        return [golden(recipe)["input"]]
    images = list(golden("imagenet" if recipe == "imagecorruptions" else recipe)["inputs"][:3])
    if recipe in ("imagenet", "imagecorruptions"):  # other sizes, as in `folder` and `coco`
        wide = np.tile(images[0], (3, 6, 1))
        images += wide[:481, :641], wide[:5, :1300], images[1][:97, :33, 1], images[2][:1, :1]
    return images


def digests(recipe):
    variants = every_variant(recipe)
    hashes = {str(variant): hashlib.sha256() for variant in variants}
    for number, image in enumerate(inputs(recipe)):
        results = Renderer(find_recipe(recipe), variants, number, {"noise_matrix": MATRIX}).render(
            image, f"clé/{number}"
        )
        for digest, result in zip(hashes.values(), results, strict=True):
            digest.update(result.tobytes())
    return {name: digest.hexdigest()[:16] for name, digest in hashes.items()}


@pytest.mark.parametrize("recipe", RECIPES)
def test_data_version_1(recipe):
    assert digests(recipe) == json.loads(Path(__file__).with_name("known_answers.json").read_bytes())[recipe]


def test_the_self_check_knows_every_variant():
    found = {recipe: self_check.kernel_answers(find_recipe(recipe), every_variant(recipe)) for recipe in RECIPES}
    assert {"common": self_check.common_answers(), **found} == self_check.expected_answers()

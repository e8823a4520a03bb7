"""The known answers of every variant: the self-check's on its pattern, and the tests' on photographs.

`python -m tests.corruptions.answers` adds those of new corruptions and recipes to both files. It changes none:
different output needs a new `data_version`, with the old one kept.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

from build_c.builders import self_check
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.registry import BUILT_IN
from build_c.variants import Variant
from tests.corruptions.published import golden

KNOWN_ANSWERS = Path(__file__).with_name("known_answers.json")
NAMED_RECIPES = {self_check.answers_name(recipe): recipe for recipe in BUILT_IN}
MATRIX = (np.arange(196 * 196) % 23 - 11).astype("<f4").tobytes()
AT_ONE_SIZE = ("inception", "tiny", "cifar", "mnist")


def every_variant(recipe):
    return [Variant(each.name, level) for each in recipe.corruptions if each.portable for level in each.severities]


def inputs(recipe):
    if not recipe.makes_stills:
        return [golden(recipe.name)["input"]]
    if recipe.name in AT_ONE_SIZE:
        return golden(recipe.name)["inputs"][:3]
    first, second, third = golden("imagenet")["inputs"]
    wide = np.tile(first, (3, 6, 1))
    return first, second, third, wide[:481, :641], wide[:5, :1300], second[:97, :33, 1], third[:1, :1]


def digests(recipe):
    variants = every_variant(recipe)
    hashes = {str(variant): hashlib.sha256() for variant in variants}
    for number, image in enumerate(inputs(recipe)):
        results = Corruptor(recipe, variants, number, {"noise_matrix": MATRIX}).apply_all(image, f"clé/{number}")
        for digest, result in zip(hashes.values(), results, strict=True):
            digest.update(result.tobytes())
    return {name: digest.hexdigest()[:16] for name, digest in hashes.items()}


def self_check_answers():
    kernels = {name: self_check.kernel_answers(recipe, every_variant(recipe)) for name, recipe in NAMED_RECIPES.items()}
    return {"common": self_check.common_answers(), **kernels}


def add_answers(files):
    """`files` has, for each path, the answers that this code gives."""
    merged, changed, added = {}, [], 0
    for path, found in files.items():
        merged[path] = json.loads(path.read_bytes())
        for recipe, answers in found.items():
            known = merged[path].setdefault(recipe, {})
            added += len(answers.keys() - known.keys())
            changed += [
                f"{recipe} {part}" for part in answers if known.setdefault(part, answers[part]) != answers[part]
            ]
    if changed:
        sys.exit(
            f"Nothing was written, because these give other bytes than they did: {', '.join(dict.fromkeys(changed))}. "
            "A released recipe needs a new data_version for that; of an unreleased one, remove the answers first."
        )
    for path, answers in merged.items():
        path.write_text(json.dumps(answers, indent=1) + "\n")
    print(f"Added {added} answers.")


if __name__ == "__main__":
    on_photographs = {name: digests(recipe) for name, recipe in NAMED_RECIPES.items()}
    add_answers({KNOWN_ANSWERS: on_photographs, self_check.ANSWERS: self_check_answers()})

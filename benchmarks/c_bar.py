"""ImageNet-C-bar's 50 variants against ImageNet-C's 95, at 224×224 on one thread.

The published generator cannot be installed as a peer, so our own ImageNet-C is the baseline. A turn is one photograph.
"""

import argparse
import statistics
import time
from collections import Counter

import numpy as np
from measuring import photographs, print_table
from PIL import Image
from turns import in_turns, ratio

from build_c.recipes.c_bar import IMAGENET_C_BAR
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.imagenet import IMAGENET
from build_c.recipes.preprocessing import preprocess
from build_c.recipes.selection import select_variants


def seconds_by_corruption(recipe, images):
    """A function of the turn, which makes every variant of that turn's image as a build does."""
    _clean, *variants = select_variants(recipe, None, None)
    renderer = Corruptor(recipe, variants, 0)

    def timed(turn: int) -> Counter:
        seconds, results = Counter(), renderer.apply_all(images[turn % len(images)], str(turn))
        for variant in variants:
            started = time.process_time()
            next(results)
            seconds[variant.corruption] += time.process_time() - started
        return seconds

    timed(0)  # compiles
    return timed


def milliseconds(seconds) -> str:
    return f"{1000 * statistics.median(seconds):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=photographs, help="a folder of JPEG photographs")
    parser.add_argument("--turns", type=int, default=200)
    options = parser.parse_args()
    images = [
        np.array(preprocess(Image.open(path).convert("RGB"), IMAGENET.preprocessing))
        for path in options.photos[: options.turns]
    ]
    sides = {recipe.name: seconds_by_corruption(recipe, images) for recipe in (IMAGENET_C_BAR, IMAGENET)}
    c_bar, baseline = in_turns(sides, options.turns).values()
    print_table(
        ["corruption, at five severities", "ms an image"],
        [[name, milliseconds(turn[name] for turn in c_bar)] for name in IMAGENET_C_BAR.by_name],
    )
    c_bar, baseline = ([turn.total() for turn in side] for side in (c_bar, baseline))
    print_table(
        ["ImageNet-C-bar's 50, ms", "ImageNet-C's 95, ms", "times as long: at most 2, goal 1"],
        [[milliseconds(c_bar), milliseconds(baseline), ratio(c_bar, baseline)]],
    )


if __name__ == "__main__":
    main()

"""Times one library's 95 variants on an array of images. Runs in that library's own environment.

Usage: kernel_timer.py peer|RECIPE IMAGES.npy ROUNDS. Prints seconds per image for each corruption, as JSON.
"""

import json
import sys
import time
import warnings

import numpy as np

NAMES = (
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression",
    "speckle_noise", "gaussian_blur", "spatter", "saturate",
)  # fmt: skip


def ours(recipe: str):
    from build_c import corrupt

    return lambda image, name, severity, key: corrupt(image, name, severity, recipe=recipe, key=key)


def peer():
    import cv2
    from imagecorruptions import corrupt

    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")
    return lambda image, name, severity, key: corrupt(image, severity, name)


def main(library: str, path: str, rounds: str) -> None:
    corrupt, images = peer() if library == "peer" else ours(library), np.load(path)
    seconds = dict.fromkeys(NAMES, 0.0)
    # The first image runs once more beforehand, untimed, because both libraries compile on first use.
    for number, image in enumerate([images[0], *list(images) * int(rounds)]):
        for name in NAMES:
            started = time.perf_counter()
            for severity in range(1, 6):
                corrupt(image, name, severity, str(number))
            seconds[name] += (time.perf_counter() - started) * (number > 0)
    print(json.dumps({name: total / len(images) / int(rounds) for name, total in seconds.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])

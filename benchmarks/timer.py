"""One side of speed.py, in that side's own environment. It answers each line of JSON with the seconds it measured.

Usage: timer.py peer|build_c
"""

import json
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np

NAMES = (
    "gaussian_noise", "shot_noise", "impulse_noise", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur",
    "snow", "frost", "fog", "brightness", "contrast", "elastic_transform", "pixelate", "jpeg_compression",
    "speckle_noise", "gaussian_blur", "spatter", "saturate",
)  # fmt: skip


def ours():
    from build_c import corrupt

    return corrupt


def peer():
    import cv2
    from imagecorruptions import corrupt

    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")
    return lambda image, name, severity, recipe, key: corrupt(image, severity, name)


def kernels(corrupt, image: str, recipe: str, key: str) -> dict[str, float]:
    """For each corruption, its five severities. Every key has other random draws."""
    pixels, seconds = np.load(image), {}
    for name in NAMES:
        started = time.perf_counter()
        for severity in range(1, 6):
            corrupt(pixels, name, severity, recipe=recipe, key=key)
        seconds[name] = time.perf_counter() - started
    return seconds


def loop(corrupt, image: str) -> float:
    """What people write today: read a photograph, and save each of the benchmark's 75 variants."""
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        pixels = np.array(Image.open(image).convert("RGB"))
        for name in NAMES[:15]:
            for severity in range(1, 6):
                corrupted = corrupt(pixels, name, severity, recipe="imagecorruptions", key="")
                Image.fromarray(corrupted).save(f"{folder}/{name}-{severity}.jpg", quality=95)
        return time.perf_counter() - started


def build(**options) -> float:
    import build_c

    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        build_c.build(**options, out=f"{folder}/out", workers=1)
        return time.perf_counter() - started


def main(side: str) -> None:
    corrupt = peer() if side == "peer" else ours()
    for line in sys.stdin:
        job, arguments = json.loads(line)
        jobs = {"kernels": partial(kernels, corrupt), "loop": partial(loop, corrupt), "build": build}
        print(json.dumps(jobs[job](**arguments)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

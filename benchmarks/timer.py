"""One side of speed.py, in that side's own environment. It answers each line of JSON with the seconds it measured.

Usage: timer.py build_c|imagecorruptions|torch-uncertainty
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
# torch-uncertainty's classes. It has no spatter.
TRANSFORMS = {name: name.title().replace("_", "") for name in NAMES if name != "spatter"} | {
    "elastic_transform": "Elastic",
    "jpeg_compression": "JPEGCompression",
    "saturate": "Saturation",
}


def ours():
    from build_c import corrupt

    return corrupt


def imagecorruptions():
    import cv2
    from imagecorruptions import corrupt

    cv2.setNumThreads(1)
    warnings.simplefilter("ignore")
    return lambda image, name, severity, recipe, key: corrupt(image, severity, name)


def torch_uncertainty():
    import cv2
    import torch
    from torch_uncertainty.transforms import corruption

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transforms = {
        (name, severity): getattr(corruption, kind)(severity)
        for name, kind in TRANSFORMS.items()
        for severity in range(1, 6)
    }
    return lambda image, name, severity, recipe, key: transforms[name, severity](image)


def kernels(side: str, corrupt, image: str, recipe: str, key: str) -> dict[str, float]:
    """For each corruption, its five severities. Every key has other random draws."""
    pixels, names, seconds = np.load(image), NAMES, {}
    if side == "torch-uncertainty":  # it takes and gives floats, and the conversion is not counted
        import torch

        pixels, names = torch.from_numpy(pixels).permute(2, 0, 1).contiguous() / 255, TRANSFORMS
    for name in names:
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
    corrupt = {"build_c": ours, "imagecorruptions": imagecorruptions, "torch-uncertainty": torch_uncertainty}[side]()
    for line in sys.stdin:
        job, arguments = json.loads(line)
        jobs = {"kernels": partial(kernels, side, corrupt), "loop": partial(loop, corrupt), "build": build}
        print(json.dumps(jobs[job](**arguments)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

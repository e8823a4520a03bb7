"""Small sources for `build-c corrupt`, and a look into its copies."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import build_c
from tests.support import photo

NOISE = "gaussian_noise/3"


def encoded(number=0, format="PNG", mode="RGB", **options):
    Image.fromarray(photo(24, 32, number)).convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def decoded(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def write(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def read(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def corrupt(source, out="out", **options):
    return build_c.build(
        "corrupt", source=source, out=out, **{"corruptions": "gaussian_noise:3", "workers": 1} | options
    )


def noisy(pixels, recipe="imagecorruptions"):
    return build_c.corrupt(pixels, "gaussian_noise", 3, recipe=recipe)


def digest(folder):
    return build_c.info(folder)["digest"]


def yolo(count=6):
    images = {f"images/val/{number}.jpg": encoded(number, "JPEG") for number in range(count)}
    labels = {f"labels/val/{number}.txt": f"{number % 2} 0.5 0.5 0.2 0.3\n".encode() for number in range(count)}
    return {"data.yaml": b"val: images/val\nnames: [cat, dog]\n"} | images | labels

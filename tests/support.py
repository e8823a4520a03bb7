"""What many tests need: the command line, small photographs, and a look into a dataset."""

import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import webdataset
from PIL import Image

import build_c.cli
from build_c.recipes.ccc import CCC

CLI = [sys.executable, "-m", "build_c"]
WORDNET_IDS = {"n01440764": 0, "n02123045": 281, "n15075141": 999}


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run(*args, status=0, env=None):
    """Run a command and check its exit status (unless `status` is None).

    It runs in this process, which is much faster. Give `env`, even an empty one, to run it in a new process.
    """
    args = list(map(str, args))
    if env is None:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            code = build_c.cli.run(args)
        result = Result(code, out.getvalue(), err.getvalue())
    else:
        done = subprocess.run([*CLI, *args], env=os.environ | env, capture_output=True, encoding="utf-8", timeout=300)
        result = Result(done.returncode, done.stdout, done.stderr)
    assert status in (None, result.status), result.err
    return result


@cache
def _astronaut():
    with Image.open(distribution("scikit-image").locate_file("skimage/data/astronaut.png")) as image:
        return image.convert("RGB")


def photo(height, width, number=0):
    """A piece of a real photograph; `number` chooses which."""
    left, top = number * 7 % 200, number * 13 % 199
    return np.array(_astronaut().resize((width, height), box=(left, top, left + 300, top + 300)))


def write_photos(folder, count, size=(48, 64)):
    """ImageNet class folders of JPEGs."""
    for number in range(count):
        path = Path(folder, list(WORDNET_IDS)[number % 3], f"ILSVRC2012_val_{number + 1:08}.JPEG")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(*size, number)).save(path, "JPEG")
    return Path(folder)


@contextmanager
def small_streams(images=40, shard_images=8):
    """Let CCC's streams and shards be this short."""
    with patch.dict(vars(CCC), stream=replace(CCC.stream, images=images, shard_images=shard_images)):
        yield


def shard_bytes(root):
    shards = {path.relative_to(root).as_posix(): path.read_bytes() for path in Path(root).glob("data/*/*/*")}
    assert shards
    return shards


def samples_in(root, variant):
    """As the real `webdataset` reads them."""
    shards = sorted(map(str, Path(root, "data", variant).glob("*.tar")))
    return list(webdataset.WebDataset(shards, shardshuffle=False))

"""What the kernels read and write, and how much memory they take."""

import json
import os
import platform
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import build_c
from build_c.corruptions import fog
from tests.catalogue import entries
from tests.corruptions.interpreted import digests
from tests.support import photo


@pytest.mark.parametrize("recipe", ["imagenet", "imagecorruptions"])
@pytest.mark.parametrize(("name", "shape"), [("fog", (64, 8200, 3)), ("frost", (8200, 2, 3))])
def test_a_strip_takes_no_memory_for_the_square_around_it(recipe, name, shape):
    strip = np.resize(photo(64, 100), shape)
    build_c.corrupt(strip, name, 1, recipe=recipe)  # compiles, and decodes the photograph
    tracemalloc.start()
    try:
        build_c.corrupt(strip, name, 1, recipe=recipe)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # fog's whole map has 1 GB


@pytest.mark.parametrize("shape", [(500, 3), (3, 500), (512, 512), (129, 257)], ids=str)
def test_fog_in_strips_is_fog_in_one_piece(shape, monkeypatch):
    image = photo(*shape)
    whole = build_c.corrupt(image, "fog", 3)
    monkeypatch.setattr(fog, "_MAX_WHOLE_SIDE", 32)
    monkeypatch.setattr(fog, "_STRIP_POINTS", 1)
    assert np.array_equal(build_c.corrupt(image, "fog", 3), whole)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[:9], np.s_[9:], np.s_[::-1]], ids=str)
def test_a_result_or_a_part_of_it_is_an_image_like_any_other(part):
    result = build_c.corrupt(photo(21, 30), "contrast", 1)  # it is followed by padding, which kernels may write to
    before = result.copy()
    assert np.array_equal(build_c.corrupt(result[part], "contrast", 1), build_c.corrupt(before[part], "contrast", 1))
    assert np.array_equal(result, before)


def test_threads_share_no_scratch_memory():
    image, names = photo(96, 128), list(entries("imagenet"))

    def corrupted(name):
        return build_c.corrupt(image, name, 1).tobytes()

    alone = list(map(corrupted, names))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(corrupted, names * 20)) == alone * 20


def test_kernels_stay_inside_their_buffers_and_ignore_what_those_held():
    command = [sys.executable, "-W", "ignore::RuntimeWarning", "-m", "tests.corruptions.interpreted"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    printed = subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2])
    assert json.loads(printed) == digests()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_corrupt_leaves_the_callers_allocator_as_it_is():
    program = """if True:
        import ctypes, numpy as np, build_c
        class Info(ctypes.Structure):
            _fields_ = [(name, ctypes.c_int) for name in "a b c mapped e f g h i j".split()]
        info = ctypes.CDLL(None).mallinfo
        info.restype = Info
        build_c.corrupt(np.zeros((8, 8, 3), np.uint8), "contrast", 1)
        before, block = info().mapped, np.empty(25 * 2**20, np.uint8)
        assert info().mapped == before + 1  # by default, glibc maps so large a block on its own
    """
    subprocess.run([sys.executable, "-c", program], check=True)

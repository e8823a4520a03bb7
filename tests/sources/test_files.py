"""Which files are samples, what their keys are, and what happens to a source that cannot be read."""

import os
import pickle
import re
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from build_c.errors import BuildCError
from build_c.sources.arrays import read_idx
from build_c.sources.keys import make_keys, original_name
from build_c.sources.locations import DiskFile
from build_c.sources.samples import Sample
from tests.sources.forms import assert_stops, dots, idx, labels_of, messages, npy, write

DIGITS = np.zeros((3, 28, 28), np.uint8)


def test_ordinary_names_are_samples_and_clutter_is_not():
    clutter = dots("2/._a.jpg", "2/.DS_Store", "2/Thumbs.db", ".hidden/a.jpg", "out/.build-c/x", "out/preview.jpg")
    source = write("in", dots("2/a.jpg", "2/a.png", "10/B.JPEG", "10/sub/__c.webp") | clutter)
    (source / "1").symlink_to(write("elsewhere", dots("d.gif")).absolute())
    (source / "2/circle").symlink_to(source.absolute())
    assert labels_of("folder", source) == {"1/d": 0, "2/a%2Ejpg": 1, "2/a%2Epng": 1, "10/B": 2, "10/sub/%5F_c": 2}


@pytest.mark.parametrize("form", ["in", "in.tar"])
def test_what_is_skipped_is_named(form):
    skipped = ("val/ant/2", "val/ant/3.jpg_large", "val/ant/.4.jpg")
    printed = messages("folder", write(form, dots("val/ant/1.jpg", "train/ant/5.jpg", *skipped)))
    assert all(name in printed for name in (*skipped, "train/"))


def test_a_sample_may_have_no_image():
    write(".", {"a.txt": b"a caption"})
    sample = Sample("a", images=(), annotation=b"{}", extras=(("txt", DiskFile("a.txt")),))
    assert sample.unchanged_members() == {"json": b"{}", "txt": b"a caption"}


@pytest.mark.parametrize(
    ("suite", "files", "naming"),
    [
        ("imagenet", {}, "--source"),
        ("imagenet", {"notes.txt": b""}, "no images"),
        ("imagenet", dots("train/n01440764/a.jpg"), "val split"),
        ("mnist", {"train-images-idx3-ubyte": idx(DIGITS)}, "test split"),
        ("mnist", {"x.npy": npy(DIGITS)}, "label"),
        ("mnist", {"x.npy": npy(DIGITS), "y.npy": npy([1, 2])}, "3 images 2 labels"),
        ("mnist", {"x.npy": npy(DIGITS), "y.npy": npy([1, 2, 10])}, "class 10"),
        ("mnist", {"x.npy": npy(DIGITS + 0.5), "y.npy": npy([1, 2, 3])}, "x.npy uint8"),
        ("mnist", {"x.npy": npy(DIGITS.reshape(3, -1)), "y.npy": npy([1, 2, 3])}, "x.npy 784"),
        ("mnist", {"arr_0.npy": npy(DIGITS), "arr_1.npy": npy([1, 2, 3])}, "arr_1.npy labels.npy"),
        ("pack --as imagenet-v2", {"x.npy": npy(DIGITS), "y.npy": npy([1, 2, 3])}, "arrays"),
    ],
)
def test_a_wrong_source_gets_its_cause_named(suite, files, naming):
    assert_stops(suite, write("in", files), naming=naming)


@pytest.mark.parametrize(
    ("name", "content"), [("val.parquet", b"PAR1"), ("val.zip", b"PK"), ("x.npy", npy(np.array([{}])))], ids=range(3)
)
def test_a_damaged_file_is_named(name, content):
    assert_stops("folder", write("in", {name: content}), naming=f"{name} damaged", status=1)


@pytest.mark.parametrize(("name", "size"), [("a.tar", 1024), ("a.tar", 1100), ("a.tar", 1550), ("a.tar.gz", -9)])
def test_a_cut_tar_is_never_taken_for_a_smaller_one(name, size):
    archive = write(name, dots("a.png", "b.png"))
    archive.write_bytes(archive.read_bytes()[:size])
    assert_stops("folder", archive, naming=f"{name} cut", status=1)


def test_an_archive_in_an_archive_is_not_opened():
    inner = write("0.tar", dots("a.jpg")).read_bytes()
    assert_stops("folder", write("in.zip", {"0.tar": inner}), naming="in.zip unpack")


def test_a_cifar_batch_cannot_run_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    assert_stops("cifar10", write("in", {"test_batch": pickle.dumps({b"data": Trap()})}), naming="mkdir")
    assert not Path("ran").exists()


@pytest.mark.parametrize("zipped", [False, True])
def test_a_cut_idx_file_is_refused(zipped):
    array = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    content = idx(array, zipped)
    assert np.array_equal(read_idx(content, "f"), array)
    for size in range(len(content)):
        with pytest.raises(BuildCError):
            read_idx(content[:size], "f")


pieces = st.sampled_from([*"a.%_ :\\\n\udce9é猫", "con", "%2E", ".jpg", "e\u0301"])
paths = st.lists(st.lists(pieces, min_size=1, max_size=4).map("".join), min_size=1, max_size=2).map("/".join)
names = st.builds(str.__add__, paths | st.sampled_from(["a", "a.jpg"]), st.sampled_from([".jpg", ".png"]))


@given(st.lists(names, unique_by=lambda name: unicodedata.normalize("NFC", name)))
def test_keys_are_unique_safe_and_reversible(names):
    keys = make_keys(names)
    assert len(set(keys)) == len(names)
    assert make_keys(names[::-1]) == keys[::-1]
    for name, key in zip(names, keys, strict=True):
        name = unicodedata.normalize("NFC", name)
        assert original_name(key) in (name, name[:-4])
        assert not re.search(rb"[.:\\\x00-\x1f]|(^|/)(__|con($|/))| ($|/)", key.encode())

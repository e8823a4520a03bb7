"""A label is the number that the user's model was trained with, and whatever is skipped is named."""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import build_c
from tests.hub_standin import StandInHub
from tests.sources.forms import (
    DOT,
    assert_stops,
    build_clean,
    dots,
    labels_of,
    manifest_of,
    messages,
    npy,
    parquet,
    under,
    write,
)

SIX = b"ant\nbee\ncat\ndog\neel\nfox\n"
GAPS = [0, 2, 5]
PIXELS = npy(np.zeros((3, 2, 2), np.uint8))


def shard(labels):
    return {name: content for n, c in enumerate(labels) for name, content in ((f"s{n}.jpg", DOT), (f"s{n}.cls", c))}


@pytest.mark.parametrize(
    ("file", "files"),
    [
        ("0.tar", shard(GAPS)),
        ("0.tar.gz", shard(GAPS)),
        ("0.tar", dots("a.jpg", "b.jpg", "c.jpg") | {f"{'abc'[n]}.json": {"label": GAPS[n]} for n in range(3)}),
        ("0.parquet", {"0.parquet": parquet([DOT] * 3, [None] * 3, Label=GAPS)}),
        ("x.npy", {"x.npy": PIXELS, "y.npy": npy(GAPS)}),
        ("x.npy", {"x.npy": PIXELS, "y.npy": npy(np.eye(6)[GAPS])}),
    ],
)
def test_numbers_are_kept_and_a_class_list_names_them(file, files):
    write(f"in/test/{file}" if ".tar" in file else "in/test", files)
    assert {key[0]: label for key, label in labels_of("folder", "in").items()} == {"0": 0, "2": 2, "5": 5}
    write("in", {"classnames.txt": SIX})
    for source in ("in", "in/test", f"in/test/{file}"):
        assert {key[:3]: label for key, label in labels_of("folder", source).items()} == {"ant": 0, "cat": 2, "fox": 5}


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("Class names\r\nant\r\n\r\nbee, honey\r\ncat", ["ant", "bee, honey", "cat"]),
        ("id,name\n1,bee\n0,ant\n2,cat", ["ant", "bee", "cat"]),
        ("Our three classes\nant\nbee\ncat", ["ant", "bee", "cat"]),
        ("ant;bee;cat", ["ant", "bee", "cat"]),
        ("crane\nbee\ncrane", ["crane (0)", "bee", "crane (2)"]),
    ],
)
def test_class_lists(text, classes):
    source = write("in.tar", shard([0, 2]) | {"classnames.txt": text.encode()})
    assert manifest_of("folder", source)["classes"] == classes


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (dots("a.png", "x/b.png"), {"a": -1, "x/b": -1}),
        (dots("cat/a.png"), {"cat/a": 0}),
        (dots("JPEGImages/a.jpg"), {"a": -1}),
        (dots("test_set/a.jpg", "train_set/b.jpg"), {"a": -1}),
        (dots("ant/1.jpg", "bee/.keep", "cat/1.jpg", "annotations/a.json"), {"ant/1": 0, "cat/1": 2}),
        (dots("train/bee/1.jpg", "train/cat/1.jpg", "val/cat/2.jpg"), {"cat/2": 1}),
        (dots("bus/1.jpg", "test/1.jpg", "train/1.jpg"), {"bus/1": 0, "test/1": 1, "train/1": 2}),
        (dots("test_tube/1.jpg", "train_station/1.jpg"), {"test_tube/1": 0, "train_station/1": 1}),
        (dots("val/bus/1.jpg", "val/train/1.jpg", "train/bus/2.jpg", "train/train/2.jpg"), {"bus/1": 0, "train/1": 1}),
        (dots("ant/1.jpg", "Big_cat/1.jpg") | {"classnames.txt": b"big cat\nbee\nant"}, {"ant/1": 2, "Big_cat/1": 0}),
        (dots("0/1.jpg", "5/1.jpg") | {"classnames.txt": SIX}, {"0/1": 0, "5/1": 5}),
        (dots("mask/1.jpg", "no_mask/1.jpg"), {"mask/1": 0, "no_mask/1": 1}),
        (dots("0.jpg", "1.jpg") | {"metadata.csv": b"file_name,label\n0.jpg,dog\n1.jpg,cat"}, {"dog/0": 1, "cat/1": 0}),
        (dots("a/0.jpg") | {"a/metadata.jsonl": b'{"file_name": "0.jpg", "label": 3, "text": "x"}'}, {"3/0": 3}),
        (dots("ant/0.jpg") | {"metadata.csv": b"file_name,text\nant/0.jpg,a caption"}, {"ant/0": 0}),
        (
            dots("train/0.jpg", "test/0.jpg")
            | {"train/metadata.csv": b"file_name,label\n0.jpg,ant", "test/metadata.csv": b"file_name,label\n0.jpg,bee"},
            {"bee/0": 1},
        ),
    ],
)
def test_folder_layouts_on_disk_and_in_an_archive(files, expected):
    assert labels_of("folder", write("in", files)) == expected
    assert labels_of("folder", write("in.zip", under("set", files))) == expected


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train2017", "val2017"),
        ("train", "eval"),
        ("train/images", "test/images"),
    ],
)
def test_splits_by_other_names(train, test):
    files = dots(*(f"{train}/{name}/1.jpg" for name in ("ant", "bee", "cat")), f"{test}/ant/1.jpg", f"{test}/cat/1.jpg")
    for source in (write("in", files), write("in.zip", files), f"in/{test}"):
        assert labels_of("folder", source) == {"ant/1": 0, "cat/1": 2}


def test_an_empty_folder_and_a_split_beside_the_source_count():
    write("in", dots("val/cat/1.jpg", "train/ant/1.jpg", "train/cat/1.jpg"))
    Path("in/val/bee").mkdir()
    assert_stops("folder", "in", naming="train/ bee classnames.txt")
    Path("in/train/bee").mkdir()
    with tarfile.open("in.tar", "w") as archive:
        archive.add("in")
    for source in ("in", "in/val", "in.tar"):
        assert labels_of("folder", source) == {"cat/1": 2}


def test_a_class_that_only_another_splits_rows_have_counts():
    files = {
        "train.parquet": parquet([DOT], ["a.jpg"], label=["ant"]),
        "test.parquet": parquet([DOT], ["a.jpg"], label=["bee"]),
    }
    assert labels_of("folder", write("in", files)) == {"bee/a": 1}


def test_one_metadata_file_serves_all_splits():
    table = b"file_name,label\ntrain/0.jpg,bee\ntest/0.jpg,ant\ntest/1.jpg,cat\n"
    write("in", dots("train/0.jpg", "test/0.jpg", "test/1.jpg", "val/x/0.jpg") | {"metadata.csv": table})
    assert labels_of("folder", "in") == labels_of("folder", "in/test") == {"ant/0": 0, "cat/1": 2}
    assert not manifest_of("folder", "in/test")["source"]["partial"]
    assert labels_of("folder", "in/val") == {"x/0": 0}


def test_the_hub_gives_the_same_labels(tmp_path, monkeypatch):
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "home")
        hub.seed("a/shards", {"test/0.tar": write("0.tar", shard(GAPS)).read_bytes(), "classnames.txt": SIX})
        hub.seed("a/folders", dots("train/ant/1.jpg", "train/cat/1.jpg", "test/cat/2.jpg"))
        for repo, expected in (("shards", {"ant/s0": 0, "cat/s1": 2, "fox/s2": 5}), ("folders", {"cat/2": 1})):
            for folder in ("", "/test"):
                assert labels_of("folder", f"hf://datasets/a/{repo}{folder}") == expected
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)  # the cache lacks train/, and so `ant`
    assert_stops("folder", "hf://datasets/a/folders", naming="Hub classnames.txt")


@pytest.mark.parametrize(
    ("files", "naming"),
    [
        (shard([0, 6]) | {"classnames.txt": SIX}, "label 6"),
        (shard([10**12]), "100,000"),
        (dots("ant/1.jpg", "yak/1.jpg") | {"classnames.txt": SIX}, "classnames.txt yak"),
        (shard([0]) | {"classnames.txt": b"1 ant\n2 bee"}, "classnames.txt 0"),
        (dots("train/ant/1.jpg", "test/ant/1.jpg", "extra/ant/1.jpg"), "test/ extra --source"),
        (dots("ant/1.jpg", "bee/1.jpg", "cover.jpg"), "cover.jpg --labels"),
        (shard([1, -1]), "label 0"),
        (dots("a.jpg") | {"a.json": {"label": [1, 2]}}, "a.json corrupt"),
        ({"a.parquet": parquet([DOT], [None], labels=[1], cls=[2])}, "labels cls --label-column"),
        ({f"{name}/test-00000-of-00001.parquet": parquet([DOT], [None]) for name in ("en", "fr")}, "en fr --source"),
    ],
)
def test_unclear_classes_stop_the_build(files, naming):
    assert_stops("folder", write("in.tar" if "a.json" in files else "in", files), naming=naming)


def test_a_shards_json_may_name_the_class():
    files = dots("a.jpg", "b.jpg", "c.jpg") | {
        "a.json": {"label": None},
        "b.json": {"label": "owl"},
        "c.json": {"label": "cat"},
    }
    assert labels_of("folder", write("in.tar", files)) == {"owl/b": 1, "cat/c": 0}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (dots("val/ant/1.jpg", "val/bee/1.jpg", "train/bee/2.jpg"), "train/"),
        (dots("ant/1.jpg", "bee/1.jpg") | {"classnames.txt": b"Ameise\nBiene"}, "ant"),
    ],
)
def test_labels_that_may_not_be_the_models_stop_until_a_class_list_decides(files, named):
    assert_stops("folder", write("in", files), naming=f"{named} classnames.txt")
    write("in", {"classnames.txt": b"bee\nant"})
    assert labels_of("folder", "in") == {"ant/1": 1, "bee/1": 0}


def rows(*labels):
    return parquet([DOT] * len(labels), [None] * len(labels), ["a", "b"], label=list(labels))


@pytest.mark.parametrize(
    ("files", "split"),
    [
        ({"test-00000-of-00001.parquet": rows(-1, -1), "validation-00000-of-00001.parquet": rows(0, 1)}, "validation"),
        ({"test.parquet": parquet([DOT] * 2, [None] * 2, label=[0, 0]), "dev.parquet": rows(0, 1)}, "dev"),
        ({"test.parquet": rows(np.nan, np.nan), "val.parquet": rows(0, 1)}, "val"),
        ({"test/0.parquet": parquet([DOT], [None]), "val/0.parquet": rows(0, 1)}, "val"),
        ({"test-00000-of-00001.parquet": rows(0, 1), "test_hard-00000-of-00001.parquet": rows(1)}, "test"),
        (dots("test/1.jpg", "val/a/1.jpg", "val/b/2.jpg"), "val"),
        (dots("test/unknown/1.jpg", "train/a/1.jpg", "train/b/2.jpg"), "train"),
        (
            dots("test/1.jpg", "val/1.jpg", "val/2.jpg") | {"val/metadata.csv": b"file_name,label\n1.jpg,a\n2.jpg,b"},
            "val",
        ),
        (
            {"x_test.npy": PIXELS, "x_train.npy": npy(np.zeros((2, 2, 2), np.uint8)), "y_train.npy": npy([0, 1])},
            "train",
        ),
    ],
)
def test_a_default_split_without_real_labels_stops_until_one_is_chosen(files, split):
    assert_stops("folder", write("in", files), naming="--split")
    assert sorted(labels_of("folder", "in", split=split).values()) == [0, 1]
    assert_stops("folder", "in", "--split", "other", naming="split")


def test_a_split_has_any_name_and_is_recorded():
    source = write("in", dots("train/ant/1.jpg", "train/bee/1.jpg", "test/ant/2.jpg", "night/bee/3.jpg"))
    assert labels_of("folder", source, split="night") == {"bee/3": 1}
    dataset = build_clean("folder", source, split="night")
    assert build_c.verify(build_c.reproduce(dataset, source=source, out="again", workers=1)).ok
    assert_stops("folder", write("plain", dots("ant/1.jpg")), "--split", "val", naming="--split")


def test_names_in_a_local_code_page_stop():
    content = write("ascii.zip", dots("XX/1.jpg", "ant/1.jpg")).read_bytes().replace(b"XX/", "火/".encode("gbk"))
    assert_stops("folder", write(".", {"in.zip": content}) / "in.zip", naming="in.zip UTF-8 Unpack")


def test_a_column_of_images_is_never_guessed():
    cells = [{"bytes": DOT, "path": None}, None]
    source = write("in", {"a.parquet": parquet([DOT] * 2, [None] * 2, image="image_1", image_2=cells)})
    assert_stops("folder", source, naming="image_1 image_2 --image-member corrupt")
    assert_stops("folder", source, "--image-member", "image_2", naming="image_2 corrupt")
    assert len(labels_of("folder", source, image_member="image_1")) == 2


def test_files_of_boxes_beside_the_images_point_to_corrupt():
    assert "build-c corrupt" in messages("folder", write("in", dots("JPEGImages/a.jpg", "Annotations/a.xml")))
    assert_stops("folder", "in", "--labels", "in/Annotations", naming="--labels corrupt")

"""Other ways in which people lay out the same images and labels."""

import re
from pathlib import Path

import numpy as np
import pytest

import build_c
from build_c.errors import UsageError
from tests.sources.forms import DOT, dots, labels_of, listed, npy, parquet, write

ABC = dots("a.jpg", "b.jpg", "c.jpg")


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train", "seg_test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("Training Set", "Test Set"),
        ("train2017", "val2017"),
        ("train", "eval"),
        ("train/images", "test/images"),
    ],
)
def test_splits_by_other_names(train, test, tmp_path):
    files = dots(*(f"{train}/{name}/1.jpg" for name in ("ant", "bee", "cat")), f"{test}/ant/1.jpg", f"{test}/cat/1.jpg")
    for source in (write(tmp_path / "in", files), write(tmp_path / "in.zip", files), tmp_path / "in" / test):
        assert labels_of(listed("folder", source)) == {"ant/1": 0, "cat/1": 2}


@pytest.mark.parametrize("classes", [("test_tube", "train_station"), ("car", "driving_test", "driving_training")])
def test_classes_with_a_splits_word(classes, tmp_path):
    listing = listed("folder", write(tmp_path / "in", dots(*(f"{name}/1.jpg" for name in classes))))
    assert (listing.classes, len(listing.samples)) == (classes, len(classes))


@pytest.mark.parametrize("names", [("JPEGImages/a.jpg",), ("test_set/a.jpg", "train_set/b.jpg")])
def test_the_folder_of_the_images_is_no_class(names, tmp_path):
    assert labels_of(listed("folder", write(tmp_path / "in", dots(*names)))) == {"a": None}


@pytest.mark.parametrize("form", ["in", "in.zip"])
@pytest.mark.parametrize("folders", [("images", "depth"), ("input", "target")])
def test_namesakes_beside_the_images_are_no_class_and_the_advice_leads_out(folders, form, tmp_path):
    files = dots(*(f"{folder}/a.png" for folder in folders))
    with pytest.raises(UsageError, match="look like masks") as refusal:
        listed("folder", source := write(tmp_path / form, files))
    masks = Path(re.search("add --masks (.*?);", str(refusal.value))[1])
    assert [dict(sample.extras).keys() for sample in listed("folder", source, masks=masks).samples] == [{"mask.png"}]
    assert listed("folder", write(source, files | {"classnames.txt": "\n".join(folders).encode()})).classes == folders


def test_one_metadata_file_serves_all_splits(tmp_path):
    table = b"file_name,label\ntrain/0.jpg,bee\ntest/0.jpg,ant\ntest/1.jpg,cat\n"
    root = write(
        tmp_path / "in", dots("train/0.jpg", "test/0.jpg", "test/1.jpg", "val/x/0.jpg") | {"metadata.csv": table}
    )
    for source in (root, root / "test"):
        listing = listed("folder", source)
        assert (labels_of(listing), listing.partial) == ({"ant/0": 0, "cat/1": 2}, False)
    assert labels_of(listed("folder", root / "val")) == {"x/0": 0}


IMAGES = npy(np.zeros((2, 2, 2), np.uint8))


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("in.tar.gz", dots("a.jpg", "b.jpg") | {"a.cls": 2, "b.cls": 0}),
        ("in.tar", dots("a.jpg", "b.jpg") | {"a.json": {"label": 2}, "b.json": {"label": 0}}),
        ("in", {"0.parquet": parquet([DOT] * 2, [None] * 2, Label=[2, 0])}),
        ("in", {"x.npy": IMAGES, "y.npy": npy(np.eye(3)[[2, 0]])}),
        ("in", {"x.npy": IMAGES, "y.npy": npy(["cat", "ant"]), "classnames.txt": b"ant\nbee\ncat"}),
    ],
)
def test_labels_in_other_places(name, files, tmp_path):
    assert [sample.label for sample in listed("folder", write(tmp_path / name, files)).samples] == [2, 0]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("file,label\na.jpg,1\nb.jpg,NA\nc.jpg,3", {"1/a": 1, "3/c": 3}),
        ("photo,kind\nmy photo.jpg,ant\na.jpg,bee", {"bee/a": 1}),
        ("file,label\nmy photo,ant\na,bee", {"bee/a": 1}),
        ("z.jpg,y\na.jpg,n\nb.jpg,y", {"n/a": 0, "y/b": 1}),
        ("file,label\na.jpg,EU\nb.jpg,NA", {"EU/a": 0, "NA/b": 1}),
        ("file,split,breed\na.jpg,test,pug\nb.jpg,val,lab", {"pug/a": 1, "lab/b": 0}),
    ],
)
def test_tables(table, labels, tmp_path, capsys):
    write(tmp_path, {"labels.csv": table.encode(), "classnames.txt": b"x\ny"})
    assert labels_of(listed("folder", write(tmp_path / "in", ABC), labels=tmp_path / "labels.csv")) == labels
    assert "counts only in the source" in capsys.readouterr().err


def test_a_coordinate_is_no_class(tmp_path):
    write(tmp_path, {"labels.csv": b"file,x,y,species\na.jpg,4,7,owl\nb.jpg,9,3,jay"})
    with pytest.raises(UsageError, match="--label-column"):
        listed("folder", write(tmp_path / "in", ABC), labels=tmp_path / "labels.csv")


def test_a_png_beside_each_jpg_is_announced(tmp_path, capsys):
    listing = listed("folder", write(tmp_path / "in.tar", dots("a.jpg", "a.png", "b.jpg", "b.png")))
    assert "taking jpg as the image" in capsys.readouterr().err
    assert [kind for sample in listing.samples for kind, _ in sample.extras] == ["mask.png"] * 2


def test_an_archive_in_an_archive(tmp_path):
    inner = write(tmp_path / "0.tar", ABC).read_bytes()
    with pytest.raises(UsageError, match="unpack the outer one"):
        listed("folder", write(tmp_path / "in.zip", {"0.tar": inner}))


@pytest.mark.parametrize("names", [("identity", "fog"), ("fog", "identity")])
def test_a_release_is_known_beside_its_clean_images(names, tmp_path):
    source = write(tmp_path / "in", {f"mnist_c/{name}/test_images.npy": IMAGES for name in names})
    with pytest.raises(UsageError, match="pack --as mnist-c"):
        build_c.build("mnist", source=source, out=tmp_path / "out", workers=1)

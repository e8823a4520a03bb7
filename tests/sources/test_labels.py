"""A label is the number that the user's model was trained with, and what is passed over is named."""

import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from build_c.errors import UsageError
from build_c.sources.labels.standard_classes import class_names
from build_c.sources.listing import SourceRequest
from build_c.sources.reader import read_source
from build_c.suites.catalogue import SUITES
from tests.hub_standin import StandInHub
from tests.sources.forms import DOT, dots, labels_of, listed, npy, parquet, write

SIX = b"ant\nbee\ncat\ndog\neel\nfox\n"
GAPS = [0, 2, 5]


def shard(labels):
    return {name: content for n, c in enumerate(labels) for name, content in ((f"s{n}.jpg", DOT), (f"s{n}.cls", c))}


def write_gaps(form, root):
    if form == "shards":
        return write(root / "test/0.tar", shard(GAPS))
    if form == "parquet":
        return write(root, {"test/0.parquet": parquet([DOT] * 3, [None] * 3, label=GAPS)}) / "test/0.parquet"
    return write(root, {"test/x.npy": npy(np.zeros((3, 2, 2), np.uint8)), "test/y.npy": npy(GAPS)}) / "test/x.npy"


@pytest.mark.parametrize("form", ["shards", "parquet", "arrays"])
def test_numbers_are_kept_and_named(form, tmp_path):
    file = write_gaps(form, tmp_path / "in")
    unnamed = listed("folder", tmp_path / "in")
    assert (list(labels_of(unnamed).values()), unnamed.classes) == (GAPS, tuple("012345"))
    write(tmp_path / "in", {"classnames.txt": SIX})
    for source in (tmp_path / "in", file.parent, file):
        listing = listed("folder", source)
        assert (list(labels_of(listing).values()), listing.classes) == (GAPS, tuple(SIX.decode().split()))


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("Class names\r\nant\r\n\r\nbee, honey\r\ncat", ("ant", "bee, honey", "cat")),
        ("id,name\n1,bee\n0,ant\n2,cat", ("ant", "bee", "cat")),
        ("Our three classes\nant\nbee\ncat", ("ant", "bee", "cat")),
        ("ant;bee;cat", ("ant", "bee", "cat")),
        ("crane\nbee\ncrane", ("crane (0)", "bee", "crane (2)")),
    ],
)
def test_class_lists(text, classes, tmp_path):
    listing = listed("folder", write(tmp_path / "in.tar", shard([0, 2]) | {"classnames.txt": text.encode()}))
    assert (listing.classes, list(labels_of(listing).values())) == (classes, [0, 2])


@pytest.mark.parametrize("name", ["in", "in.zip", "in.tar"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (dots("ant/1.jpg", "bee/.keep", "cat/1.jpg", "annotations/a.json"), {"ant/1": 0, "cat/1": 2}),
        (dots("train/bee/1.jpg", "train/cat/1.jpg", "val/cat/2.jpg"), {"cat/2": 1}),
        (dots("bus/1.jpg", "test/1.jpg", "train/1.jpg"), {"bus/1": 0, "test/1": 1, "train/1": 2}),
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
def test_every_class_keeps_its_place(files, expected, name, tmp_path):
    if name != "in":
        files = {f"set/{file}": content for file, content in files.items()}
    listing = listed("folder", write(tmp_path / name, files))
    assert (labels_of(listing), listing.doubts) == (expected, ())


def test_an_empty_folder_and_a_split_beside_the_source_count(tmp_path):
    source = write(tmp_path / "in", dots("val/cat/1.jpg", "train/ant/1.jpg", "train/cat/1.jpg"))
    (source / "val/bee").mkdir()
    with tarfile.open(tmp_path / "in.tar", "w") as archive:
        archive.add(source, "in")
    for form in (source, source / "val", tmp_path / "in.tar"):
        assert labels_of(listed("folder", form)) == {"cat/1": 2}


def test_names_that_only_another_splits_rows_have_count(tmp_path):
    files = {
        f"{split}.parquet": parquet([DOT], ["a.jpg"], label=[c]) for split, c in (("train", "ant"), ("test", "bee"))
    }
    assert labels_of(listed("folder", write(tmp_path / "in", files))) == {"bee/a": 1}


def test_the_hub_gives_the_same_labels(tmp_path, monkeypatch):
    write_gaps("shards", tmp_path)
    pq.write_table(pa.table({"key": ["s0"]}), tmp_path / "test/0.parquet")
    files = {f"test/{file.name}": file.read_bytes() for file in (tmp_path / "test").iterdir()}
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "home")
        hub.seed("a/shards", files | {"classnames.txt": SIX})
        hub.seed("a/folders", dots("train/ant/1.jpg", "train/cat/1.jpg", "test/cat/2.jpg"))
        for repo, expected in (("shards", {"ant/s0": 0, "cat/s1": 2, "fox/s2": 5}), ("folders", {"cat/2": 1})):
            for folder in ("", "/test"):
                request = SourceRequest("folder", f"hf://datasets/a/{repo}{folder}")
                assert labels_of(read_source(SUITES["folder"].source, request, tmp_path)) == expected


def test_what_is_passed_over_is_counted_and_named(tmp_path, capsys):
    files = dots("val/ant/1.jpg", "val/ant/2", "val/ant/3.jpg_large", "val/ant/.4.jpg", "train/ant/5.jpg")
    assert labels_of(listed("folder", write(tmp_path / "in", files))) == {"ant/1": 0}
    messages = capsys.readouterr().err
    assert "2 file(s) without an image's extension: val/ant/2, val/ant/3.jpg_large." in messages
    assert "val/ant/.4.jpg" in messages
    assert "other splits: train/" in messages


@pytest.mark.parametrize(
    ("suite", "files", "message"),
    [
        ("folder", shard([0, 6]) | {"classnames.txt": SIX}, "label 6, but it names 6 classes"),
        ("folder", shard([10**12]), "100,000 classes"),
        ("folder", dots("ant/1.jpg", "yak/1.jpg") | {"classnames.txt": SIX}, "lacks the class.* yak"),
        ("folder", dots("train/ant/1.jpg", "test/ant/1.jpg", "extra/ant/1.jpg"), "looks like a split.*--source"),
        ("imagenet", shard([0, 5]) | {"classnames.txt": SIX}, "6 classes, so its labels are not"),
        ("imagenet", dots("n01443537/ILSVRC2012_val_00000001_n01440764.JPEG"), "its name says n01440764"),
    ],
)
def test_two_readings_stop_the_build(suite, files, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        listed(suite, write(tmp_path / "in", files))


@pytest.mark.parametrize("folder", ["n01443537/", ""])
def test_the_hubs_suffix_is_no_part_of_a_key(folder, tmp_path):
    source = write(tmp_path / "in", dots(f"{folder}ILSVRC2012_val_00000236_n01443537.JPEG"))
    assert labels_of(listed("imagenet", source)) == {"n01443537/ILSVRC2012_val_00000236": 1}


@pytest.mark.parametrize("suite", ["imagenet-r", "imagenet-a"])
@pytest.mark.parametrize("names", [{}, {"classnames.txt": b"a name\n" * 200}])
def test_200_classes_are_numbered_among_themselves(suite, names, tmp_path):
    own, every = class_names(suite), class_names("imagenet")
    ambiguous = every.index(own[3])  # also the ImageNet index of one of the set's classes
    listing = listed(suite, write(tmp_path / "in.tar", shard([ambiguous]) | names))
    assert labels_of(listing) == {f"{own[ambiguous]}/s0": every.index(own[ambiguous])}
    indices = [ambiguous, every.index(own[-1])]
    assert list(labels_of(listed(suite, write(tmp_path / "wide.tar", shard(indices)))).values()) == indices


@pytest.mark.parametrize(("suite", "label", "expected"), [("imagenet", "n01443537", 1), ("cifar10", "cat", 3)])
def test_a_benchmark_reads_metadata(suite, label, expected, tmp_path):
    source = write(tmp_path / "in", dots("7.png") | {"metadata.csv": f"file_name,label\n7.png,{label}".encode()})
    assert list(labels_of(listed(suite, source)).values()) == [expected]


def test_tiny_imagenet_keeps_the_classes_of_the_whole_set(tmp_path):
    source = write(tmp_path / "in", dots("val/n01629819/a.JPEG", "train/n01443537/b.JPEG", "train/n01629819/c.JPEG"))
    assert labels_of(listed("tiny-imagenet", source)) == {"n01629819/a": 1}


@pytest.mark.parametrize(
    ("suite", "files", "doubt"),
    [
        ("folder", dots("val/ant/1.jpg", "val/bee/1.jpg", "train/bee/2.jpg"), "train/ lacks the class(es) ant"),
        ("folder", dots("ant/1.jpg", "bee/1.jpg") | {"classnames.txt": b"Ameise\nBiene"}, "names none of the classes"),
        ("tiny-imagenet", dots("val/n01629819/a.JPEG"), "among the 1 classes found, not 200"),
    ],
)
def test_a_doubt_about_the_labels_is_printed_and_kept(suite, files, doubt, tmp_path, capsys):
    (kept,) = listed(suite, write(tmp_path / "in", files)).doubts
    assert doubt in kept
    assert f"Warning: {kept}" in capsys.readouterr().err


def test_a_list_of_classes_settles_what_it_is_asked_for(tmp_path):
    files = dots("val/ant/1.jpg", "val/bee/1.jpg", "train/bee/2.jpg") | {"classnames.txt": b"bee\nant"}
    listing = listed("folder", write(tmp_path / "in", files))
    assert (labels_of(listing), listing.doubts) == ({"ant/1": 1, "bee/1": 0}, ())
    rows = write(tmp_path / "rows", {"0.parquet": parquet([DOT], ["a.jpg"], ["goldfish", "tench"], label=[0])})
    with pytest.raises(UsageError, match=r"List their WordNet ids in classnames\.txt"):
        listed("imagenet", rows)
    write(rows, {"classnames.txt": b"n01443537\nn01440764"})
    assert labels_of(listed("imagenet", rows)) == {"n01443537/a": 1}


PETS = {"cat/0": 0, "dog/1": 1, "cat/2": 0}


@pytest.fixture
def tabled(tmp_path):
    source = write(tmp_path / "in", dots("images/0.jpg", "images/1.jpg", "images/2.jpg"))

    def read(text, **reading):
        (tmp_path / "t.csv").write_text(text)
        return listed("folder", source, labels=tmp_path / "t.csv", reading=reading)

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.jpg,cat\n1.jpg,dog\n2.jpg,cat", PETS),
        ("My pets;;\n;;\nArt;Datei\ncat;C:\\pets\\images\\0.JPG\ndog;1.jpg\ncat;2.jpg\n2;Total", PETS),
        (",id,species\n0,2,cat\n1,1,dog\n2,0,cat", PETS),
        ("file,age,Class\n0.jpg,3,cat\n1.jpg,4,dog\n2.jpg,1,cat", PETS),
        ("0.jpg,é\n1.jpg,e\u0301\n2.jpg,a", {"é/0": 1, "é/1": 1, "a/2": 0}),
        ("0.jpg cat\n1.jpg dog\n2.jpg cat", PETS),
        ("My pets\n0.jpg cat val\n1.jpg dog val\n2.jpg cat test", PETS),
        ("file source label\n0.jpg web cat\n1.jpg zoo dog\n2.jpg zoo cat", PETS),
        ("file class name\n0.jpg a b\n1.jpg c d\n2.jpg a b", {"a b/0": 0, "c d/1": 1, "a b/2": 0}),
        ("0.jpg grade 1\n1.jpg grade 2\n2.jpg grade 1", {"grade 1/0": 0, "grade 2/1": 1, "grade 1/2": 0}),
        ("image,dog,cat\n0,0.0,1.0\n1,1.0,0.0\n2,0.0,1.0", {"cat/0": 1, "dog/1": 0, "cat/2": 1}),
        ("id,label\n0,1.0\n1,3.0\n2,1.0", {"1/0": 1, "3/1": 3, "1/2": 1}),
        ("file,label,class name\n0.jpg,4,cat\n1.jpg,0,dog\n2.jpg,4,cat", {"cat/0": 4, "dog/1": 0, "cat/2": 4}),
    ],
)
def test_a_table_of_labels(text, expected, tabled):
    listing = tabled(text)
    assert (labels_of(listing), listing.partial) == (expected, False)


def test_images_without_a_row_and_rows_without_an_image_are_named(tabled, capsys):
    listing = tabled("file,class\n9.jpg,ant\n0.jpg,cat\n1.jpg,")
    assert (labels_of(listing), listing.classes, listing.partial) == ({"cat/0": 1}, ("ant", "cat"), True)
    messages = capsys.readouterr().err
    assert "that have no image: 9.jpg." in messages
    assert ": images/1.jpg, images/2.jpg." in messages


@pytest.mark.parametrize("header", ["", "Bild,Klasse\n"])
def test_a_class_that_is_called_like_a_heading_keeps_its_place(header, tabled):
    assert labels_of(tabled(f"{header}9.jpg,y\n0.jpg,n\n1.jpg,z")) == {"n/0": 0, "z/1": 2}


def test_rows_of_another_split_do_not_label_their_namesakes(tmp_path):
    write(tmp_path, dots("test/1.jpg") | {"t.csv": b"train/1.jpg,ant\ntest/1.jpg,bee"})
    assert labels_of(listed("folder", tmp_path / "test", labels=tmp_path / "t.csv")) == {"bee/1": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,breed,age\n0.jpg,cat,3\n1.jpg,dog,5", r"\(breed, age\); choose with --label-column"),
        ("0.jpg 7 cat\n1.jpg 3 dog", r"\(2, 3\); choose with --label-column, or .* put a comma"),
        ("0.jpg tabby cat 0.9\n1.jpg dog 0.8", "put commas between the columns"),
        ("0.jpg,cat\n0.jpg,dog", "line 2, gives 0.jpg a second class"),
        ("0.jpg,cat\n1.jpg,Cat", "'cat', and another row 'Cat'"),
        ("0.jpg,cat\n1.jpg,cat.", r"'cat\.', and another row 'cat'"),
        ("0.jpg,1\n1.jpg,two", "line 2, has the class 'two'"),
        ("0.jpg\n1.jpg", "no column of classes"),
        ("a.jpg,cat", "names an image"),
    ],
)
def test_an_unclear_table_is_refused(text, message, tabled):
    with pytest.raises(UsageError, match=message):
        tabled(text)


def test_the_user_chooses_a_column(tabled, tmp_path):
    assert labels_of(tabled("file,breed,age\n0.jpg,cat,3\n1.jpg,dog,5\n2.jpg,cat,9", label_column="Breed")) == PETS
    source = write(tmp_path / "rows", {"a.parquet": parquet([DOT], ["a.jpg"], label=[1], coarse=[4])})
    assert labels_of(listed("folder", source, reading={"label_column": "coarse"})) == {"4/a": 4}

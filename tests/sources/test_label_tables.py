"""`folder --labels`."""

from pathlib import Path

import pytest

import build_c
from tests.sources.forms import DOT, assert_stops, build_clean, dots, labels_of, manifest_of, messages, parquet, write

PETS = {"cat/0": 0, "dog/1": 1, "cat/2": 0}


@pytest.fixture(autouse=True)
def _images(_isolated):
    write("in", dots("images/0.jpg", "images/1.jpg", "images/2.jpg"))


def table(text):
    Path("t.csv").write_text(text, "utf-8")
    return "t.csv"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.jpg,cat\n1.jpg,dog\n2.jpg,cat", PETS),
        ("My pets;;\n;;\nArt;Datei\ncat;C:\\pets\\images\\0.JPG\ndog;1.jpg\ncat;2.jpg\n2;Total", PETS),
        (",id,species\n0,2,cat\n1,1,dog\n2,0,cat", PETS),
        ("file,age,Class\n0.jpg,3,cat\n1.jpg,4,dog\n2.jpg,1,cat", PETS),
        ("file,split,breed\n0.jpg,test,cat\n1.jpg,val,dog\n2.jpg,val,cat", PETS),
        ("0.jpg cat\n1.jpg dog\n2.jpg cat", PETS),
        ("file source label\n0.jpg web cat\n1.jpg zoo dog\n2.jpg zoo cat", PETS),
        ("file class name\n0.jpg a b\n1.jpg c d", {"a b/0": 0, "c d/1": 1}),
        ("0.jpg Boeing 737\n1.jpg Cessna", {"Boeing 737/0": 0, "Cessna/1": 1}),
        ("file label\n0.jpg Boeing 737\n1.jpg Airbus 320", {"Boeing 737/0": 1, "Airbus 320/1": 0}),
        ("0.jpg,mask\n1.jpg,no mask", {"mask/0": 0, "no mask/1": 1}),
        ('0.jpg,"tench, Tinca"\n1.jpg,cat', {"tench, Tinca/0": 1, "cat/1": 0}),
        ("0.jpg,0-10\n1.jpg,10-20\n2.jpg,20-30", {"0-10/0": 0, "10-20/1": 1, "20-30/2": 2}),
        ("0.jpg grade 1\n1.jpg grade 2", {"grade 1/0": 0, "grade 2/1": 1}),
        ("0.jpg,é\n1.jpg,e\u0301\n2.jpg,a", {"é/0": 1, "é/1": 1, "a/2": 0}),
        ("image,dog,cat\n0,0.0,1.0\n1,1.0,0.0", {"cat/0": 1, "dog/1": 0}),
        ("id,label\n0,1.0\n1,3.0", {"1/0": 1, "3/1": 3}),
        ("file,label,class name\n0.jpg,4,cat\n1.jpg,0,dog", {"cat/0": 4, "dog/1": 0}),
        ("file,label\n0.jpg,1\n1.jpg,NA\n2.jpg,3", {"1/0": 1, "3/2": 3}),
        ("file,label\n0.jpg,EU\n1.jpg,NA", {"EU/0": 0, "NA/1": 1}),
        ("9.jpg,y\n0.jpg,n\n1.jpg,z", {"n/0": 0, "z/1": 2}),
        ("Bild,Klasse\n9.jpg,y\n0.jpg,n\n1.jpg,z", {"n/0": 0, "z/1": 2}),
    ],
)
def test_a_table_of_labels(text, expected):
    assert labels_of("folder", "in", labels=table(text)) == expected


def test_images_without_a_row_and_rows_without_an_image_are_named():
    labels = table("file,class\n9.jpg,ant\n0.jpg,cat\n1.jpg,")
    manifest = manifest_of("folder", "in", labels=labels)
    assert (manifest["classes"], manifest["source"]["partial"]) == (["ant", "cat"], True)
    printed = messages("folder", "in", "--labels", labels)
    assert all(name in printed for name in ("9.jpg", "images/1.jpg", "images/2.jpg"))


def test_a_row_of_another_split_does_not_label_an_image_of_the_same_name():
    source = write("test", dots("1.jpg"))
    assert labels_of("folder", source, labels=table("train/1.jpg,ant\ntest/1.jpg,bee")) == {"bee/1": 1}


@pytest.mark.parametrize(
    ("text", "naming"),
    [
        ("file,breed,age\n0.jpg,cat,3\n1.jpg,dog,5", "breed age --label-column"),
        ("file,x,y,species\n0.jpg,4,7,owl\n1.jpg,9,3,jay", "--label-column"),
        ("0.jpg,0,cat\n1.jpg,1,dog", "--label-column"),
        ("0.jpg cat val\n1.jpg dog test", "--label-column"),
        ("0,1\n1,1\n2,0", "file_name --label-column"),
        ("0.jpg tabby cat 0.9\n1.jpg dog 0.8", "t.csv commas"),
        ("0.jpg,cat\n0.jpg,dog", "line 2 0.jpg corrupt"),
        ("0.jpg cat 3\n1.jpg dog 5\n2.jpg cat 3", "--label-column"),
        ("0.jpg cat 3", "--label-column"),
        ("file,label\n0.jpg,Edema\n1.jpg,Edema|Mass", "'Edema|Mass' corrupt"),
        ('file,label\n0.jpg,Edema\n1.jpg,"Edema, Mass"', "corrupt"),
        ("file,label\n0.jpg,\"['a', 'b']\"\n1.jpg,['c']", "corrupt"),
        ("file,label\n0.jpg,rust\n1.jpg,scab\n2.jpg,scab rust", "corrupt"),
        ("file,label\n0.jpg,7\n1.jpg,16 0", "corrupt"),
        ("file,label\n0.jpg,rust\n1.jpg,scab\n2.jpg,scab_rust", "corrupt"),
        ("file,label\n0.jpg,rust\n1.jpg,scab\n2.jpg,scab and rust", "corrupt"),
        ("file,label\n0.jpg,cat+dog\n1.jpg,dog+owl", "corrupt"),
        ("file,label\n0.jpg,0 1 1\n1.jpg,1 0 0", "corrupt"),
        ("file,label\n0.jpg,0.25\n1.jpg,3.5", "measurement corrupt"),
        ("file,label\n0.jpg,1\n1.jpg,-1", "label 0"),
        ("file,Edema,Mass\n0.jpg,1,1\n1.jpg,0,1", "corrupt"),
        ("0.jpg,cat\n1.jpg,Cat", "'cat' 'Cat'"),
        ("0.jpg,1\n1.jpg,two", "line 2 'two'"),
        ("0.jpg\n1.jpg", "t.csv classes"),
        ("a.jpg,cat", "t.csv image"),
    ],
)
def test_an_unclear_table_stops_the_build(text, naming):
    assert_stops("folder", "in", "--labels", table(text), naming=naming)


def test_a_class_list_says_that_a_label_is_one_class():
    write("in", {"classnames.txt": b"b|c\na"})
    assert labels_of("folder", "in", labels=table("file,label\n0.jpg,a\n1.jpg,b|c")) == {"a/0": 1, "b%7Cc/1": 0}


def test_the_user_chooses_a_column():
    assert labels_of("folder", "in", labels=table("0.jpg cat 3\n1.jpg dog 5\n2.jpg cat 1"), label_column="2") == PETS
    labels = table("file,breed,age\n0.jpg,cat,3\n1.jpg,dog,5\n2.jpg,cat,9")
    assert labels_of("folder", "in", labels=labels, label_column="Breed") == PETS
    assert labels_of("folder", "in", labels=table("0,1\n1,1\n2,0"), label_column="2") == {"1/0": 1, "1/1": 1, "0/2": 0}
    rows = write("rows", {"a.parquet": parquet([DOT], ["a.jpg"], label=[1], coarse=[4])})
    assert labels_of("folder", rows, label_column="coarse") == {"4/a": 4}


@pytest.mark.parametrize("unclear", ["0.jpg 1 val\n1.jpg 1 val\n2.jpg 0 test", "0,1\n1,1\n2,0"])
def test_a_dataset_whose_columns_an_earlier_release_guessed_is_rebuilt(unclear):
    dataset = build_clean("folder", "in", labels=table("file,label\n0.jpg,1\n1.jpg,1\n2.jpg,0"))
    again = build_c.reproduce(dataset, source="in", labels=table(unclear), out="again", workers=1)
    assert build_c.verify(again).digest == build_c.verify(dataset).digest

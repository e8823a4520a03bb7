"""`--subset`, and the matcher of names behind it."""

from pathlib import Path

import pytest

from build_c.errors import UsageError
from build_c.sources import robustbench
from build_c.sources.samples import Sample
from build_c.sources.subset import read_subset
from tests.sources.forms import DOT, assert_stops, dots, labels_of, parquet, write

DIGITS = [Sample(f"{index:05}", (), index * 7 % 10) for index in (*range(90), 523, 4017, 9001)]
NAMED = [
    Sample(key, ()) for key in ("a/x%2Ey", "a/007", "a/z", "b/z", "b/Z", "b/tabby", "b/my cat", "b/one, two", "a/b/z")
]
PHOTOS = [Sample(f"n01440764/ILSVRC2012_val_{number:08}", ()) for number in range(1, 5)]


def subset(text, samples):
    Path("list").write_text(text, "utf-8")
    return read_subset(Path("list"), samples)


def test_a_build_takes_only_the_listed_images():
    write(".", dots("in/cat/a.jpg", "in/cat/b.jpg", "in/dog/c.jpg") | {"list.txt": b"Hard ones\nA.JPG\ndog/c"})
    assert labels_of("folder", "in", subset="list.txt") == {"cat/a": 0, "dog/c": 1}


@pytest.mark.parametrize(
    "text",
    [
        ",index\n0,4017\n1,523\n2,9001\n",
        ",0\n0,4017\n1,523\n2,9001\n",
        "index,id\n0,4017\n1,523\n2,9001\n",
        "#;Bild\n1;4017\n2;523\n3;9001\n",
        "label,index\n7,4017\n7,523\n2,9001\n",
        "# label,index\n#DIV/0!,4017\n7,523\n2,9001\n",
        "4017,523,9001\n",
        "4017 523 9001",
        "My digits\n4017; 523; 9001",
        "Hard digits, 2024\nindex\n4017.0\n523.0\n9001.0",
        "".join(f"{number:.18e}\n" for number in (4017, 523, 9001)),
    ],
)
def test_indices(text):
    assert subset(text, DIGITS) == {"00523", "04017", "09001"}


@pytest.mark.parametrize("text", ["index,label\n0,7\n1,2\n2,1", "0\n1\n2", "0,1,2"])
def test_the_first_indices_are_not_row_numbers(text):
    assert subset(text, DIGITS) == {"00000", "00001", "00002"}


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("a/x.y.png\na/007.png", {"a/x%2Ey", "a/007"}),
        ("a/x%2Ey\n\n7\n", {"a/x%2Ey", "a/007"}),
        ("My list\nid;name\n1;C:\\val\\a\\X.Y.PNG\n2;007.png", {"a/x%2Ey", "a/007"}),
        ("x.y.png, 007.png", {"a/x%2Ey", "a/007"}),
        ("x.y.png 3\ntabby.jpg 4", {"a/x%2Ey", "b/tabby"}),
        ("my cat.jpg\none, two.jpg", {"b/my cat", "b/one, two"}),
        ("b/z\nb/Z\na/b/z", {"b/z", "b/Z", "a/b/z"}),
        ("ILSVRC2012_val_00000002_n01440764.JPEG 0", {PHOTOS[1].key}),
    ],
)
def test_names(text, keys):
    assert subset(text, NAMED + PHOTOS) == keys


@pytest.mark.parametrize(
    ("text", "samples", "named"),
    [
        ("z", NAMED, "a/z, b/z"),
        ("b/x.y.png\n7\nq", NAMED, "b/x.y.png, q"),
        ("\n", NAMED, "no image"),
        ("taby\nx.y", NAMED, "taby"),
        ("my kat\ntabby", NAMED, "my kat"),
        ("ILSVRC2012 val_00000001\nILSVRC2012_val_00000002", PHOTOS, "val_00000001"),
        ("4O17\n523", DIGITS, "4O17"),
        (",name\n0,a.png\n1,b.png", DIGITS, "a.png"),
        ("label,index\n7,\n2,", DIGITS, "no column"),
        ("0,40170\n1,52300", DIGITS, "`name`"),
        ("4017 9\n523 1", DIGITS, "`name`"),
        ("86,2", DIGITS, "`name`"),
        ("4,017\n523\n9,001", DIGITS, "`name`"),
    ],
)
def test_an_unclear_list_never_gives_other_images(text, samples, named):
    with pytest.raises(UsageError, match=named):
        subset(text, samples)


def test_robustbench_names_its_images_unless_a_file_has_that_name():
    numbers = sorted({1, 2, *robustbench.validation_numbers()})
    samples = [Sample(f"n01440764/ILSVRC2012_val_{number:08}", ()) for number in numbers]
    Path("robustbench").mkdir()  # as in a clone of that library
    keys = read_subset(Path("robustbench"), samples)
    assert len(keys) == 5000
    assert [key[-5:] for key in robustbench.keys_in_order(keys, 3)] == ["15253", "20685", "39611"]
    assert robustbench.is_the_subset(keys)
    assert not robustbench.is_the_subset([sample.key for sample in samples[:5000]])
    Path("robustbench").rmdir()
    Path("robustbench").write_text("ILSVRC2012_val_00000002.JPEG")
    assert read_subset(Path("robustbench"), samples) == {samples[1].key}


@pytest.mark.parametrize(
    ("files", "naming"),
    [
        (dots("n09468604/ILSVRC2012_val_00015253.JPEG"), "4,999 ILSVRC2012_val_00020685"),
        ({"0.parquet": parquet([DOT], [None], label=[979])}, "n09468604/00000"),
        (dots("n09468604/ILSVRC2012_val_00015253.png", "n09468604/ILSVRC2012_val_00015253.jpg"), "twice"),
    ],
)
def test_robustbench_says_what_a_source_lacks(files, naming):
    assert_stops("imagenet", write("in", files), "--subset", "robustbench", naming=naming)

from pathlib import Path

import numpy as np
import pytest

from build_c.errors import UsageError
from build_c.sources.containers.locations import File
from build_c.sources.datasets import robustbench_subset
from build_c.sources.listing import Sample
from build_c.sources.subset import read_subset
from tests.sources.forms import DOT, dots, listed, parquet, write

DIGITS = [Sample(f"{index:05}", index * 7 % 10, File("")) for index in range(10_000)]
NAMED = [
    Sample.single(key, File(""), 0) for key in ("a/x%2Ey", "a/007", "a/z", "b/z", "b/tabby", "b/my cat", "b/one, two")
]
PHOTOS = [Sample(f"n01440764/ILSVRC2012_val_{number:08}", 0, File("")) for number in range(1, 5)]


@pytest.fixture
def subset(tmp_path):
    def read(text, samples, encoding="utf-8"):
        (tmp_path / "list").write_text(text, encoding)
        return read_subset(tmp_path / "list", samples)

    return read


@pytest.mark.parametrize(
    "text",
    [
        ",index\n0,4017\n1,523\n2,9001\n",
        ",0\n0,4017\n1,523\n2,9001\n",
        "index,id\n0,4017\n1,523\n2,9001\n",
        "#;Bild\n1;4017\n2;523\n3;9001\n",
        "List [v2]\n4017,9\n523,1\n9001,7\n",
        "#;image\n1;4017\n2;523\n3;9001\n",
        "1\t4017\n2\t523\n3\t9001\n",
        "label,index\n7,4017\n7,523\n2,9001\n",
        "# label,index\n#DIV/0!,4017\n7,523\n2,9001\n",
        "7,4017\n3,523\n2,9001\n",
        "0,4017,9\n1,523,1\n2,9001,7\n",
        "4017 9\n523 1\n9001 7\n",
        "4017,523,9001\n",
        "4017 523 9001",
        "My digits\n4017; 523; 9001",
        "[4017, 523, 9001]",
        "[4017  523\n 9001]",
        "[\n 4017,\n 523,\n 9001\n]",
        "Hard digits, 2024\nindex\n4017.0\n523.0\n9001.0",
        "".join(f"{number:.18e}\n" for number in np.array([4017, 523, 9001], float)),
    ],
)
def test_indices(text, subset):
    assert subset(text, DIGITS) == {"00523", "04017", "09001"}


@pytest.mark.parametrize("text", ["index,label\n0,7\n1,2\n2,1", "0,0\n1,7\n2,4", "0\n1\n2", "0,1,2"])
def test_the_first_indices_are_not_row_numbers(text, subset):
    assert subset(text, DIGITS) == {"00000", "00001", "00002"}


@pytest.mark.parametrize(
    "text",
    ["a/x.y.png\na/007.png", "x.y\n\n7\n", "My list\nid;name\n1;C:\\val\\a\\X.Y.PNG\n2;007.png", "x.y.png, 007.png"],
)
def test_names(text, subset):
    assert subset(text, NAMED) == subset(text, NAMED, "utf-16") == {"a/x%2Ey", "a/007"}


def test_names_with_spaces_commas_or_the_hubs_suffix(subset):
    assert subset("my cat.jpg\none, two.jpg", NAMED) == {"b/my cat", "b/one, two"}
    assert subset("ILSVRC2012_val_00000002_n01440764.JPEG 0", PHOTOS) == {PHOTOS[1].key}


@pytest.mark.parametrize(
    ("text", "samples", "message"),
    [
        ("z", NAMED, "any of a/z, b/z"),
        ("b/x.y.png\n7\nq", NAMED, "2 of .*b/x.y.png, q"),
        ("\n", NAMED, "no image"),
        ("taby\nx.y", NAMED, "lacks 1 .*taby"),
        ("my kat\ntabby", NAMED, "lacks 1 .*my kat"),
        ("ILSVRC2012 val_00000001\nILSVRC2012_val_00000002", PHOTOS, "lacks 1 "),
        ("4O17\n523", DIGITS, "lacks 1 .*4O17"),
        ("0,40170\n1,52300", DIGITS, "lacks 2 .*40170"),
        (",name\n0,a.png\n1,b.png", DIGITS, "lacks 2 .*a.png"),
        ("label,index\n7,\n2,", DIGITS, "no column of images' names"),
        ("4017,523\n9001,88", DIGITS, "several columns"),
        ("86,2", DIGITS, "two images, or one and its label"),
        ("4,017\n523\n9,001", DIGITS, "no comma in a number"),
    ],
)
def test_a_wrong_list_never_gives_other_images(text, samples, message, subset):
    with pytest.raises(UsageError, match=message):
        subset(text, samples)


def test_robustbench_names_its_images_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = sorted({1, 2, *robustbench_subset.validation_numbers()})
    samples = [Sample(f"n01440764/ILSVRC2012_val_{number:08}", 0, File("")) for number in numbers]
    Path("robustbench").mkdir()  # as in a clone of that library
    keys = read_subset(Path("robustbench"), samples)
    assert len(keys) == 5000
    assert [key[-5:] for key in robustbench_subset.keys_in_order(keys, 3)] == ["15253", "20685", "39611"]
    assert robustbench_subset.is_the_subset(keys)
    assert not robustbench_subset.is_the_subset([sample.key for sample in samples[:5000]])
    Path("robustbench").rmdir()
    Path("robustbench").write_text("ILSVRC2012_val_00000002.JPEG")
    assert read_subset(Path("robustbench"), samples) == {samples[1].key}


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("in", dots("n09468604/ILSVRC2012_val_00015253.JPEG"), "lacks 4,999 .*: ILSVRC2012_val_00020685"),
        ("in.tar", dots("ilsvrc2012_val_00015253.jpg") | {"ilsvrc2012_val_00015253.cls": 979}, "lacks 4,999"),
        ("in", {"0.parquet": parquet([DOT], ["ILSVRC2012_val_00015253_n09468604.JPEG"], label=[979])}, "lacks 4,999"),
        ("in", {"0.parquet": parquet([DOT], [None], label=[979])}, "named n09468604/00000.*original file names"),
        ("in", dots(*(f"n09468604/ILSVRC2012_val_00015253.{kind}" for kind in ("png", "jpg"))), "twice"),
    ],
)
def test_robustbench_says_what_a_source_lacks(name, files, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        read_subset(Path("robustbench"), listed("imagenet", write(tmp_path / name, files)).samples)

"""Copies of parquet files and of arrays."""

import datetime
import decimal
import hashlib
import json
from pathlib import Path

import datasets
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import build_c
from build_c.manifests.content import content_digest
from tests.copies.making import NOISE, corrupt, decoded, digest, encoded, noisy, read, write
from tests.support import photo, run

TEXT, IMAGE = datasets.Value("string"), datasets.Image()
FEATURES = datasets.Features(
    {"id": TEXT, "answer": datasets.ClassLabel(names=["a", "b"]), "image_1": IMAGE, "image_2": [IMAGE], "mask": IMAGE}
)
COLUMNS = {"images": "image_1,image_2"}
CARD = """---
configs:
- config_name: art
  data_files: [{split: dev, path: art/dev-*}, {split: test, path: art/test-*}]
- config_name: law
  data_files: [{split: test, path: law/*}]
dataset_info:
- config_name: art
  splits: [{name: dev, num_examples: 5, num_bytes: 1}, {name: test, num_examples: 5, num_bytes: 1}]
---
"""


def cell(number, format="PNG"):
    return {"bytes": encoded(number, format), "path": f"{number}.png"}


def write_questions(*paths, **options):
    columns = {
        "id": [f"q{number}" for number in range(5)],
        "answer": [0, 1, 0, 1, 0],
        "image_1": [cell(0), cell(0), None, cell(2, "JPEG"), cell(3)],
        "image_2": [None, [cell(1), cell(0)], [], [None], [cell(4)]],
        "mask": [{"bytes": b"never decoded", "path": None}] * 5,
    }
    for path in paths:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns, FEATURES.arrow_schema), path, **options)


def load(folder, *config, split):
    return datasets.load_dataset(str(Path(folder).absolute()), *config, split=split, cache_dir="cache")


def test_parquet_keeps_its_features_splits_rows_and_order():
    write_questions("source/data/test-00000-of-00001.parquet", "source/data/hard-00000-of-00001.parquet")
    assert "'image_2'" in run("corrupt", "--source", "source", status=2).err
    out = corrupt("source", **COLUMNS)
    assert read(out / "data/clean/0") == read("source")
    loaded, source = load(out, "gaussian_noise_3", split="hard"), pq.read_table("source/data").slice(0, 5)
    assert loaded.features == FEATURES
    assert (
        loaded.data.table.select(["id", "answer", "mask"]).to_pylist()
        == source.select(["id", "answer", "mask"]).to_pylist()
    )
    first, second = loaded.data["image_1"].to_pylist(), loaded.data["image_2"].to_pylist()
    assert (first[2], second[0], second[2], second[3]) == (None, None, [], [None])
    assert first[0] == first[1] == second[1][1]
    assert (first[0]["path"], first[3]["bytes"][:2]) == ("0.png", b"\xff\xd8")
    assert np.array_equal(decoded(first[0]["bytes"]), noisy(decoded(encoded(0))))
    assert build_c.info(out)["samples"] == 14


def test_an_image_that_occurs_again_is_computed_once(tmp_path):
    write_questions("source/a.parquet", "source/b.parquet", row_group_size=1)
    Path("plugin.py").write_text(
        "import build_c\n@build_c.corruption()\ndef counted(image, random):\n"
        f"    with open({str(tmp_path / 'calls')!r}, 'a') as file: file.write('x' * (image.shape == (24, 32, 3)))\n"
        "    return image\n"
    )
    corrupt("source", corruptions="counted:1", plugin="plugin.py", workers=2, **COLUMNS)
    assert 5 <= len(Path("calls").read_text()) <= 5 + 2  # of 14. Each worker repeats a plugin's first call


def test_the_digest_is_of_the_content(monkeypatch):
    write_questions("source/test.parquet")
    write_questions("other/test.parquet", compression="zstd", row_group_size=2)
    out, writer = corrupt("source", **COLUMNS), pq.ParquetWriter
    monkeypatch.setattr(pq, "ParquetWriter", lambda *arguments: writer(*arguments, compression="gzip"))
    again = build_c.reproduce(out, source="other", out="again", workers=1)
    assert (digest(again), build_c.verify(again).problems) == (digest(out), ())
    assert read(again / "data" / NOISE) != read(out / "data" / NOISE)

    # Other rows are found even if every hash of their bytes is put right.
    index, manifest = (json.loads((out / name).read_bytes()) for name in (f"index/{NOISE}/00000.json", "manifest.json"))
    clean = json.loads((out / "index/clean/0/00000.json").read_bytes())
    index["files"][0][1:3] = clean["files"][0][1:3]
    content = msgspec.json.encode(index)
    manifest["shards"][1] |= {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    write(out, {f"index/{NOISE}/00000.json": content, "manifest.json": json.dumps(manifest)})
    write(out / "data" / NOISE, read("source"))
    assert any("test.parquet" in problem for problem in build_c.verify(out).problems)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([["a", "b"], ["ab"]], None),
        ([[[1], []], [[], [1]]], None),
        ([{"x": None}, {"x": 0.0}], None),
        ([True, False], None),
        ([[("k", 1)], [("k", 2)]], pa.map_(pa.string(), pa.int8())),
        ([[1, 2], [2, 1]], pa.list_(pa.int16(), 2)),
        (["a", "b"], pa.dictionary(pa.int8(), pa.string())),
        ([datetime.date(2000, 1, 1), datetime.date(2000, 1, 2)], None),
        ([decimal.Decimal("1.5"), decimal.Decimal("2.5")], None),
    ],
)
def test_the_content_digest_sees_values_and_not_row_groups(values, kind):
    def hashed(rows, group):
        pq.write_table(pa.table({"column": pa.array(rows, kind)}), "a.parquet", row_group_size=group)
        return content_digest(Path("a.parquet"), "a.parquet")

    rows = [*values, None] * 20
    assert hashed(rows, 7) == hashed(rows, 100) != hashed([*rows[:-3], *values[::-1], None], 100)


def test_a_part_of_a_source_with_a_card_loads_and_never_from_another_variants_cache():
    write_questions(
        "source/art/dev-0.parquet", "source/art/test-0.parquet", "source/art/test-1.parquet", "source/law/a.parquet"
    )
    write("source", {"README.md": CARD})
    out = corrupt("source", corruptions="gaussian_noise:3,contrast:3", split="test", limit=4, **COLUMNS)
    assert not list(out.rglob("dev-*"))
    assert len(load(out, "law-contrast_3", split="test")) == 4
    one, other = (load(out / "data" / variant, "art", split="test").data for variant in (NOISE, "contrast/3"))
    assert (len(one), one["id"]) == (4, other["id"])
    assert one["image_1"] != other["image_1"]


def test_a_cell_that_only_names_its_image_is_refused():
    pq.write_table(pa.table({"image": pa.array([{"path": "a.png"}], IMAGE.pa_type)}), "test.parquet")
    assert "a.png" in run("corrupt", "--source", "test.parquet", status=2).err


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_keep_their_names_shapes_and_types(save):
    images = np.stack([photo(24, 32, number) for number in range(4)])
    arrays = {"x_train": images[:2, ..., 0], "x_test": images, "y_test": np.arange(4), "names": np.array(["a", "b"])}
    arrays["floats_test"] = (images.transpose(0, 3, 1, 2) / 255).astype(np.float32, order="C")
    save("set.npz", **arrays)
    assert "'x_test'" in run("corrupt", "--source", "set.npz", status=2).err
    out = corrupt("set.npz", images="x_*,floats_test")
    copy = np.load(out / "data" / NOISE / "set.npz")
    assert [(name, each.shape, each.dtype) for name, each in copy.items()] == [
        (name, each.shape, each.dtype) for name, each in arrays.items()
    ]
    assert np.array_equal(copy["x_test"], noisy(images))
    assert np.allclose(copy["floats_test"].transpose(0, 2, 3, 1) * 255, noisy(images))
    assert (list(copy["y_test"]), build_c.verify(out).ok) == ([0, 1, 2, 3], True)

    part = np.load(corrupt("set.npz", "part", images="x_*", split="test", limit=3) / "data" / NOISE / "set.npz")
    assert (list(part), len(part["y_test"])) == (["x_test", "y_test", "names", "floats_test"], 3)
    assert np.array_equal(part["x_test"], noisy(images[part["y_test"]]))


def test_the_only_array_of_images_needs_no_name_and_unclear_shapes_stop():
    write("source", {"README": ""})
    np.save("source/images.npy", images := np.stack([photo(24, 32, number) for number in range(2)]))
    np.save("source/labels.npy", [0, 1])
    copy = corrupt("source") / "data" / NOISE
    assert np.array_equal(np.load(copy / "images.npy"), noisy(images))
    assert read(copy)["labels.npy"] == read("source")["labels.npy"]
    for shape in ((2, 8, 8, 4), (64, 64, 13), (10, 784), (3, 32, 32)):
        np.save("odd.npy", np.zeros(shape, np.uint8))
        assert str(shape) in run("corrupt", "--source", "odd.npy", "--images", "odd", "--out", "other", status=2).err

"""Copies of a folder tree, and what makes them datasets like any other."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from tests.copies.making import NOISE, corrupt, decoded, digest, encoded, read, write, yolo
from tests.support import run

IMAGES = {"images": "images/**"}


def street():
    files = {}
    for number in range(3):
        files[f"left/city/{number}_left.png"] = encoded(number)
        files[f"depth/city/{number}_depth.png"] = encoded(number, mode="L")
        files[f"lidar/{number}.bin"] = bytes(range(number, 99))
    return files


@pytest.mark.parametrize(
    ("files", "folder"), [(yolo() | {".hidden": b"", "a b/é.txt": b"x"}, "images"), (street(), "left")]
)
def test_only_the_images_differ(files, folder):
    source = write("source", files)
    (source / "empty/class").mkdir(parents=True)
    run("corrupt", "--source", source, "--images", f"{folder}/**", "--corruptions", "contrast,gaussian_noise",
        "--severities", 3, "--out", "out", "--workers", 1)  # fmt: skip
    copy = read(f"out/data/{NOISE}")
    assert read("out/data/clean/0") == files
    assert copy.keys() == files.keys()
    assert Path(f"out/data/{NOISE}/empty/class").is_dir()
    for name in files:
        assert (copy[name] != files[name]) == name.startswith(folder)
        assert Path("out/data/clean/0", name).samefile(f"out/data/{NOISE}/{name}") != name.startswith(folder)
        assert (source / name).stat().st_nlink == 1
    assert build_c.verify("out").ok
    assert Image.open("out/preview.jpg").width > 100


def test_the_default_is_the_benchmark_with_any_plugin():
    plugin = "import build_c\n@build_c.corruption()\ndef negative(image, random):\n    return 255 - image\n"
    write(".", {"plugin.py": plugin, "source/a.png": encoded()})
    facts = build_c.info(corrupt("source", images="*.png", corruptions=None, severities=1, plugin="plugin.py"))
    assert (facts["recipe"], facts["samples"], len(facts["variants"])) == ("imagecorruptions", 1, 1 + 15 + 1)
    for name in facts["variants"].keys() - {"clean", "negative"}:
        expected = build_c.corrupt(decoded(encoded()), name, 1, recipe="imagecorruptions")
        assert np.array_equal(Image.open(f"out/data/{name}/1/a.png"), expected)
    assert np.array_equal(Image.open("out/data/negative/1/a.png"), 255 - decoded(encoded()))


def test_without_images_each_group_has_a_pattern_to_paste():
    files = street() | {f"{split}/{name}.png": encoded() for split in ("train", "val") for name in ("cat", "cat_mask")}
    files |= {f"right/{city}/{city}_1_right.png": encoded() for city in ("ulm", "bonn")}
    error = run("corrupt", "--source", write("source", files), "--out", "out", status=2).err
    assert not Path("out").exists()
    changed = []
    for number, pattern in enumerate(re.findall(r"^  '(.*)' ", error, re.MULTILINE)):
        copy = read(corrupt("source", f"out{number}", images=pattern) / "data" / NOISE)
        changed.append([name for name in files if copy[name] != files[name]])
    groups = ["_depth.png", "_left.png", "_right.png", "cat.png", "cat_mask.png"]
    assert sorted(changed) == sorted([name for name in files if name.endswith(end)] for end in groups)


@pytest.mark.parametrize("images", ["images", "./images/", "images/**.JPG", "**/*.{jpg,png}", ["images/*/*", "!*.txt"]])
def test_patterns_as_people_type_them(images):
    assert build_c.info(corrupt(write("source", yolo(2)), images=images))["samples"] == 2


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_gives_the_digest_of_its_folder(format):
    archive = shutil.make_archive("download", format, ".", write("source", yolo(2)))
    assert digest(corrupt(archive, **IMAGES)) == digest(corrupt("source", "other", **IMAGES))


def test_a_zip_whose_names_would_change_is_refused():
    archive = Path(shutil.make_archive("download", "zip", write("source", {"name.png": encoded()})))
    archive.write_bytes(archive.read_bytes().replace(b"name", "人山".encode("gbk")))
    assert "UTF-8" in run("corrupt", "--source", archive, "--images", "*", status=2).err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "path: {}\nval: images/val\n"),
        ("data.yaml", "path: ../datasets/pets\nval: images/val\n"),
        ("data.yaml", "path: .\nval: images/val\n"),
        ("data.yaml", "val: {twin}/images/val\n"),
        ("val.txt", "{}/images/val/0.jpg\n"),
        ("val.json", '["{twin}/images/val/0.jpg"]'),
        ("val.txt", "datasets/source/images/val/0.jpg\n"),
        ("infos.pkl", "\0\0{}/images/val/0.jpg"),
    ],
)
def test_a_file_that_names_the_source_stops_the_build(name, text, tmp_path):
    write("a twin", yolo(1))
    write("source", yolo(1) | {name: text.format(tmp_path / "source", twin=tmp_path / "a twin")})
    assert name in run("corrupt", "--source", "source", "--images", "images", status=2).err


def test_a_table_of_paths_or_a_cache_of_pixels_stops_the_build(tmp_path):
    def table(path):
        pq.write_table(pa.table({"images": [[{"bytes": None, "path": str(path)}]]}), "source/test.parquet")

    source = write(tmp_path / "source", yolo(1))
    table(source / "images/val/0.jpg")
    assert "test.parquet" in run("corrupt", "--source", source, "--images", "images", status=2).err
    table("images/val/0.jpg")
    np.save("source/images/val/0.npy", decoded(encoded()))
    assert "0.npy" in run("corrupt", "--source", source, "--images", "images", status=2).err
    assert read(corrupt(source, images="images,!**/*.npy") / "data/clean/0") == read(source)


def test_a_cache_is_left_out_and_a_harness_may_add_one(tmp_path):
    near = f"{tmp_path}/source2/images http://example.org/source/images"
    out = corrupt(write("source", yolo(1) | {"labels/val.cache": f"{tmp_path}/source", "notes.txt": near}), **IMAGES)
    assert not list(out.rglob("*.cache"))
    write(out, {f"data/{NOISE}/labels/val.cache": "new"})
    assert build_c.verify(out).ok


def test_it_is_repaired_extended_and_reproduced():
    source, both = write("source", yolo()), {"corruptions": "gaussian_noise:3,contrast:1", **IMAGES}
    whole = read(corrupt(source, "whole", workers=2, **both))
    out = corrupt(source, **IMAGES)
    (out / "data" / NOISE / "images/val/3.jpg").unlink()
    (out / "data" / NOISE / "labels/val/1.txt").write_text("edited")
    problems = "".join(build_c.verify(out).problems)
    assert "3.jpg" in problems
    assert "clean/0/labels/val/1.txt" in problems
    corrupt(source, **IMAGES)
    assert read(corrupt(source, **both)) == whole
    assert (out / "data/contrast/1/data.yaml").samefile(out / "data/clean/0/data.yaml")

    alone = corrupt(source, "alone", manifest_only=True, **both)
    assert not (alone / "data").exists()
    assert read(build_c.reproduce(alone, source=source, out="again", workers=1)) == whole
    write(source, {"labels/val/1.txt": "changed"})
    with pytest.raises(build_c.BuildCError, match="different source"):
        build_c.reproduce(alone, source=source, out="changed", workers=1)


def test_a_failed_run_resumes_and_may_copy_a_bad_image_unchanged():
    source = write("source", yolo() | {"images/val/5.jpg": encoded(0, "JPEG")[:-300]})
    with pytest.raises(build_c.BuildCError, match=r"5\.jpg.*skip_bad"):
        corrupt(source, **IMAGES)
    finished = Path("out/data", NOISE, "images/val/0.jpg").stat()
    out = corrupt(source, skip_bad=True, **IMAGES)
    assert (out / "data" / NOISE / "images/val/0.jpg").stat().st_mtime_ns == finished.st_mtime_ns
    assert (out / "data" / NOISE / "images/val/5.jpg").read_bytes() == (source / "images/val/5.jpg").read_bytes()
    assert build_c.info(out)["skipped"] == ["images/val/5.jpg"]
    assert digest(build_c.reproduce(out, source=source, out="again", workers=1)) == digest(out)


def test_commands_that_read_samples_send_you_to_your_harness():
    out = corrupt(write("source", yolo(1)), **IMAGES)
    for call in (lambda: build_c.load(out, "clean"), lambda: build_c.export(out, out="exported"),
                 lambda: build_c.generate("corrupt", "fog", 1, source="source")):  # fmt: skip
        with pytest.raises(ValueError, match="harness"):
            call()


def test_a_limit_keeps_labels_and_lists_in_step():
    ids = [f"2007_{number:06}" for number in range(6)]
    coco = {
        "images": [{"id": number, "file_name": f"{name}.jpg"} for number, name in enumerate(ids)],
        "annotations": [{"id": 5 - number, "image_id": number} for number in range(6)],
        "categories": [{"id": number} for number in range(6)],
    }
    files = {f"JPEGImages/{name}.jpg": encoded(0, "JPEG") for name in ids}
    files |= {f"Annotations/{name}.xml": name for name in ids} | {f"gt/{name}_gtFine_labelIds.png": b"" for name in ids}
    files |= {"Main/val.txt": "\r\n".join(ids), "coco.json": json.dumps(coco), "classes.txt": "0\n1\n"}
    files["labels.csv"] = "file,text\n" + "".join(f'JPEGImages/{name}.jpg,"two\nlines"\n' for name in ids)
    copy = read(corrupt(write("source", files), images="JPEGImages", limit=2) / "data" / NOISE)
    kept = [name for name in ids if f"JPEGImages/{name}.jpg" in copy]
    assert (len(kept), len(copy), copy["classes.txt"]) == (2, 2 * 3 + 4, b"0\n1\n")
    assert copy["Main/val.txt"].decode().split() == kept
    assert copy["labels.csv"].decode() == "file,text\n" + "".join(
        f'JPEGImages/{name}.jpg,"two\nlines"\n' for name in kept
    )
    cut = json.loads(copy["coco.json"])
    assert [image["file_name"][:-4] for image in cut["images"]] == kept
    assert [each["image_id"] for each in cut["annotations"]] == [image["id"] for image in cut["images"]]
    assert cut["categories"] == coco["categories"]

    write("source", {"all.xml": "".join(f'<image name="{name}.jpg"/>' for name in ids)})
    assert "all.xml" in run("corrupt", "--source", "source", "--images", "JPEGImages", "--limit", 2, status=2).err


def test_a_limit_empties_no_split_and_shifts_no_labels():
    lists = {
        "train.txt": "".join(f"./images/val/{number}.jpg\n" for number in range(5)),
        "val.txt": "./images/val/5.jpg",
    }
    source = write("source", yolo() | lists | {"classes.txt": "a\nb\nc\nd\ne\nf\n"})
    copy = read(corrupt(source, limit=1, **IMAGES) / "data" / NOISE)
    assert [len(copy[name].splitlines()) for name in lists] == [1, 1]
    np.save("source/targets.npy", np.arange(6))
    for name in ("targets.npy", "ground_truth.txt"):
        assert name in run("corrupt", "--source", source, "--images", "images", "--limit", 2, status=2).err
        write(source, {"ground_truth.txt": "1\n" * 5})


def test_a_limit_keeps_every_class_and_both_images_of_a_pair():
    names = [f"{side}/{kind}/{kind}{number}.png" for side in ("left", "right") for kind in "abc" for number in range(3)]
    copy = read(corrupt(write("source", dict.fromkeys(names, encoded())), images="**", limit=2) / "data" / NOISE)
    left, right = ([name.partition("/")[2] for name in copy if name.startswith(side)] for side in ("left", "right"))
    assert left == right
    assert [name[0] for name in left] == ["a", "b", "c"]


def test_a_split_is_a_folder_or_a_list():
    kept = yolo(2) | {"images/val/train/8.jpg": encoded(0, "JPEG")}  # a class
    files = kept | {"images/train/7.jpg": encoded(0, "JPEG"), "labels/train/7.txt": b""}
    assert read(corrupt(write("yolo", files), split="validation", **IMAGES) / "data/clean/0") == kept
    voc = {"images/a.png": encoded(), "labels/a.xml": b"", "val.txt": b"a\n"}
    write("voc", voc | {"images/b.png": encoded(), "labels/b.xml": b""})
    assert read(corrupt("voc", "listed", split="val", **IMAGES) / "data/clean/0") == voc
    assert "--split" in run("corrupt", "--source", "voc", "--images", "images", "--split", "test", status=2).err

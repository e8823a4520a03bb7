"""Masks, and the other members of a WebDataset."""

import io
import json
import re
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from tests.sources.forms import (
    DOT,
    assert_stops,
    build_clean,
    dots,
    encoded,
    manifest_of,
    messages,
    parquet,
    turned,
    write,
)
from tests.support import photo, run, samples_in

PHOTO = photo(32, 40)
JPEG = encoded(PHOTO, "JPEG")
INDICES = np.arange(32 * 40).reshape(32, 40)
FEW = {"corruptions": "contrast", "severities": 1, "workers": 1}


def palette_mask():
    image = Image.fromarray((INDICES % 7).astype(np.uint8))
    image.putpalette(list(range(255, 234, -1)))
    return encoded(image)


def distinct(*names):
    """Image files that all differ."""
    return {name: encoded(np.full((2, 2), number, np.uint8)) for number, name in enumerate(names)}


def extras_of(suite, source, files, **options):
    """For each key, the name in `files` of each extra."""
    names = {content: name for name, content in files.items()}
    samples = samples_in(build_clean(suite, source, **options), "clean/0")
    return {s["__key__"]: {kind: names[s[kind]] for kind in s if s[kind] in names} for s in samples}


def test_extras_reach_every_reader_unchanged():
    deep = encoded((INDICES * 50).astype(np.uint16))
    members = {"input.jpg": JPEG, "cls": 1, "txt": "é cat".encode(), "json": {"a": 1}, "seg.png": palette_mask()}
    options = {"source": write("in.tar", {f"a.{kind}": members[kind] for kind in members}), **FEW}
    out = build_c.build("folder", out="out", masks=write("masks", {"a.png": deep}), recipe="imagenet", **options)
    for variant in ("clean/0", "contrast/1"):
        [sample] = samples_in(out, variant)
        assert (sample["mask.png"], sample["seg.png"]) == (deep, members["seg.png"])
    [row] = datasets.load_dataset(str(out), "contrast", split="severity_1", cache_dir="cache")
    [(_, image, label, extras)] = build_c.load(out, "contrast", 1, extras=True)
    assert image.shape == PHOTO.shape
    for read in (row, extras | {"cls": label}):
        assert (read["cls"], read["txt"], read["json"]) == (1, "é cat", {"a": 1})
        assert np.array_equal(read["mask.png"], INDICES * 50)
        assert np.array_equal(read["seg.png"], INDICES % 7)
    assert_stops("folder", "in.tar", "--recipe", "cifar", naming="masks")


@pytest.mark.parametrize("source", ["in --masks masks", "in.tar"])
def test_with_masks_nothing_moves_the_objects_unless_it_is_named(source):
    write(".", {"in/a.jpg": JPEG, "masks/a.png": palette_mask()})
    write("in.tar", {"a.jpg": JPEG, "a.mask.png": palette_mask()})

    def built(out, flags):
        run("folder", "--source", *source.split(), "--out", out, "--severities", 2, "--workers", 1, *flags.split())
        settings = json.loads(Path(out, "manifest.json").read_bytes())["settings"]
        return settings["recipe"], settings["format"], Path(out, "data/elastic_transform").exists()

    for _ in range(2):  # a rerun comes to the same recipe
        assert built("default", "--corruptions digital") == ("imagecorruptions", "png", True)
    assert built("group", "--recipe imagenet --keep-size --corruptions digital") == ("imagenet", "jpeg", False)
    assert built("group", "--recipe imagenet --keep-size --corruptions elastic_transform") == ("imagenet", "jpeg", True)
    assert "imagenet" in run("folder", "--source", *source.split(), "--out", "group", status=2).err


@pytest.mark.parametrize(
    ("extra", "recipe"),
    [
        ({"a.json": {"bbox": [1, 2, 3, 4]}}, "imagecorruptions"),
        ({"a.depth.npy": b"0"}, "imagecorruptions"),
        ({"a.json": {"caption": "two boxes"}}, "imagenet"),
    ],
)
def test_positions_in_a_shards_other_members_stay_true_too(extra, recipe):
    source = write("in.tar", {"a.jpg": JPEG, "a.cls": b"0"} | extra)
    assert manifest_of("folder", source)["settings"]["recipe"] == recipe


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("22.01.png 22.02.png 23.01.png 23.02.png", {f"{a}%2E0{b}": {} for a in (22, 23) for b in (1, 2)}),
        ("a.jpg a.png b.jpg", {"a%2Ejpg": {}, "a%2Epng": {}, "b": {}}),
        ("a.jpg a.png b.jpg b.png", {"a": {"mask.png": "a.png"}, "b": {"mask.png": "b.png"}}),
        ("x.input.jpg x.mask.png", {"x": {"mask.png": "x.mask.png"}}),
        ("x.jpg x.depth.npy", {"x": {"depth.npy": "x.depth.npy"}}),
    ],
)
def test_which_files_of_a_tar_are_one_sample(names, expected):
    files = distinct(*names.split())
    assert extras_of("folder", write("a.tar", files), files) == expected


def test_the_user_says_which_member_is_the_image():
    files = distinct("a.left.jpg", "a.right.png")
    source = write("a.tar", files | {"a.cls": 0})
    assert_stops("folder", source, naming="left.jpg right.png --image-member")
    assert extras_of("folder", source, files, image_member="right") == {"0/a": {"left.jpg": "a.left.jpg"}}


def test_a_table_beside_a_shard_is_not_the_source():
    files = {"a.jpg": DOT, "a.txt": b"a caption"}
    write("in/00000.tar", files)
    write("in", {"00000_stats.json": {}})
    pq.write_table(pa.table({"key": ["a"], "status": ["success"]}), "in/00000.parquet")
    assert extras_of("folder", "in", files) == {"a": {"txt": "a.txt"}}


def test_a_benchmark_takes_no_extras():
    files = distinct("a.input.jpg", "a.seg.png", "a.txt")
    assert extras_of("imagenet", write("a.tar", files | {"a.cls": 0}), files) == {"n01440764/a": {}}


def test_a_column_of_masks():
    table = parquet([DOT], ["a.jpg"], annotation=[{"bytes": DOT, "path": "a.png"}])
    assert extras_of("folder", write("in", {"a.parquet": table}), {"a.png": DOT}) == {"a": {"mask.png": "a.png"}}


CITY = "gtFine/val/ulm/ulm_0_1_gtFine"


@pytest.mark.parametrize(
    ("image", "mask", "others", "folder", "key"),
    [
        (
            "leftImg8bit/val/ulm/ulm_0_1_leftImg8bit.png",
            f"{CITY}_labelTrainIds.png",
            f"{CITY}_labelIds.png {CITY}_color.png {CITY}_instanceIds.png",
            "gtFine",
            "ulm_0_1_leftImg8bit",
        ),
        ("ADE_val_1.jpg", "ADE_val_1_seg.png", "ADE_val_1_parts_1.png", "", "ADE_val_1"),
        ("images/validation/1.jpg", "annotations/validation/1.png", "annotations/training/1.png", "annotations", "1"),
        ("JPEGImages/A.jpg", "SegmentationClass/a.png", "", "SegmentationClass", "A"),
        ("a.jpg", "a.png", "", "", "a"),
    ],
)
def test_masks_are_paired_by_name_and_never_taken_for_images(image, mask, others, folder, key):
    files = distinct(image, mask, *others.split())
    source = write("in", files)
    assert extras_of("folder", source, files, masks=source / folder) == {key: {"mask.png": mask}}
    if image != "a.jpg":
        assert_stops("folder", source, naming="--masks")


@pytest.mark.parametrize("form", ["in", "in.zip"])
def test_the_advice_about_files_that_look_like_masks_works(form):
    files = distinct("images/a.png", "depth/a.png")
    masks = re.search("--masks (.*?);", messages("folder", write(form, files), status=2))[1]
    assert extras_of("folder", form, files, masks=masks) == {"a": {"mask.png": "depth/a.png"}}
    write(form, files | {"classnames.txt": b"images\ndepth"})
    assert extras_of("folder", form, files) == {"images/a": {}, "depth/a": {}}


def test_an_image_never_gets_the_mask_of_another_with_its_name():
    source, masks = write("in", dots("cat/1.jpg", "dog/1.jpg")), distinct("dog/1.png")
    assert extras_of("folder", source, masks, masks=write("some", masks), skip_bad=True).keys() == {"dog/1"}
    assert_stops("folder", source, "--masks", write("flat", dots("1.png")), naming="cat/1.jpg dog/1.jpg --masks")


def test_a_missing_unfit_or_cut_mask_is_named_or_skipped():
    masks = write("m", {"a.png": palette_mask(), "b.png": DOT, "d.png": palette_mask()[:-40]})
    source = write("in", {f"{name}.jpg": JPEG for name in "abcd"})
    printed = messages("folder", source, "--masks", masks, status=2)
    assert all(word in printed for word in ("b.png", "c.jpg", "--skip-bad"))
    assert extras_of("folder", source, {}, masks=masks, skip_bad=True).keys() == {"a"}


@pytest.mark.parametrize(("suite", "option", "path"), [("folder", "masks", "m"), ("coco", "annotations", "a.json")])
@pytest.mark.parametrize(
    ("orientation", "size", "exif", "turns"),
    [(6, (32, 40), None, -1), (6, (40, 32), None, 0), (3, (40, 32), "apply", 2), (3, (40, 32), "ignore", 0)],
)
def test_exif_rotation_is_applied_if_it_fits_the_mask_or_boxes(suite, option, path, orientation, size, exif, turns):
    coco = {"images": [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]}
    write(".", {"in/a.jpg": turned(PHOTO, orientation), "m/a.png": encoded(Image.new("L", size)), "a.json": coco})
    if exif:
        assert_stops(suite, "in", f"--{option}", path, naming="a.jpg --exif")
    [(_, image, _)] = build_c.generate(suite, "clean", source="in", format="png", exif=exif, **{option: Path(path)})
    assert np.array_equal(image, np.rot90(Image.open(io.BytesIO(JPEG)), turns))

"""Masks, and a WebDataset's other members."""

import io

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import build_c
from build_c.errors import BuildCError, UsageError
from build_c.sources.formats.images import decode
from tests.sources.forms import DOT, dots, encoded, labels_of, listed, npy, parquet, turned, write
from tests.support import photo, samples_in

PHOTO = photo(32, 40)
JPEG = encoded(PHOTO, "JPEG")
INDICES = np.arange(32 * 40).reshape(32, 40)
FEW = {"corruptions": "contrast", "severities": 1, "workers": 1}


def palette_mask():
    image = Image.fromarray((INDICES % 7).astype(np.uint8))
    image.putpalette(list(range(255, 234, -1)))
    return encoded(image)


def extras_of(listing):
    return {s.key: {kind: at.describe().partition(" in ")[0] for kind, at in s.extras} for s in listing.samples}


def through_datasets(out, tmp_path):
    rows = datasets.load_dataset(str(out), "contrast", split="severity_1", cache_dir=str(tmp_path / "cache"))
    return {row["__key__"]: row for row in rows}


def test_masks_reach_every_reader_unchanged(tmp_path):
    masks = {"a.png": palette_mask(), "b.png": encoded((INDICES * 50).astype(np.uint16))}
    values = {"a": INDICES % 7, "b": INDICES * 50}
    source = write(tmp_path / "in", {"images/a.jpg": JPEG, "images/b.jpg": JPEG})
    options = {"source": source, "masks": write(source / "masks", masks)}
    out = build_c.build("folder", out=tmp_path / "out", recipe="imagenet", **options, **FEW)
    for variant in ("clean/0", "contrast/1"):
        assert {f"{sample['__key__']}.png": sample["mask.png"] for sample in samples_in(out, variant)} == masks
    rows = through_datasets(out, tmp_path)
    loaded = {key: (image, extras) for key, image, _, extras in build_c.load(out, "contrast", 1, extras=True)}
    for key, expected in values.items():
        assert np.array_equal(rows[key]["mask.png"], expected)
        assert np.array_equal(loaded[key][1]["mask.png"], expected)
        assert loaded[key][0].shape == PHOTO.shape


def test_captions_and_other_members_reach_every_reader(tmp_path):
    members = {"input.jpg": JPEG, "cls": 1, "txt": "é cat".encode(), "json": {"a": 1}, "seg.png": palette_mask()}
    source = write(tmp_path / "in/0.tar", {f"s{n}.{kind}": members[kind] for n in (0, 1) for kind in members})
    out = build_c.build("folder", source=source, out=tmp_path / "out", **FEW)
    row, (*_, label, extras) = through_datasets(out, tmp_path)["1/s0"], build_c.load(out, "contrast", 1, extras=True)[0]
    assert (row["cls"], row["txt"], row["json"]) == (label, extras["txt"], extras["json"]) == (1, "é cat", {"a": 1})
    assert np.array_equal(row["seg.png"], extras["seg.png"])
    assert samples_in(out, "contrast/1")[0]["seg.png"] == members["seg.png"]
    with pytest.raises(UsageError, match="masks"):
        build_c.build("folder", source=source, out=tmp_path / "resized", recipe="cifar", **FEW)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("22.01.png 22.02.png 23.01.png 23.02.png", {f"{a}%2E0{b}": {} for a in (22, 23) for b in (1, 2)}),
        ("a.jpg a.png b.jpg", {"a%2Ejpg": {}, "a%2Epng": {}, "b": {}}),
        ("a.jpg a.png b.jpg b.png", {"a": {"mask.png": "a.png"}, "b": {"mask.png": "b.png"}}),
        ("x.input.jpg x.mask.png", {"x": {"mask.png": "x.mask.png"}}),
        ("x.jpg x.depth.npy", {"x": {"depth.npy": "x.depth.npy"}}),
        ("x.jpg x.txt y.png", {"x": {"txt": "x.txt"}, "y": {}}),
    ],
)
def test_what_a_sample_is(names, expected, tmp_path):
    assert extras_of(listed("folder", write(tmp_path / "a.tar", dots(*names.split())))) == expected


def test_the_user_says_which_member_is_the_image(tmp_path):
    source = write(tmp_path / "a.tar", dots("a.left.png", "a.right.png") | {"a.cls": 0})
    with pytest.raises(UsageError, match=r"left\.png, right\.png.*--image-member"):
        listed("folder", source)
    listing = listed("folder", source, reading={"image_member": "right"})
    assert extras_of(listing) == {"0/a": {"left.png": "a.left.png"}}


def test_what_lies_beside_a_shard_is_not_the_source(tmp_path):
    source = write(tmp_path / "in", {"00000_stats.json": {}, "embeddings/00000.npy": npy(np.zeros((1, 8)))})
    write(source / "00000.tar", {"a.jpg": DOT, "a.txt": b"a caption"})
    pq.write_table(pa.table({"key": ["a"], "status": ["success"]}), source / "00000.parquet")
    assert [(s.key, s.carried()) for s in listed("folder", source).samples] == [("a", {"txt": b"a caption"})]


def test_a_benchmark_takes_no_extras(tmp_path):
    source = write(tmp_path / "a.tar", dots("a.input.jpg", "a.seg.png", "a.txt") | {"a.cls": 0})
    assert extras_of(listed("imagenet", source)) == {"n01440764/a": {}}


def test_a_column_of_masks(tmp_path):
    table = parquet([DOT], ["a.jpg"], annotation=[{"bytes": DOT, "path": "a.png"}])
    listing = listed("folder", write(tmp_path / "in", {"a.parquet": table}))
    assert (listing.samples[0].carried(), listing.spatial) == ({"mask.png": DOT}, "masks")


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
def test_masks_are_paired_by_name(image, mask, others, folder, key, tmp_path):
    source = write(tmp_path / "in", dots(image, mask, *others.split()))
    listing = listed("folder", source, masks=source / folder)
    assert (extras_of(listing), listing.classes) == ({key: {"mask.png": str(source / mask)}}, ())
    if image != "a.jpg":
        with pytest.raises(UsageError, match="add --masks"):
            listed("folder", source)


def test_a_namesake_never_gets_another_images_mask(tmp_path):
    source = write(tmp_path / "in", dots("cat/1.jpg", "dog/1.jpg"))
    listing = listed("folder", source, masks=write(tmp_path / "some", dots("dog/1.png")))
    assert (labels_of(listing), listing.samples[1].carried()["mask.png"]) == ({"cat/1": 0, "dog/1": 1}, DOT)
    with pytest.raises(BuildCError, match=r"cat/1\.jpg: it has no mask"):
        listing.samples[0].carried()
    with pytest.raises(UsageError, match=r"mask of cat/1\.jpg or of dog/1\.jpg"):
        listed("folder", source, masks=write(tmp_path / "flat", dots("1.png")))


def test_a_missing_unfit_or_cut_mask_is_named(tmp_path, capsys):
    masks = write(tmp_path / "m", {"a.png": palette_mask(), "b.png": DOT, "d.png": palette_mask()[:-40]})
    options = {"source": write(tmp_path / "in", {f"{name}.jpg": JPEG for name in "abcd"}), "masks": masks, **FEW}
    with pytest.raises(BuildCError, match="--skip-bad"):
        build_c.build("folder", out=tmp_path / "out", **options)
    warnings = {line.split(", and need")[0][9:]: line for line in capsys.readouterr().err.splitlines()}
    assert "c.jpg" in warnings["1 image(s) have no mask"]
    assert "b.png" in warnings["1 image(s) have a mask of another size"]
    out = build_c.build("folder", out=tmp_path / "out", skip_bad=True, **options)
    assert [key for key, *_ in build_c.load(out, "contrast", 1)] == ["a"]


@pytest.mark.parametrize("suite", ["folder", "coco"])
@pytest.mark.parametrize(
    ("orientation", "size", "answer", "turns"),
    [(6, (32, 40), None, -1), (6, (40, 32), None, 0), (3, (40, 32), "apply", 2), (3, (40, 32), "ignore", 0)],
)
def test_an_image_lies_as_its_mask_or_boxes_do(suite, orientation, size, answer, turns, tmp_path):
    source = write(tmp_path / "in", {"a.jpg": turned(PHOTO, orientation)})
    coco = {"images": [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]}
    write(tmp_path, {"m/a.png": encoded(Image.new("L", size)), "a.json": coco})
    options = {"masks": tmp_path / "m"} if suite == "folder" else {"annotations": tmp_path / "a.json"}
    if answer:
        with pytest.raises(UsageError, match=r"a\.jpg.*--exif apply"):
            listed(suite, source, **options)
    sample = listed(suite, source, **options, reading={"exif": answer} if answer else {}).samples[0]
    image = decode(sample.location, grey=False, upright=suite == "folder")
    assert np.array_equal(image, np.rot90(Image.open(io.BytesIO(JPEG)), turns))

import json
import os
import pickle

import numpy as np
import pytest

from build_c.errors import BuildCError, UsageError
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.formats.images import decode
from tests.sources.forms import DOT, dots, encoded, idx, labels_of, listed, npy, parquet, write


def test_ordinary_names_are_samples_and_clutter_is_not(tmp_path):
    clutter = dots("2/._a.jpg", "2/.DS_Store", "2/Thumbs.db", ".hidden/a.jpg", "out/.build-c/x", "out/preview.jpg")
    source = write(tmp_path / "in", dots("2/a.jpg", "2/a.png", "10/B.JPEG", "10/sub/__c.webp") | clutter)
    (source / "1").symlink_to(write(tmp_path / "elsewhere", dots("d.gif")))
    (source / "2/circle").symlink_to(source)
    listing = listed("folder", source)
    assert listing.classes == ("1", "2", "10")
    assert labels_of(listing) == {"1/d": 0, "2/a%2Ejpg": 1, "2/a%2Epng": 1, "10/B": 2, "10/sub/%5F_c": 2}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.png", "x/b.png"], {"a": None, "x/b": None}),
        (["cat/a.png"], {"cat/a": 0}),
        (["car/a.png", "train/a.png"], {"car/a": 0, "train/a": 1}),
        (["train/cat/a.png", "val/cat/b.png", "val/dog/c.png"], {"cat/b": 0, "dog/c": 1}),
    ],
)
def test_own_layouts(names, expected, tmp_path):
    assert labels_of(listed("folder", write(tmp_path / "in", dots(*names)))) == expected


DIGITS = np.zeros((3, 28, 28), np.uint8)


@pytest.mark.parametrize(
    ("suite", "files", "message"),
    [
        ("imagenet", {}, "no file or folder"),
        ("imagenet", {"notes.txt": b""}, "holds no images"),
        ("imagenet", dots("cat/a.jpg"), "'cat' is not a WordNet id.*build-c folder"),
        ("imagenet", dots("a.jpg"), "--labels"),
        ("imagenet", dots("train/n01440764/a.jpg"), "val split"),
        ("imagenet-r", dots("n01440764/a.jpg"), "no class n01440764"),
        ("imagenet", {"val.parquet": b"PAR1"}, "not a parquet file"),
        ("imagenet", {"val.zip": b"PK"}, "cut or damaged"),
        ("imagenet-v2", {"x.npy": npy(DIGITS), "y.npy": npy([1, 2, 3])}, "holds arrays"),
        ("objectnet", dots("images/chair/a.png"), "lacks folder_to_objectnet_label.json"),
        ("mnist", {"train-images-idx3-ubyte": idx(DIGITS)}, "no test split"),
        ("mnist", {"x.npy": npy(DIGITS)}, "has no label"),
        ("mnist", {"x.npy": npy(DIGITS), "y.npy": npy([1, 2])}, "3 images, but there are 2 labels"),
        ("mnist", {"x.npy": npy(DIGITS), "y.npy": npy([1, 2, 10])}, "no class 10"),
        ("mnist", {"x.npy": npy(DIGITS + 0.5), "y.npy": npy([1, 2, 3])}, "uint8"),
        ("mnist", {"x.npy": npy(np.array([{}]))}, "pickled"),
    ],
)
def test_a_wrong_source_gets_its_cause_named(suite, files, message, tmp_path):
    with pytest.raises(BuildCError, match=message):
        listed(suite, write(tmp_path / "in", files))


@pytest.mark.parametrize(("name", "size"), [("a.tar", 1024), ("a.tar", 1100), ("a.tar", 1550), ("a.tar.gz", -9)])
def test_a_cut_tar_is_never_taken_for_a_smaller_one(name, size, tmp_path):
    archive = write(tmp_path / name, dots("a.png", "b.png"))
    archive.write_bytes(archive.read_bytes()[:size])
    with pytest.raises(BuildCError, match="cut or damaged"):
        listed("folder", archive)


def test_a_cifar_batch_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UsageError, match="mkdir"):
        listed("cifar10", write(tmp_path / "in", {"test_batch": pickle.dumps({b"data": Trap()})}))
    assert not (tmp_path / "ran").exists()


def test_coco_annotations_travel_and_sizes_must_agree(tmp_path):
    images = [{"id": n, "file_name": f"{n}.png", "width": 2, "height": n} for n in (2, 3, 4)]
    coco = {"images": images, "annotations": [{"image_id": 2, "id": 1}], "categories": []}
    source = write(tmp_path / "in", dots("val2017/2.png", "val2017/3.png", "train2017/9.png") | {"a.json": coco})
    listing = listed("coco", source, annotations=source / "a.json")
    assert labels_of(listing) == {"2": None, "3": None}
    assert (listing.annotation_header, listing.partial) == ({"categories": []}, True)
    assert json.loads(listing.samples[0].annotation) == {
        "image": images[0],
        "annotations": coco["annotations"],
    }
    assert decode(listing.samples[0].location, grey=False, upright=False).size == (2, 2)
    with pytest.raises(UnreadableImage, match="size"):
        decode(listing.samples[1].location, grey=False, upright=False)


def annotations_of(listing):
    return {sample.key: json.loads(sample.annotation) for sample in listing.samples}


def test_shifted_sets_get_imagenet_labels(tmp_path):
    renditions = listed("imagenet-r", write(tmp_path / "r.tar", dots("imagenet-r/n01443537/art_0.jpg")))
    assert (labels_of(renditions), len(renditions.class_subset)) == ({"n01443537/art_0": 1}, 200)
    second = listed("imagenet-v2", write(tmp_path / "v2", dots("format-val/281/a.jpeg", "format-val/0/b.jpeg")))
    assert (labels_of(second), second.class_subset) == ({"n02123045/a": 281, "n01440764/b": 0}, None)


def test_imagenet_v2s_version_is_recorded_and_never_mixed(tmp_path):
    folders = {"threshold-0.7": "imagenetv2-threshold0.7-format-val", "top-images": "imagenetv2-top-images-format-val"}
    both = write(tmp_path / "in", {f"{folder}/{n}/a.jpeg": DOT for n, folder in enumerate(folders.values())})
    with pytest.raises(UsageError, match=r"threshold-0\.7, top-images; choose with --edition"):
        listed("imagenet-v2", both)
    for label, (edition, folder) in enumerate(folders.items()):
        for listing in (
            listed("imagenet-v2", both / folder),
            listed("imagenet-v2", both, reading={"edition": edition}),
        ):
            assert (listing.edition, list(labels_of(listing).values())) == (edition, [label])
    with pytest.raises(UsageError, match="the source's names say"):
        listed("imagenet-v2", both, reading={"edition": "matched-frequency"})


@pytest.mark.parametrize("kind", ["AVIF", "JPEG2000", "PPM"])
def test_pack_names_files_that_other_readers_may_not_open(kind, tmp_path, capsys):
    files = {"n01443537/rare.jpg": encoded(DIGITS[0], kind), "n01443537/usual.jpg": DOT}
    listed("imagenet-r", write(tmp_path / "in.tar", files))
    assert "may not open: n01443537/rare.jpg in " in (messages := capsys.readouterr().err)
    assert "usual" not in messages


def test_the_order_of_the_hubs_cifar_training_rows_is_mentioned(tmp_path, capsys):
    source = write(
        tmp_path / "in", {f"{split}.parquet": parquet([DOT], [None], label=[1]) for split in ("train", "test")}
    )
    for split in ("test", "train"):
        listed("cifar10", source, split=split)
        assert ("original order" in capsys.readouterr().err) == (split == "train")


def test_each_video_set_takes_its_own_part_of_the_joint_archive(tmp_path):
    files = {}
    for name, index in (("imagenet-vid-robust", 281), ("ytbb-robust", 407)):
        root, frame = f"imagenet_vid_ytbb_robust/{name}", f"val/clip{index}/1.JPEG"
        mappings = {"labels": {frame: [0]}, "pmsets": {frame: []}, "rev_class_idx_map": {"0": [index]}}
        files |= dots(f"{root}/{frame}") | {f"{root}/misc/{file}.json": mappings[file] for file in mappings}
    for source in (write(tmp_path / "both.tar.gz", files), write(tmp_path / "both", files)):
        assert labels_of(listed("imagenet-vid-robust", source)) == {"clip281/1": 281}
        assert labels_of(listed("ytbb-robust", source)) == {"clip407/1": 407}


def test_objectnet(tmp_path):
    files = dots("images/chair/a.png", "images/air_freshener/b.png") | {
        "mappings/folder_to_objectnet_label.json": {"chair": "Chair", "air_freshener": "Air freshener"},
        "mappings/objectnet_to_imagenet_1k.json": {
            "Chair": "barber chair; rocking chair, rocker",
            "Fan": "fan",
        },
        "mappings/pytorch_to_imagenet_2012_id.json": {"765": 0, "545": 1, "423": 2},
        "mappings/imagenet_to_label_2012_v2": b"rocking chair, rocker\nfan\nbarber chair\n",
    }
    listing = listed("objectnet", write(tmp_path / "in", files))
    assert annotations_of(listing) == {"chair/a": {"labels": [423, 765], "anchors": []}}
    assert (labels_of(listing), listing.class_subset) == ({"chair/a": 423}, (423, 545, 765))


def test_imagenet_vid_robust(tmp_path):
    near, anchor = "val/clip/000008.JPEG", "val/clip/000010.JPEG"
    files = dots(near, anchor) | {
        "metadata/labels.json": {near: [0, 1], anchor: [1]},
        "metadata/pmsets.json": {anchor: [near]},
        "misc/imagenet_vid_class_index.json": {"0": ["n1", "fish"], "1": ["n2", "cat"]},
        "misc/rev_wnid_map.json": {"n1": ["n01440764", "n01443537"], "n2": ["n02123045"]},
    }
    assert annotations_of(listed("imagenet-vid-robust", write(tmp_path / "in", files))) == {
        "clip/000008": {"labels": [0, 1, 281], "anchors": [{"key": "clip/000010", "offset": -2}]},
        "clip/000010": {"labels": [281], "anchors": [{"key": "clip/000010", "offset": 0}]},
    }


def test_ytbb_robust(tmp_path):
    anchor, alike, unlike, poor = (
        f"ytbb_videos/{n}.jpg" for n in ("v_5/frame-9", "v_5/frame-12", "v_5/frame-8", "w_1/frame-1")
    )
    files = dots(anchor, alike, unlike, poor) | {
        "anchor_labels.json": {
            "labels": ["good", "bad", "cat"],
            "annotations": [{"key": anchor, "labels": [0, 2]}, {"key": poor, "labels": [1]}],
        },
        "pmk_labels.json": {
            "labels": ["similar", "blur-increase"],
            "annotations": [
                {"key": f"{anchor},{alike}", "labels": [0]},
                {"key": f"{anchor},{unlike}", "labels": [0, 1]},
            ],
        },
        "ytbb_class_index.json": {"7": "cat", "22": "car"},
        "rev_class_idx_map.json": {"7": [281], "22": [407]},
        "ytbb_robustness_test_anchors_full.csv": b"ytid,time_ms,label\nv,5,23\n",
    }
    assert annotations_of(listed("ytbb-robust", write(tmp_path / "in", files))) == {
        "v_5/frame-9": {"labels": [407, 281], "anchors": [{"key": "v_5/frame-9", "offset": 0}]},
        "v_5/frame-12": {"labels": [407, 281], "anchors": [{"key": "v_5/frame-9", "offset": 3}]},
    }

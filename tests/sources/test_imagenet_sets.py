"""ImageNet, and the test sets that are labelled with its classes."""

import json
from pathlib import Path

import pytest

from build_c.sources.classes import class_names
from tests.sources.forms import DOT, assert_stops, build_clean, dots, labels_of, manifest_of, parquet, write
from tests.sources.test_classes import SIX, shard
from tests.support import samples_in


def annotations_of(suite, files):
    return {s["__key__"]: json.loads(s["json"]) for s in samples_in(build_clean(suite, write("in", files)), "clean/0")}


@pytest.mark.parametrize("folder", ["n01443537/", ""])
def test_the_hubs_suffix_is_not_part_of_a_key(folder):
    source = write("in", dots(f"{folder}ILSVRC2012_val_00000236_n01443537.JPEG"))
    assert labels_of("imagenet", source) == {"n01443537/ILSVRC2012_val_00000236": 1}


@pytest.mark.parametrize(
    ("title", "row"),
    [
        ("", "{1}"),
        ("", "{1} 1 2 3 4 {1} 5 6 7 8,{0}"),
        ("ImageId,Label", "{0};{1} 1 2 3 4"),
        ("Validation labels", "{0}.JPEG {1}"),
        ("", '"{1}","val/{0}.JPEG"'),
    ],
)
def test_labels_are_read_however_they_were_saved(title, row):
    ids = {"ILSVRC2012_val_00000001": "n01443537", "ILSVRC2012_val_00000002": "n01440764", "absent": "n01440764"}
    Path("labels").write_text("\r\n".join([title, *(row.format(*pair) for pair in ids.items())]).upper(), "utf-16")
    source = write("in", dots("ILSVRC2012_val_00000001.JPEG", "ILSVRC2012_val_00000002.JPEG"))
    assert {key[-1]: label for key, label in labels_of("imagenet", source, labels="labels").items()} == {"1": 1, "2": 0}


@pytest.mark.parametrize(
    ("text", "naming"),
    [("a.jpg 65", "devkit"), ("b.jpg n01440764", "a.jpg"), ("a n01440764\na n01443537", "n01443537")],
)
def test_unclear_labels_stop_the_build(text, naming):
    write(".", dots("in/a.jpg") | {"labels.txt": text.encode()})
    assert_stops("imagenet", "in", "--labels", "labels.txt", naming=f"labels.txt {naming}")


@pytest.mark.parametrize(
    ("suite", "files", "naming"),
    [
        ("imagenet", dots("cat/a.jpg"), "'cat' folder`"),
        ("imagenet", dots("a.jpg"), "--labels"),
        ("imagenet", shard([0, 5]) | {"classnames.txt": SIX}, "6 classnames.txt"),
        ("imagenet", dots("n01443537/ILSVRC2012_val_00000001_n01440764.JPEG"), "n01443537 n01440764"),
        ("pack --as imagenet-r", dots("n01440764/a.jpg"), "n01440764"),
        ("pack --as objectnet", dots("images/chair/a.png"), "folder_to_objectnet_label.json"),
    ],
)
def test_other_classes_stop_the_build(suite, files, naming):
    assert_stops(suite, write("in", files), naming=naming)


def test_a_class_list_gives_the_wordnet_ids_of_a_parquet_files_classes():
    source = write("in", {"0.parquet": parquet([DOT], ["a.jpg"], ["goldfish", "tench"], label=[0])})
    assert_stops("imagenet", source, naming="classnames.txt")
    write(source, {"classnames.txt": b"n01443537\nn01440764"})
    assert labels_of("imagenet", source) == {"n01443537/a": 1}


def test_a_benchmark_reads_metadata():
    source = write("in", dots("7.png") | {"metadata.csv": b"file_name,label\n7.png,n01443537"})
    assert labels_of("imagenet", source) == {"n01443537/7": 1}


def test_tiny_imagenet_keeps_the_classes_of_the_whole_set_and_stops_if_it_has_too_few():
    source = write("in", dots("val/n01629819/a.JPEG", "train/n01443537/b.JPEG", "train/n01629819/c.JPEG"))
    assert_stops("tiny-imagenet", source, naming="wnids.txt")
    write("in", dots(*(f"train/{name}/1.JPEG" for name in class_names("imagenet")[-198:])))
    assert labels_of("tiny-imagenet", source) == {"n01629819/a": 1}


@pytest.mark.parametrize("names", [{}, {"classnames.txt": b"a name\n" * 200}])
def test_200_classes_are_numbered_among_themselves(names):
    own, every = class_names("imagenet-r"), class_names("imagenet")
    ambiguous = every.index(own[3])  # also the ImageNet index of one of the set's classes
    source = write("in.tar", shard([ambiguous]) | names)
    assert labels_of("imagenet-r", source) == {f"{own[ambiguous]}/s0": every.index(own[ambiguous])}
    assert len(manifest_of("imagenet-r", source)["class_subset"]) == 200
    indices = [ambiguous, every.index(own[-1])]
    assert sorted(labels_of("imagenet-r", write("wide.tar", shard(indices))).values()) == indices


def test_imagenet_v2s_version_is_recorded_and_never_mixed():
    both = write(
        "in", dots("imagenetv2-threshold0.7-format-val/0/a.jpeg", "imagenetv2-top-images-format-val/281/a.jpeg")
    )
    assert_stops("pack --as imagenet-v2", both, naming="threshold-0.7 top-images --edition")
    assert_stops("pack --as imagenet-v2", both, "--edition", "matched-frequency", naming="--edition top-images")
    assert labels_of("imagenet-v2", both, edition="top-images") == {"n02123045/a": 281}
    assert manifest_of("imagenet-v2", "in/imagenetv2-threshold0.7-format-val")["source"]["edition"] == "threshold-0.7"


def test_each_video_set_takes_its_own_part_of_the_joint_archive():
    files = {}
    for name, index in (("imagenet-vid-robust", 281), ("ytbb-robust", 407)):
        root, frame = f"imagenet_vid_ytbb_robust/{name}", f"val/clip{index}/1.JPEG"
        mappings = {"labels": {frame: [0]}, "pmsets": {frame: []}, "rev_class_idx_map": {"0": [index]}}
        files |= dots(f"{root}/{frame}") | {f"{root}/misc/{file}.json": mappings[file] for file in mappings}
    for source in (write("both.tar.gz", files), write("both", files)):
        assert labels_of("imagenet-vid-robust", source) == {"clip281/1": 281}
        assert labels_of("ytbb-robust", source) == {"clip407/1": 407}


def test_objectnet():
    files = dots("images/chair/a.png", "images/air_freshener/b.png") | {
        "mappings/folder_to_objectnet_label.json": {"chair": "Chair", "air_freshener": "Air freshener"},
        "mappings/objectnet_to_imagenet_1k.json": {
            "Chair": "barber chair; rocking chair, rocker",
            "Fan": "fan",
        },
        "mappings/pytorch_to_imagenet_2012_id.json": {"765": 0, "545": 1, "423": 2},
        "mappings/imagenet_to_label_2012_v2": b"rocking chair, rocker\nfan\nbarber chair\n",
    }
    assert annotations_of("objectnet", files) == {"chair/a": {"labels": [423, 765], "anchors": []}}
    assert manifest_of("objectnet", "in")["class_subset"] == [423, 545, 765]


def test_imagenet_vid_robust():
    near, anchor = "val/clip/000008.JPEG", "val/clip/000010.JPEG"
    files = dots(near, anchor) | {
        "metadata/labels.json": {near: [0, 1], anchor: [1]},
        "metadata/pmsets.json": {anchor: [near]},
        "misc/imagenet_vid_class_index.json": {"0": ["n1", "fish"], "1": ["n2", "cat"]},
        "misc/rev_wnid_map.json": {"n1": ["n01440764", "n01443537"], "n2": ["n02123045"]},
    }
    assert annotations_of("imagenet-vid-robust", files) == {
        "clip/000008": {"labels": [0, 1, 281], "anchors": [{"key": "clip/000010", "offset": -2}]},
        "clip/000010": {"labels": [281], "anchors": [{"key": "clip/000010", "offset": 0}]},
    }


def test_ytbb_robust():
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
    assert annotations_of("ytbb-robust", files) == {
        "v_5/frame-9": {"labels": [407, 281], "anchors": [{"key": "v_5/frame-9", "offset": 0}]},
        "v_5/frame-12": {"labels": [407, 281], "anchors": [{"key": "v_5/frame-9", "offset": 3}]},
    }

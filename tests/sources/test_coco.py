"""An annotation's `file_name` means the one image that it fits."""

import json

import numpy as np
import pytest

import build_c
from tests.sources.forms import assert_stops, build_clean, dots, encoded, write
from tests.support import samples_in


def write_coco(paths, files):
    """Each image's grey level is its place in `files`."""
    images = [{"id": number, "file_name": path, "width": 2, "height": 2} for number, path in enumerate(paths)]
    write(".", {"boxes.json": {"images": images}})
    return write("in", {name: encoded(np.full((2, 2), number, np.uint8)) for number, name in enumerate(files)})


def matched(paths, files):
    samples = build_c.generate("coco", "clean", source=write_coco(paths, files), annotations="boxes.json", extras=True)
    return {paths[extras["json"]["image"]["id"]]: files[image[0, 0, 0]] for _, image, _, extras in samples}


@pytest.mark.parametrize(
    ("paths", "files"),
    [
        (["/srv/labelling/upload/3/0.png", "/srv/labelling/upload/3/1.png"], ["images/0.png", "images/1.png"]),
        (["C:\\data\\0.png", "images/1.png", "https://host/files/2.png"], ["images/0.png", "images/1.png", "a/2.png"]),
        (["/srv/night/raw/0.png", "/srv/day/raw/0.png"], ["images/night/0.png", "images/day/0.png"]),
        (["0.png", "b/0.png", "b/c/0.png"], ["0.png", "a/b/0.png", "b/c/0.png"]),
    ],
)
def test_folders_that_the_source_lacks_do_not_matter(paths, files):
    assert matched(paths, files) == dict(zip(paths, files, strict=True))


@pytest.mark.parametrize("absent", ["night/0.png", "day/2.png", "/srv/1.jpg"])
def test_a_similar_name_does_not_replace_a_missing_image(absent):
    assert matched(["day/0.png", absent], ["day/0.png", "day/1.png", "dusk/2.png"]) == {"day/0.png": "day/0.png"}


@pytest.mark.parametrize(
    ("paths", "files", "naming"),
    [
        (["/srv/0.png"], ["a/0.png", "b/0.png"], "a/0.png b/0.png --source"),
        (["/srv/3/0.png", "/srv/4/0.png"], ["images/0.png"], "srv/3/0.png srv/4/0.png --source"),
        (["day/0.png", "night/0.png"], ["0.png"], "day/0.png night/0.png --source"),
    ],
)
def test_two_that_fit_equally_stop_the_build(paths, files, naming):
    assert_stops("coco", write_coco(paths, files), "--annotations", "boxes.json", naming=naming)


def test_annotations_are_stored_and_sizes_must_agree():
    images = [{"id": n, "file_name": f"{n}.png", "width": 2, "height": n} for n in (2, 3, 4)]
    coco = {"images": images, "annotations": [{"image_id": 2, "id": 1}], "categories": []}
    source = write("in", dots("val2017/2.png", "val2017/3.png", "train2017/9.png") | {"a.json": coco})
    assert_stops("coco", source, "--annotations", "in/a.json", naming="3.png size", status=1)
    dataset = build_clean("coco", source, annotations="in/a.json", skip_bad=True)
    [sample] = samples_in(dataset, "clean/0")
    assert json.loads(sample["json"]) == {"image": images[0], "annotations": coco["annotations"]}
    assert json.loads((dataset / "manifest.json").read_bytes())["annotation_header"] == {"categories": []}


def test_a_dataset_of_release_0_2_does_not_gain_the_images_that_it_lacked():
    write_coco(["0.png", "/srv/1.png"], ["a/0.png"])
    dataset = build_clean("coco", "in", annotations="boxes.json")
    manifest = json.loads((dataset / "manifest.json").read_bytes())
    manifest["libraries"]["build-c"] = "0.2.0"
    write(".", {"old.json": manifest} | dots("in/a/1.png"))
    again = build_c.reproduce("old.json", source="in", annotations="boxes.json", out="again", workers=1)
    assert build_c.verify(again).digest == manifest["digest"]

import dataclasses
import json
import shutil

import numpy as np
import pytest
from pycocotools.coco import COCO

import build_c
from build_c import BuildCError, BuildCWarning, export
from build_c.errors import UsageError
from build_c.manifests.dataset import open_dataset
from build_c.sources.classes import class_names
from tests.remote.folders import files_in
from tests.sources.forms import DOT, encoded, npy, write
from tests.support import WORDNET_IDS, photo, run, samples_in, write_photos


def exported(suite, files, tmp_path, **options):
    source = write(tmp_path / "in", files)
    export(build_c.build(suite, source=source, out=tmp_path / "built", workers=1, **options), out=tmp_path / "out")
    return tmp_path / "out"


def test_imagenet_files_are_the_stored_bytes(built, tmp_path):
    (tmp_path / "Thumbs.db").touch()
    run("export", built, "--out", tmp_path)
    assert files_in(tmp_path) == {"Thumbs.db": b""} | {
        f"{variant}/{sample['__key__']}.JPEG": sample["jpg"]
        for variant in open_dataset(built).variants
        for sample in samples_in(built, str(variant))
    }
    with pytest.raises(UsageError, match="`out`"):
        export(built, out=tmp_path)


def test_a_partial_copy_is_exported_and_a_damaged_one_leaves_nothing(built, tmp_path):
    dataset = open_dataset(shutil.copytree(built, tmp_path / "copy"))
    dataclasses.replace(dataset, variants=dataset.variants[:2]).write_manifest()
    export(dataset.root, out=tmp_path / "out")
    assert len(files_in(tmp_path / "out")) == 24
    (dataset.root / dataset.shards[4].path).write_bytes(b"cut")
    with pytest.raises(BuildCError, match="cut"):
        export(dataset.root, out=tmp_path / "second")
    assert not (tmp_path / "second").exists()


def test_robustbenchs_way_of_loading_a_subset_gives_imagenets_labels(built, tmp_path):
    with pytest.warns(BuildCWarning, match="997 classes"):
        export(built, out=tmp_path)
    for variant in open_dataset(built).variants:
        found = sorted(path.name for path in (tmp_path / str(variant)).iterdir() if path.is_dir())
        assert {name: found.index(name) for name in WORDNET_IDS} == WORDNET_IDS


@pytest.mark.torch
def test_torchvision_gives_the_right_labels_or_stops(built, tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    export(built, out=tmp_path)
    assert set(datasets.ImageFolder(tmp_path / "contrast/3", allow_empty=True).targets) == set(WORDNET_IDS.values())
    with pytest.raises(FileNotFoundError):
        datasets.ImageFolder(tmp_path / "contrast/3")


def test_labels_that_sorted_folders_would_not_give_are_written_down(tmp_path):
    with pytest.warns(BuildCWarning, match="labels.json"):
        out = exported("folder", {"2/a.png": DOT, "10/b.png": DOT}, tmp_path, corruptions="contrast:1")
    labels = json.loads((out / "labels.json").read_bytes())["labels"]
    assert list(labels) == ["10/b.jpg", "2/a.jpg"] == sorted(files_in(out / "contrast/1"))
    assert labels == {f"{key}.jpg": label for key, _, label in build_c.load(tmp_path / "built", "clean")}


def test_only_the_empty_folders_that_move_a_label_are_made_and_they_can_be_declined(tmp_path):
    second, fourth = class_names("imagenet")[1:4:2]
    out = exported("imagenet", {f"{second}/a.png": DOT, f"{fourth}/b.png": DOT}, tmp_path, corruptions="contrast:1")
    assert sorted(path.name for path in (out / "contrast/1").iterdir()) == list(class_names("imagenet")[:4])
    export(tmp_path / "built", out=tmp_path / "bare", no_empty_folders=True)
    assert len(list((tmp_path / "bare/contrast/1").iterdir())) == 2
    labels = json.loads((tmp_path / "bare/labels.json").read_bytes())["labels"]
    assert labels == {f"{second}/a.JPEG": 1, f"{fourth}/b.JPEG": 3}


@pytest.mark.parametrize("unused", ["bee", "../../../../bee", "a:b"])
def test_a_class_without_images_keeps_its_number_whatever_its_name(unused, tmp_path):
    source = write(tmp_path / "in", {"classnames.txt": f"Ant\n{unused}\ncat\n".encode()})
    write(source / "0.tar", {"x.png": DOT, "x.cls": b"0", "y.png": DOT, "y.cls": b"2"})
    out = exported("folder", {}, tmp_path, corruptions="contrast:1")
    folders = sorted(path.name for path in (out / "contrast/1").iterdir())
    labels = {name: folders.index(name.partition("/")[0]) for name in files_in(out / "contrast/1")}
    if (out / "labels.json").exists():
        labels = json.loads((out / "labels.json").read_bytes())["labels"]
    assert labels == {"Ant/x.jpg": 0, "cat/y.jpg": 2}
    assert {path.name for path in tmp_path.iterdir()} == {"in", "built", "out"}


def test_cifar_stacks_severities_in_source_order(tmp_path):
    images, labels = np.stack([photo(32, 32, n) for n in range(4)]), [3, 8, 0, 6]
    with pytest.warns(BuildCWarning, match="RobustBench"):
        out = exported("cifar10", {"x.npy": npy(images), "y.npy": npy(labels)}, tmp_path, corruptions="contrast")
    expected = [build_c.corrupt(x, "contrast", s, recipe="cifar") for s in range(1, 6) for x in images]
    assert np.array_equal(np.load(out / "contrast.npy"), expected)
    assert np.load(out / "labels.npy").tolist() == labels * 5


def test_mnist(tmp_path):
    images = np.stack([photo(28, 28, n)[..., :1] for n in range(4)])
    files = {"x.npy": npy(images), "y.npy": npy([7, 2, 1, 0])}
    out = exported("mnist", files, tmp_path, corruptions="brightness", severities="1,5")
    assert {path.name for path in out.iterdir()} == {"identity", "brightness", "brightness_1"}
    assert np.array_equal(np.load(out / "identity/test_images.npy"), images)
    assert np.load(out / "brightness/test_labels.npy").tolist() == [7, 2, 1, 0]


def test_coco(tmp_path):
    coco = {
        "categories": [{"id": 1}],
        "images": [{"id": 5, "file_name": "5.jpg", "width": 40, "height": 30}],
        "annotations": [{"id": 1, "image_id": 5, "category_id": 1, "bbox": [0.5, 1, 2, 3]}],
    }
    files = {"5.jpg": encoded(photo(30, 40), "JPEG"), "a.json": coco}
    out = exported("coco", files, tmp_path, annotations=tmp_path / "in/a.json", corruptions="contrast:2")
    assert files_in(out).keys() == {"annotations.json", "clean/0/5.jpg", "contrast/2/5.jpg"}
    assert json.loads((out / "annotations.json").read_bytes()) == coco
    reader = COCO(out / "annotations.json")  # as mmdetection reads it
    assert (out / "contrast/2" / reader.loadImgs(5)[0]["file_name"]).is_file()
    assert reader.getAnnIds(5) == [1]


def test_own_names_come_back(tmp_path):
    files = dict.fromkeys(["a.b é.png", "c:d.png"], DOT)
    out = exported("folder", files, tmp_path, corruptions="contrast:1+brightness:2")
    assert files_in(out / "contrast-1+brightness-2/1").keys() == {"a.b é.jpg", "c%3Ad.jpg"}


def test_a_packed_set_comes_back_as_it_went_in(tmp_path):
    files = {"281/abc.jpeg": encoded(photo(30, 40), "JPEG")}
    assert files_in(exported("imagenet-v2", files, tmp_path)) == files


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_imagenet_p_is_video(tmp_path, monkeypatch, cv2):
    source = files_in(write_photos(tmp_path / "photos", 1))
    out = exported("imagenet-p", source, tmp_path, corruptions="brightness,gaussian_noise", severities=2)
    assert (out / "gaussian_noise_2/n01440764/ILSVRC2012_val_00000001.mp4").is_file()
    video = cv2.VideoCapture(str(out / "brightness/n01440764/ILSVRC2012_val_00000001.mp4"))
    frames = [video.read()[1] for _ in range(31)]
    assert not video.read()[0]
    clean = cv2.imread(str(out / "clean/0/n01440764/ILSVRC2012_val_00000001.JPEG")).astype(int)
    assert np.argmin([np.abs(frame - clean).mean() for frame in frames]) == 15
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BuildCError, match="ffmpeg"):
        export(tmp_path / "built", out=tmp_path / "second")

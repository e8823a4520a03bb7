import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

import build_c
from build_c import BuildCError, export
from build_c.errors import UsageError
from build_c.manifests.dataset import open_dataset
from tests.remote.folders import files_in
from tests.sources.forms import DOT, encoded, npy, write
from tests.support import WORDNET_IDS, photo, run, samples_in, write_photos


def exported(suite, files, tmp_path, **options):
    source = write(tmp_path / "in", files)
    export(
        build_c.build(suite, source=source, out=tmp_path / "built", workers=1, **options),
        out=tmp_path / "out",
        partial=True,
    )
    return tmp_path / "out"


def test_imagenet_files_are_the_stored_bytes(built, tmp_path):
    (tmp_path / "Thumbs.db").touch()
    run("export", built, "--out", tmp_path, "--partial")
    assert {name: content for name, content in files_in(tmp_path).items() if "/" in name} == {
        f"{variant}/{sample['__key__']}.JPEG": sample["jpg"]
        for variant in open_dataset(built).variants
        for sample in samples_in(built, str(variant))
    }
    with pytest.raises(UsageError, match="`out`"):
        export(built, out=tmp_path)


def test_a_partial_copy_is_exported_and_a_damaged_one_leaves_nothing(built, tmp_path):
    dataset = open_dataset(shutil.copytree(built, tmp_path / "copy"))
    dataclasses.replace(dataset, variants=dataset.variants[:2]).write_manifest()
    export(dataset.root, out=tmp_path / "out", no_empty_folders=True)
    assert len(list(tmp_path.glob("out/*/*/*/*"))) == 24
    (dataset.root / dataset.shards[4].path).write_bytes(b"cut")
    with pytest.raises(BuildCError, match="cut"):
        export(dataset.root, out=tmp_path / "second", partial=True)
    assert not (tmp_path / "second").exists()


def test_a_part_that_a_loader_would_mislabel_stops(built, tmp_path):
    assert "--partial" in run("export", built, "--out", "out", status=2).err
    assert not (tmp_path / "out").exists()
    export(built, out="out", partial=True)
    labels = json.loads((tmp_path / "out/labels.json").read_bytes())["labels"]
    assert labels == {name: WORDNET_IDS[name.partition("/")[0]] for name in files_in(tmp_path / "out/contrast/3")}
    assert len(list(tmp_path.glob("out/contrast/3/*"))) == 3


@pytest.mark.torch
@pytest.mark.parametrize("classes", ["ant bee", "bee ant", "2 10", "Bee ant", "aux bee con", "ant - cat"])
def test_timm_and_torchvision_read_the_right_labels(classes, tmp_path):
    timm, datasets = pytest.importorskip("timm.data"), pytest.importorskip("torchvision.datasets")
    expected = {f"{label}.jpg": label for label, name in enumerate(classes.split()) if name != "-"}
    files = {f"{classes.split()[label]}/{name}": DOT for name, label in expected.items()}
    source = write("in", files | {"classnames.txt": classes.replace(" ", "\n").encode()})
    built = build_c.build("folder", source=source, out="built", corruptions="clean", workers=1)
    folder = str(export(built, out="out", partial="-" in classes) / "clean/0")
    readers = [timm.ImageDataset(folder, class_map="out/class_map.txt" if "-" in classes else None).reader]
    for reader in readers if "-" in classes else [*readers, datasets.ImageFolder(folder)]:
        assert {Path(path).name: label for path, label in reader.samples} == expected


def test_cifar_stacks_severities_in_source_order(tmp_path):
    images, labels = np.stack([photo(32, 32, n) for n in range(4)]), [3, 8, 0, 6]
    out = exported("cifar10", {"x.npy": npy(images), "y.npy": npy(labels)}, tmp_path, corruptions="contrast")
    expected = [build_c.corrupt(x, "contrast", s, recipe="cifar") for s in range(1, 6) for x in images]
    assert np.array_equal(np.load(out / "contrast.npy"), expected)
    assert np.load(out / "labels.npy").tolist() == labels * 5
    assert json.loads((out / "severities.json").read_bytes())["rows_per_severity"] == 4


def test_cifar_stops_unless_its_loaders_find_each_severity(tmp_path, monkeypatch):
    monkeypatch.setattr("build_c.exports.arrays.ROWS_PER_SEVERITY", 2)
    source = write("in", {"x.npy": npy(np.stack([photo(32, 32)] * 2)), "y.npy": npy([3, 8])})
    for number, options in enumerate([{"limit": 1}, {"severities": "3,5"}, {}]):
        built = build_c.build("cifar10", source=source, out=str(number), corruptions="contrast", workers=1, **options)
        printed = run("export", built, "--out", "out", status=2 if options else 0).err
        assert ("--partial" in printed) == bool(options) != (tmp_path / "out").exists()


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
    out = exported("coco", files, tmp_path, annotations=tmp_path / "in/a.json", corruptions="contrast:2", format="jpeg")
    assert files_in(out).keys() == {"annotations.json", "clean/0/5.jpg", "contrast/2/5.jpg"}
    assert json.loads((out / "annotations.json").read_bytes()) == coco
    reader = COCO(out / "annotations.json")  # as mmdetection reads it
    assert (out / "contrast/2" / reader.loadImgs(5)[0]["file_name"]).is_file()
    assert reader.getAnnIds(5) == [1]


def test_own_names_come_back(tmp_path):
    files = dict.fromkeys(["a.b é.png", "c:d.png", "aux.png", "Con.1.png"], DOT)
    out = exported("folder", files, tmp_path, corruptions="contrast:1+brightness:2")
    assert files_in(out / "contrast-1+brightness-2/1").keys() == {"a.b é.jpg", "c%3Ad.jpg", "%61ux.jpg", "Con%2E1.jpg"}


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
    assert "--format=png" in run("export", tmp_path / "built", "--out", tmp_path / "second", status=2).err
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BuildCError, match="ffmpeg"):
        export(tmp_path / "built", out=tmp_path / "second")

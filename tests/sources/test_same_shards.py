"""The same images in every form give the same shards."""

import io
import pickle

import numpy as np
import pytest
from scipy.io import savemat

import build_c
from tests.hub_standin import StandInHub
from tests.sources.forms import assert_stops, encoded, idx, npy, parquet, under, write
from tests.support import WORDNET_IDS, photo, run, shard_bytes

IDS = list(WORDNET_IDS) * 2
NAMES = [f"ILSVRC2012_val_{number:08}" for number in range(1, 7)]
JPEGS = [encoded(photo(48, 64, number), "JPEG") for number in range(6)]
FLAT = {f"{name}.JPEG": content for name, content in zip(NAMES, JPEGS, strict=True)}
FOLDERS = {f"{wordnet_id}/{name}": FLAT[name] for wordnet_id, name in zip(IDS, FLAT, strict=True)}
HUB_FILES = {
    "data/validation-00000-of-00001.parquet": parquet(
        JPEGS, [f"{n}_{i}.JPEG" for n, i in zip(NAMES, IDS, strict=True)], label=[WORDNET_IDS[i] for i in IDS]
    ),
    "data/train-00000-of-00001.parquet": b"never read",
    "data/test-00000-of-00001.parquet": b"never read",
}


def assert_same_shards(suite, forms, tmp_path):
    shards = []
    for number, form in enumerate(forms):
        options = form if isinstance(form, dict) else {"source": form}
        out = tmp_path / f"out{number}"
        build_c.build(suite, out=out, corruptions="clean", workers=1, **options)
        shards.append(shard_bytes(out))
        assert shards[-1] == shards[0], form


def devkit():
    meta = io.BytesIO()
    synsets = [(1, "n15075141"), (2, "n01440764"), (3, "n02123045")]
    savemat(meta, {"synsets": np.array(synsets, dtype=[("ILSVRC2012_ID", "O"), ("WNID", "O")])})
    return {"data/meta.mat": meta.getvalue(), "data/ILSVRC2012_validation_ground_truth.txt": b"2\n3\n1\n" * 2}


def test_imagenet(tmp_path, monkeypatch):
    kaggle = "".join(f"{name},{i} 1 2 3 4 {i} 5 6 7 8 \n" for name, i in zip(NAMES, IDS, strict=True))
    lists = {"a.csv": f"ImageId,PredictionString\n{kaggle}".encode(), "b.txt": "\n".join(IDS * 9).encode()}
    write(tmp_path, lists | devkit())
    flat = write(tmp_path / "flat", FLAT)
    for shard in (0, 1):
        members = {}
        for name, wordnet_id, content in list(zip(NAMES, IDS, JPEGS, strict=True))[shard::2]:
            members |= {f"{name}.jpg": content, f"{name}.cls": WORDNET_IDS[wordnet_id], f"{name}.json": {}}
        write(tmp_path / "wds" / f"imagenet1k-validation-0{shard}.tar", members)
    write(tmp_path / "wds", {"imagenet1k-train-0000.tar": b"never read"})
    root = under("val", FOLDERS) | {"train/n01440764/other.JPEG": JPEGS[0]}
    forms = [
        write(tmp_path / "folders", FOLDERS),
        write(tmp_path / "root", root),
        write(tmp_path / "root.zip", under("imagenet", root) | {"__MACOSX/imagenet/._a.JPEG": b"x"}),
        write(tmp_path / "folders.tar.gz", under(".", FOLDERS)),
        {"source": flat, "labels": tmp_path / "a.csv"},
        {"source": write(tmp_path / "ILSVRC2012_img_val.tar", FLAT), "labels": tmp_path / "b.txt"},
        {"source": flat, "labels": write(tmp_path / "devkit.tar.gz", under("devkit", devkit()))},
        {"source": flat, "labels": tmp_path / "data/ILSVRC2012_validation_ground_truth.txt"},
        write(tmp_path / "parquet", HUB_FILES),
        tmp_path / "wds",
        "hf://datasets/someone/copy",
        None,
    ]
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "home")
        hub.seed("ILSVRC/imagenet-1k", HUB_FILES, gated=True)
        hub.seed("someone/copy", {path.name: path.read_bytes() for path in (tmp_path / "wds").iterdir()})
        assert_same_shards("imagenet", forms, tmp_path)
        fetched = {path.rpartition("/")[2] for _, path in hub.requests if "/resolve/" in path}
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert_same_shards("imagenet", [forms[0], None], tmp_path / "offline")
    assert len(fetched) == 3
    assert all("validation" in name for name in fetched)


def test_a_hub_that_refuses_or_fails_gets_one_sentence(tmp_path, monkeypatch):
    with StandInHub() as hub:
        hub.seed("ILSVRC/imagenet-1k", HUB_FILES, gated=True)
        printed = run("imagenet", status=1, env=hub.env(tmp_path / "home", token=None)).err
        assert all(words in printed for words in ("gated", "hf auth login", "--source"))
        hub.connect(monkeypatch, tmp_path / "home")
        assert_stops("mnist", "hf://datasets/ylecun/mnist", naming="ylecun/mnist login --source", status=1)
    monkeypatch.setattr("time.sleep", lambda _: None)  # the client waits between its retries
    assert_stops("mnist", "hf://datasets/ylecun/mnist", naming="connection --source", status=1)


def test_mnist(tmp_path):
    images, labels = (
        np.stack([photo(28, 28, n)[..., 0] for n in range(12)]),
        np.arange(12, dtype=np.uint8) % 10,
    )
    files = {"t10k-images-idx3-ubyte": idx(images), "t10k-labels-idx1-ubyte": idx(labels)}
    zipped = {"t10k-images-idx3-ubyte.gz": idx(images, True), "t10k-labels-idx1-ubyte.gz": idx(labels, True)}
    train = {"train-images-idx3-ubyte": idx(images[:2]), "train-labels-idx1-ubyte": idx(labels[:2])}
    np.savez_compressed(tmp_path / "k.npz", x_train=images[:2], y_train=labels[:2], x_test=images, y_test=labels)
    pngs = list(map(encoded, images))
    forms = [
        write(tmp_path / "idx", files),
        write(tmp_path / "gz", zipped | train) / "t10k-images-idx3-ubyte.gz",
        write(tmp_path / "torchvision", under("MNIST/raw", files | zipped | train)),
        tmp_path / "k.npz",
        write(tmp_path / "hub", {"mnist/test-0.parquet": parquet(pngs, [None] * 12, label=labels)}),
        write(tmp_path / "png", {f"testing/{labels[n]}/{n}.png": pngs[n] for n in range(12)}),
    ]
    assert_same_shards("mnist", forms, tmp_path)


@pytest.mark.parametrize("suite", ["cifar10", "cifar100"])
def test_cifar(suite, tmp_path):
    images, labels = np.stack([photo(32, 32, n) for n in range(5)]), [3, 8, 8, 0, 6]
    rows = images.transpose(0, 3, 1, 2).reshape(5, -1)
    name, field, column = ("test_batch", "labels", "label")
    if suite == "cifar100":
        name, field, column = ("test", "fine_labels", "fine_label")
    batch = {b"data": rows, field.encode(): labels, b"coarse_labels": [1] * 5}
    coarse = [1] * (suite == "cifar100")
    binary = b"".join(bytes([*coarse, label]) + row.tobytes() for label, row in zip(labels, rows, strict=True))
    table = parquet(list(map(encoded, images)), [None] * 5, image="img", **{column: labels})
    forms = [
        write(tmp_path / "npy", {"images.npy": npy(images), "labels.npy": npy(labels)}),
        write(tmp_path / "cifar-python.tar.gz", {f"py/{name}": pickle.dumps(batch, 2)}),
        write(tmp_path / "unpacked", {f"py/{name}": pickle.dumps(batch, 5), "cifar.tar.gz": b"never read"}),
        write(tmp_path / "cifar-binary.tar.gz", {f"bin/{name}.bin": binary}),
        write(tmp_path / "hub", {"plain_text/test-00000-of-00001.parquet": table}),
    ]
    assert_same_shards(suite, forms, tmp_path)


def test_own_images(tmp_path):
    names = ["cat/a.b.jpg", "cat/é 1.jpg", "dog/a.jpg"]
    files = dict(zip(names, JPEGS, strict=False))
    table = parquet(JPEGS[:3], [name[4:] for name in names], ["cat", "dog"], label=[0, 0, 1])
    forms = [
        write(tmp_path / "pets", files),
        write(tmp_path / "pets.zip", under("pets", files)),
        write(tmp_path / "pets.tar", {name.replace("é", "e\u0301"): files[name] for name in names}),
        write(tmp_path / "hub", {"data/train-0.parquet": table}),
        tmp_path / "out0/data/clean/0",
    ]
    assert_same_shards("folder", forms[:-1], tmp_path)
    again = build_c.build("folder", source=forms[-1], out=tmp_path / "again", corruptions="clean", workers=1)
    assert b"cat/a%2Eb.jpg" in shard_bytes(again)["data/clean/0/00000.tar"]


def test_tiny_imagenet(tmp_path):
    annotations = "".join(f"val_{n}.JPEG\t{IDS[n]}\t0\t32\t44\t62\n" for n in range(6)).encode()
    official = {f"val/images/val_{n}.JPEG": JPEGS[n] for n in range(6)} | {
        "val/val_annotations.txt": annotations,
        "wnids.txt": "\n".join(reversed(WORDNET_IDS)).encode(),
        "test/images/test_0.JPEG": JPEGS[0],
        "train/n01440764/images/n01440764_0.JPEG": JPEGS[0],
    }
    forms = [
        write(
            tmp_path / "folders",
            {f"{IDS[n]}/val_{n}.JPEG": JPEGS[n] for n in range(6)} | {"wnids.txt": official["wnids.txt"]},
        ),
        write(tmp_path / "tiny-imagenet-200.zip", under("tiny-imagenet-200", official)),
        write(tmp_path / "tiny", official) / "val",
    ]
    assert_same_shards("tiny-imagenet", forms, tmp_path)

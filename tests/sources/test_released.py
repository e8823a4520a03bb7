"""Look-alikes of the released benchmarks, with the oddities that the real downloads have."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import build_c
from build_c.sources.classes import class_names
from build_c.suites import SUITES
from tests.sources.forms import assert_stops, encoded, npy, under, write
from tests.support import WORDNET_IDS, photo, run, samples_in, shard_bytes, write_photos

KEYS = [f"{list(WORDNET_IDS)[number % 3]}/ILSVRC2012_val_{number + 1:08}" for number in range(4)]
LABELS = [3, 8, 0, 6]
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 20, 32, 32, 3), np.uint8)


def jpegs(*variants):
    return {
        f"{variant}/{key}.JPEG": encoded(photo(8, 8, number), "JPEG", quality=50 + place)
        for place, variant in enumerate(variants)
        for number, key in enumerate(KEYS)
    }


NOISE, WEATHER = jpegs("shot_noise/1"), jpegs("fog/1", "fog/2", "snow/2")
CIFAR = {"fog.npy": npy(PIXELS[0]), "spatter.npy": npy(PIXELS[1]), "labels.npy": npy(np.uint8(LABELS * 5))}
MNIST = {
    f"{name}/{split}_{part}.npy": npy(array[:count])
    for number, name in enumerate(("identity", "stripe", "shot_noise"))
    for split, count in (("test", 4), ("train", 3))
    for part, array in (("images", PIXELS[0, 4 * number :, :28, :28, :1]), ("labels", np.array(LABELS)))
}


def pack(suite, source, out, *flags):
    """Return what the command prints to stderr."""
    return run("pack", "--as", suite, "--source", source, "--out", out, "--workers", 1, *flags).err


def digest(dataset):
    return build_c.verify(dataset).digest


def variants_in(dataset):
    return sorted(f"{path.parent.name}/{path.name}" for path in Path(dataset).glob("data/*/*"))


def archives_of(dataset):
    return json.loads(Path(dataset, "manifest.json").read_bytes())["about"]["archives"]


def test_every_form_of_imagenet_c_gives_the_same_dataset():
    for folder in ("archives", "both"):
        write(f"{folder}/noise.tar", NOISE)
        write(f"{folder}/weather.tar", WEATHER)
    write("both", WEATHER | {"README.txt": b"", "fog/1/Thumbs.db": b""})
    assert "README.txt" in pack("imagenet-c", "both", "packed")
    for sample in samples_in("packed", "snow/2"):
        assert sample["jpg"] == WEATHER[f"snow/2/{sample['__key__']}.JPEG"]
        assert int(sample["cls"]) == WORDNET_IDS[sample["__key__"][:9]]
    forms = [
        write("nested", under("ImageNet-C/noise", NOISE) | under("ImageNet-C/weather", WEATHER)),
        write("all.zip", under("ImageNet-C", NOISE | WEATHER)),
        write("all.tar.gz", under(".", dict(sorted((NOISE | WEATHER).items(), key=lambda file: file[0][::-1])))),
    ]
    for number, form in enumerate(forms):
        pack("imagenet-c", form, f"out{number}")
        assert digest(f"out{number}") == digest("packed")
    pack("imagenet-c", "archives/weather.tar", "one-by-one")
    pack("imagenet-c", "archives/noise.tar", "one-by-one")
    assert digest("one-by-one") == digest("packed")


@pytest.mark.parametrize(
    ("suite", "name", "files"),
    [
        ("imagenet-c", "a.tar", WEATHER),
        ("cifar100-c", "a.tar", CIFAR),
        ("mnist-c", "a.zip", {name: content for name, content in MNIST.items() if "test_" in name}),
    ],
)
def test_every_byte_is_exported_again_and_the_export_rebuilds_the_dataset(suite, name, files):
    pack(suite, write(name, under("download", files)), "packed")
    build_c.export("packed", out="exported", partial=True)
    exported = (path for path in Path("exported").rglob("*") if path.suffix not in ("", ".json", ".txt"))
    assert {path.relative_to("exported").as_posix(): path.read_bytes() for path in exported} == files
    assert shard_bytes(build_c.reproduce("packed", source="exported", out="again", workers=1)) == shard_bytes("packed")
    corruption, severity = variants_in("packed")[-1].split("/")
    generated = build_c.generate(suite, corruption, int(severity), source=name)
    np.testing.assert_equal(list(generated), list(build_c.load("packed", corruption, int(severity))))


def test_clean_images_keys_labels_and_order_are_those_of_a_build():
    originals = write_photos("val", 4)
    pack("imagenet-c", write("release", WEATHER), "packed")
    with pytest.raises(ValueError, match="clean"):
        build_c.load("packed", "clean")
    pack("imagenet-c", "release", "packed", "--clean", "val")
    build_c.build("imagenet", source="val", out="built", corruptions="clean", workers=1)
    assert samples_in("packed", "clean/0")[0]["jpg"] == samples_in("built", "clean/0")[0]["jpg"]
    assert [s[::2] for s in build_c.load("packed", "fog", 1)] == [s[::2] for s in build_c.load("built", "clean")]

    moved = (originals / f"{KEYS[0]}.JPEG").rename(originals / f"{KEYS[1][:9]}{KEYS[0][9:]}.JPEG")
    assert_stops("pack --as imagenet-c", "release", "--clean", "val", naming=f"--clean label {KEYS[0]}")
    moved.unlink()
    assert_stops("pack --as imagenet-c", "release", "--clean", "val", naming=f"--clean lacks {KEYS[0]}")


def test_array_values_and_their_clean_labels():
    write("in", under("CIFAR-10-C", CIFAR) | under("CIFAR-100-C", {"labels.npy": npy([99] * 20)}))
    pack("cifar10-c", "in", "packed", "--clean", write("clean", {"x.npy": npy(PIXELS[1, :4]), "y.npy": npy(LABELS)}))
    for variant, rows in ((("fog", 3), PIXELS[0, 8:12]), (("clean",), PIXELS[1, :4])):
        loaded = {int(key): (image.tolist(), label) for key, image, label in build_c.load("packed", *variant)}
        assert loaded == dict(enumerate(zip(rows.tolist(), LABELS, strict=True)))
    write("clean", {"y.npy": npy(LABELS[::-1])})
    assert_stops("pack --as cifar10-c", "in", "--clean", "clean", naming="--clean label")
    pack("mnist-c", write("mnist_c.zip", MNIST), "digits", "--split", "train")
    assert variants_in("digits") == ["clean/0", "shot_noise/5", "stripe/1"]
    assert len(build_c.load("digits", "stripe")) == 3


@pytest.mark.parametrize(
    ("suite", "files", "status", "naming"),
    [
        ("imagenet-c", WEATHER | {f"fog/2/{KEYS[0]}x.JPEG": b""}, 1, "fog/1 1x.JPEG --corruptions"),
        ("imagenet-c", WEATHER | {f"fog/2/{KEYS[3]}.JPEG": WEATHER[f"fog/2/{KEYS[3]}.JPEG"][:-9]}, 1, "4.JPEG cut"),
        ("imagenet-c", WEATHER | {f"snow/2/{KEYS[0]}.JPEG": encoded(photo(8, 9), "JPEG")}, 1, "snow/2 1.JPEG 9×8"),
        ("imagenet-c", WEATHER | under("copy", WEATHER), 2, "copy/fog/1"),
        ("imagenet-c", {"n01440764/a.JPEG": b""}, 2, "<corruption>"),
        ("cifar10-c", CIFAR | {"fog.npy": CIFAR["fog.npy"][:-5000]}, 1, "fog.npy 18 20"),
        ("cifar10-c", CIFAR | {"fog.npy": npy(PIXELS[0, :15])}, 1, "fog.npy 15 20"),
        ("cifar10-c", CIFAR | {"fog.npy": npy(PIXELS[0] / 255)}, 2, "fog.npy float64"),
        ("cifar10-c", CIFAR | {"labels.npy": npy(np.arange(20) % 3)}, 2, "labels.npy repeat"),
        ("cifar10-c", CIFAR | {"labels.npy": npy([3, 80, 0, 6] * 5)}, 2, "80 classes"),
        ("cifar10-c", {"fog.npy": CIFAR["fog.npy"]}, 2, "labels.npy"),
        ("mnist-c", MNIST | {"stripe/test_labels.npy": npy(LABELS[::-1])}, 1, "stripe/test_labels.npy"),
    ],
)
def test_a_faulty_copy_is_named(suite, files, status, naming):
    assert_stops(f"pack --as {suite}", write("in", files), naming=naming, status=status)


@pytest.mark.parametrize(("suite", "files"), [("imagenet-c", WEATHER), ("cifar10-c", CIFAR)])
def test_a_cut_archive_is_named(suite, files):
    archive = write("a.tar", files)
    archive.write_bytes(archive.read_bytes()[: sum(1024 + len(content) for content in files.values()) * 5 // 8])
    assert_stops(f"pack --as {suite}", archive, naming="a.tar cut", status=1)


def test_another_labs_files_are_told_apart():
    pack("imagenet-c", write("in", WEATHER), "packed")
    write("in", {f"fog/2/{KEYS[1]}.JPEG": WEATHER[f"fog/1/{KEYS[1]}.JPEG"]})
    assert "data/fog/2/" in run("reproduce", "packed", "--source", "in", "--out", "again", "--workers", 1, status=1).err


@pytest.mark.parametrize(
    ("suite", "name", "files", "release"),
    [
        ("folder", "ImageNet-C", WEATHER, "imagenet-c"),
        ("imagenet", "weather.tar", WEATHER, "imagenet-c"),
        ("folder", "generated", jpegs("sparkles/3.00"), "imagenet-c-bar"),
        ("tiny-imagenet", "x", under("Tiny-ImageNet-C", WEATHER), "tiny-imagenet-c"),
        ("cifar10", "CIFAR-10-C.tar", CIFAR, "cifar10-c"),
        ("folder", "CIFAR-100-C", CIFAR, "cifar100-c"),
        ("mnist", "mnist_c.zip", MNIST, "mnist-c"),
        ("mnist", "x", under("mnist_c", MNIST), "mnist-c"),
    ],
)
def test_a_build_does_not_corrupt_a_release_again(suite, name, files, release):
    assert f"pack --as {release}`" in run(suite, "--source", write(name, files), status=2).err


def test_published_hashes_are_checked_and_kept_outside_the_digest(monkeypatch):
    noise = write("download/noise.tar", NOISE)
    write("download/weather (1).tar", WEATHER)
    suite = SUITES["imagenet-c"]
    hashes = {**suite.published_hashes, "noise.tar": f"md5:{hashlib.md5(noise.read_bytes()).hexdigest()}"}
    monkeypatch.setitem(SUITES, suite.name, replace(suite, published_hashes=hashes))
    warnings = [line for line in pack("imagenet-c", "download", "packed").splitlines() if line.startswith("Warning")]
    assert any("weather (1).tar" in line for line in warnings)
    assert not any("noise.tar" in line for line in warnings)
    assert {a["name"]: a["matches"] for a in archives_of("packed")} == {"noise.tar": True, "weather.tar": False}
    for text in (run("info", "packed").out, Path("packed/README.md").read_text("utf-8")):
        assert "weather.tar" in text
    pack("imagenet-c", write("files", NOISE | WEATHER), "unpacked")
    assert digest("unpacked") == digest("packed")

    archive = write("CIFAR-10-C.tar", under("CIFAR-10-C", CIFAR))
    pack("cifar10-c", archive, "cifar")
    assert [a["found"] for a in archives_of("cifar")] == [f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}"]


def test_the_folders_of_c_bar_may_be_named_by_level():
    generated = write("generated", jpegs("sparkles/3.00", "sparkles/5.00", "sparkles/4.00"))
    assert "sparkles/4.00" in pack("imagenet-c-bar", generated, "by-level")  # not a published level
    pack("imagenet-c-bar", write("download.tar.gz", jpegs("sparkles/3", "sparkles/4")), "by-severity")
    assert digest("by-level") == digest("by-severity")


def always_first(batch):
    return np.eye(1000)[[0] * len(batch)]


def test_eval_names_an_image_that_does_not_decode_and_runs_without_its_corruption():
    name = f"snow/2/{KEYS[0]}.JPEG"
    without_quantisation_tables = WEATHER[name].replace(b"\xff\xdb", b"\xff\xe9")
    release = write("weather.tar", WEATHER | {name: without_quantisation_tables})
    options = {"suite": "imagenet-c", "source": release, "out": "r.csv", "workers": 1}
    with pytest.raises(build_c.BuildCError, match=f"snow/2/{KEYS[0]}"):
        build_c.evaluate(always_first, **options)
    score = build_c.evaluate(always_first, corruptions="fog", **options)
    assert score["mean_error"] == 50
    assert any("weather.tar" in note for note in score["notes"])


IMAGENET = class_names("imagenet")
TINY = IMAGENET[2::5]
JPEG = encoded(photo(64, 64), "JPEG")


def tiny_c(corruption, classes, stem="test"):
    return {f"Tiny-ImageNet-C/{corruption}/1/{name}/{stem}_{name[1:]}.JPEG": JPEG for name in classes}


def tiny_imagenet(folder, classes):
    """Each image is of one grey, which is its class's number."""
    greys = (np.full((64, 64, 3), TINY.index(name), np.uint8) for name in classes)
    images = {f"val/images/val_{number}.JPEG": encoded(grey, "JPEG") for number, grey in enumerate(greys)}
    table = "".join(f"val_{number}.JPEG\t{name}\t0\t0\t63\t63\n" for number, name in enumerate(classes))
    return write(folder, images | {"val/val_annotations.txt": table.encode(), "wnids.txt": "\n".join(TINY).encode()})


def frost_labels(dataset):
    return {sample["__key__"][:9]: int(sample["cls"]) for sample in samples_in(dataset, "frost/1")}


def test_tiny_imagenets_own_images_stand_in_as_the_clean_ones():
    release = write("release.tar", tiny_c("fog", TINY[:6]))
    assert_stops("pack --as tiny-imagenet-c", release, naming="200 --clean")
    pack("tiny-imagenet-c", release, "packed", "--clean", tiny_imagenet("tiny", TINY[5::-1]))
    greys = [(int(image.mean()), label) for _, image, label in build_c.load("packed", "clean")]
    assert greys == [(label, label) for _, _, label in build_c.load("packed", "fog", 1)]
    again = build_c.reproduce("packed", source=release, clean="tiny", out="again", workers=1)
    assert shard_bytes(again) == shard_bytes("packed")

    assert "--clean" in pack("tiny-imagenet-c", release, "fewer", "--clean", tiny_imagenet("few", TINY[:2]))
    assert variants_in("fewer") == ["fog/1"]


@pytest.mark.parametrize(("form", "corruptions"), [("folder", "frost"), ("archive.tar", "fog,frost")])
def test_the_surplus_classes_of_frost_are_skipped(form, corruptions):
    release = write(form, tiny_c("fog", TINY) | tiny_c("frost", IMAGENET))
    assert "800" in pack("tiny-imagenet-c", release, "packed", "--corruptions", corruptions)
    assert frost_labels("packed") == {name: number for number, name in enumerate(TINY)}


def test_frost_alone_needs_the_original_set_and_frost_of_other_images_is_left_out():
    release = write("frost.tar", tiny_c("frost", IMAGENET))
    assert_stops("pack --as tiny-imagenet-c", release, naming="1,000 --clean")
    pack("tiny-imagenet-c", release, "alone", "--clean", tiny_imagenet("tiny", TINY[:1]))
    assert frost_labels("alone").keys() == set(TINY)

    pack("tiny-imagenet-c", write("both.tar", tiny_c("fog", TINY) | tiny_c("frost", IMAGENET, stem="other")), "out")
    assert variants_in("out") == ["fog/1"]


def test_a_class_that_one_corruption_lacks_is_not_a_surplus_of_the_others():
    release = write("release.tar", tiny_c("fog", TINY) | tiny_c("snow", TINY[1:]))
    assert_stops("pack --as tiny-imagenet-c", release, naming=f"snow/1 {TINY[0]}", status=1)

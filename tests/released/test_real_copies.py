"""Look-alikes of the oddities that the real downloads have."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest

import build_c
from build_c.builders.build import reproduce
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import open_dataset
from build_c.manifests.summary import details
from build_c.sources.classes import class_names
from build_c.suites.catalogue import SUITES
from tests.released.test_pack import CIFAR, KEYS, NOISE, WEATHER, pack, under
from tests.sources.forms import encoded, npy, write
from tests.support import photo, samples_in, shard_bytes

IMAGENET = class_names("imagenet")
TINY = IMAGENET[2::5]
JPEG = encoded(photo(64, 64), "JPEG")


def tiny_c(corruption, classes, stem="test"):
    return {f"Tiny-ImageNet-C/{corruption}/1/{name}/{stem}_{name[1:]}.JPEG": JPEG for name in classes}


def tiny_imagenet(folder, classes):
    """Each image is of one grey, which is its class's number."""
    greys = {name: np.full((64, 64, 3), TINY.index(name), np.uint8) for name in classes}
    images = {f"val/images/val_{number}.JPEG": encoded(grey, "JPEG") for number, grey in enumerate(greys.values())}
    table = "".join(f"val_{number}.JPEG\t{name}\t0\t0\t63\t63\n" for number, name in enumerate(classes))
    return write(folder, images | {"val/val_annotations.txt": table.encode(), "wnids.txt": "\n".join(TINY).encode()})


def labels(dataset, *variant):
    return {key[:9]: label for key, _, label in build_c.load(dataset, *variant)}


def test_tiny_imagenets_own_images_stand_in_as_the_clean_ones(tmp_path, capsys):
    release = write(tmp_path / "release.tar", tiny_c("fog", TINY[:6]))
    clean = tiny_imagenet(tmp_path / "tiny", TINY[5::-1])
    packed = pack("tiny-imagenet-c", release, tmp_path / "packed", clean=clean)
    assert [(int(image.mean()), label) for _, image, label in build_c.load(packed, "clean")] == [
        (label, label) for _, _, label in build_c.load(packed, "fog", 1)
    ]
    assert "do not pair" in capsys.readouterr().err
    assert "other images of the same classes" in (packed / "README.md").read_text()
    again = reproduce(open_dataset(packed).manifest, source=release, clean=clean, out=tmp_path / "again", workers=1)
    assert shard_bytes(again) == shard_bytes(packed)

    fewer = pack("tiny-imagenet-c", release, tmp_path / "fewer", clean=tiny_imagenet(tmp_path / "few", TINY[:2]))
    assert list(map(str, open_dataset(fewer).variants)) == ["fog/1"]
    assert "no clean figure" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["folder", "archive.tar"])
def test_frost_with_all_of_imagenets_classes(name, tmp_path, capsys):
    release = write(tmp_path / name, tiny_c("fog", TINY) | tiny_c("frost", IMAGENET))
    for corruptions in ("fog,frost", "frost"):
        packed = pack("tiny-imagenet-c", release, tmp_path / corruptions, corruptions=corruptions)
        assert labels(packed, "frost", 1) == {name: number for number, name in enumerate(TINY)}
        assert "Passing over the other 800" in capsys.readouterr().err


def test_frost_alone_needs_the_original_set_and_frost_of_other_images_is_left_out(tmp_path, capsys):
    release = write(tmp_path / "frost.tar", tiny_c("frost", IMAGENET))
    with pytest.raises(UsageError, match=r"1,000 classes.*--clean"):
        pack("tiny-imagenet-c", release, tmp_path / "alone")
    pack("tiny-imagenet-c", release, tmp_path / "alone", clean=tiny_imagenet(tmp_path / "tiny", TINY[:1]))
    assert labels(tmp_path / "alone", "frost", 1).keys() == set(TINY)

    release = write(tmp_path / "both.tar", tiny_c("fog", TINY) | tiny_c("frost", IMAGENET, stem="ILSVRC2012_val"))
    assert list(map(str, open_dataset(pack("tiny-imagenet-c", release, tmp_path / "out")).variants)) == ["fog/1"]
    assert "leaving out frost" in capsys.readouterr().err


def test_a_class_that_one_corruption_lacks_is_no_surplus_of_the_others(tmp_path):
    release = write(tmp_path / "release.tar", tiny_c("fog", TINY) | tiny_c("snow", TINY[1:]))
    with pytest.raises(BuildCError, match="snow/1 lacks 1 "):
        pack("tiny-imagenet-c", release, tmp_path / "out")


def test_published_hashes_are_said_and_kept_outside_the_digest(tmp_path, capsys, monkeypatch):
    noise = write(tmp_path / "download/noise.tar", NOISE)
    write(tmp_path / "download/weather (1).tar", WEATHER)
    right = f"md5:{hashlib.md5(noise.read_bytes()).hexdigest()}"
    suite = SUITES["imagenet-c"]
    monkeypatch.setitem(
        SUITES, suite.name, replace(suite, published_hashes={**suite.published_hashes, "noise.tar": right})
    )
    packed = pack("imagenet-c", tmp_path / "download", tmp_path / "packed")
    manifest, said = open_dataset(packed).manifest, capsys.readouterr().err
    assert [(each.name, each.matches) for each in manifest.about.archives] == [
        ("noise.tar", True),
        ("weather.tar", False),
    ]
    for text in (said, (packed / "README.md").read_text().replace("*", ""), details(open_dataset(packed))):
        assert "noise.tar matches its published hash" in text
        assert ".tar does not match its published hash" in text
    unpacked = open_dataset(pack("imagenet-c", write(tmp_path / "files", NOISE | WEATHER), tmp_path / "again")).manifest
    assert (manifest.format_version, unpacked.format_version, unpacked.digest) == (3, 2, manifest.digest)


def test_the_hash_of_an_archive_of_arrays(tmp_path):
    archive = write(tmp_path / "CIFAR-10-C.tar", under("CIFAR-10-C", CIFAR))
    (found,) = open_dataset(pack("cifar10-c", archive, tmp_path / "out")).manifest.about.archives
    assert (found.found, found.matches) == (f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}", False)


def test_a_label_array_of_another_length_is_refused_with_both_lengths(tmp_path):
    with pytest.raises(UsageError, match=r"has 19 labels.*fog.npy has 20 images"):
        pack("cifar10-c", write(tmp_path / "in", CIFAR | {"labels.npy": npy([0] * 19)}), tmp_path / "out")


@pytest.mark.parametrize("key", KEYS)
def test_any_image_of_another_size_is_named_and_its_corruption_can_be_left_out(key, tmp_path):
    release = write(tmp_path / "in", WEATHER | {f"snow/2/{key}.JPEG": encoded(photo(8, 9), "JPEG")})
    with pytest.raises(BuildCError, match=f"snow/2/{key}.JPEG: 9×8 pixels instead of 8×8.*leave out snow"):
        pack("imagenet-c", release, tmp_path / "out", shard_size=1)
    assert build_c.verify(pack("imagenet-c", release, tmp_path / "out", corruptions="fog"))
    assert {path.name for path in (tmp_path / "out/data").iterdir()} == {"fog"}


def test_the_generators_folders_of_c_bar_are_named_by_level(tmp_path, capsys):
    def files(*folders):
        return {
            f"sparkles/{name}/{key}.JPEG": encoded(photo(8, 8, n), "JPEG")
            for n, name in enumerate(folders)
            for key in KEYS
        }

    download = write(tmp_path / "imagenet_c_bar.tar.gz", under("imagenet_c_bar", files("3", "4", "5")))
    generated = write(tmp_path / "ImageNet-C-Bar", files("3.00", "5.00", "6.00", "4.00"))
    packed = pack("imagenet-c-bar", generated, tmp_path / "generated")
    assert "sparkles/4.00" in capsys.readouterr().err  # no published level
    assert build_c.verify(packed) == build_c.verify(pack("imagenet-c-bar", download, tmp_path / "download"))
    assert samples_in(packed, "sparkles/4")[0]["jpg"] == encoded(photo(8, 8, 1), "JPEG")
    assert "mintun2021" in (packed / "README.md").read_text()
    with pytest.raises(UsageError, match="pack --as imagenet-c-bar`"):
        build_c.build("folder", source=generated, out=tmp_path / "again")


def always_first(batch):
    return np.eye(1000)[[0] * len(batch)]


@pytest.mark.parametrize("fault", ["cut", "undecodable"])
def test_eval_names_a_bad_images_variant_and_runs_without_it_under_the_same_out(fault, tmp_path, capsys):
    sound = WEATHER[f"snow/2/{KEYS[0]}.JPEG"]
    bad = sound[:-9] if fault == "cut" else sound.replace(b"\xff\xdb", b"\xff\xe9")  # no quantisation tables
    release = write(tmp_path / "weather.tar", WEATHER | {f"snow/2/{KEYS[0]}.JPEG": bad})
    options = {"suite": "imagenet-c", "source": release, "out": tmp_path / "r.csv", "workers": 1, "shard_size": 1}
    with pytest.raises(BuildCError, match=f"snow/2/{KEYS[0]}"):
        build_c.evaluate(always_first, **options)
    scored = build_c.evaluate(always_first, corruptions="fog", **options)
    assert scored["mean_error"] == 50
    assert "weather.tar does not match its published hash" in capsys.readouterr().err
    assert any("weather.tar" in note for note in scored["notes"])

"""Look-alikes of the released benchmarks, made with tarfile, zipfile and NumPy alone."""

import json

import numpy as np
import pytest

import build_c
from build_c.builders.build import reproduce
from build_c.errors import BuildCError, UsageError
from build_c.exports.export import export
from build_c.manifests.dataset import open_dataset
from build_c.manifests.summary import details
from tests.sources.forms import encoded, npy, write
from tests.support import WORDNET_IDS, photo, samples_in, shard_bytes, write_photos

KEYS = [f"{list(WORDNET_IDS)[number % 3]}/ILSVRC2012_val_{number + 1:08}" for number in range(4)]
LABELS = [3, 8, 0, 6]
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 20, 32, 32, 3), np.uint8)


def jpegs(*corruptions, under=""):
    return {
        f"{under}{name}/{severity}/{key}.JPEG": encoded(photo(8, 8, len(name) + number), "JPEG", quality=50 + severity)
        for name in corruptions
        for severity in (1, 2)
        for number, key in enumerate(KEYS)
    }


NOISE, WEATHER = jpegs("shot_noise"), jpegs("fog", "snow")
CIFAR = {"fog.npy": npy(PIXELS[0]), "spatter.npy": npy(PIXELS[1]), "labels.npy": npy(np.uint8(LABELS * 5))}
MNIST = {
    f"{name}/{split}_{part}.npy": npy(array[:count])
    for number, name in enumerate(("identity", "stripe", "shot_noise"))
    for split, count in (("test", 4), ("train", 3))
    for part, array in (("images", PIXELS[0, 4 * number :, :28, :28, :1]), ("labels", np.array(LABELS)))
}


def pack(suite, source, out, **options):
    return build_c.build(suite, source=source, out=out, workers=1, **options)


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_form_of_imagenet_c_gives_the_same_dataset(tmp_path, capsys):
    for folder in ("archives", "both"):
        write(tmp_path / folder / "noise.tar", NOISE)
        write(tmp_path / folder / "weather.tar", WEATHER)
    forms = [
        tmp_path / "archives",
        write(tmp_path / "both", WEATHER | {"README.txt": b"", "fog/1/Thumbs.db": b""}),
        write(tmp_path / "flat", NOISE | WEATHER),
        write(tmp_path / "nested", under("ImageNet-C/noise", NOISE) | under("ImageNet-C/weather", WEATHER)),
        write(tmp_path / "all.zip", under("ImageNet-C", NOISE | WEATHER)),
        write(tmp_path / "all.tar.gz", under(".", dict(sorted((NOISE | WEATHER).items(), key=lambda f: f[0][::-1])))),
    ]
    packed = [pack("imagenet-c", form, tmp_path / f"out{number}") for number, form in enumerate(forms)]
    assert len({build_c.verify(folder).digest for folder in packed}) == 1
    said = capsys.readouterr().err
    assert "README.txt" in said
    assert "lacks 69 variant(s)" in said
    for sample in samples_in(packed[0], "snow/2"):
        assert sample["jpg"] == WEATHER[f"snow/2/{sample['__key__']}.JPEG"]
        assert int(sample["cls"]) == WORDNET_IDS[sample["__key__"][:9]]
    assert "the released files" in details(open_dataset(packed[0]))
    assert "These are the released files" in (packed[0] / "README.md").read_text()
    with pytest.raises(ValueError, match="--clean"):
        build_c.load(packed[0], "clean")

    pack("imagenet-c", tmp_path / "archives/weather.tar", tmp_path / "in-turn")
    pack("imagenet-c", tmp_path / "archives/noise.tar", tmp_path / "in-turn")
    assert build_c.verify(tmp_path / "in-turn") == build_c.verify(packed[0])


@pytest.mark.parametrize(
    ("suite", "name", "files"),
    [
        ("imagenet-c", "a.tar", WEATHER),
        ("tiny-imagenet-c", "a.tar", WEATHER),
        ("cifar10-c", "a.tar", CIFAR),
        ("cifar100-c", "a.tar", CIFAR),
        ("mnist-c", "a.zip", {name: content for name, content in MNIST.items() if "test_" in name}),
    ],
)
def test_every_byte_comes_back_and_is_rebuilt_from_either(suite, name, files, tmp_path):
    packed = pack(suite, write(tmp_path / name, under("download", files)), tmp_path / "packed")
    export(packed, tmp_path / "exported")
    assert files_in(tmp_path / "exported") == files
    again = reproduce(open_dataset(packed).manifest, source=tmp_path / "exported", out=tmp_path / "again", workers=1)
    assert shard_bytes(again) == shard_bytes(packed)
    variant = open_dataset(packed).variants[-1]
    for read, stored in zip(
        build_c.generate(suite, *variant, source=tmp_path / name), build_c.load(packed, *variant), strict=True
    ):
        np.testing.assert_equal(read, stored)


def test_clean_images_keys_labels_and_order_are_a_builds(tmp_path):
    originals, release = write_photos(tmp_path / "val", 4), write(tmp_path / "release", WEATHER)
    packed = pack("imagenet-c", release, tmp_path / "packed")
    pack("imagenet-c", release, packed, clean=originals)
    rebuilt = pack("imagenet", originals, tmp_path / "rebuilt", corruptions="clean")
    assert samples_in(packed, "clean/0")[0]["jpg"] == samples_in(rebuilt, "clean/0")[0]["jpg"]
    assert [each[::2] for each in build_c.load(packed, "fog", 1)] == [
        each[::2] for each in build_c.load(rebuilt, "clean")
    ]

    (originals / f"{KEYS[0]}.JPEG").rename(moved := originals / f"{KEYS[1][:9]}{KEYS[0][9:]}.JPEG")
    with pytest.raises(UsageError, match=r"another label.*val_00000001"):
        pack("imagenet-c", release, tmp_path / "other", clean=originals)
    moved.unlink()
    with pytest.raises(UsageError, match="--clean lacks 1 "):
        pack("imagenet-c", release, tmp_path / "other", clean=originals)


def test_array_values_and_their_clean_labels(tmp_path):
    release = write(tmp_path / "in", under("CIFAR-10-C", CIFAR) | under("CIFAR-100-C", {"labels.npy": npy([99] * 20)}))
    clean = write(tmp_path / "clean", {"x.npy": npy(PIXELS[1, :4]), "y.npy": npy(LABELS)})
    packed = pack("cifar10-c", release, tmp_path / "packed", clean=clean)
    for variant, rows in ((("fog", 3), PIXELS[0, 8:12]), (("clean",), PIXELS[1, :4])):
        assert {int(key): (image.tolist(), label) for key, image, label in build_c.load(packed, *variant)} == dict(
            enumerate(zip(rows.tolist(), LABELS, strict=True))
        )
    write(clean, {"y.npy": npy(LABELS[::-1])})
    with pytest.raises(UsageError, match=r"4 image.* another label"):
        pack("cifar10-c", release, tmp_path / "other", clean=clean)
    digits = pack("mnist-c", write(tmp_path / "mnist_c.zip", MNIST), tmp_path / "digits", split="train")
    assert list(map(str, open_dataset(digits).variants)) == ["clean/0", "shot_noise/5", "stripe/1"]
    assert len(build_c.load(digits, "stripe")) == 3


@pytest.mark.parametrize(
    ("suite", "files", "message"),
    [
        ("imagenet-c", WEATHER | {f"fog/2/{KEYS[0]}x.JPEG": b""}, r"fog/1 lacks 1 \(n01440764/\S+1x.JPEG"),
        ("imagenet-c", WEATHER | {f"fog/2/{KEYS[3]}.JPEG": WEATHER[f"fog/2/{KEYS[3]}.JPEG"][:-9]}, "4.JPEG: cut"),
        ("imagenet-c", WEATHER | under("copy", WEATHER), "fog/1 twice"),
        ("imagenet-c", {"n01440764/a.JPEG": b""}, "none of the wanted variants"),
        ("cifar10-c", CIFAR | {"fog.npy": CIFAR["fog.npy"][:-5000]}, "holds 18 of its 20"),
        ("cifar10-c", CIFAR | {"fog.npy": npy(PIXELS[0, :15])}, "fog.npy holds 15 images"),
        ("cifar10-c", CIFAR | {"fog.npy": npy(PIXELS[0] / 255)}, "float64"),
        ("cifar10-c", CIFAR | {"labels.npy": npy(np.arange(20) % 3)}, "does not repeat"),
        ("cifar10-c", CIFAR | {"labels.npy": npy([3, 80, 0, 6] * 5)}, "has 10 classes"),
        ("cifar10-c", {"fog.npy": CIFAR["fog.npy"]}, "lacks labels.npy"),
        ("mnist-c", MNIST | {"stripe/test_labels.npy": npy(LABELS[::-1])}, "other labels"),
    ],
)
def test_a_faulty_copy_is_named(suite, files, message, tmp_path):
    with pytest.raises(BuildCError, match=message):
        pack(suite, write(tmp_path / "in", files), tmp_path / "out", shard_size=4)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("suite", "files", "message"),
    [("imagenet-c", WEATHER, "off in snow/1, and lacks .*snow/2"), ("cifar10-c", CIFAR, "lacks gaussian_noise")],
)
def test_a_cut_archive_is_named_with_what_is_missing(suite, files, message, tmp_path):
    archive = write(tmp_path / "cut.tar", files)
    archive.write_bytes(archive.read_bytes()[: sum(1024 + len(each) for each in files.values()) * 5 // 8])
    with pytest.raises(BuildCError, match=f"cut.tar is cut.*{message}"):
        pack(suite, archive, tmp_path / "out")


def test_another_labs_files_are_told_apart(tmp_path):
    packed = pack("imagenet-c", write(tmp_path / "in", WEATHER), tmp_path / "packed")
    write(tmp_path / "in", {f"fog/2/{KEYS[1]}.JPEG": WEATHER[f"fog/1/{KEYS[1]}.JPEG"]})
    for out, manifest in ((packed, None), (tmp_path / "again", open_dataset(packed).manifest)):
        with pytest.raises(BuildCError, match=r"data/fog/2/0000\d.tar does not come out"):
            reproduce(manifest, source=tmp_path / "in", out=out) if manifest else pack(
                "imagenet-c", tmp_path / "in", out
            )
    assert json.loads((packed / "manifest.json").read_bytes())["format_version"] == 2


@pytest.mark.parametrize(
    ("suite", "name", "files", "remedy"),
    [
        ("folder", "ImageNet-C", WEATHER, "imagenet-c`"),
        ("imagenet", "weather.tar", WEATHER, "imagenet-c`"),
        ("tiny-imagenet", "x", under("Tiny-ImageNet-C", WEATHER), "tiny-imagenet-c`"),
        ("cifar10", "CIFAR-10-C.tar", CIFAR, "cifar10-c`"),
        ("folder", "CIFAR-100-C", CIFAR, "cifar100-c`"),
        ("mnist", "mnist_c.zip", MNIST, "mnist-c`"),
    ],
)
def test_a_build_does_not_corrupt_a_release_again(suite, name, files, remedy, tmp_path):
    with pytest.raises(UsageError) as refusal:
        build_c.build(suite, source=write(tmp_path / name, files), out=tmp_path / "out")
    assert f"pack --as {remedy}" in str(refusal.value)

"""What a build writes, and the calls it refuses."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
import webdataset
from PIL import Image

import build_c
from build_c.builders.execution import maker as making
from build_c.builders.planning import plan
from build_c.builders.storage.encoding import encode_png
from build_c.builders.storage.shard_writer import ShardWriter, tar_entries
from build_c.recipes.catalogue import find_recipe
from build_c.recipes.variant_choice import choose
from tests.support import WORDNET_IDS, photo, run_cli, samples_in


def as_stored(pixels):
    Image.fromarray(np.asarray(pixels)).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def test_a_sample_is_its_source_cropped_corrupted_and_stored_at_quality_85(built, photos):
    for sample in samples_in(built, "gaussian_noise/3"):
        key = sample["__key__"]
        resized = Image.open(photos / f"{key}.JPEG").resize((341, 256), Image.Resampling.BILINEAR)
        expected = build_c.corrupt(resized.crop((58, 16, 282, 240)), "gaussian_noise", 3, key=key)
        assert sample["jpg"] == as_stored(expected)
        assert int(sample["cls"]) == WORDNET_IDS[key.partition("/")[0]]


def test_every_variant_has_the_same_keys_in_the_order_of_their_hash(built):
    orders = [[sample["__key__"] for sample in samples_in(built, name)] for name in ("clean/0", "contrast/1")]
    assert len(orders[0]) == 12
    assert orders[0] == orders[1] == sorted(orders[0], key=lambda key: hashlib.sha256(key.encode()).digest())


def test_a_limit_takes_the_first_samples_unchanged(built, photos, tmp_path):
    build_c.build(source=photos, out=tmp_path, corruptions="gaussian_noise", severities=3, limit=7, workers=1)
    few, every = ([s["jpg"] for s in samples_in(root, "gaussian_noise/3")] for root in (tmp_path, built))
    assert few == every[:7]


def test_nothing_records_a_time_a_host_or_a_path(built, photos):
    with tarfile.open(built / "data/clean/0/00000.tar") as archive:
        assert {(member.mtime, member.uid, member.uname) for member in archive} == {(0, 0, "")}
    names = {"README.md", "manifest.json", "SHA256SUMS", "_info.json", "preview.jpg", "data"}
    assert {path.name for path in built.iterdir()} == names
    assert not any(photos.name.encode() in (built / name).read_bytes() for name in names - {"data"})


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_checks_it(built):
    result = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=built, capture_output=True, text=True, check=True)
    assert result.stdout.count(": OK") == 5 * 3 + 1


def test_each_image_is_decoded_once(photos, tmp_path, monkeypatch):
    decoded, decode = [], making.decode
    monkeypatch.setattr(making, "decode", lambda at, **options: decoded.append(at) or decode(at, **options))
    build_c.build(source=photos, out=tmp_path, corruptions="contrast,brightness", workers=1)
    assert len(decoded) == len(set(decoded)) == 12


def test_the_demo_and_the_commands_that_follow_it(tmp_path):
    result = run_cli("demo", cwd=tmp_path, env={"HF_HUB_OFFLINE": "1", "BUILD_C_SOURCE": "not-for-the-demo"})
    assert "4 images × 96 variants" in result.stdout, result.stderr
    assert "img/s" in result.stderr
    assert run_cli(*result.stdout.rpartition("build-c ")[2].split(), cwd=tmp_path).stdout.startswith("OK: 192 shards")
    facts = json.loads(run_cli("info", "demo-c", "--json", cwd=tmp_path).stdout)
    assert (facts["samples"], facts["classes"], facts["variants"]["fog"]) == (4, 1000, [1, 2, 3, 4, 5])
    assert facts["digest"] in run_cli("info", "demo-c", cwd=tmp_path).stdout
    assert len(json.loads(run_cli("list", "--json").stdout)) == 19 + 2  # and two on request


def test_the_source_may_come_from_the_environment(photos, tmp_path):
    result = run_cli("imagenet", "--corruptions", "clean", cwd=tmp_path, env={"BUILD_C_SOURCE": str(photos)})
    assert "partial" in result.stdout
    assert build_c.verify(tmp_path / "imagenet-c")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--corruptions", "fogg"], "did you mean 'fog'"),
        (["--source", "nowhere"], "nowhere"),
        (["--source", "empty"], "no image"),
        (["--format", "jpeg2000"], "did you mean 'jpeg'"),
        (["--resolution", "384"], "224, 299 or 64"),
        (["--workers", "0"], "at least 1"),
        (["--out", "mine"], "already holds something else"),
        (["--out", "mine/notes.txt"], "is a file"),
    ],
)
def test_a_wrong_call_gets_one_sentence_and_writes_nothing(options, message, photos, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("mine")
    result = run_cli("imagenet", "--source", photos, "--out", "new/out", *options, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert message in result.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "mine", "notes.txt"]


def test_someone_elses_manifest_is_not_overwritten(photos, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "a web app"}')
    result = run_cli("imagenet", "--source", photos, "--out", tmp_path)
    assert "not a build-c manifest" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"name": "a web app"}']


@pytest.mark.parametrize(
    ("suite", "options", "shape", "recipe"),
    [
        ("imagenet", {"resolution": 299}, (299, 299, 3), "inception"),
        ("imagenet", {"resolution": 64}, (64, 64, 3), "tiny"),
        ("folder", {}, (48, 64, 3), "imagenet"),
        ("folder", {"recipe": "cifar"}, (32, 32, 3), "cifar"),
        ("folder", {"recipe": "mnist"}, (28, 28), "mnist"),
    ],
)
def test_each_recipe_prepares_and_corrupts_in_its_own_way(suite, options, shape, recipe, photos, tmp_path):
    name = "fog+motion_blur"
    build_c.build(suite, source=photos, out=tmp_path, corruptions=name, severities=2, format="png", **options)
    key, clean, _ = build_c.load(tmp_path, "clean")[3]
    source = Image.open(photos / f"{key}.JPEG").convert("L" if recipe == "mnist" else "RGB")
    source = source.crop((4, 3, 60, 45)) if recipe == "inception" else source
    assert np.array_equal(clean, source.resize(shape[1::-1], Image.Resampling.BILINEAR))
    expected = build_c.corrupt(clean, name, 2, recipe=recipe, key=key)
    assert np.array_equal(build_c.load(tmp_path, name, 2)[3][1], expected)


def test_very_small_images_get_a_hint(photos, tmp_path, capsys):
    build_c.build("folder", source=photos, out=tmp_path, corruptions="clean", workers=1)
    assert "--recipe cifar" in capsys.readouterr().err


def test_a_sequence_is_one_sample(photos, tmp_path):
    build_c.build("imagenet-p", source=photos, out=tmp_path, corruptions="shot_noise,translate", limit=1, severities=1)
    (clean,), (noisy,), (moving,) = (samples_in(tmp_path, name) for name in ("clean/0", "shot_noise/1", "translate/1"))
    assert [name for name in moving if name.endswith("jpg")] == [f"{frame:02}.jpg" for frame in range(41)]
    assert noisy["00.jpg"] == moving["20.jpg"] == clean["jpg"]
    assert len({noisy[f"{frame:02}.jpg"] for frame in range(31)}) == 31


@pytest.mark.parametrize("key", ["plain", "é/" + "long " * 60])
def test_a_shard_is_what_tarfile_would_write(key, tmp_path):
    members = {"jpg": bytes(300_001), "cls": b"7", "json": b""}
    with (tmp_path / "shard").open("wb") as file:
        writer = ShardWriter("data/clean/0/00000.tar", file.write)
        writer.add(photo(2, 2), tar_entries(key, members))
        size = writer.finish().size
    with tarfile.open(fileobj=(theirs := io.BytesIO()), mode="w", encoding="utf-8") as archive:
        for kind, content in members.items():
            member = tarfile.TarInfo(f"{key}.{kind}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert (tmp_path / "shard").read_bytes() == theirs.getvalue()[:size]
    assert next(iter(webdataset.WebDataset([str(tmp_path / "shard")], shardshuffle=False)))["__key__"] == key


@pytest.mark.parametrize("pixels", [photo(1, 1), photo(300, 211), photo(257, 254)[..., 0]], ids=lambda p: str(p.shape))
def test_a_png_holds_its_pixels(pixels):
    Image.open(io.BytesIO(encode_png(pixels))).verify()
    assert np.array_equal(Image.open(io.BytesIO(encode_png(pixels))), pixels)


@pytest.mark.parametrize(("images", "workers"), [(50_000, 64), (200, 2), (50_000, 48), (200, 16)])
def test_the_work_is_cut_to_keep_the_workers_busy(images, workers):
    blocks = plan.cut_evenly(range(images), plan.default_shard_size(images, 1000))
    variants = list(choose(find_recipe("imagenet"), None, None))
    tasks = list(plan.share_out(blocks, dict.fromkeys(blocks, variants), workers))
    assert sorted((block, each) for block, some in tasks for each in some) == sorted(
        (block, each) for block in blocks for each in variants
    )
    loads = [0] * workers
    for block, some in tasks:
        loads[loads.index(min(loads))] += len(blocks[block]) * len(some)
    assert sum(loads) / (workers * max(loads)) > 0.75

"""What a build writes, and the calls it refuses."""

import hashlib
import io
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import build_c
from build_c.builders import renderer
from build_c.builders.job import split_work
from build_c.builders.plan import default_shard_size
from build_c.recipes.registry import get_recipe
from build_c.recipes.selection import select_variants
from tests.support import WORDNET_IDS, run, samples_in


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
    names = {"README.md", "croissant.json", "manifest.json", "SHA256SUMS", "_info.json", "preview.jpg", "data"}
    assert {path.name for path in built.iterdir()} == names
    assert not any(photos.name.encode() in (built / name).read_bytes() for name in names - {"data"})


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_checks_it(built):
    result = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=built, capture_output=True, text=True, check=True)
    assert result.stdout.count(": OK") == 5 * 3 + 1


def test_each_image_is_decoded_once(photos, tmp_path, monkeypatch):
    decoded, decode = [], renderer.decode
    monkeypatch.setattr(renderer, "decode", lambda at, **options: decoded.append(at) or decode(at, **options))
    build_c.build(source=photos, out=tmp_path, corruptions="contrast,brightness", workers=1)
    assert len(decoded) == len(set(decoded)) == 12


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
def test_each_recipe_preprocesses_and_corrupts_in_its_own_way(suite, options, shape, recipe, photos, tmp_path):
    name = "fog+motion_blur"
    build_c.build(suite, source=photos, out=tmp_path, corruptions=name, severities=2, format="png", **options)
    key, clean, _ = build_c.load(tmp_path, "clean")[3]
    source = Image.open(photos / f"{key}.JPEG").convert("L" if recipe == "mnist" else "RGB")
    source = source.crop((4, 3, 60, 45)) if recipe == "inception" else source
    assert np.array_equal(clean, source.resize(shape[1::-1], Image.Resampling.BILINEAR))
    expected = build_c.corrupt(clean, name, 2, recipe=recipe, key=key)
    assert np.array_equal(build_c.load(tmp_path, name, 2)[3][1], expected)


def test_a_sequence_is_one_sample(photos, tmp_path):
    build_c.build("imagenet-p", source=photos, out=tmp_path, corruptions="shot_noise,translate", limit=1, severities=1)
    (clean,), (noisy,), (moving,) = (samples_in(tmp_path, name) for name in ("clean/0", "shot_noise/1", "translate/1"))
    assert [name for name in moving if name.endswith("jpg")] == [f"{frame:02}.jpg" for frame in range(41)]
    assert noisy["00.jpg"] == moving["20.jpg"] == clean["jpg"]
    assert len({noisy[f"{frame:02}.jpg"] for frame in range(31)}) == 31


def test_the_demo_and_the_commands_that_follow_it():
    result = run("demo", env={"HF_HUB_OFFLINE": "1", "BUILD_C_SOURCE": "not-for-the-demo"})
    assert "img/s" in result.err
    assert "192" in run(*result.out.rpartition("build-c ")[2].split()).out
    facts = run("info", "demo-c", "--json").json
    assert (facts["samples"], facts["classes"], facts["variants"]["fog"]) == (4, 1000, [1, 2, 3, 4, 5])
    assert facts["digest"] in result.out
    assert facts["digest"] in run("info", "demo-c").out


def test_the_source_may_come_from_the_environment(photos, monkeypatch):
    monkeypatch.setenv("BUILD_C_SOURCE", str(photos))
    assert run("imagenet", "--corruptions", "clean", "--workers", 1, "--json").json["partial_source"]
    assert build_c.verify("imagenet-c")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--corruptions", "fogg"], "'fog'"),
        (["--source", "nowhere"], "nowhere"),
        (["--source", "empty"], "empty"),
        (["--format", "jpeg2000"], "'jpeg'"),
        (["--resolution", "384"], "299"),
        (["--workers", "0"], "--workers"),
        (["--workers", "1", "--scheduler", "somewhere"], "--scheduler"),
        (["--out", "mine"], "mine"),
        (["--out", "mine/notes.txt"], "notes.txt"),
    ],
)
def test_a_wrong_call_gets_one_line_and_writes_nothing(options, named, photos):
    Path("empty").mkdir()
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    result = run("imagenet", "--source", photos, "--out", "new/out", *options, status=2)
    assert (result.out, result.err.count("\n")) == ("", 1), result.err
    assert named in result.err
    assert sorted(path.name for path in Path().rglob("*")) == ["empty", "mine", "notes.txt"]


@pytest.mark.parametrize("option", [{"annotations": "a.json"}, {"noise_matrix": "matrix"}, {"split": "test"}])
def test_an_option_that_the_suite_cannot_use_is_refused(option, photos):
    with pytest.raises(ValueError, match=next(iter(option))):
        build_c.build("imagenet", source=photos, **option)


def test_someone_elses_manifest_is_not_overwritten(photos):
    Path("manifest.json").write_text('{"name": "a web app"}')
    assert "manifest.json" in run("imagenet", "--source", photos, "--out", ".", status=1).err
    assert [path.read_text() for path in Path().iterdir()] == ['{"name": "a web app"}']


def test_very_small_images_get_a_warning(photos):
    with pytest.warns(build_c.BuildCWarning, match="cifar"):
        build_c.build("folder", source=photos, corruptions="clean", workers=1)


@pytest.mark.parametrize(("images", "workers"), [(50_000, 64), (200, 2), (50_000, 48), (200, 16)])
def test_the_work_is_cut_to_keep_the_workers_busy(images, workers):
    size = default_shard_size(images, 1000)
    sizes = {start // size: min(size, images - start) for start in range(0, images, size)}
    variants = select_variants(get_recipe("imagenet"), None, None)
    tasks = list(split_work(dict.fromkeys(sizes, variants), sizes, workers))
    assert sorted((block, each) for block, some in tasks for each in some) == sorted(
        (block, each) for block in sizes for each in variants
    )
    loads = [0] * workers
    for block, some in tasks:
        loads[loads.index(min(loads))] += sizes[block] * len(some)
    assert sum(loads) / (workers * max(loads)) > 0.75

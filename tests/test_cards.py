"""The card loads with the real `datasets`, and its examples and commands run."""

import os
import re
import shlex
import shutil
import sys

import datasets
import pytest
import yaml
from huggingface_hub import DatasetCard
from PIL import Image

import build_c
from build_c.manifests.layouts import LAYOUTS, WebDataset
from tests.conftest import BUILT_OPTIONS
from tests.support import photo, run, samples_in, shard_bytes


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def blocks(root, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (root / "README.md").read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("streaming", [False, True])
def test_datasets_reads_every_sample(built, streaming):
    loaded = datasets.load_dataset(str(built), "contrast", split="severity_3", streaming=streaming)
    assert isinstance(loaded.features["cls"], datasets.ClassLabel)
    assert loaded.features["cls"].int2str(281) == "n02123045"
    expected = [(s["__key__"], int(s["cls"]), (224, 224)) for s in samples_in(built, "contrast/3")]
    assert [(row["__key__"], row["cls"], row["jpg"].size) for row in loaded] == expected


def test_a_rebuilt_folder_is_not_served_from_the_cache(photos, tmp_path):
    firsts = []
    for seed in (0, 1):
        shutil.rmtree(tmp_path / "same", ignore_errors=True)
        build_c.build(source=photos, out=tmp_path / "same", seed=seed, workers=1, **BUILT_OPTIONS)
        firsts.append(datasets.load_dataset(str(tmp_path / "same"), "gaussian_noise")["severity_1"][0]["jpg"].tobytes())
    assert firsts[0] != firsts[1]


def test_the_body(built):
    text = (built / "README.md").read_text("utf-8")
    for words in ("rebuild", "Partial", "non-commercial", "hendrycks2019", build_c.verify(built).digest):
        assert words in text
    assert len(text) < 30_000
    assert DatasetCard(text).data.configs[0]["config_name"] == "clean"
    assert Image.open(built / "preview.jpg").width > 300


@pytest.mark.parametrize(
    "library", ["datasets", "webdataset", "build_c", pytest.param("timm", marks=pytest.mark.torch)]
)
def test_the_snippets_run(library, built, monkeypatch):
    pytest.importorskip(library)
    monkeypatch.chdir(built)
    (snippet,) = (code for code in blocks(built, "python") if re.search(rf"(import|from) {library}\b", code))
    exec(snippet, names := {})
    assert getattr(names["image"], "shape", None) == (224, 224, 3) or names["image"].size == (224, 224)


@pytest.mark.parametrize(
    ("suite", "options"),
    [
        ("imagenet", {"resolution": 64, "severities": "2,5", "seed": 9, "limit": 5}),
        ("folder", {"recipe": "mnist"}),
        ("folder", {"corruptions": "fog:2+snow:4,greyscale,frost:3", "format": "png"}),
        ("imagenet-p", {"corruptions": "rotate", "limit": 2}),
    ],
)
def test_the_command_rebuilds_it_and_every_config_loads(suite, options, photos, tmp_path):
    root = build_c.build(suite, source=photos, out=tmp_path / "first", workers=1, **options)
    for command in blocks(root, "sh")[0].splitlines():
        words = [photos if word == "SOURCE" else word for word in shlex.split(command)[1:]]
        run(*words, "--workers", 1)
    assert shard_bytes(tmp_path / "rebuilt") == shard_bytes(root)
    assert (tmp_path / "rebuilt/manifest.json").read_bytes() == (root / "manifest.json").read_bytes()
    last = datasets.get_dataset_config_names(str(root))[-1]
    for split in datasets.load_dataset(str(root), last).values():
        assert None not in split[0].values()


def test_another_layout_gets_no_example_or_command_that_would_not_work(photos, monkeypatch):
    class Boxes(WebDataset):
        name, extension, libraries = "boxes", "box", ()

    monkeypatch.setitem(LAYOUTS, Boxes.name, Boxes())
    root = build_c.build(source=photos, corruptions="contrast:1", limit=2, layout="boxes", workers=1)
    assert ["build_c.load(" in code for code in blocks(root, "python")] == [True]
    assert [command.split()[1] for command in blocks(root, "sh")] == ["reproduce"]
    assert "configs" not in DatasetCard.load(root / "README.md").data
    assert not (root / "_info.json").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_class_folder_whose_name_is_not_utf_8(tmp_path):
    folder = tmp_path / "source" / os.fsdecode(b"caf\xe9")
    folder.mkdir(parents=True)
    Image.fromarray(photo(8, 8)).save(folder / "a.png")
    root = build_c.build("folder", source=folder.parent, out=tmp_path / "out", corruptions="clean")
    loaded = datasets.load_dataset(str(root), "clean", split="test")
    assert (loaded.features["cls"].names, loaded[0]["__key__"]) == (["caf\\xe9"], "caf%E9/a")


def test_class_names_stay_text(tmp_path):
    names = ["1e3", "no", "a: b", "# title", "[x](y)", "<b>", "null", "*star", "'q\"", "---", "```", "猫"]
    for name in names:
        (tmp_path / "source" / name).mkdir(parents=True)
        Image.fromarray(photo(8, 8)).save(tmp_path / "source" / name / "a.b.png")
    (tmp_path / "source/no/```\n<img src=x>.png").write_text("not an image")
    root = build_c.build("folder", source=tmp_path / "source", out=tmp_path / "out", corruptions="clean", skip_bad=True)
    loaded = datasets.load_dataset(str(root), "clean", split="test")
    assert (loaded.features["cls"].names, sorted(loaded["cls"])) == (sorted(names), list(range(12)))
    _, matter, body = re.split(r"^---$", (root / "README.md").read_text("utf-8"), maxsplit=2, flags=re.M)
    assert yaml.safe_load(matter)["pretty_name"] == "Corrupted images"
    assert "<img" not in body

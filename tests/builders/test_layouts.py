"""WebDataset shards, and other layouts that are each one declaration."""

import base64
import io
import tarfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import webdataset

import build_c
from build_c.manifests.dataset import open_dataset
from build_c.manifests.layouts import LAYOUTS
from build_c.sources.locations import DiskFile
from build_c.sources.samples import Listing, Sample
from build_c.suites import SUITES
from tests.builders.running import files
from tests.conftest import BUILT_OPTIONS


class Tsv(build_c.Layout):
    """A line for each sample: its key, then each member's name and its bytes in base64."""

    name = extension = "tsv"

    @contextmanager
    def writer(self, output):
        def add(sample):
            cells = [f"{name}\t{base64.b64encode(content).decode()}" for name, content in sample.members.items()]
            output.write("\t".join([sample.key, *cells]).encode() + b"\n")

        yield add

    def index(self, path):
        offset = 0
        with path.open("rb") as file:
            for line in file:
                yield line.rstrip(b"\n").split(b"\t")[0].decode(), offset
                offset += len(line)

    def read(self, path, location):
        with path.open("rb") as file:
            file.seek(location)
            _, *cells = file.readline().decode().rstrip("\n").split("\t")
        return {name: base64.b64decode(text) for name, text in zip(cells[::2], cells[1::2], strict=True)}


@pytest.fixture(autouse=True)
def _registered():
    build_c.register_layout(Tsv())
    yield
    LAYOUTS.pop("tsv", None)


def test_another_layout_is_built_verified_loaded_repaired_and_reproduced(photos, built):
    layout = "tsv"
    out = build_c.build(source=photos, out="out", layout=layout, workers=2, **BUILT_OPTIONS)
    facts = build_c.info(out)
    assert (facts["layout"], facts["format_version"], build_c.verify(out).problems) == (layout, 4, ())
    assert facts["digest"] != build_c.info(built)["digest"]
    assert "tar" not in {path.suffix[1:] for path in out.rglob("*")}
    assert ".tar" not in (out / "README.md").read_text("utf-8")
    np.testing.assert_equal(list(build_c.load(out, "contrast", 3)), list(build_c.load(built, "contrast", 3)))

    whole, victim = files(out), max(path for path in out.glob("data/contrast/1/**/*") if path.is_file())
    victim.write_bytes(b"damaged")
    assert victim.name in build_c.verify(out).problems[0]
    build_c.build(source=photos, out=out, layout=layout, workers=1, **BUILT_OPTIONS)
    assert files(out) == whole
    assert files(build_c.reproduce(out, source=photos, out="again", workers=1)) == whole


def test_a_suite_declares_its_layout_and_a_reader_must_know_it(photos, monkeypatch):
    monkeypatch.setitem(SUITES, "imagenet", replace(SUITES["imagenet"], layout="tsv"))
    out = build_c.build(source=photos, corruptions="contrast:1", workers=1)
    assert (out / "data/contrast/1/00001.tsv").is_file()
    with pytest.raises(ValueError, match="layout tsv"):
        build_c.build(source=photos, corruptions="contrast:1", layout="webdataset")
    del LAYOUTS["tsv"]
    with pytest.raises(build_c.BuildCError, match="'tsv'"):
        build_c.load(out, "clean")


def test_naming_the_default_layout_changes_no_digest(photos, built):
    out = build_c.build(source=photos, layout="webdataset", workers=1, **BUILT_OPTIONS)
    assert files(out) == files(built)
    assert b"layout" not in (out / "manifest.json").read_bytes()


def test_a_sample_may_have_several_images_or_none(photos, monkeypatch):
    left = DiskFile(str(min(photos.rglob("*.JPEG"))))
    samples = [
        Sample("pair", (("left", left), ("right", left)), annotation=b"[1]"),
        Sample("text", (), annotation=b"2"),
    ]
    rules = replace(SUITES["folder"].source, list_samples=lambda _: Listing(samples))
    monkeypatch.setitem(SUITES, "folder", replace(SUITES["folder"], source=rules))
    out = build_c.build("folder", source=photos, corruptions="gaussian_noise:1", workers=1)
    dataset = open_dataset(out)
    clean, noisy = (dict(dataset.samples(variant)) for variant in dataset.variants)
    assert clean["text"] == noisy["text"] == {"json": b"2"}
    assert list(noisy["pair"]) == ["left.jpg", "right.jpg", "json"]
    assert clean["pair"]["left.jpg"] == clean["pair"]["right.jpg"]
    assert noisy["pair"]["left.jpg"] != noisy["pair"]["right.jpg"]
    assert build_c.verify(out)


@pytest.mark.parametrize("key", ["plain", "é/" + "long " * 60])
def test_a_webdataset_shard_is_what_tarfile_would_write(key):
    members, layout, shard = {"jpg": bytes(300_001), "cls": b"7", "json": b""}, LAYOUTS["webdataset"], Path("shard")
    with shard.open("wb") as file, layout.writer(SimpleNamespace(write=file.write)) as add:
        add(build_c.StoredSample(key, members))
    with tarfile.open(fileobj=(theirs := io.BytesIO()), mode="w", encoding="utf-8") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(f"{key}.{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert theirs.getvalue().startswith(shard.read_bytes())
    assert next(iter(webdataset.WebDataset(["shard"], shardshuffle=False)))["__key__"] == key
    assert [(found, layout.read(shard, location)) for found, location in layout.index(shard)] == [(key, members)]

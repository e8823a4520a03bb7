"""WebDataset shards, and other layouts that are each one declaration."""

import base64
import io
import tarfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import webdataset
from PIL import Image

import build_c
from build_c.builders.encoding import encode_png
from build_c.manifests.dataset import open_dataset
from build_c.manifests.images import decode_sample
from build_c.manifests.layouts import LAYOUTS
from build_c.sources.locations import DiskFile
from build_c.sources.samples import Listing, Sample
from build_c.suites import SUITES
from build_c.variants import CLEAN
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


def tar_of(names, **fields):
    with tarfile.open("shard", "w", encoding="utf-8") as archive:
        for number, name in enumerate(names):
            member = tarfile.TarInfo(name).replace(**(fields if number else {}))
            member.size = 600
            archive.addfile(member, io.BytesIO(bytes([number]) * 600))
    return Path("shard")


@pytest.mark.parametrize(("key", "fields"), [("b", {}), ("é", {}), ("b" * 96, {}), ("b" * 97, {}), ("b", {"mtime": 7})])
def test_plain_and_other_tar_headers_may_follow_each_other(key, fields):
    layout, shard = LAYOUTS["webdataset"], tar_of(["a.jpg", f"{key}.jpg", f"{key}.cls", "c.jpg"], **fields)
    keys, locations = zip(*layout.index(shard), strict=True)
    assert keys == ("a", key, "c")
    expected = [{"jpg": b"\0" * 600}, {"jpg": b"\1" * 600, "cls": b"\2" * 600}, {"jpg": b"\3" * 600}]
    assert layout.read_many(shard, locations) == [layout.read(shard, each) for each in locations] == expected


@pytest.mark.parametrize("name", ["../b.jpg", "/b.jpg", "b//c.jpg", "b\\c.jpg", "c:b.jpg", "b.jpg/c", "b"])
def test_an_unsafe_name_in_a_plain_tar_header_is_refused(name):
    with pytest.raises(build_c.BuildCError, match="unsafe"):
        list(LAYOUTS["webdataset"].index(tar_of(["a.jpg", name])))


def test_a_cut_member_or_a_wrong_checksum_is_not_listed():
    layout, shard = LAYOUTS["webdataset"], tar_of(["a.jpg", "b.jpg"])
    whole = shard.read_bytes()
    shard.write_bytes(whole.replace(b"b.jpg", b"c.jpg"))
    assert [key for key, _ in layout.index(shard)] == ["a"]  # as in tarfile; the reader then misses a sample
    shard.write_bytes(whole[:2100])
    with pytest.raises(build_c.BuildCError, match="not a readable tar"):
        list(layout.index(shard))


@pytest.mark.parametrize("shape", [(28, 28), (32, 32, 3), (1, 255, 3), (10, 1), (200, 200, 3), (9, 9, 4)])
def test_a_stored_png_has_the_pixels_that_pillow_reads(shape, built):
    settings = msgspec.structs.replace(open_dataset(built).manifest.settings, format="png")
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)

    def decoded(content):
        return decode_sample(settings, CLEAN, build_c.StoredSample("a", {"png": content}))

    ours = encode_png(pixels, compress=False)
    Image.fromarray(pixels).save(filtered := io.BytesIO(), "PNG", compress_level=0)
    for content in (ours, filtered.getvalue()):
        assert np.array_equal(decoded(content), pixels[..., :3] if pixels.ndim == 3 else pixels)
        assert decoded(content).flags.carray
    with pytest.raises(build_c.BuildCError, match="cannot be decoded"):
        decoded(ours[:50] + bytes([ours[50] ^ 1]) + ours[51:])

"""Building and reading a stream. Its shards are made small here: 8 images, in 5 shards."""

import re
import shutil
import tarfile
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest
import webdataset
from datasets import load_dataset
from msgspec.structs import replace as changed
from PIL import Image

import build_c
from build_c.builders.spec import Execution, make_spec, spec_from_manifest
from build_c.builders.streams import renderer
from build_c.errors import BuildCError
from build_c.manifests.dataset import open_dataset
from build_c.readers.computed import open_computed
from build_c.readers.stored import open_reader
from build_c.recipes.ccc import CCC
from build_c.remote.lookup import open_stored
from tests.builders.running import files
from tests.corruptions.published import golden
from tests.support import WORDNET_IDS, photo, run, small_streams

OPTIONS = {"difficulty": "hard", "speed": 4}
INFO = r"\+\+dir\+\+(n\d{8})\+\+name\+\+(.+)\+\+n1\+\+(\w+)\+\+s1\+\+(\d\.\d+)\+\+n2\+\+(\w+)\+\+s2\+\+(\d\.\d+)"


@pytest.fixture(scope="module", autouse=True)
def _small():
    with small_streams():
        yield


@pytest.fixture(scope="module")
def stream(photos, tmp_path_factory, _small):
    return build_c.build("ccc", source=photos, out=tmp_path_factory.mktemp("ccc") / "ccc", workers=1, **OPTIONS)


@pytest.fixture
def rendered(monkeypatch):
    """The images that a single worker has made."""
    keys, crop = [], renderer.random_crop
    monkeypatch.setattr(renderer, "random_crop", lambda *arguments: keys.append(1) or crop(*arguments))
    return keys


def members(root):
    return [
        {name: value for name, value in sample.items() if not name.startswith("__")}
        for sample in webdataset.WebDataset(sorted(map(str, Path(root).glob("data/*.tar"))), shardshuffle=False)
    ]


def computing(source, workers=1, manifest=None):
    options = {"source": str(source)}
    spec = spec_from_manifest(manifest, options) if manifest else make_spec("ccc", options | OPTIONS)
    return open_computed("x", spec, Execution(workers), Path("results/work"))


def rows(batches):
    return [(batch.samples, batch.hashes, batch.images.tobytes()) for batch in batches]


def with_other_pixels(photos, stream):
    """A copy of the source, in which the stream's first image is another."""
    source = shutil.copytree(photos, "source")
    folder, name = re.fullmatch(INFO, members(stream)[0]["info"].decode()).groups()[:2]
    Image.fromarray(photo(48, 64, 99)).save(Path(source, folder, name), "JPEG")
    return source


def test_the_authors_loader_reads_it(stream, photos):
    with tarfile.open(stream / "data/serial_00001.tar") as shard:
        assert shard.getnames()[:4] == ["sample_0.info", "sample_0.input.jpg", "sample_0.output.cls", "sample_1.info"]
    shards = webdataset.WebDataset(f"{stream}/data/serial_{{00000..00004}}.tar", shardshuffle=False)
    samples = list(shards.decode("pil").to_tuple("input.jpg", "output.cls", "info"))
    assert len(samples) == 40
    for start, step in zip(range(0, 40, 4), CCC.stream.steps("hard", 43), strict=False):
        names = set()
        for image, label, info in samples[start : start + 4]:
            folder, name, *parts = re.fullmatch(INFO, info.decode()).groups()
            assert parts == [str(each) for each in (*step.first, *step.second)]
            assert (image.size, label) == ((224, 224), WORDNET_IDS[folder])
            names.add(name if (photos / folder / name).exists() else None)
        assert len(names - {None}) == 4
    assert len({info for _, _, info in samples}) == 40
    assert len({info.split(b"++")[4] for _, _, info in samples}) == 12


def test_the_bytes_never_change():
    """A manifest stands for its stream, so this digest is part of the format."""
    Path("source/n02123045").mkdir(parents=True)
    for number in range(5):
        Image.fromarray(golden("ccc")["input"][40 * number :, : 50 + 40 * number]).save(
            f"source/n02123045/{number}.png"
        )
    out = build_c.build("ccc", source="source", limit=12, workers=1, **OPTIONS)
    assert build_c.info(out)["digest"][:16] == "38c3792f42f6cf83"


def test_the_bytes_depend_on_no_worker(stream, photos):
    run("ccc", "--source", photos, "--difficulty", "HARD", "--speed", 4, "--workers", 2, "--limit", 999)
    assert files(Path("ccc")) == files(stream)


def test_two_workers_share_one_shard(stream, photos):
    with small_streams(images=60, shard_images=60):
        assert members(build_c.build("ccc", source=photos, workers=2, **OPTIONS))[:40] == members(stream)


def test_a_limit_gives_the_first_images(stream, photos):
    short = build_c.build("ccc", source=photos, limit=11, workers=1, **OPTIONS)
    assert members(short) == members(stream)[:11]
    assert build_c.info(short)["stream"] == {"difficulty": "hard", "speed": 4, "source_images": 12}
    assert "the first 11 images" in run("info", short).out


def test_the_defaults_and_the_authors_spellings(photos):
    settings = make_spec("ccc", {}).settings
    assert (settings.stream.difficulty, settings.stream.speed, settings.seed) == ("medium", 1000, 43)
    pair = {"elastic_transform", "jpeg_compression"}
    starts = ((seed, next(CCC.stream.steps("easy", seed))) for seed in range(999))
    seed = next(seed for seed, step in starts if {step.first.corruption, step.second.corruption} == pair)
    [sample] = members(build_c.build("ccc", source=photos, difficulty="easy", speed=1, seed=seed, limit=1))
    assert set(re.fullmatch(INFO, sample["info"].decode()).groups()[2::2]) == {"elastic", "jpeg"}


@pytest.mark.filterwarnings("ignore:ConjunctiveGraph")
def test_the_card_is_true_and_other_libraries_read_the_files(stream, photos, monkeypatch, tmp_path):
    card, labels = (stream / "README.md").read_text(), [int(each["output.cls"]) for each in members(stream)]
    assert "another schedule" in card
    assert "extra_gated_prompt" in card
    [command] = re.findall("^build-c (ccc .*)", card, re.MULTILINE)
    assert run(*command.replace("SOURCE", str(photos)).split(), "--json").json["digest"] in card
    loaded = load_dataset(str(stream), split="test", cache_dir=tmp_path / "cache")
    assert (list(loaded["output.cls"]), loaded[39]["input.jpg"].size) == (labels, (224, 224))
    monkeypatch.setenv("CROISSANT_CACHE", str(tmp_path / "croissant"))  # it is read on import
    import mlcroissant

    records = mlcroissant.Dataset(stream / "croissant.json").records("data/serial_00001")
    found = {record["data/serial_00001/key"]: record["data/serial_00001/label"] for record in records}
    assert found == {b"sample_%d" % number: label for number, label in enumerate(labels[8:16])}
    monkeypatch.chdir(stream)
    exec(re.findall("```python\n(.*?)```", card, re.DOTALL)[-1], scope := {})
    assert [label for _, label in scope["dataset"]] == labels


def test_a_manifest_is_reproduced_but_not_from_other_images(stream, photos):
    alone = build_c.build("ccc", source=photos, out="alone", manifest_only=True, workers=1, **OPTIONS)
    assert not (alone / "data").exists()
    assert files(build_c.reproduce(alone, source=photos, workers=1)) == files(stream)
    assert build_c.verify("ccc", against=alone).ok
    assert "different source" in run("reproduce", alone, "--source", with_other_pixels(photos, stream), status=1).err


def test_a_stopped_build_resumes_and_a_damaged_one_is_repaired(stream, photos, rendered):
    def stopping(*arguments, crop=renderer.random_crop):
        if len(rendered) == 19:
            raise BuildCError("stop")
        return crop(*arguments)

    with patch.object(renderer, "random_crop", stopping), pytest.raises(BuildCError, match="stop"):
        build_c.build("ccc", source=photos, workers=1, **OPTIONS)
    with pytest.raises(BuildCError, match="source has changed"):
        build_c.build("ccc", source=with_other_pixels(photos, stream), workers=1, **OPTIONS)
    with pytest.raises(BuildCError, match="speed 4 instead of easy"):
        build_c.build("ccc", source=photos, difficulty="easy", speed=4)
    for made in (24, 8):
        rendered.clear()
        assert files(build_c.build("ccc", source=photos, workers=1, **OPTIONS)) == files(stream)
        assert len(rendered) == made
        Path("ccc/data/serial_00002.tar").write_bytes(b"cut")
        assert "serial_00002" in run("verify", "ccc", status=1).out


def test_a_skipped_image_leaves_the_stream_of_the_others(stream, photos):
    source = shutil.copytree(photos, "source")
    Path(source, "n01440764/broken.JPEG").write_bytes(b"no image")
    with pytest.raises(BuildCError, match="broken"):
        build_c.build("ccc", source=source, workers=1, **OPTIONS)
    out = build_c.build("ccc", source=source, skip_bad=True, workers=1, **OPTIONS)
    assert members(out) == members(stream)
    assert build_c.info(out)["skipped"] == ["n01440764/broken"]
    for number, each in enumerate((source, photos)):
        assert members(build_c.reproduce(out, source=each, out=str(number), workers=1)) == members(stream)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--speed 13", "only 12"),
        ("", "--speed 1000"),
        ("--speed 0", "--speed"),
        ("--difficulty tough", "easy"),
        ("--corruptions fog", "--corruptions"),
        ("--shard-size 5", "--shard-size"),
    ],
)
def test_a_wrong_call_builds_nothing(photos, flags, named):
    assert named in run("ccc", "--source", photos, *flags.split(), status=2).err
    assert not Path("ccc").exists()


def test_what_needs_variants_refuses_a_stream(stream, photos):
    for call in (lambda: build_c.load(stream, "fog", 3), lambda: build_c.generate("ccc", "fog", 3, source=photos)):
        with pytest.raises(BuildCError, match="batches"):
            call()
    assert "batches" in run("export", stream, "--out", "exported", status=2).err
    assert "--severities" in run("reproduce", stream, "--source", photos, "--severities", 3, status=2).err
    assert "'ccc'" in run("folder", "--source", photos, "--recipe", "ccc", status=2).err
    with pytest.raises(BuildCError, match="ccc"):
        build_c.build("imagenet", source=photos, speed=4)


def test_a_manifest_whose_shards_leave_a_gap_is_refused(stream):
    manifest = open_dataset(stream).manifest
    Path("manifest.json").write_bytes(
        changed(manifest, settings=changed(manifest.settings, shard_size=9)).sealed().encode()
    )
    assert "edited" in run("info", ".", status=1).err


@pytest.mark.parametrize(("size", "start", "stop", "workers"), [(7, 0, None, 2), (3, 5, 30, 1), (64, 39, 99, 1)])
def test_stored_and_computed_batches_are_the_same(stream, photos, size, start, stop, workers):
    with open_reader(open_stored(stream, None), Path("work")) as stored, computing(photos, workers) as computed:
        found = rows(stored.in_order(size, start, stop))
        assert rows(computed.in_order(size, start, stop)) == found
        assert computed.manifest().digest == stored.manifest().digest
    samples = [sample for batch, _, _ in found for sample in batch]
    assert [sample.members["jpg"] for sample in samples] == [each["input.jpg"] for each in members(stream)[start:stop]]
    assert {len(batch) for batch, _, _ in found[:-1]} <= {size}
    assert (photos / f"{samples[0].key}.JPEG").exists()


def test_a_reader_makes_no_shard_twice(photos, rendered):
    with computing(photos) as reader:
        assert sum(map(len, reader.in_order(5, 0, 20))) == len(rendered) == 20
    with computing(photos) as reader:
        assert sum(map(len, reader.in_order(5, 20))) == 20
        reader.manifest()
    assert len(rendered) == 40 + 8  # only the shard that was cut


def test_a_reader_stays_only_a_little_ahead(photos, rendered):
    with small_streams(images=10**7, shard_images=25_000), computing(photos) as reader:
        batches = reader.in_order(32, 1_000_000)
        assert len(list(islice(batches, 2))) == 2
        batches.close()
    assert 64 <= len(rendered) <= 4 * 32


def test_a_missing_shard_is_named_before_the_first_batch(stream):
    Path(shutil.copytree(stream, "copy"), "data/serial_00004.tar").unlink()
    with (
        patch("build_c.readers.stored._FETCH_AHEAD", 0),
        open_reader(open_stored("copy", None), Path("work")) as reader,
    ):
        assert len(list(reader.in_order(8, 0, 32))) == 4
        with pytest.raises(BuildCError, match="serial_00004"):
            next(reader.in_order(1))


def test_a_reader_checks_the_source_and_the_shards(stream, photos):
    manifest = open_dataset(stream).manifest
    source = with_other_pixels(photos, stream)
    with pytest.raises(BuildCError, match="different source"), computing(source, manifest=manifest) as reader:
        next(reader.in_order(1))
    shards = (changed(manifest.shards[0], sha256="0" * 64), *manifest.shards[1:])
    manifest = changed(manifest, shards=shards).sealed()
    with pytest.raises(BuildCError, match="serial_00000"), computing(photos, manifest=manifest) as reader:
        list(reader.in_order(4))

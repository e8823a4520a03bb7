"""Samples computed from the source are the stored ones."""

import json
import pickle

import numpy as np
import pytest

import build_c
from build_c.builders.build import reproduce
from build_c.builders.execution import maker as making
from build_c.builders.planning.options import specify, specify_again
from build_c.builders.planning.spec import Execution
from build_c.errors import BuildCError
from build_c.manifests.dataset import open_dataset
from build_c.readers import handover
from build_c.readers.computed_feed import computed_feed
from build_c.readers.feed import Parcel
from build_c.readers.stored import StoredFeed
from tests.conftest import BUILT_OPTIONS
from tests.sources.forms import DOT, write
from tests.support import shard_bytes

BOTH = ["gaussian_noise", "contrast"]


def whole(feed):
    return feed.opened(dict.fromkeys(feed.facts.variants, feed.facts.blocks))


def everything(feed):
    samples, ends = [], set()
    with whole(feed) as reader:
        for event in reader.parcels(3, None):
            if isinstance(event, Parcel):
                keys, pixels = (sample.key for sample in event.samples), map(np.ndarray.tobytes, event.images)
                samples += zip(event.variants, keys, event.hashes, pixels, strict=True)
            else:
                ends |= {(event.block, variant) for variant in event.variants}
    return sorted(samples), ends


def test_generate_gives_the_samples_of_load(built, photos):
    options = {"transform": np.transpose, "rank": np.int64(1), "world_size": 2}
    stored = build_c.load(built, BOTH[::-1], 3, **options)
    computed = pickle.loads(pickle.dumps(kept := build_c.generate("imagenet", BOTH[::-1], 3, source=photos, **options)))
    assert len(stored) == len(kept) == 12
    assert stored.classes == computed.classes
    assert (stored[0][1].shape, stored.classes[281]) == ((3, 224, 224), "n02123045")
    np.testing.assert_equal(list(computed), list(stored))
    np.testing.assert_equal(list(stored)[:6], list(build_c.load(built, "contrast", 3, **options)))
    np.testing.assert_equal(build_c.generate("imagenet", "clean", source=photos)[-1], build_c.load(built, "clean")[-1])
    np.testing.assert_equal(list(build_c.load(built, "benchmark", 1)), list(build_c.load(built, BOTH, 1)))


def test_generate_names_an_unreadable_image_or_leaves_it_out(tmp_path, capsys):
    source = write(tmp_path / "in.tar.gz", {"a.png": DOT, "b.png": DOT[:40], "c.png": DOT})
    with pytest.raises(BuildCError, match=r"b\.png"):
        list(build_c.generate("folder", "contrast", 1, source=source))
    assert {key for key, *_ in build_c.generate("folder", "contrast", 1, source=source, skip_bad=True)} == {"a", "c"}
    assert "1 unreadable image(s): b" in capsys.readouterr().err


@pytest.mark.torch
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_generate_in_a_dataloader(built, photos, start_method):
    data = pytest.importorskip("torch.utils.data")
    samples = build_c.generate("imagenet", BOTH, 1, source=photos)
    batches = data.DataLoader(samples, 5, num_workers=2, multiprocessing_context=start_method)
    expected = [image for _, image, _ in build_c.load(built, BOTH, 1)]
    np.testing.assert_array_equal(np.concatenate([images for _, images, _ in batches]), expected)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_computed_feed_has_the_members_and_digest_of_the_build(built, photos, tmp_path, workers):
    spec = specify("imagenet", {"source": photos, **BUILT_OPTIONS})
    with computed_feed("x", spec, Execution(workers), tmp_path / "work") as feed:
        assert everything(feed) == everything(StoredFeed(open_dataset(built)))
        assert feed.manifest().digest == build_c.verify(built).digest
    assert not list(tmp_path.rglob("*.tar"))


def test_workers_wait_for_the_reader_and_stop_with_it(built, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "_PARCEL_BYTES", 1)
    decoded, decode = [], making.decode
    monkeypatch.setattr(making, "decode", lambda at, **options: decoded.append(at) or decode(at, **options))
    spec = specify("imagenet", {"source": photos, **BUILT_OPTIONS})
    with computed_feed("x", spec, Execution(1), tmp_path / "work") as feed, whole(feed) as reader:
        parcels = reader.parcels(1, None)
        for _ in range(6):
            next(parcels)
        parcels.close()
    assert len(decoded) == 5  # the first block, of three
    with computed_feed("x", spec, Execution(1), tmp_path / "work") as feed:
        with feed.opened({}) as reader:
            assert list(reader.parcels(1, None)) == []
        assert feed.manifest().digest == build_c.verify(built).digest


def test_parcels_that_are_kept_are_never_overwritten(built, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(handover, "_PARCEL_BYTES", 1)
    monkeypatch.setattr(handover, "_MOST_MAPPED", 30)
    with (
        computed_feed("x", specify("imagenet", {"source": photos, **BUILT_OPTIONS}), Execution(1), tmp_path) as feed,
        whole(feed) as reader,
    ):
        kept = [each.images.data for each in reader.parcels(1, None) if isinstance(each, Parcel)]
    assert sorted(map(bytes, kept)) == sorted(each[-1] for each in everything(StoredFeed(open_dataset(built)))[0])


def test_a_feed_from_a_manifest_is_checked_against_it(built, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("build_c.builders.execution.maker.ENCODERS", {"jpeg": lambda pixels, _: pixels.tobytes()})
    spec = specify_again(open_dataset(built).manifest, {"source": photos})
    with computed_feed("x", spec, Execution(1), tmp_path) as feed, pytest.raises(BuildCError, match="their encoding"):
        everything(feed)


def test_manifest_only(built, photos, tmp_path):
    out = build_c.build(source=photos, out=tmp_path / "out", manifest_only=True, workers=1, **BUILT_OPTIONS)
    assert (out / "manifest.json").read_bytes() == (built / "manifest.json").read_bytes()
    assert json.loads((out / "manifest.json").read_bytes())["format_version"] == 1
    assert not (out / "data").exists()
    assert (build_c.verify(out).ok, build_c.verify(out).shards) == (True, 0)
    assert "holds no images" in (out / "README.md").read_text()
    with pytest.raises(ValueError, match="build-c reproduce"):
        build_c.load(out, "clean")
    assert shard_bytes(reproduce(open_dataset(out).manifest, source=photos, out=out, workers=1)) == shard_bytes(built)
    assert (out / "README.md").read_bytes() == (built / "README.md").read_bytes()
    with pytest.raises(ValueError, match="holds shards"):
        build_c.build(source=photos, out=out, manifest_only=True, **BUILT_OPTIONS)

"""Samples that are computed from the source are the stored ones."""

import itertools
import pickle
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import build_c
from build_c.builders import renderer
from build_c.builders.spec import Execution, make_spec, spec_from_manifest
from build_c.errors import BuildCError, BuildCWarning
from build_c.manifests.dataset import open_dataset
from build_c.manifests.layouts import StoredSample
from build_c.readers import batch_queue, computed
from build_c.readers.computed import open_computed
from build_c.readers.reader import BlockEnd, SampleBatch
from build_c.readers.stored import open_reader
from build_c.remote.lookup import open_stored
from build_c.variants import CLEAN, Variant
from tests.conftest import BUILT_OPTIONS

BOTH = ["gaussian_noise", "contrast"]


def computing(source, workers=1, **options):
    spec = make_spec("imagenet", {"source": str(source), **BUILT_OPTIONS, **options})
    return open_computed("x", spec, Execution(workers), Path("results/work"))


def all_blocks(reader):
    return dict.fromkeys(reader.info.variants, reader.info.blocks)


def rows(batch):
    return list(zip(batch.variants, batch.keys, batch.hashes, map(np.ndarray.tobytes, batch.frames), strict=True))


def scanned(reader):
    events = list(reader.scan(all_blocks(reader), 3))
    batches = [event for event in events if isinstance(event, SampleBatch)]
    assert max(map(len, batches)) == 3
    ends = {(event.block, variant) for event in events if isinstance(event, BlockEnd) for variant in event.variants}
    return sorted(row for batch in batches for row in rows(batch)), ends


@pytest.fixture(scope="module")
def stored(built):
    with open_reader(open_stored(built), Path(), None) as reader:
        return scanned(reader)


@pytest.fixture
def decoded(monkeypatch):
    """The source images that a single worker has decoded."""
    locations, decode = [], renderer.decode
    monkeypatch.setattr(renderer, "decode", lambda at, **options: locations.append(at) or decode(at, **options))
    return locations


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


def test_generate_names_an_unreadable_image_or_leaves_it_out(photos):
    bad = next(shutil.copytree(photos, Path("source")).rglob("*.JPEG"))
    bad.write_bytes(bad.read_bytes()[:40])
    with pytest.raises(BuildCError, match=bad.name):
        list(build_c.generate("imagenet", "contrast", 1, source="source"))
    with pytest.warns(BuildCWarning, match=bad.stem):
        assert len(list(build_c.generate("imagenet", "contrast", 1, source="source", skip_bad=True))) == 11


@pytest.mark.torch
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_generate_in_a_dataloader(built, photos, start_method):
    data = pytest.importorskip("torch.utils.data")
    samples = build_c.generate("imagenet", BOTH, 1, source=photos)
    batches = data.DataLoader(samples, 5, num_workers=1, multiprocessing_context=start_method)
    expected = [image for _, image, _ in build_c.load(built, BOTH, 1)]
    np.testing.assert_array_equal(np.concatenate([images for _, images, _ in batches]), expected)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_scan_gives_the_pixels_and_digest_of_the_build(built, photos, stored, workers):
    with computing(photos, workers) as reader:
        assert scanned(reader) == stored
        assert reader.manifest().digest == build_c.verify(built).digest
    assert not list(Path().rglob("*.tar"))


def test_workers_wait_for_the_reader_and_stop_with_it(built, photos, decoded, monkeypatch):
    monkeypatch.setattr(computed, "_MIN_SENT_BYTES", 1)
    with computing(photos) as reader, closing(reader.scan(all_blocks(reader), 1)) as batches:
        assert len(list(itertools.islice(batches, 6))) == 6
    assert len(decoded) == 5  # the first block of three
    with computing(photos) as reader:
        assert reader.manifest().digest == build_c.verify(built).digest


@pytest.mark.parametrize("mapped_slots", [0, 30])
def test_batches_that_are_kept_are_never_overwritten(photos, stored, monkeypatch, mapped_slots):
    monkeypatch.setattr(computed, "_MIN_SENT_BYTES", 1)
    monkeypatch.setattr(batch_queue, "_MAX_MAPPED_SLOTS", mapped_slots)
    with computing(photos) as reader:
        kept = [each.images[0].data for each in reader.scan(all_blocks(reader), 1) if isinstance(each, SampleBatch)]
    assert sorted(map(bytes, kept)) == sorted(row[-1] for row in stored[0])


def test_an_endless_stream_comes_in_order_through_a_small_buffer(built, photos, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with computing(photos, 2) as reader, open_reader(open_stored(built), Path(), None) as stored_reader:
        names = [(variant, sample.key) for sample in reader.labels() for variant in (CLEAN, Variant("contrast", 3))]
        drawn = itertools.count()
        endless = ([names[number % 24], names[number * 5 % 24]] for number in drawn)
        expected = stored_reader.fetch([names[number % 24], names[number * 5 % 24]] for number in range(40))
        with closing(reader.fetch(endless)) as batches:
            for theirs, ours in zip(expected, batches, strict=False):
                assert (rows(ours), ours.samples) == (rows(theirs), theirs.samples)
            assert next(drawn) <= 40 + 3
            assert 0 < len(list(tmp_path.rglob("*.slot"))) <= 8


def test_a_batch_may_hold_images_of_several_sizes():
    with batch_queue.BatchSender(Path(), 0) as sender:
        for side in (2, 3):
            sender.add(CLEAN, StoredSample(str(side), {}), side, np.full((1, side, side, 3), side, np.uint8))
        sender.send()
    batch = batch_queue.BatchReceiver(Path(), shared=True).take(0)
    assert not batch.is_uniform
    assert [(frames.shape[1], set(frames.flat)) for frames in batch.frames] == [(2, {2}), (3, {3})]


def test_a_task_that_runs_twice_gives_each_batch_once():
    receiver, received = batch_queue.BatchReceiver(Path(), shared=True), []
    for count in (2, 4):  # the first run dies halfway
        with batch_queue.BatchSender(Path(), 0) as sender:
            for number in range(count):
                sender.add(CLEAN, StoredSample("key", {}), 0, np.full((1, 1, 1, 1), number, np.uint8))
                sender.send()
                received += [batch.images.item() for batch in receiver.ready()]
    assert received == [0, 1, 2, 3]
    assert not list(Path().glob("*.header"))


def test_a_rerun_keeps_the_hashes_and_refuses_another_source(built, photos, decoded):
    source = shutil.copytree(photos, Path("source"))
    with computing(source) as reader:
        assert not reader.remembers_source
        reader.manifest()
    with computing(source, corruptions="contrast") as reader:
        assert reader.remembers_source
        assert reader.manifest().digest == build_c.verify(built).digest
    assert len(decoded) == 2 * 12  # once to hash, and once to compare
    with pytest.raises(BuildCError, match="seed 0"), computing(source, seed=1):
        pass
    first, second = sorted(source.rglob("*.JPEG"))[:2]
    shutil.copy(first, second)
    with computing(source) as reader, pytest.raises(BuildCError, match="source has changed"):
        reader.manifest()


def test_a_scan_from_a_manifest_is_checked_against_it(built, photos, monkeypatch):
    monkeypatch.setattr(renderer, "ENCODERS", {"jpeg": lambda pixels, _: pixels.tobytes()})
    spec = spec_from_manifest(open_dataset(built).manifest, {"source": str(photos)})
    with open_computed("x", spec, Execution(1), Path("work")) as reader, pytest.raises(BuildCError, match="encoding"):
        scanned(reader)


def test_a_first_pass_over_the_clean_images_spares_decoding_them_again(photos, stored, decoded):
    with computing(photos) as reader:
        first = [each for each in reader.scan({CLEAN: reader.info.blocks}, 3) if isinstance(each, SampleBatch)]
        assert len(decoded) == sum(map(len, first))
        assert scanned(reader) == stored
        assert len(decoded) == sum(map(len, first))

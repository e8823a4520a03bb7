import io
import pickle
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from build_c import BuildCError, BuildCWarning, build, load, push
from build_c.errors import UsageError
from tests.remote.folders import digest_of, fetched, flip_byte, forged

SHARD = "data/contrast/3/00001.tar"
DAMAGES = {
    "missing": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:5120]),
    "changed": flip_byte,
}


def stored(folder):
    """The samples of contrast/3, read with tarfile and Pillow alone."""
    members = {}
    for path in sorted(folder.glob("data/contrast/3/*.tar")):
        with tarfile.open(path) as archive:
            members |= {member.name: archive.extractfile(member).read() for member in archive}
    keys = [name.removesuffix(".jpg") for name in members if name.endswith(".jpg")]
    return [(k, Image.open(io.BytesIO(members[f"{k}.jpg"])).tobytes(), int(members[f"{k}.cls"])) for k in keys]


def plain(samples):
    return [(key, image.tobytes(), label) for key, image, label in samples]


def test_samples_are_the_stored_ones_in_order(built):
    samples = load(built, "contrast", 3)
    assert len(samples) == 12
    assert plain(samples) == plain(pickle.loads(pickle.dumps(samples))) == stored(built)
    assert plain([samples[-1], samples[np.int64(5)]]) == [stored(built)[-1], stored(built)[5]]
    image = samples[0][1]
    assert (image.shape, image.dtype, image.flags.writeable) == ((224, 224, 3), np.uint8, True)
    with pytest.raises(IndexError):
        samples[12]


def test_unlabelled_samples_have_label_minus_one(tmp_path):
    (tmp_path / "flat").mkdir()
    Image.new("RGB", (48, 40), "teal").save(tmp_path / "flat/one.png")
    build("folder", source=tmp_path / "flat", out=tmp_path / "out", corruptions="contrast", workers=1)
    [(key, image, label)] = load(tmp_path / "out", "clean")
    assert (key, image.shape, label) == ("one", (40, 48, 3), -1)


@pytest.mark.parametrize("world_size", [5, 17])
def test_ranks_share_the_samples_exactly(built, world_size):
    shares = [load(built, "contrast", 3, rank=rank, world_size=world_size) for rank in range(world_size)]
    assert [sample for share in shares for sample in plain(share)] == stored(built)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("start", "workers", "world_size"), [("fork", 4, 2), ("spawn", 2, 1)])
def test_dataloader_workers_yield_every_sample_once(built, start, workers, world_size):
    data = pytest.importorskip("torch.utils.data")
    seen = []
    for rank in range(world_size):
        samples = load(built, "contrast", 3, rank=rank, world_size=world_size)
        samples[0]  # reading in the parent must leave nothing that the workers would share
        loader = data.DataLoader(samples, batch_size=2, num_workers=workers, multiprocessing_context=start)
        for keys, images, labels in loader:
            seen += plain(zip(keys, images.numpy(), labels.tolist(), strict=True))
    assert seen == stored(built)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_shard_is_an_error_not_a_shorter_epoch(copy, damage):
    loaded_before = load(copy, "contrast", 3)
    DAMAGES[damage](copy / SHARD)
    with pytest.raises(BuildCError, match=rf"00001\.tar.*{damage}"):
        load(copy, "contrast", 3)
    with pytest.raises(BuildCError, match=damage):
        list(loaded_before)


@pytest.mark.parametrize(
    "call",
    [
        {"corruption": "contrst"},
        {"severity": 2},
        {"severity": None},
        {"rank": 2, "world_size": 2},
        {"rank": -1},
        {"revision": "main"},
    ],
)
def test_wrong_calls(built, call):
    with pytest.raises(UsageError):
        load(built, **{"corruption": "contrast", "severity": 3} | call)


def test_a_mistyped_folder_is_named_as_one():
    with pytest.raises(BuildCError, match=r"folder runs/imagenet-c.*repository runs/imagenet-c"):
        load("runs/imagenet-c", "fog", 1)


def test_a_repository_is_cached_variant_by_variant_and_repaired(hub, built, published, tmp_path):
    assert plain(load("org/set", "contrast", 3, rank=0, world_size=4)) == stored(built)[:3]
    assert fetched(hub) == ["data/contrast/3/00000.tar"]
    assert plain(load("hf://datasets/org/set", "contrast", 3)) == stored(built)
    assert fetched(hub) == [f"data/contrast/3/0000{number}.tar" for number in range(3)]
    hub.requests.clear()
    flip_byte(next((tmp_path / "home").rglob("00001.tar")))
    assert plain(load("org/set", "contrast", 3)) == stored(built)
    assert fetched(hub) == [SHARD]


def test_the_cache_follows_main_and_keeps_builds_apart(built, other, published):
    assert len(load("org/set", "clean")) == 12
    push(other, "org/set")
    assert plain(load("org/set", "clean")) == plain(load(other, "clean"))
    earlier = load("org/set", "clean", revision=f"digest-{digest_of(built)}")
    assert plain(earlier) == plain(load(built, "clean"))


def test_readers_may_fill_the_cache_at_once(built, published):
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(lambda rank: plain(load("org/set", "contrast", 3, rank=rank, world_size=4)), range(4))
    assert [sample for share in shares for sample in share] == stored(built)


@pytest.mark.parametrize(
    ("pattern", "how"), [("org/set$", 429), ("org/set$", "cut"), ("/tree/", 500), ("manifest", 503)]
)
def test_a_cached_variant_loads_while_the_hub_fails(hub, built, published, pauses, pattern, how):
    load("org/set", "contrast", 3)
    for method in ("GET", "HEAD"):
        hub.fail(method, pattern, how, times=999)
    with pytest.warns(BuildCWarning, match="org/set"):
        assert plain(load("org/set", "contrast", 3)) == stored(built)
    assert how != 429 or not pauses
    hub.fail("HEAD", "tar", 503, times=999)
    with pytest.raises(BuildCError, match="data/contrast/1"):
        load("org/set", "contrast", 1)


def test_a_cached_variant_loads_offline(hub, built, published, pauses):
    load("org/set", "contrast", 3)
    hub.close()
    assert plain(load("org/set", "contrast", 3)) == stored(built)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_the_cache_does_not_hide_lost_access(hub, published, status):
    load("org/set", "contrast", 3)
    hub.fail("GET", "org/set$", status, times=999)
    with pytest.raises(BuildCError, match="org/set"):
        load("org/set", "contrast", 3)


@pytest.mark.parametrize(("kind", "message"), [(".jpg", "jpg"), (".cls", "label")])
def test_an_unreadable_member_is_named(hub, built, kind, message):
    hub.seed("org/set", forged(built, SHARD, lambda member, old: b"?" if member.name.endswith(kind) else old))
    with pytest.raises(BuildCError, match=message):
        list(load("org/set", "contrast", 3))


def test_pull_and_load_need_neither_numba_nor_torch(published, tmp_path):
    script = """
import sys, build_c
build_c.pull("org/set", out="out", corruptions="contrast")
print(len(list(build_c.load("out", "clean"))), len(list(build_c.load("org/set", "clean"))))
print({"numba", "torch"} & set(sys.modules))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout == "12 12\nset()\n", run.stderr

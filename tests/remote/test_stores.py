"""What holds for the Hub and for a bucket alike: direct builds, pushes, and reading while either goes on or fails."""

import errno
import os
import shutil
import subprocess
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from distributed import LocalCluster

import build_c
from build_c import BuildCError, pull, push
from build_c.builders import tasks
from build_c.errors import UsageError
from build_c.remote import hub as hub_module
from tests.conftest import BUILT_OPTIONS
from tests.copies.making import corrupt, write, yolo
from tests.remote.folders import digest_of, files_in, shards_of
from tests.remote.places import FAULTS, Repository
from tests.support import CLI, run

pytestmark = pytest.mark.usefixtures("pauses")
OPTIONS = {
    "suite": "folder",
    "format": "png",
    "corruptions": "shot_noise",
    "severities": 1,
    "limit": 2,
    "shard_size": 1,
    "workers": 1,
}
WRITES = ("PUT|POST|DELETE", "^(?!.*(validate-yaml|preupload|objects/batch))")


@pytest.fixture(scope="module")
def small(photos, tmp_path_factory):
    """Three builds of two blocks: one, its extension, and another whose shards have the same paths and sizes."""
    changes = {"first": {}, "extended": {"severities": "1,2"}, "another": {"seed": 1}}
    folder = tmp_path_factory.mktemp("small")
    return {name: build_c.build(source=photos, out=folder / name, **OPTIONS | more) for name, more in changes.items()}


@pytest.fixture
def computed(monkeypatch):
    """The block of each task that has made shards."""
    blocks, run_in = [], tasks.BlockTask.run_in

    def recording(task, *arguments):
        blocks.extend([task.block] * bool(task.variants))
        return run_in(task, *arguments)

    monkeypatch.setattr(tasks.BlockTask, "run_in", recording)
    return blocks


def assert_holds(place, folder):
    files = {path: content for path, content in place.files.items() if not path.startswith("revisions/")}
    local = files_in(folder)
    assert files.keys() - {"LICENSE"} == local.keys()
    assert all(files[path] == local[path] for path in local.keys() - {"README.md", "croissant.json"})


def pulled_digest(place, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return pull(place.url, out=folder).digest


def test_a_direct_build_is_the_local_one_and_is_extended_and_repaired(place, photos, small, computed, tmp_path):
    flags = ["--corruptions", "shot_noise", "--severities", 1, "--limit", 2, "--shard-size", 1, "--format", "png"]
    assert (
        digest_of(small["first"]) in run("folder", "--workers", 1, "--source", photos, "--out", place.url, *flags).out
    )
    assert_holds(place, small["first"])
    assert build_c.build(source=photos, out=place.url, **OPTIONS | {"severities": 2}) == place.url
    assert_holds(place, small["extended"])

    path = "data/shot_noise/1/00001.tar"
    place.seed({path: place.files[path][::-1]})
    assert [problem.partition(":")[0] for problem in build_c.verify(place.url).problems] == [path]
    computed.clear()
    build_c.build(source=photos, out=place.url, **OPTIONS)
    assert computed == [1]
    assert_holds(place, small["extended"])
    with pytest.raises(UsageError, match=f"{place.url}.*seed"):
        build_c.build(source=photos, out=place.url, seed=1, **OPTIONS)
    assert list(Path().iterdir()) == [Path("home")]
    assert not list(tmp_path.rglob("*.tar"))


@pytest.mark.parametrize("place", ["bucket"], indirect=True)
def test_a_manifest_is_built_there_and_reproduced_in_parts(place, photos, small):
    build_c.build(source=photos, out=place.url, manifest_only=True, **OPTIONS | {"severities": "1,2"})
    assert build_c.info(place.url)["manifest_only"]
    assert not shards_of(place.files)
    build_c.reproduce(place.url, source=photos, out=place.url, workers=1)
    assert_holds(place, small["extended"])
    place.seed(dict.fromkeys(place.files))
    build_c.reproduce(small["extended"], source=photos, out=place.url, severities=2, workers=1)
    assert pull(place.url, out="part").variants == ["clean/0", "shot_noise/2"]


def test_a_slow_link_holds_the_workers_back(bucket, photos, computed, tmp_path):
    ahead, on_disk = [], []

    def look():
        threading.Event().wait(0.03)
        ahead.append(len(computed) - len(shards_of(bucket.files)))
        on_disk.append(len(list(tmp_path.glob("home/assets/*/*/build/data/clean/0/*"))))

    bucket.server.fail("PUT", r"\.tar", look, times=99)
    build_c.build(source=photos, out=bucket.url, **OPTIONS | {"corruptions": "clean", "limit": 8})
    assert len(ahead) == 8
    assert 2 <= max(ahead) <= 3  # the next blocks are computed meanwhile
    assert max(on_disk) <= 4


@pytest.mark.parametrize("place", ["hub"], indirect=True)
def test_a_killed_build_is_resumed_on_another_machine(place, photos, built, computed, tmp_path):
    reached, killed = threading.Event(), threading.Event()
    place.server.fail("PUT", r"\.tar|/lfs/", lambda: (reached.set(), killed.wait(60)), after=5, times=5)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in BUILT_OPTIONS.items()]
    command = [*CLI, "imagenet", "--source", photos, "--out", place.url, "--workers", "1", *flags]
    with subprocess.Popen(command, env=os.environ | {"HF_ASSETS_CACHE": str(tmp_path / "elsewhere")}) as process:
        assert reached.wait(200)
        process.kill()
    place.server.faults.clear()
    killed.set()
    build_c.build(source=photos, out=place.url, workers=1, **BUILT_OPTIONS)
    assert set(computed) <= {1, 2}
    assert_holds(place, built)


def test_a_clusters_workers_upload_for_themselves(bucket, photos, small, monkeypatch):
    # Only this process can see a path through /proc/self/cwd, which the workers take for their own.
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 2}
    with LocalCluster(**options) as cluster:
        Path("unshared").mkdir()
        monkeypatch.chdir("unshared")
        monkeypatch.setattr(
            "huggingface_hub.constants.HF_ASSETS_CACHE", "/proc/self/cwd" if Path("/proc").exists() else "."
        )
        build_c.build(source=photos, out=bucket.url, scheduler=cluster.scheduler_address, **OPTIONS | {"workers": None})
    assert_holds(bucket, small["first"])


@pytest.mark.parametrize(
    ("place", "job"), [("hub", "replacement"), ("bucket", "replacement"), ("hub", "extension")], indirect=["place"]
)
def test_a_job_that_fails_at_every_write_leaves_a_whole_dataset_and_resumes(place, photos, small, job, tmp_path):
    """Each run gets a little further than the last, until the store is full or the credentials expire."""
    new = small["another" if job == "replacement" else "extended"]
    push(small["first"], place.url)
    seen = set()
    for allowed, fault in enumerate(["full", "expired"] * 10):
        status, message = FAULTS[fault]
        place.server.fail(*WRITES, status, message=message, after=allowed, times=999)
        try:
            if job == "replacement":
                push(new, place.url)
            else:
                build_c.build(source=photos, out=place.url, **OPTIONS | {"severities": 2})
            break
        except BuildCError as error:
            assert fault in error.message  # noqa: PT017
        finally:
            place.server.faults.clear()
        seen.add(pulled_digest(place, tmp_path / "pulled"))
        assert "README.md" in place.files
    assert {digest_of(small["first"])} <= seen <= {digest_of(small["first"]), digest_of(new)}
    assert_holds(place, new)
    if job == "replacement":
        assert pull(place.url, out="old", revision=f"digest-{digest_of(small['first'])}").shards == 4


@pytest.mark.parametrize(
    ("place", "fault"), [("hub", "conflict"), ("hub", "rate limit"), ("bucket", "rate limit")], indirect=["place"]
)
def test_a_passing_refusal_of_every_write_is_retried(place, photos, small, fault, caplog):
    refused, (status, message) = set(), FAULTS[fault]
    receive = place.server.receive

    def refuse_each_once(method, path):
        with place.server.lock:
            if method in ("PUT", "POST", "DELETE") and (method, path) not in refused:
                refused.add((method, path))
                place.server.fail(method, "", status, message=message)
            else:
                refused.discard((method, path))
            return receive(method, path)

    with pytest.MonkeyPatch.context() as patch, caplog.at_level("INFO", "build_c"):
        patch.setattr(place.server, "receive", refuse_each_once)
        patch.setattr("build_c.remote.failures.RETRY_DELAYS", [0] * 99)  # the Hub's client sends several in one call
        build_c.build(source=photos, out=place.url, **OPTIONS)
        push(small["another"], place.url)
    assert_holds(place, small["another"])
    assert ("Waiting" in caplog.text) == (fault == "rate limit")


def test_a_reader_keeps_its_dataset_while_it_is_replaced(place, small):
    push(small["first"], place.url)
    batches = build_c.batches(place.url, protocol="continual", severities=1)
    push(small["another"], place.url)
    local = build_c.batches(small["first"], protocol="continual", severities=1)
    np.testing.assert_equal([batch.images for batch in batches], [batch.images for batch in local])
    assert batches.sequence_digest == local.sequence_digest


@pytest.mark.parametrize(("place", "protocol"), [("hub", None), ("bucket", "continual")], indirect=["place"])
def test_an_evaluation_keeps_only_a_few_shards_and_checks_each(place, built, protocol, tmp_path):
    place.seed(files_in(built))
    on_disk = []

    def model(images):
        on_disk.append(len(list(tmp_path.rglob("0*.tar"))))
        return np.eye(1000)[images.mean(axis=(1, 2, 3)).astype(int) % 2]

    options = {"protocol": protocol, "severities": 3 if protocol else None, "batch_size": 2}
    local = build_c.evaluate(model, built, **options)
    remote = build_c.evaluate(model, place.url, out="remote.csv", **options)
    assert remote.to_pandas()["value"].equals(local.to_pandas()["value"])
    assert max(on_disk) <= 3
    assert not list(tmp_path.rglob("*.tar"))
    path = "data/contrast/3/00001.tar"
    place.seed({path: place.files[path][::-1]})
    with pytest.raises(BuildCError, match=path):
        build_c.evaluate(model, place.url, **options)


def test_info_verify_and_load_read_a_copy_that_another_program_made(place, built):
    place.seed(files_in(built))
    assert run("info", place.url).out == run("info", built).out
    assert run("verify", place.url).out == run("verify", built).out
    np.testing.assert_equal(list(build_c.load(place.url, "contrast", 3)), list(build_c.load(built, "contrast", 3)))
    place.seed({"data/clean/0/00000.tar": None, "data/clean/0/00007.tar": b"x"})
    assert {problem.split(": ")[1][:5] for problem in build_c.verify(place.url).problems} == {"missi", "stray"}


@pytest.mark.parametrize("place", ["hub"], indirect=True)
def test_a_copy_of_ordinary_files_is_built_pushed_verified_and_pulled(place, monkeypatch):
    source = write("source", yolo(2) | {"labels/[ä] #1.txt": b"", ".hidden/README.md": b"# Theirs"})
    local = corrupt(source, images="images/**")
    corrupt(source, place.url, images="images/**")
    assert shards_of(place.files) == shards_of(files_in(local))
    place.seed({"data/clean/0/labels/val.cache": b"a harness's"})
    push(corrupt(source, images="images/**", corruptions="contrast:1"), place.url)
    assert "data/clean/0/labels/val.cache" in place.files
    assert build_c.verify(place.url).digest == pull(place.url, out="pulled").digest == digest_of(local)
    assert files_in(Path("pulled")) == files_in(local)
    place.seed({"data/contrast/1/labels/val/1.txt": b"0"})
    assert "labels/val/1.txt" in build_c.verify(place.url).problems[0]

    monkeypatch.setattr(hub_module, "MAX_FILES_IN_A_FOLDER", 3)
    with pytest.raises(BuildCError, match="folder"):
        corrupt(source, "hf://datasets/org/large", images="images/**")


def test_other_content_is_left_alone(place, photos, small):
    place.seed({"train.csv": b"theirs"})
    with pytest.raises(BuildCError, match=r"train\.csv"):
        push(small["first"], place.url)
    with pytest.raises(BuildCError, match=r"train\.csv"):
        build_c.build(source=photos, out=place.url, **OPTIONS)
    assert place.files == {"train.csv": b"theirs"}


def test_xet_carries_a_build_a_replacement_and_a_pull(hub, photos, small, monkeypatch, tmp_path):
    hub.use_xet(monkeypatch, tmp_path / "xet")
    build_c.build(source=photos, out="hf://datasets/org/set", **OPTIONS)
    assert_holds(Repository(hub), small["first"])
    push(small["another"], "org/set")
    pull("org/set", out="pulled")
    assert files_in(Path("pulled")) == files_in(small["another"])
    assert not [path for method, path in hub.requests if method == "PUT" or (method == "GET" and path.endswith(".tar"))]


def test_why_a_bucket_is_refused(bucket, new_clients, small, monkeypatch):
    assert "does not exist" in run("push", small["first"], "s3://absent/set", status=1).err
    assert "manifest.json" in run("info", bucket.url, status=1).err
    assert "--public" in run("push", small["first"], bucket.url, "--public", status=2).err
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "credentials" in run("info", bucket.url, status=1).err


def test_commits_are_full_when_there_are_many_files(hub, photos, monkeypatch):
    """As for all of ImageNet-C, at a smaller scale: a block's 4 shards and its checkpoint nearly fill a commit."""
    monkeypatch.setattr(hub_module, "FILES_PER_COMMIT", 8)
    monkeypatch.setattr(hub_module, "_PLANNED_COMMITS", 5)
    hub.files_per_commit, options = 10, OPTIONS | {"severities": "1-3", "limit": 8}
    build_c.build(source=photos, out="hf://datasets/org/set", **options)
    commits = hub.repos["org/set"].commits
    assert len(commits) - 1 <= 40 / 8 + 2
    commits_before = len(commits)
    another = build_c.build(source=photos, out="another", **options | {"seed": 1})
    push(another, "org/set")
    assert len(commits) - commits_before <= 32 / 8 + 3
    assert shards_of(hub.repos["org/set"].files) == shards_of(files_in(another))
    commits_before = len(commits)
    monkeypatch.setattr(hub_module, "FILES_PER_COMMIT", 16)
    monkeypatch.setattr("build_c.remote.push._BYTES_PER_UPLOAD", 1)  # as with large shards, an upload has 8 files
    hub.files_per_commit = 16
    fewer = build_c.build(source=photos, out="fewer", **options | {"seed": 1, "severities": 1})
    push(fewer, "org/set")  # it removes all data at once, and then commits the unchanged files again
    assert len(commits) - commits_before == 3  # the removal, 16 shards and the manifest
    assert shards_of(hub.repos["org/set"].files) == shards_of(files_in(fewer))


def test_a_full_local_disk_is_not_blamed_on_the_store(hub, photos, monkeypatch):
    monkeypatch.setattr(tasks.BlockTask, "run_in", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(BuildCError, match="HF_ASSETS_CACHE"):
        build_c.build(source=photos, out="hf://datasets/org/set", **OPTIONS)

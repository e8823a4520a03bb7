import json
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from build_c import BuildCError, build, pull, push, verify
from build_c.errors import UsageError
from tests.remote.folders import digest_of, fetched, files_in, flip_byte, forged, shards_of

pytestmark = pytest.mark.usefixtures("pauses")
SHARD = "data/contrast/3/00001.tar"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "pulled"


def test_a_pull_is_the_build_byte_for_byte(built, published, out):
    pulled = pull("org/set", out=out)
    assert files_in(out) == files_in(built)
    assert (pulled.commit, pulled.digest, pulled.shards) == (published.head, digest_of(built), 15)


def test_only_the_wanted_variants_are_fetched_and_a_later_pull_adds(hub, built, published, out):
    assert pull("org/set", out=out, corruptions="contrast", severities="3").variants == ["clean/0", "contrast/3"]
    assert {path.rpartition("/")[0] for path in fetched(hub)} == {"data/clean/0", "data/contrast/3"}
    assert verify(out)
    added = pull("org/set", out=out, corruptions="noise", severities="1")
    assert sorted(added.variants) == ["clean/0", "contrast/3", "gaussian_noise/1"]
    assert verify(out)
    pull("org/set", out=out)
    assert files_in(out) == files_in(built)
    assert fetched(hub) == sorted(shards_of(files_in(built)))


@pytest.mark.parametrize("choice", [{"corruptions": "fog"}, {"severities": "5"}, {"digest": "xyz"}])
def test_a_choice_that_matches_nothing_is_an_error(published, out, choice):
    with pytest.raises(UsageError):
        pull("org/set", out=out, **choice)
    assert not out.exists()


def test_a_recipe_may_have_more_than_five_severities(photos, out):
    Path("seven.toml").write_text('base = "imagenet"\n[contrast]\nlevel = [1, 2, 3, 4, 5, 6, 7]\n')
    options = {"recipe": "seven.toml", "corruptions": "contrast", "severities": "6,7", "limit": 1, "workers": 1}
    push(build("folder", source=photos, **options), "org/set")
    assert pull("org/set", out=out, severities=7).variants == ["clean/0", "contrast/7"]


def test_one_commit_is_read_even_if_main_moves_meanwhile(hub, built, published, out):
    hub.fail("GET", "/tree/", lambda: hub.seed("org/set", {SHARD: b"newer", "manifest.json": b"newer"}))
    pull("org/set", out=out)
    assert files_in(out) == files_in(built)


def test_revision_and_digest_pin_a_build(built, other, published, out):
    push(other, "org/set")
    digest = digest_of(built)
    with pytest.raises(BuildCError, match=f"{digest_of(other)}.*{digest}"):
        pull("org/set", out=out, digest=digest)
    assert not out.exists()
    pull("org/set", out=out, revision=f"digest-{digest}", digest=digest[:12].upper())
    assert files_in(out) == files_in(built)


@pytest.mark.parametrize(("path", "how"), [(SHARD, 429), (SHARD, "cut"), (SHARD, "corrupt"), ("manifest.json", 500)])
def test_a_failed_download_is_repeated(hub, built, out, path, how):
    hub.seed("org/set", files_in(built))
    hub.fail("HEAD", path, 502)
    hub.fail("GET", path, how, times=2)
    pull("org/set", out=out, corruptions="contrast", severities="3")
    assert [fault.times for fault in hub.faults] == [0, 0]
    assert verify(out)


@pytest.mark.parametrize(("how", "message"), [("corrupt", SHARD), (500, "500"), ("cut", "connection")])
def test_a_lasting_fault_fails_and_the_next_pull_resumes(hub, built, published, out, how, message):
    hub.fail("GET", SHARD, how, times=999)
    with pytest.raises(BuildCError, match=message):
        pull("org/set", out=out)
    assert not (out / SHARD).exists()
    assert "unfinished" in verify(out).problems[0]
    arrived = set(shards_of(files_in(out)))
    hub.faults.clear()
    hub.requests.clear()
    pull("org/set", out=out)
    assert files_in(out) == files_in(built)
    assert arrived
    assert not arrived & set(fetched(hub))


def test_a_killed_pull_resumes(hub, built, published, out):
    reached, killed = threading.Event(), threading.Event()
    hub.fail("GET", SHARD, lambda: (reached.set(), killed.wait(60)))
    with subprocess.Popen([sys.executable, "-m", "build_c", "pull", "org/set", "--out", out]) as process:
        reached.wait(60)
        process.kill()
    killed.set()
    assert not verify(out)
    assert pull("org/set", out=out).shards < 15
    assert files_in(out) == files_in(built)


def test_a_narrower_pull_after_an_interrupted_one_leaves_no_strays(hub, published, out):
    hub.fail("GET", SHARD, 400)
    with pytest.raises(BuildCError):
        pull("org/set", out=out, corruptions="contrast", severities="3")
    assert (out / "data/contrast/3/00000.tar").exists()
    assert pull("org/set", out=out, corruptions="clean").variants == ["clean/0"]
    assert verify(out)


def test_a_failing_hub_is_not_success_because_the_folder_is_full(hub, published, out):
    pull("org/set", out=out)
    hub.fail("GET", "/api/datasets", 500, times=999)
    with pytest.raises(BuildCError, match="500"):
        pull("org/set", out=out)


@pytest.mark.parametrize("path", [SHARD, "manifest.json", "selection.json", "SHA256SUMS"])
def test_a_file_damaged_on_disk_is_repaired(hub, published, out, path):
    pull("org/set", out=out, corruptions="contrast")
    before = files_in(out)
    flip_byte(out / path)
    hub.requests.clear()
    pull("org/set", out=out, corruptions="clean")
    assert files_in(out) == before
    assert fetched(hub) == [SHARD] * (path == SHARD)


@pytest.mark.parametrize("content", [None, b"x"])
def test_a_repository_that_differs_from_its_manifest_is_refused_early(hub, published, out, content):
    hub.seed("org/set", {SHARD: content})
    published.tags.clear()  # or the tag's file would be taken
    with pytest.raises(BuildCError, match=SHARD):
        pull("org/set", out=out)
    assert not fetched(hub)
    assert not out.exists()


@pytest.mark.parametrize(
    "held",
    [
        {"thesis.tex": b"mine"},
        {"manifest.json": b'{"name": "my web app"}'},
        {".build-c/job.json": b'{"pull": "another"}'},
        {".build-c/job.json": b'{"settings": {}}'},
    ],
)
def test_a_folder_with_other_content_is_left_alone(published, out, held):
    for path, content in held.items():
        (out / path).parent.mkdir(parents=True)
        (out / path).write_bytes(content)
    with pytest.raises(BuildCError):
        pull("org/set", out=out)
    assert {path: content for path, content in files_in(out).items() if path != ".build-c/lock"} == held


def test_another_build_is_not_pulled_over(built, other, copy):
    push(other, "org/set")
    with pytest.raises(UsageError, match=digest_of(built)[:12]):
        pull("org/set", out=copy)
    assert files_in(copy) == files_in(built)


@pytest.mark.parametrize("path", ["../escaped.tar", "/escaped.tar", "data/clean/0/../../../../00000.tar"])
def test_no_path_in_a_manifest_leads_outside(hub, built, out, path):
    manifest = json.loads((built / "manifest.json").read_bytes())
    manifest["shards"][0]["path"] = path
    hub.seed("org/set", files_in(built) | {"manifest.json": json.dumps(manifest).encode(), path: b"x"})
    with pytest.raises(BuildCError, match=r"^org/set/manifest\.json.*path"):
        pull("org/set", out=out)
    assert not fetched(hub)


@pytest.mark.parametrize(
    ("field", "value"),
    [("name", "../escaped.jpg"), ("name", "/escaped.jpg"), ("name", "C:\\x.jpg"), ("type", tarfile.SYMTYPE)],
)
def test_a_shard_with_an_unsafe_member_is_not_kept(hub, built, out, field, value):
    hub.seed("org/set", forged(built, SHARD, lambda member, _: setattr(member, field, value) or b""))
    with pytest.raises(BuildCError, match=f"^org/set/{SHARD}.*unsafe"):
        pull("org/set", out=out)
    assert not (out / SHARD).exists()


def test_a_newer_format_and_an_oversized_manifest_are_named(hub, monkeypatch):
    hub.seed("org/set", {"manifest.json": b'{"format_version": 99}'})
    with pytest.raises(BuildCError, match="format_version 99"):
        pull("org/set", out="out")
    monkeypatch.setattr("build_c.remote.store.MAX_MANIFEST_BYTES", 10)
    hub.requests.clear()
    with pytest.raises(BuildCError, match="limit"):
        pull("org/set", out="out")
    assert not any("/resolve/" in path for _, path in hub.requests)

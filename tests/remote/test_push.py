import re

import pytest
from msgspec.structs import replace

import build_c
from build_c import BuildCError, BuildCWarning, pull, push
from build_c.console import format_size
from build_c.errors import UsageError
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.remote import hub as hub_module
from tests.remote.folders import digest_of, files_in, flip_byte, shards_of
from tests.support import run

pytestmark = pytest.mark.usefixtures("pauses")


@pytest.fixture(autouse=True)
def small_batches(hub, monkeypatch):
    monkeypatch.setattr(hub_module, "FILES_PER_COMMIT", 4)
    hub.files_per_commit = 8  # the card, the manifest and their companions


def assert_never_mixed(repo, *folders):
    """Every commit's shards come from one build. One with a manifest holds all of them or none, or is marked."""
    builds = {(folder / "manifest.json").read_bytes(): shards_of(files_in(folder)) for folder in folders}
    for files in repo.commits.values():
        shards = shards_of(files)
        assert any(shards.items() <= build.items() for build in builds.values())
        if "manifest.json" in files and ".build-c-unfinished" not in files:
            assert shards in ({}, builds[files["manifest.json"]])


def test_push_is_private_batched_tagged_and_ends_with_the_manifest(hub, built):
    pushed = push(built, "org/set")
    repo, local = hub.repos["org/set"], files_in(built)
    assert repo.private
    assert repo.tags == {f"digest-{digest_of(built)}": repo.head}
    assert pushed.commit == repo.head
    assert set(repo.files) == {*local, ".gitattributes", "LICENSE"}
    assert all(
        repo.files[path] == content for path, content in local.items() if path not in ("README.md", "croissant.json")
    )
    assert b"org/set" in repo.files["README.md"]
    assert [len(shards_of(files)) for files in repo.commits.values()] == [0, 0, 4, 8, 12, 15, 15]
    assert [name for name, files in repo.commits.items() if "manifest.json" in files] == [repo.head]


def test_a_second_push_changes_nothing_not_even_a_card_edited_on_the_hub(hub, other):
    tagged, published = push(other, "org/set").commit, hub.repos["org/set"]
    hub.requests.clear()
    edited = hub.seed("org/set", {"README.md": published.files["README.md"] + b"\nMy words.\n"})
    assert push(other, "org/set").commit == tagged
    assert published.head == edited
    assert {path for method, path in hub.requests if method not in ("GET", "HEAD")} == {"/api/validate-yaml"}


def test_a_damaged_dataset_is_not_pushed(hub, copy):
    flip_byte(copy / "data/contrast/3/00001.tar")
    with pytest.raises(BuildCError, match=r"contrast/3/00001\.tar: changed"):
        push(copy, "org/set")
    assert not hub.requests


def test_a_dry_run_lists_files_and_bytes_without_the_hub(hub, built):
    listing = run("push", built, "org/set", "--dry-run")
    assert f"{(built / 'data/clean/0/00000.tar').stat().st_size:,}  data/clean/0/00000.tar" in listing.out
    report = run("push", built, "org/set", "--dry-run", "--json").json
    assert not hub.requests
    push(built, "org/set")
    sent = {path: len(content) for path, content in hub.repos["org/set"].files.items() if path[0] != "."}
    assert (report["files"], report["bytes"]) == (sent, sum(sent.values()))


def test_an_existing_public_repository_needs_the_flag(hub, built):
    hub.seed("org/set", {})
    with pytest.raises(BuildCError, match="`public`"):
        push(built, "org/set")
    assert not hub.uploads


def test_a_public_repository_that_appears_during_the_push_is_noticed(hub, built):
    hub.fail("POST", "repos/create", lambda: hub.seed("org/set", {}))
    with pytest.raises(BuildCError, match="`public`"):
        push(built, "org/set")
    assert not hub.uploads


def test_a_private_repository_is_not_made_public(hub, built):
    hub.seed("org/set", {}, private=True)
    with pytest.warns(BuildCWarning, match="private"):
        assert push(built, "org/set", public=True, accept_imagenet_terms=True).private


def test_public_imagenet_needs_the_terms_accepted_whatever_the_manifest_says_of_itself(hub, copy):
    dataset = open_dataset(copy)
    about = replace(dataset.manifest.about, from_imagenet=False)
    Dataset(copy, replace(dataset.manifest, about=about), dataset.variants).write_manifest()
    with pytest.raises(UsageError, match="accept_imagenet_terms"):
        push(copy, "org/set", public=True)
    assert not hub.repos
    push(copy, "org/set", public=True, accept_imagenet_terms=True)
    assert not hub.repos["org/set"].private


def test_manifest_only_publishes_no_image(hub, built):
    push(built, "org/set", public=True, manifest_only=True)
    repo = hub.repos["org/set"]
    assert set(repo.files) == {".gitattributes", "LICENSE", "README.md", "croissant.json", "manifest.json"}
    assert b"build-c reproduce org/set" in repo.files["README.md"]
    assert repo.tags == {f"manifest-{digest_of(built)}": repo.head}
    assert not hub.uploads


def test_the_images_may_follow_their_manifest(hub, built):
    first, second = push(built, "org/set", manifest_only=True), push(built, "org/set")
    repo = hub.repos["org/set"]
    assert repo.tags == {first.tag: first.commit, second.tag: repo.head}
    assert shards_of(repo.files) == shards_of(files_in(built))
    assert_never_mixed(repo, built)


def test_manifest_only_is_refused_where_history_would_keep_images(built, published):
    head = published.head
    with pytest.raises(BuildCError, match="manifest_only"):
        push(built, "org/set", manifest_only=True)
    assert published.head == head


def test_a_partial_copy_can_publish_only_its_manifest(hub, built, published, tmp_path):
    pull("org/set", out=tmp_path / "part", corruptions="contrast")
    with pytest.raises(UsageError, match="manifest_only"):
        push(tmp_path / "part", "org/part")
    push(tmp_path / "part", "org/part", manifest_only=True)
    push(built, "org/whole", manifest_only=True)
    part, whole = hub.repos["org/part"].files, hub.repos["org/whole"].files
    assert part["manifest.json"] == whole["manifest.json"]
    assert b"gaussian_noise" in part["README.md"]


def test_another_build_replaces_main_and_the_first_keeps_its_tag(hub, built, other, published):
    first = dict(published.tags)
    hub.seed("org/set", {"notes.txt": b"mine"})
    second = push(other, "org/set")
    assert shards_of(published.files) == shards_of(files_in(other))
    sent = len(hub.uploads)
    push(built, "org/set")
    assert shards_of(published.files) == shards_of(files_in(built))
    assert published.files["notes.txt"] == b"mine"
    assert len(hub.uploads) == sent
    assert published.tags == first | {second.tag: second.commit}
    assert_never_mixed(published, built, other)


def test_a_build_with_fewer_variants_only_removes(hub, photos, built, published, tmp_path):
    options = {"corruptions": "contrast", "severities": 1, "shard_size": 5, "workers": 1}
    fewer = build_c.build("imagenet", source=photos, out=tmp_path / "fewer", **options)
    push(fewer, "org/set")
    assert shards_of(published.files) == shards_of(files_in(fewer))
    assert not [oid for oid in hub.uploads[15:] if hub.objects[oid] in shards_of(published.files).values()]
    assert_never_mixed(published, built, fewer)


def test_a_push_that_cannot_upload_everything_leaves_the_earlier_build_on_main(hub, other, published):
    files = published.files
    hub.fail("PUT", "/lfs/", 507, after=3, times=999)
    with pytest.raises(BuildCError, match="quota"):
        push(other, "org/set")
    assert files.items() <= published.files.items()


@pytest.mark.parametrize("message", ["license", "large"])
def test_a_card_that_the_hub_refuses_stops_the_push_before_anything_is_made(hub, copy, message):
    hub.largest_card = 10**5
    card = (copy / "README.md").read_text("utf-8")
    card = card + "word " * 30_000 if message == "large" else re.sub("license: .*", "license: mine", card, count=1)
    (copy / "README.md").write_text(card, "utf-8")
    with pytest.raises(BuildCError, match=message) as caught:
        push(copy, "org/set")
    assert "quota" not in caught.value.message
    assert (hub.repos, hub.uploads) == ({}, [])


def test_the_storage_that_a_push_needs_is_reported(built, other, monkeypatch):
    size = sum(map(len, shards_of(files_in(built)).values()))
    assert format_size(size) in run("push", built, "org/set").err
    monkeypatch.setattr(hub_module, "FREE_PRIVATE_STORAGE", size)
    with pytest.warns(BuildCWarning, match="manifest_only"):
        push(other, "org/set")


def test_another_build_clears_an_unfinished_push(hub, built, other):
    hub.fail("POST", "/commit/", 400, after=2)
    with pytest.raises(BuildCError):
        push(built, "org/set")
    push(other, "org/set")
    assert shards_of(hub.repos["org/set"].files) == shards_of(files_in(other))
    assert_never_mixed(hub.repos["org/set"], built, other)


def test_a_build_that_missed_its_tag_gets_it_before_being_replaced(built, other, published):
    first = dict(published.tags)
    published.tags.clear()
    push(other, "org/set")
    assert first.items() < published.tags.items()


@pytest.mark.parametrize("appears", ["before the push", "just before the tagging"])
def test_a_tag_that_points_elsewhere_is_reported_and_left(hub, built, appears):
    elsewhere, tag = hub.seed("org/set", {}, private=True), f"digest-{digest_of(built)}"
    tags = hub.repos["org/set"].tags
    if appears == "before the push":
        tags[tag] = elsewhere
    else:
        hub.fail("POST", "/tag/", lambda: tags.update({tag: elsewhere}))
    with pytest.raises(BuildCError, match=tag):
        push(built, "org/set")
    assert tags == {tag: elsewhere}
    assert bool(hub.uploads) == (appears != "before the push")


@pytest.mark.parametrize("path", ["train.csv", "data/train.parquet", "manifest.json"])
def test_someone_elses_dataset_is_not_overwritten(hub, built, path):
    head = hub.seed("org/set", {"README.md": b"theirs", path: b"{}"}, private=True)
    with pytest.raises(BuildCError, match=path):
        push(built, "org/set")
    assert hub.repos["org/set"].head == head


def test_a_commit_by_someone_else_stops_the_push(hub, built):
    hub.fail("POST", "/commit/", lambda: hub.seed("org/set", {"data/fog/1/00000.tar": b"theirs"}), after=1)
    with pytest.raises(BuildCError, match="Someone else changed"):
        push(built, "org/set")
    assert "manifest.json" not in hub.repos["org/set"].files
    assert not hub.repos["org/set"].tags


@pytest.mark.parametrize(
    ("method", "pattern", "how"),
    [
        ("POST", "validate-yaml", 503),
        ("POST", "repos/create", "cut"),
        ("GET", "datasets/org/set$", 429),
        ("GET", "/tree/", 503),
        ("PUT", "/lfs/", "cut"),
        ("POST", "/commit/", 503),
        ("POST", "/commit/", "cut"),
        ("POST", "/tag/", "cut"),
    ],
)
def test_a_temporary_failure_at_any_step_is_retried(hub, other, method, pattern, how):
    hub.fail(method, pattern, how, times=2)
    pushed = push(other, "org/set")
    repo = hub.repos["org/set"]
    assert hub.faults[0].times == 0
    assert shards_of(repo.files) == shards_of(files_in(other))
    assert repo.tags == {pushed.tag: repo.head}
    assert len(set(map(str, repo.commits.values()))) == len(repo.commits)  # none was made twice


def test_a_shard_damaged_on_the_way_gets_no_manifest_and_no_tag(hub, built):
    hub.fail("PUT", "/lfs/", "corrupt", after=2)
    with pytest.raises(BuildCError, match=r"hash of data/.*\.tar in org/set"):
        push(built, "org/set")
    assert "manifest.json" not in hub.repos["org/set"].files
    assert not hub.repos["org/set"].tags


def test_only_the_datasets_own_files_are_published(hub, copy, tmp_path):
    (tmp_path / "secret").write_bytes(b"private")
    (copy / "notes.txt").write_bytes(b"private")
    (copy / "preview.jpg").unlink()
    (copy / "preview.jpg").symlink_to(tmp_path / "secret")
    push(copy, "org/set")
    assert b"private" not in hub.repos["org/set"].files.values()


def test_more_files_than_the_hub_takes_are_refused_at_once(hub, copy, monkeypatch):
    flip_byte(copy / "data/contrast/3/00001.tar")  # no shard is read before the refusal
    monkeypatch.setattr("build_c.remote.hub.MAX_FILES_IN_A_FOLDER", 2)
    with pytest.raises(BuildCError, match="shard_size"):
        push(copy, "org/set")
    assert not hub.requests

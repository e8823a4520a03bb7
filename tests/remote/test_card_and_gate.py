"""The user's edits on their way through pushes, and the gate in front of ImageNet's images."""

import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard

import build_c
from build_c import BuildCError, pull, push
from build_c.errors import UsageError
from tests.remote.folders import shards_of
from tests.support import write_photos

OPTIONS = {"suite": "folder", "corruptions": "contrast", "severities": 1, "limit": 1, "workers": 1}


def edited(card, words):
    return card.replace(b"---\n", f"---\nextra_gated_heading: {words}\n".encode(), 1) + f"\n{words}\n".encode()


def assert_has(card, words):
    card = DatasetCard(card.decode())
    assert card.data.extra_gated_heading == words
    assert words in card.text


@pytest.fixture
def mine(photos):
    return build_c.build(source=photos, out="mine", **OPTIONS)


@pytest.fixture
def other(photos):
    return build_c.build(source=photos, out="other", **OPTIONS | {"limit": 2})


def edit_locally(folder, words):
    (folder / "README.md").write_bytes(edited((folder / "README.md").read_bytes(), words))
    (folder / "LICENSE").write_text(words)


def edit_remotely(place, words):
    place.seed({"README.md": edited(place.files["README.md"], words), "LICENSE": words.encode()})


@pytest.mark.parametrize("place", ["hub"], indirect=True)
@pytest.mark.parametrize("side", ["local", "remote", "both"])
def test_an_edit_survives_extensions_and_a_replacement(place, photos, mine, other, side):
    push(mine, place.url)
    if side != "remote":
        edit_locally(mine, "My words")
    if side != "local":
        edit_remotely(place, "My words")
    for job in (
        lambda: push(build_c.build(source=photos, out=mine, **OPTIONS | {"severities": 2}), place.url),
        lambda: build_c.build(source=photos, out=place.url, **OPTIONS | {"severities": 3}),
        lambda: push(other, place.url),
    ):
        job()
        assert_has(place.files["README.md"], "My words")
        assert place.files["LICENSE"] == b"My words"
        assert build_c.info(place.url)["digest"].encode() in place.files["README.md"]
    pull(place.url, out="pulled")
    assert_has(Path("pulled/README.md").read_bytes(), "My words")


@pytest.mark.parametrize("place", ["hub"], indirect=True)
@pytest.mark.parametrize("change", [{"severities": 2}, {"seed": 1, "out": "replacement"}])
def test_different_edits_on_both_sides_stop_the_push_until_they_are_merged(place, photos, mine, change):
    push(mine, place.url)
    edit_remotely(place, "Their words")
    new = build_c.build(source=photos, **OPTIONS | {"out": mine} | change)
    edit_locally(new, "My words")
    before, place.server.requests[:] = place.files, []
    for _ in range(2):
        with pytest.raises(BuildCError, match=r"README\.md"):
            push(new, place.url)
    assert place.files == before
    assert {method for method, _ in place.server.requests} <= {"GET", "HEAD"}
    for theirs in new.glob("*.remote*"):
        theirs.unlink()
    push(new, place.url)
    assert_has(place.files["README.md"], "My words")


def test_an_edit_during_a_push_is_kept(place, mine, other):
    push(mine, place.url)
    place.server.fail("PUT", r"\.tar|/lfs/", lambda: edit_remotely(place, "Just now"))
    push(other, place.url)
    assert_has(place.files["README.md"], "Just now")


@pytest.mark.parametrize("way", ["push", "direct", "push of an earlier release"])
def test_public_imagenet_is_gated_before_its_first_image_even_through_folder(hub, photos, way, monkeypatch):
    def publish(**options):
        if way == "direct":
            return build_c.build(source=photos, out="hf://datasets/org/set", **OPTIONS, **options)
        return push(build_c.build(source=photos, out="mine", **OPTIONS), "org/set", **options)

    if "earlier" in way:
        monkeypatch.setattr("build_c.builders.plan.with_imagenet_terms", lambda about, keys: about)
    with pytest.raises(UsageError, match="accept_imagenet_terms"):
        publish(public=True)
    assert not hub.repos
    states = []
    hub.fail("PUT", "/lfs/", lambda: states.append((hub.repos["org/set"].gated, hub.repos["org/set"].files)), times=99)
    publish(public=True, accept_imagenet_terms=True)
    assert len(states) == 3
    for gated, files in [*states, (True, hub.repos["org/set"].files)]:
        assert gated
        assert "non-commercial" in DatasetCard(files["README.md"].decode()).data.extra_gated_prompt


def test_no_image_is_sent_if_the_gate_fails_and_own_terms_stay(hub, mine):
    card = (mine / "README.md").read_text("utf-8")
    (mine / "README.md").write_text(
        re.sub("extra_gated_prompt:.*\n", "", card).replace("---\n", "---\nextra_gated_prompt: Ask me\n", 1), "utf-8"
    )
    hub.fail("PUT", "/settings", 403)
    with pytest.raises(BuildCError):
        push(mine, "org/set", public=True, accept_imagenet_terms=True)
    assert not hub.uploads
    push(mine, "org/set", public=True, accept_imagenet_terms=True)
    assert "Ask me" in DatasetCard(hub.repos["org/set"].files["README.md"].decode()).data.extra_gated_prompt


def test_own_images_are_public_without_a_gate_but_only_on_request(hub):
    Path("own").mkdir()
    shutil.copy(next(write_photos("photos", 1).rglob("*.JPEG")), "own/moth.jpg")
    hub.seed("org/set", {})
    with pytest.raises(BuildCError, match="`public`"):
        build_c.build(source="own", out="hf://datasets/org/set", **OPTIONS)
    build_c.build(source="own", out="hf://datasets/org/set", public=True, **OPTIONS)
    assert shards_of(hub.repos["org/set"].files)
    assert not hub.repos["org/set"].gated

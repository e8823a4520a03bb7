"""Metadata that the digest does not cover, and datasets other than a whole build of a known recipe."""

import pytest
from huggingface_hub import DatasetCard
from msgspec.structs import replace

import build_c
from build_c import BuildCError, pull, push
from build_c.errors import UsageError
from build_c.manifests.dataset import open_dataset
from tests.remote.folders import digest_of, files_in, shards_of
from tests.sources.forms import encoded, write
from tests.support import photo


@pytest.fixture
def build(photos, tmp_path):
    options = {"source": photos, "corruptions": "contrast", "severities": 1, "limit": 2, "workers": 1}
    return lambda out="mine", **more: build_c.build("folder", out=tmp_path / out, **options, **more)


def metadata(repo):
    return DatasetCard(repo.files["README.md"].decode()).data


def test_a_new_title_and_licence_are_pushed_and_pulled_under_the_same_tag(hub, build, tmp_path):
    first = push(build(title="Draft", license="Lab terms: v1"), "org/set")
    repo, copy = hub.repos["org/set"], tmp_path / "copy"
    assert (metadata(repo).license, metadata(repo).license_name) == ("other", "lab-terms-v1")
    assert repo.files[metadata(repo).license_link].startswith(b"Lab terms: v1\n")
    pull("org/set", out=copy)
    commits, uploads = len(repo.commits), len(hub.uploads)

    (tmp_path / "about.md").write_text("Moths at night.")
    mine = build(title="Moths: -C", license="CC-BY-4.0", author=["A. Author"], description=tmp_path / "about.md")
    assert push(mine, "org/set").tag == first.tag
    assert (repo.tags, len(repo.commits), len(hub.uploads)) == ({first.tag: first.commit}, commits + 1, uploads)
    assert (metadata(repo).pretty_name, metadata(repo).license) == ("Moths: -C", "cc-by-4.0")
    assert "LICENSE" not in repo.files

    assert pull("org/set", out=copy).shards == 0
    assert files_in(copy) == files_in(mine)
    about = open_dataset(copy).manifest.about
    assert (about.title, about.authors, about.description) == ("Moths: -C", ("A. Author",), "Moths at night.")
    push(copy, "org/set")
    assert len(repo.commits) == commits + 1


def test_a_licence_file_is_replaced_only_while_it_is_ours(hub, build):
    push(build(license="First terms"), "org/set")
    push(build("reseeded", license="Second terms", seed=1), "org/set")
    assert hub.repos["org/set"].files["LICENSE"].startswith(b"Second terms\n")
    hub.seed("org/set", {"LICENSE": b"The whole text"})
    push(build(license="Third terms"), "org/set")
    assert hub.repos["org/set"].files["LICENSE"] == b"The whole text"


def test_a_manifest_only_build_is_pushed_as_one(hub, build, tmp_path):
    pushed = push(build(manifest_only=True), "org/set")
    assert pushed.tag == f"manifest-{digest_of(build('whole'))}"
    assert set(hub.repos["org/set"].files) == {
        ".gitattributes",
        "LICENSE",
        "README.md",
        "croissant.json",
        "manifest.json",
    }
    with pytest.raises(BuildCError, match="build-c reproduce hf://datasets/org/set"):
        pull("org/set", out=tmp_path / "copy")

    push(tmp_path / "whole", "org/set")
    pull("org/set", out=tmp_path / "mine")
    assert files_in(tmp_path / "mine") == files_in(tmp_path / "whole")


def test_an_unknown_suite_and_recipe_are_pulled_loaded_and_pushed_on(hub, built, tmp_path):
    manifest = open_dataset(built).manifest
    settings = replace(manifest.settings, suite="later", recipe="later", resize="later")
    later = replace(manifest, settings=settings, data_version=7).sealed()
    hub.seed("org/set", shards_of(files_in(built)) | {"manifest.json": later.encode()})
    assert pull("org/set", out=tmp_path / "copy", corruptions="contrast", severities=3).variants == [
        "clean/0",
        "contrast/3",
    ]
    assert build_c.verify(tmp_path / "copy").digest == later.digest
    assert len(list(build_c.load("org/set", "gaussian_noise", 1))) == 12
    pull("org/set", out=tmp_path / "copy")
    assert push(tmp_path / "copy", "org/again").digest == later.digest


def test_a_release_without_clean_images_is_pushed_pulled_and_loaded(hub, tmp_path):
    image = encoded(photo(8, 8), "JPEG")
    download = write(
        tmp_path / "in", {f"fog/{level}/n02123045/ILSVRC2012_val_00000001.JPEG": image for level in (1, 2)}
    )
    packed = build_c.build("imagenet-c", source=download, out=tmp_path / "packed", workers=1)
    with pytest.raises(UsageError, match="accept_imagenet_terms"):
        push(packed, "org/set", public=True)
    push(packed, "org/set")
    assert pull("org/set", out=tmp_path / "copy", severities=2).variants == ["fog/2"]
    assert build_c.verify(tmp_path / "copy").problems == ()
    pull("org/set", out=tmp_path / "copy")
    assert files_in(tmp_path / "copy") == files_in(packed)
    assert [label for _, _, label in build_c.load("org/set", "fog", 1)] == [281]

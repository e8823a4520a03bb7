from pathlib import Path

import pytest

from build_c.addresses import BucketAddress, HubAddress, parse_address, parse_remote, parse_url
from build_c.errors import UsageError
from tests.support import run


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("org/set", None),
        ("org/set@v1", "v1"),
        ("hf://datasets/org/set/", None),
        ("hf://datasets/org/set@refs/pr/2/manifest.json", "refs/pr/2"),
        ("https://huggingface.co/datasets/org/set?row=1", None),
        ("https://huggingface.co/datasets/org/set/blob/a%2Fb/manifest.json", "a/b"),
        ("huggingface.co/datasets/org/set/tree/main", "main"),
    ],
)
def test_a_repository_has_several_spellings(name, revision):
    assert parse_address(name) == HubAddress("org/set", revision)


@pytest.mark.parametrize("name", ["set", "a/b/c", "./org/set", "org/set/", "runs/manifest.json", Path("org/set")])
def test_other_names_are_local_paths(name):
    assert parse_address(name) == Path(name)


def test_a_folder_that_exists_comes_before_a_repository():
    Path("org/set").mkdir(parents=True)
    assert parse_address("org/set") == Path("org/set")
    assert parse_remote("org/set") == HubAddress("org/set")
    with pytest.raises(UsageError, match="revision"):
        parse_address("org/set", "v1")


def test_a_url_may_name_a_folder_in_a_repository():
    assert parse_url("hf://datasets/org/set@v1/data/test/") == HubAddress("org/set", "v1", "data/test")


@pytest.mark.parametrize(
    "name", ["", "set", "a/b/c", "../set", "org/a b", "org/a..b", "hf://org/model", "http://[", "s3://", "az://b/set"]
)
def test_a_name_that_is_no_repository_is_refused(name):
    with pytest.raises(UsageError, match="ORG/NAME"):
        parse_remote(name)


def test_two_different_revisions_are_refused():
    assert parse_address("org/set@v1", "v1") == HubAddress("org/set", "v1")
    with pytest.raises(UsageError, match=r"v1.*v2"):
        parse_address("org/set@v1", "v2")


@pytest.mark.parametrize("name", ["s3://bucket/a/set", "S3://bucket//a/set/", "s3://bucket/a/set/manifest.json"])
def test_a_bucket_has_several_spellings_and_stays_one_as_a_path(name):
    assert parse_address(name) == parse_address(Path(name)) == BucketAddress("s3", "bucket/a/set")


@pytest.mark.parametrize(
    "command",
    [
        ["demo", "--corruptions", "fog"],
        ["pull", "org/set"],
        ["export", "folder"],
        ["preview"],
        ["eval", "folder", "--model", "m.py:f"],
    ],
)
def test_a_url_never_becomes_a_local_folder(command):
    assert "bucket/x.png" in run(*command, "--out", "foo://bucket/x.png", status=2).err
    assert not list(Path().iterdir())

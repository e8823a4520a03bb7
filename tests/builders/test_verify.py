import json
import shutil

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import build_c
from build_c.errors import BuildCError
from build_c.manifests.manifest import MAX_MANIFEST_BYTES, read_manifest
from tests.support import run


def test_every_fault_is_named(copy):
    folder = copy / "data/contrast/1"
    (folder / "00000.tar").rename(folder / "00007.tar")
    (folder / "00001.tar").write_bytes((folder / "00001.tar").read_bytes()[:-512])
    (folder / "00002.tar").write_bytes((folder / "00002.tar").read_bytes()[:-1] + b"x")
    result = run("verify", copy, "--json", status=1)
    problems = [problem.removeprefix("data/contrast/1/") for problem in result.json["problems"]]
    expected = ["00000.tar: missing", "00001.tar: cut", "00002.tar: changed", "00007.tar: stray"]
    assert [problem[: len(start)] for problem, start in zip(problems, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("manifest.json", '"seed": 0', '"seed": 1'),
        ("manifest.json", "non-commercial", "any"),
        ("manifest.json", "{", ""),
        ("SHA256SUMS", "00000.tar", "00009.tar"),
    ],
)
def test_an_edited_record_is_named(name, old, new, copy):
    (copy / name).write_text((copy / name).read_text().replace(old, new, 1))
    (problem,) = build_c.verify(copy).problems
    assert name in problem


def test_a_manifest_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "manifest.json").open("wb") as file:
        file.truncate(400 * MAX_MANIFEST_BYTES)
    with pytest.raises(BuildCError, match="over the limit"):
        read_manifest(tmp_path / "manifest.json")


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=2))


@pytest.fixture(scope="module")
def manifest_file(built, tmp_path_factory):
    return shutil.copy(built / "manifest.json", tmp_path_factory.mktemp("manifest") / "manifest.json")


@given(st.data(), JSON)
def test_a_changed_value_is_refused_or_changes_no_content(built, manifest_file, data, value):
    node = content = json.loads((built / "manifest.json").read_bytes())
    while node and isinstance(node, dict | list):
        parent, key = node, data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        node = parent[key]
    parent[key] = value
    manifest_file.write_text(json.dumps(content))
    original = read_manifest(built / "manifest.json")
    try:
        found = read_manifest(manifest_file)
    except BuildCError:
        return
    assert msgspec.structs.replace(found, about=original.about, libraries=original.libraries) == original


@given(st.integers(0, 15_000), st.binary(max_size=4))
def test_a_cut_manifest_is_refused(built, manifest_file, length, tail):
    manifest_file.write_bytes((built / "manifest.json").read_bytes()[:length] + tail)
    with pytest.raises(BuildCError):
        read_manifest(manifest_file)


@pytest.mark.parametrize("path", ["../x.tar", "data/../../x.tar", "/data/x.tar", "data/x.tar", "README.md"])
def test_a_shard_path_that_is_unsafe_or_has_no_variant_is_refused(path, built, manifest_file):
    manifest_file.write_text((built / "manifest.json").read_text().replace("data/clean/0/00000.tar", path))
    with pytest.raises(BuildCError, match="shards"):
        read_manifest(manifest_file, check_digest=False)

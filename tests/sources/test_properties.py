import re
import unicodedata
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from build_c.errors import BuildCError
from build_c.sources.formats.arrays import read_idx
from build_c.sources.keys import keys_for, original_name
from build_c.sources.labels.standard_classes import class_names
from build_c.sources.labels.wordnet_labels import WORDNET_ID, read_labels
from tests.sources.forms import idx

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
pieces = st.sampled_from([*"a.%_ :\\\n\udce9é", "con", "%2E", ".jpg", "e\u0301"]) | st.characters(
    codec="utf-8", exclude_characters="/"
)
paths = st.lists(st.lists(pieces, min_size=1, max_size=4).map("".join), min_size=1, max_size=2).map("/".join)
names = st.builds(str.__add__, paths | st.sampled_from(["a", "a.jpg"]), st.sampled_from([".jpg", ".png"]))


@seeded
@given(st.lists(names, unique_by=lambda name: unicodedata.normalize("NFC", name)))
def test_keys_are_unique_safe_and_reversible(names):
    keys = keys_for(names)
    assert len(set(keys)) == len(names)
    assert keys_for(names[::-1]) == keys[::-1]
    for name, key in zip(names, keys, strict=True):
        name = unicodedata.normalize("NFC", name)
        assert original_name(key) in (name, name[:-4])
        assert not re.search(rb"[.:\\\x00-\x1f]|(^|/)(__|con($|/))| ($|/)", key.encode())


@seeded
@given(
    arrays(np.uint8, array_shapes(max_dims=1) | array_shapes(min_dims=3, max_dims=3)),
    st.booleans(),
    st.data(),
)
def test_an_idx_file_reads_back_and_a_cut_one_is_refused(array, zipped, data):
    content = idx(array, zipped)
    assert np.array_equal(read_idx(content, "f"), array)
    with pytest.raises(BuildCError):
        read_idx(content[: data.draw(st.integers(0, len(content) - 1))], "f")


@seeded
@given(st.sampled_from([b"", b"\0\0\x08\x01\0\0\0", b"\0\0\x08\x03", b"\x1f\x8b"]), st.binary(max_size=20))
def test_any_bytes_are_an_idx_file_or_refused(start, rest):
    with suppress(BuildCError):
        assert idx(read_idx(start + rest, "f")) == start + rest


@seeded
@given(
    ids=st.lists(st.sampled_from(class_names("imagenet")), min_size=3, max_size=8),
    row=st.sampled_from(["{1}", "{0},{1}", "{0};{1} 1 2 3 4", "{0}.JPEG\t{1}", "{0} {1}", '"{1}","val/{0}.JPEG"']),
    title=st.sampled_from(["", "ImageId,Label", "Validation labels"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    case=st.sampled_from([str, str.upper]),
)
def test_labels_read_the_same_however_they_were_saved(tmp_path, ids, row, title, newline, encoding, case):
    expected = {f"ilsvrc2012_val_{number:08}": wordnet_id for number, wordnet_id in enumerate(ids, 1)}
    text = newline.join([title, *(row.format(*pair) for pair in expected.items())])
    (tmp_path / "labels").write_bytes(case(text).encode(encoding))
    assert read_labels(tmp_path / "labels", [], tmp_path) == expected


@seeded
@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"n01440764", b"\n", b",", b'"'])).map(b"".join))
def test_any_bytes_are_labels_or_refused(tmp_path, content):
    (tmp_path / "labels").write_bytes(content)
    with suppress(BuildCError):
        assert all(map(WORDNET_ID.fullmatch, read_labels(tmp_path / "labels", [], tmp_path).values()))

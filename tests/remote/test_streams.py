"""A stream goes to a store, and is read from there, a few shards at a time."""

from pathlib import Path

import pytest

import build_c
from build_c.errors import BuildCError
from build_c.readers.stored import open_reader
from build_c.remote.lookup import open_stored
from tests.evaluation.test_protocols import Logging
from tests.support import small_streams

OPTIONS = {"difficulty": "hard", "speed": 2}


@pytest.fixture(scope="module")
def stream(photos, tmp_path_factory):
    with small_streams(images=12, shard_images=2):
        yield build_c.build("ccc", source=photos, out=tmp_path_factory.mktemp("ccc"), workers=1, **OPTIONS)


def test_it_is_built_on_the_hub_only_behind_a_gate_and_read_from_there(hub, stream, photos, monkeypatch):
    monkeypatch.setattr("build_c.readers.stored._FETCH_AHEAD", 0)  # or the whole stream is read before a batch comes
    url = "hf://datasets/org/ccc"
    with pytest.raises(BuildCError, match="ImageNet"):
        build_c.build("ccc", source=photos, out=url, public=True, **OPTIONS)
    build_c.build("ccc", source=photos, out=url, workers=1, **OPTIONS)
    assert build_c.verify(url, against=stream).ok
    assert build_c.pull(url, out="pulled").digest == build_c.info(stream)["digest"]
    with open_reader(open_stored(url, None), Path("work")) as reader:
        on_disk = [sum(path.is_file() for path in Path("work").rglob("*.tar")) for _ in reader.in_order(1, 3)]
    assert len(on_disk) == 9
    assert 1 <= max(on_disk) <= 3  # of its 6 shards
    remote, local = (build_c.evaluate(Logging(), each, batch_size=5) for each in (url, stream))
    assert remote["sequence_digest"] == local["sequence_digest"]

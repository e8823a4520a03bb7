from pathlib import Path

import pytest

from build_c.checkpoint import Checkpoints

CHECKPOINTS = Checkpoints(Path("work"))


def test_a_fingerprint_binds_only_once_work_is_saved():
    CHECKPOINTS.begin({"seed": "0"}, "out")
    CHECKPOINTS.begin({"seed": "1"}, "out")
    CHECKPOINTS.save("first", b"done")
    with pytest.raises(ValueError, match="seed 1 instead of 2"):
        CHECKPOINTS.begin({"seed": "2"}, "out")
    assert (CHECKPOINTS.names(), CHECKPOINTS.load("first")) == (["first"], b"done")


def test_a_rerun_may_add_a_key_but_never_change_it():
    CHECKPOINTS.begin({"seed": "0"}, "out")
    CHECKPOINTS.save("first", b"")
    CHECKPOINTS.begin({"seed": "0", "plugin": "a"}, "out")
    CHECKPOINTS.begin({"seed": "0"}, "out")
    with pytest.raises(ValueError, match="plugin a instead of b"):
        CHECKPOINTS.begin({"seed": "0", "plugin": "b"}, "out")


@pytest.mark.parametrize("name", ["first", ".fingerprint"])
@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: b"x" + content[1:]])
def test_a_damaged_file_counts_as_missing(name, damage):
    CHECKPOINTS.begin({"seed": "0"}, "out")
    CHECKPOINTS.save("first", b"done")
    Path("work", name).write_bytes(damage(Path("work", name).read_bytes()))
    CHECKPOINTS.begin({"seed": "0"}, "out")
    assert CHECKPOINTS.load("first") is None

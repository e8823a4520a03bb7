import numpy as np
import pytest
from PIL import Image

from tests.support import photo, run


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(photo(60, 80)).save(tmp_path / "mine.png")
    return tmp_path / "mine.png"


def test_a_sheet_has_room_for_every_variant(picture, tmp_path):
    run("preview", picture, "--out", "sheet.png")
    painted = np.asarray(Image.open(tmp_path / "sheet.png")).min(axis=2) < 255
    assert 85 < painted.sum() / 224**2 < 97


def test_a_sequence_moves(picture, tmp_path):
    run("preview", picture, "--corruptions", "tilt", "--out", "tilt.gif")
    assert Image.open(tmp_path / "tilt.gif").n_frames == 31


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["mine.png", "--out", "mine.png"], "--out"),
        (["none.png"], "none.png"),
        (["mine.png", "--out", "sheet.doc"], ".gif"),
        ([__file__], "test_preview.py"),
    ],
)
def test_a_wrong_call_writes_nothing(arguments, named, picture):
    before = picture.read_bytes()
    assert named in run("preview", *arguments, status=2).err
    assert [path.read_bytes() for path in picture.parent.iterdir()] == [before]

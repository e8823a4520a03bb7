import numpy as np
import pytest
from PIL import Image

from tests.support import photo, run_cli


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(photo(60, 80)).save(tmp_path / "mine.png")
    return tmp_path / "mine.png"


def test_a_sheet_has_room_for_every_variant(picture, tmp_path):
    assert run_cli("preview", picture, "--out", tmp_path / "sheet.png").returncode == 0
    painted = np.asarray(Image.open(tmp_path / "sheet.png")).min(axis=2) < 255
    assert 85 < painted.sum() / 224**2 < 97


def test_a_sequence_moves(picture, tmp_path):
    assert run_cli("preview", picture, "--corruptions", "tilt", "--out", tmp_path / "tilt.gif").returncode == 0
    assert Image.open(tmp_path / "tilt.gif").n_frames == 31


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mine.png", "--out", "mine.png"], "the image itself"),
        (["none.png"], "no image file"),
        (["mine.png", "--out", "sheet.doc"], "must end in"),
        ([__file__], "not an image"),
    ],
)
def test_a_wrong_call_writes_nothing(arguments, message, picture):
    before = picture.read_bytes()
    result = run_cli("preview", *arguments, cwd=picture.parent)
    assert message in result.stderr
    assert result.returncode == 2
    assert [path.read_bytes() for path in picture.parent.iterdir()] == [before]

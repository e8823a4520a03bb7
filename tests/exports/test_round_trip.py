"""Export, pack, export, from a build: unlike a download, its export holds the clean images."""

import numpy as np
import pytest

import build_c
from build_c import export
from tests.remote.folders import files_in
from tests.sources.forms import npy, write
from tests.support import photo, write_photos


def arrays(side, channels):
    images = np.stack([photo(side, side, number)[..., :channels] for number in range(3)])
    return lambda folder: write(folder, {"x.npy": npy(images), "y.npy": npy([3, 8, 0])})


@pytest.mark.parametrize(
    ("suite", "write_source", "corruptions"),
    [
        ("imagenet", lambda folder: write_photos(folder, 3), "contrast:2"),
        ("cifar10", arrays(32, 3), "contrast"),
        ("mnist", arrays(28, 1), "brightness"),
    ],
)
def test_an_export_is_packed_and_exported_to_the_same_files(suite, write_source, corruptions, tmp_path):
    source = write_source(tmp_path / "source")
    built = build_c.build(suite, source=source, out=tmp_path / "built", corruptions=corruptions, workers=1)
    export(built, out=tmp_path / "first", partial=True)
    export(
        build_c.build(f"{suite}-c", source=tmp_path / "first", out=tmp_path / "packed", workers=1),
        out=tmp_path / "second",
        partial=True,
    )
    assert files_in(tmp_path / "second") == files_in(tmp_path / "first")

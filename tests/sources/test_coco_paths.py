"""An annotation's `file_name` means the one image that it fits."""

import pytest

from build_c.errors import UsageError
from tests.sources.forms import dots, listed, write


@pytest.fixture
def matched(tmp_path):
    def read(paths, files, **options):
        images = [{"id": number, "file_name": path, "width": 2, "height": 2} for number, path in enumerate(paths)]
        write(tmp_path, {"boxes.json": {"images": images}})
        source = write(tmp_path / "in", dots(*files))
        listing = listed("coco", source, annotations=tmp_path / "boxes.json", **options)
        assert listing.partial == (len(listing.samples) < len(paths))
        return [sample.location.path.removeprefix(f"{source}/") for sample in listing.samples]

    return read


@pytest.mark.parametrize(
    ("paths", "files"),
    [
        (["/srv/labelling/upload/3/0.png", "/srv/labelling/upload/3/1.png"], ["images/0.png", "images/1.png"]),
        (["C:\\data\\0.png", "images/1.png", "https://host/files/2.png"], ["images/0.png", "images/1.png", "a/2.png"]),
        (["/srv/night/raw/0.png", "/srv/day/raw/0.png"], ["images/night/0.png", "images/day/0.png"]),
    ],
)
def test_folders_that_the_source_lacks_do_not_matter(paths, files, matched):
    assert matched(paths, files) == files


@pytest.mark.parametrize("absent", ["night/0.png", "day/2.png", "/srv/1.jpg"])
def test_a_namesake_does_not_stand_in_for_a_missing_image(absent, matched):
    assert matched(["day/0.png", absent], ["day/0.png", "day/1.png", "dusk/2.png"]) == ["day/0.png"]


@pytest.mark.parametrize(
    ("paths", "files", "message"),
    [
        (["/srv/0.png"], ["a/0.png", "b/0.png"], "could be a/0.png or b/0.png"),
        (["/srv/3/0.png", "/srv/4/0.png"], ["images/0.png"], "srv/3/0.png or their srv/4/0.png"),
        (["day/0.png", "night/0.png"], ["0.png"], "day/0.png or their night/0.png"),
    ],
)
def test_two_that_fit_alike_stop_the_build(paths, files, message, matched):
    with pytest.raises(UsageError, match=message):
        matched(paths, files)


def test_a_released_dataset_does_not_gain_the_images_that_it_lacked(matched):
    paths, files = ["0.png", "/srv/1.png"], ["a/0.png", "a/1.png"]
    assert matched(paths, files, rebuilding=True, made_by="0.2.0") == ["a/0.png"]

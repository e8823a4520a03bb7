import pytest
from PIL import Image

from tests.support import photo


@pytest.fixture(scope="session")
def own_images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for number in range(4):
        Image.fromarray(photo(24, 30 + number, number)).save(folder / f"scan{number}.png")
    return folder


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write

import pytest

import build_c
from tests.builders.running import IMAGES, OPTIONS
from tests.support import write_photos


@pytest.fixture(scope="session")
def many_photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("many-photos"), IMAGES)


@pytest.fixture(scope="session")
def undisturbed(many_photos, tmp_path_factory):
    return build_c.build(source=many_photos, out=tmp_path_factory.mktemp("undisturbed"), workers=1, **OPTIONS)

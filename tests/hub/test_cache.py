"""`load` from a repository while the Hub is in trouble."""

import pytest

from build_c import load
from build_c.errors import BuildCError

pytestmark = pytest.mark.usefixtures("pauses")


@pytest.mark.parametrize(
    ("pattern", "how"), [("org/set$", 503), ("org/set$", 429), ("org/set$", "cut"), ("/tree/", 500), ("manifest", 503)]
)
def test_a_whole_cached_variant_outlasts_the_hub(hub, published, capsys, pattern, how):
    keys = [key for key, _, _ in load("org/set", "contrast", 3)]
    for method in ("GET", "HEAD"):
        hub.fail(method, pattern, how, times=999)
    assert [key for key, _, _ in load("org/set", "contrast", 3)] == keys
    assert "using org/set as it was last loaded" in capsys.readouterr().err
    with pytest.raises(BuildCError, match=r"Hub.*The cache in .* lacks data/contrast/1"):
        load("org/set", "contrast", 1)


@pytest.mark.parametrize("status", [401, 403, 404])
def test_the_cache_does_not_hide_lost_access(hub, published, status):
    load("org/set", "contrast", 3)
    hub.fail("GET", "org/set$", status, times=999)
    with pytest.raises(BuildCError):
        load("org/set", "contrast", 3)

import time

import pytest

import build_c
from build_c import push
from tests.hub_standin import StandInHub
from tests.support import write_photos


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Every test here talks to a stand-in, and none can reach the real Hub."""
    with StandInHub() as stand_in:
        stand_in.connect(monkeypatch, tmp_path / "home")
        yield stand_in


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each call to `time.sleep`, which returns at once."""
    asked, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (asked.append(seconds), sleep(min(seconds, 0.001))))
    return asked


@pytest.fixture
def published(hub, built):
    """The repository org/set, holding `built`, with the record of requests cleared."""
    push(built, "org/set")
    hub.requests.clear()
    return hub.repos["org/set"]


@pytest.fixture(scope="session")
def other(tmp_path_factory):
    """A second build: its `clean` shards have the same paths as those of `built`, and other bytes."""
    folder = tmp_path_factory.mktemp("other")
    options = {"corruptions": "contrast", "severities": 2, "shard_size": 2, "workers": 1}
    return build_c.build("imagenet", source=write_photos(folder / "photos", 4), out=folder / "out", **options)

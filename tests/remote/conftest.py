import os
import time
from copy import deepcopy

import pytest

import build_c
from build_c import push
from tests.hub_standin import StandInHub
from tests.remote.places import Bucket, Repository, S3Server
from tests.support import write_photos


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Every test here talks to a stand-in, and none can reach the real Hub."""
    with StandInHub() as stand_in:
        stand_in.connect(monkeypatch, tmp_path / "home")
        yield stand_in


@pytest.fixture(scope="session")
def _s3_server():
    server = S3Server()
    yield server
    server.close()


@pytest.fixture
def bucket(_s3_server, monkeypatch, tmp_path, request):
    """An empty folder in a bucket on loopback. No setting of this machine can send the client elsewhere."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    no_files = dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    for name, value in (_s3_server.env | no_files).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("fsspec.config.conf", {})
    if "new_clients" not in request.fixturenames:  # making one takes longer than most of these jobs
        monkeypatch.setattr("build_c.remote.bucket.Bucket.fs", _s3_server.client())
    _s3_server.faults.clear()
    _s3_server.requests.clear()
    return Bucket(_s3_server)


@pytest.fixture
def new_clients():
    """Let each job make its own S3 client from the environment."""


@pytest.fixture(params=["hub", "bucket"])
def place(request, hub):
    return Repository(hub) if request.param == "hub" else request.getfixturevalue("bucket")


@pytest.fixture
def pauses(monkeypatch):
    """The seconds of each call to `time.sleep`, which returns at once."""
    asked, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (asked.append(seconds), sleep(min(seconds, 0.001))))
    return asked


@pytest.fixture(scope="session")
def _first_push():
    return []


@pytest.fixture
def published(hub, built, _first_push):
    """The repository org/set, holding `built`, with the record of requests cleared."""
    if not _first_push:
        push(built, "org/set")
        _first_push.extend(deepcopy((hub.repos, hub.objects, hub.uploads)))
    hub.repos, hub.objects, hub.uploads = deepcopy(_first_push)
    hub.requests.clear()
    return hub.repos["org/set"]


@pytest.fixture(scope="session")
def other(tmp_path_factory):
    """A second build: its `clean` shards have the same paths as those of `built`, and other bytes."""
    folder = tmp_path_factory.mktemp("other")
    options = {"corruptions": "contrast", "severities": 2, "shard_size": 2, "workers": 1}
    return build_c.build("imagenet", source=write_photos(folder / "photos", 4), out=folder / "out", **options)

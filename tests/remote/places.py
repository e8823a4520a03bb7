"""The two kinds of store behind one face for tests: a repository on the Hub's stand-in, and a bucket on moto's S3."""

import logging
import threading
import uuid
from functools import cache
from urllib.parse import unquote

import fsspec

from tests.hub_standin import Faults

# The status and the message of each fault, which on S3 is the error's code.
FAULTS = {
    "full": (403, "QuotaExceeded"),
    "expired": (401, "ExpiredToken"),
    "rate limit": (429, "TooManyRequests"),
    "conflict": (409, "OperationAborted"),
}


class S3Server(Faults):
    """moto on loopback. Its `fail` takes a status or a function."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app
        from moto.s3.models import s3_backends
        from werkzeug.serving import make_server

        super().__init__()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto, self.backend = create_backend_app("s3"), s3_backends["123456789012"]["aws"]
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummySecret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",  # so that our own retries are tested
        }

    @cache  # noqa: B019
    def client(self):
        return fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)

    def close(self):
        self._server.shutdown()

    def _serve(self, environ, respond):
        fault = self.receive(environ["REQUEST_METHOD"], unquote(environ["RAW_URI"]))
        if fault and not callable(fault.how):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            respond(f"{400 if fault.how == 401 else fault.how} Fault", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{fault.message}</Code><Message>{fault.message}</Message></Error>".encode()]
        if fault:
            fault.how()
        with self.lock:
            return list(self._moto(environ, respond))


class Bucket:
    def __init__(self, server):
        self.server, self._name = server, uuid.uuid4().hex
        self.url = f"s3://{self._name}/set"
        server.backend.create_bucket(self._name, "us-east-1")

    @property
    def files(self):
        with self.server.lock:
            keys = self.server.backend.get_bucket(self._name).keys
            return {name.removeprefix("set/"): key.value for name, key in keys.items()}

    def seed(self, files):
        """Write files as another program would, or delete those that are None."""
        for path, content in files.items():
            if content is None:
                self.server.backend.delete_object(self._name, f"set/{path}")
            else:
                self.server.backend.put_object(self._name, f"set/{path}", content)


class Repository:
    url = "hf://datasets/org/set"

    def __init__(self, hub):
        self.server = hub

    @property
    def files(self):
        repo = self.server.repos.get("org/set")
        return {path: content for path, content in repo.files.items() if path != ".gitattributes"} if repo else {}

    def seed(self, files):
        self.server.seed("org/set", files, private=True)

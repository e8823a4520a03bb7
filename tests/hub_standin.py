"""A loopback stand-in for the Hugging Face Hub, which the real `huggingface_hub` client talks to.

    with StandInHub() as hub:
        hub.seed("org/digits", {"data/test-00000-of-00001.parquet": content}, gated=True)
        run("mnist", "--source", "hf://datasets/org/digits", env=hub.env(tmp_path / "home"))

`hub.connect(monkeypatch, home)` points this process's client at it, as `hub.env(home)` does a child's.
Both log in with OWNER, which may do everything. READER may read private repositories but write nothing,
STRANGER is a valid login with no access to a private or gated one, and `token=None` is not logged in.
`hub.fail(...)` injects faults, and `hub.requests` lists every (method, path) asked for.

`hub.use_xet(monkeypatch, folder)` switches to the client's default transport, and the real `hf_xet` keeps its store
in that folder. Without a folder it asks the stand-in, which stores nothing, but `hub.fail` can refuse "/xet/".
"""

import base64
import hashlib
import json
import re
import struct
import threading
import uuid
from dataclasses import dataclass, field
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

OWNER, READER, STRANGER = (f"hf_{name}SecretOfTheStandIn" for name in ("owner", "reader", "stranger"))
_REPO = r"(?P<repo>[^/]+/[^/]+?)"
_LARGE = (".tar", ".parquet", ".jpg", ".png", ".zip")  # kept in LFS, as the Hub's default .gitattributes says
_LICENSES = re.compile(  # part of the Hub's fixed list
    r"apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0|odc-by|odbl|[al]?gpl-3\.0|unknown|other"
)


@lru_cache(maxsize=10_000)
def sha256(content):
    return hashlib.sha256(content).hexdigest()


@lru_cache(maxsize=10_000)
def git_sha1(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Repo:
    private: bool = False
    gated: bool = False
    commits: dict = field(default_factory=dict)  # id -> {path: bytes}, oldest first
    tags: dict = field(default_factory=dict)  # name -> commit id

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        name = git_sha1(uuid.uuid4().bytes)
        self.commits[name] = files
        return name

    def resolve(self, revision):
        found = self.head if revision in (None, "main") else self.tags.get(revision, revision)
        if found not in self.commits:
            raise _Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return found


@dataclass
class _Fault:
    method: str
    pattern: str
    how: object
    times: int
    after: int
    message: str
    retry_after: int | None


class _Refusal(Exception):
    def __init__(self, status, message, code=None):
        headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
        self.answer = (status, {"error": message}, headers)


def card_errors(card):
    """What the Hub has against a card's YAML."""
    try:
        metadata = yaml.load(card.split("---\n")[1], yaml.CSafeLoader) if card.startswith("---\n") else {}
    except yaml.YAMLError:
        return ["Invalid YAML in README.md"]
    license = metadata.get("license", "unknown")
    if not _LICENSES.fullmatch(license):
        return ['"license" must be one of [apache-2.0, mit, ..., unknown, other]']
    patterns = {"license_name": r"[a-z0-9.-]+", "license_link": r"https://\S+|LICENSE(\.md)?"}
    needed = patterns.items() if license == "other" else ()
    return [f'"{key}" must match {form}' for key, form in needed if not re.fullmatch(form, metadata.get(key, ""))]


class Faults:
    """A server's record of requests, and the faults that it will inject."""

    def __init__(self):
        self.requests, self.faults, self.lock = [], [], threading.RLock()

    def fail(self, method, pattern, how, *, times=1, after=0, message="Injected fault", retry_after=None):
        """Spoil `times` requests that match both regular expressions, once `after` of them have passed.

        `how` is a status code, "cut" (hang up halfway through the answer, with the work done), "corrupt"
        (flip a byte of the file sent or received) or a function to call before answering as usual.
        """
        self.faults.append(_Fault(method, pattern, how, times, after, message, retry_after))

    def receive(self, method, path):
        """Record a request, and return the fault that it meets, if any."""
        with self.lock:
            self.requests.append((method, path))
            for fault in self.faults:
                if re.fullmatch(fault.method, method) and fault.times and re.search(fault.pattern, path):
                    fault.after -= 1
                    if fault.after < 0:
                        fault.times -= 1
                        return fault
        return None


class StandInHub(Faults):
    def __init__(self):
        super().__init__()
        self.repos, self.objects, self.uploads, self.xet_hashes = {}, {}, [], {}
        self.files_per_commit, self.largest_card, self.xet = 100, 1_000_000, None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.hub = self
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Go offline: the port now refuses connections."""
        self._server.shutdown()
        self._server.server_close()

    def seed(self, repo, files, *, private=False, gated=False):
        """Commit `files` ({path: bytes, or None to delete}), creating the repository if need be."""
        if repo not in self.repos:
            self.repos[repo] = Repo(private, gated)
            merged = {".gitattributes": b"*.tar filter=lfs diff=lfs merge=lfs -text\n"} | files
        else:
            merged = self.repos[repo].files | files
        return self.repos[repo].commit({path: data for path, data in merged.items() if data is not None})

    def env(self, home, token=OWNER):
        """Environment variables that send a child process here, with its caches under `home`."""
        return {
            "HF_ENDPOINT": self.endpoint,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_ASSETS_CACHE": str(home / "assets"),
            "HF_XET_CACHE": str(home / "xet"),
            "HF_TOKEN_PATH": str(home / "token"),
            "HF_TOKEN": token or "",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def connect(self, monkeypatch, home, token=OWNER):
        """Send this process and its children here. The client reads most variables once, on import."""
        from huggingface_hub import constants, file_download, hf_api

        variables = self.env(home, token)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for name in ("HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE", "HF_TOKEN_PATH"):
            monkeypatch.setattr(constants, name, variables[name])
        for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"):
            monkeypatch.setattr(constants, name, variables[name] == "1")
        template = self.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", self.endpoint)
        monkeypatch.setattr(hf_api.api, "endpoint", self.endpoint)
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)  # before 1.0
        assert file_download.hf_hub_url("org/name", "file").startswith(self.endpoint)
        assert hf_api.HfApi().endpoint == self.endpoint

    def use_xet(self, monkeypatch, folder=None):
        from huggingface_hub import constants

        self.xet, self._xet_folder = f"local://{folder}" if folder else f"{self.endpoint}/xet", folder
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)

    def take_from_xet(self, oid, size):
        """Copy a committed file from Xet's store to `objects`. As on the Hub, its index links the two hashes."""
        import hf_xet

        for index in self._xet_folder.glob("xet/xorbs/shards/*.mdb"):
            data, at = index.read_bytes(), 48
            while data[at : at + 32] != b"\xff" * 32:  # a file has a head, two rows for each range, and its SHA-256
                last = at + 48 * (1 + 2 * int.from_bytes(data[at + 36 : at + 40], "little"))
                self.xet_hashes[_xet_hex(data, last)], at = _xet_hex(data, at), last + 48
        copy = self._xet_folder / "copy"
        with hf_xet.XetSession().new_file_download_group(endpoint=self.xet) as group:
            group.start_download_file(hf_xet.XetFileInfo(self.xet_hashes[oid], size), str(copy))
        self.objects[oid] = copy.read_bytes()


def _xet_hex(data, at):
    return "".join(f"{word:016x}" for word in struct.unpack_from("<4Q", data, at))


def _flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def _entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content)}
    if path.endswith(_LARGE):
        entry["oid"] = git_sha1(sha256(content).encode())  # of the pointer, not of the content
        entry["lfs"] = {"oid": sha256(content), "size": len(content), "pointerSize": 130}
    else:
        entry["oid"] = git_sha1(content)
    return entry


def _entries(files):
    folders = {path.rsplit("/", n + 1)[0] for path in files for n in range(path.count("/"))}
    found = [{"type": "directory", "path": path, "oid": git_sha1(path.encode())} for path in folders]
    return sorted(found + [_entry(*file) for file in files.items()], key=lambda entry: entry["path"])


class _Handler(BaseHTTPRequestHandler):
    routes = (
        ("POST", r"/api/repos/create", "create"),
        ("POST", r"/api/validate-yaml", "validate"),
        ("POST", rf"/api/datasets/{_REPO}/preupload/[^/]+", "preupload"),
        ("POST", rf"/api/datasets/{_REPO}/commit/main", "commit"),
        ("POST", rf"/api/datasets/{_REPO}/tag/(?P<revision>[^/]+)", "tag"),
        ("POST", rf"/api/datasets/{_REPO}/paths-info/(?P<revision>[^/]+)", "paths_info"),
        ("POST", rf"/datasets/{_REPO}\.git/info/lfs/objects/batch", "batch"),
        ("GET", rf"/api/datasets/{_REPO}/xet-(?P<use>read|write)-token/[^/]+", "xet_token"),
        ("PUT", rf"/api/datasets/{_REPO}/settings", "settings"),
        ("PUT", r"/lfs/(?P<oid>\w+)", "store"),
        ("GET", rf"/api/datasets/{_REPO}(/revision/(?P<revision>[^/]+))?", "info"),
        ("GET", rf"/api/datasets/{_REPO}/tree/(?P<revision>[^/]+)(/(?P<folder>.*))?", "tree"),
        ("GET", rf"/datasets/{_REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", "download"),
    )

    def log_message(self, *_):
        pass

    def serve(self):
        self.hub, self.url = self.server.hub, urlsplit(self.path)
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        size = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(size)
        if len(self.body) < size:  # the client died, and a real server would drop its request
            self.close_connection = True
            return
        fault = self.hub.receive(self.command, unquote(self.url.path))
        how = fault.how if fault else None
        if callable(how):
            how()
        if how == "corrupt" and self.command == "PUT":
            self.body = _flipped(self.body)
        try:
            if isinstance(how, int):
                raise _Refusal(how, fault.message)
            with self.hub.lock:
                status, content, headers = self.route()
        except _Refusal as refusal:
            status, content, headers = refusal.answer
        if fault and fault.retry_after:
            headers["Retry-After"] = fault.retry_after
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        if how == "corrupt" and self.command == "GET":
            content = _flipped(content)
        try:
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content[: len(content) // 2] if how == "cut" else content)
        except ConnectionError:
            pass  # the client was killed

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def route(self):
        if self.token and self.token not in (OWNER, READER, STRANGER):
            raise _Refusal(401, "Invalid credentials in Authorization header")
        for method, pattern, name in self.routes:
            match = re.fullmatch(pattern, self.url.path)
            if match and method == self.command.replace("HEAD", "GET"):
                arguments = {key: unquote(value) for key, value in match.groupdict().items() if value}
                answer = getattr(self, name)(**arguments)
                return answer if isinstance(answer, tuple) else (200, answer, {})
        raise _Refusal(404, "No such endpoint")

    def readable(self, repo):
        found = self.hub.repos.get(repo)
        if not found or (found.private and self.token not in (OWNER, READER)):
            raise _Refusal(404 if self.token else 401, "Repository not found", "RepoNotFound")
        return found

    def require_owner(self):
        if self.token != OWNER:
            raise _Refusal(*((403, "You don't have the rights") if self.token else (401, "Unauthorized")))

    def writable(self, repo):
        found = self.readable(repo)
        self.require_owner()
        return found

    def create(self):
        self.require_owner()
        asked = json.loads(self.body)
        repo = f"{asked['organization']}/{asked['name']}"
        existed = repo in self.hub.repos
        if not existed:
            self.hub.seed(repo, {}, private=asked.get("private") or asked.get("visibility") == "private")
        return 409 if existed else 200, {"url": f"{self.hub.endpoint}/datasets/{repo}"}, {}

    def settings(self, repo):
        self.writable(repo).gated = bool(json.loads(self.body)["gated"])
        return {}

    def validate(self):
        if len(self.body) > self.hub.largest_card:
            raise _Refusal(413, "Payload Too Large")
        errors = card_errors(json.loads(self.body)["content"])
        return 400 if errors else 200, {"errors": [{"message": each} for each in errors], "warnings": []}, {}

    def xet_token(self, repo, use):
        (self.writable if use == "write" else self.readable)(repo)
        grant = {"casUrl": self.hub.xet, "accessToken": self.token, "exp": 2**32}
        names = ("X-Xet-Cas-Url", "X-Xet-Access-Token", "X-Xet-Token-Expiration")
        return 200, grant, dict(zip(names, grant.values(), strict=True))

    def preupload(self, repo):
        held, files = self.writable(repo).files, json.loads(self.body)["files"]
        for file in files:
            is_large = file["path"].endswith(_LARGE)
            file |= {"uploadMode": "lfs" if is_large else "regular", "shouldIgnore": False}
            if file["path"] in held:  # the client then leaves an unchanged file out of its commit
                file["oid"] = (sha256 if is_large else git_sha1)(held[file["path"]])
        return {"files": files}

    def batch(self, repo):
        self.writable(repo)
        objects = json.loads(self.body)["objects"]
        for wanted in objects:
            if wanted["oid"] not in self.hub.objects:
                wanted["actions"] = {"upload": {"href": f"{self.hub.endpoint}/lfs/{wanted['oid']}"}}
        return {"objects": objects, "transfer": "xet" if self.hub.xet else "basic"}

    def store(self, oid):
        self.hub.objects[oid] = self.body
        self.hub.uploads.append(oid)
        return {}

    def commit(self, repo):
        found = self.writable(repo)
        files = dict(found.files)
        lines = list(map(json.loads, self.body.splitlines()))
        if len(lines) - 1 > self.hub.files_per_commit:
            raise _Refusal(400, "Too many files in one commit")
        for line in lines:
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", found.head) != found.head:
                raise _Refusal(412, "A commit has happened since. Please refresh and try again.")
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                if self.hub.xet and value["oid"] not in self.hub.objects:
                    self.hub.take_from_xet(value["oid"], value["size"])
                files[value["path"]] = self.hub.objects[value["oid"]]
            elif kind.startswith("deleted"):
                gone = [path for path in files if f"{path}/".startswith(value["path"].rstrip("/") + "/")]
                if not gone:
                    raise _Refusal(404, "A file with this name doesn't exist", "EntryNotFound")
                files = {path: content for path, content in files.items() if path not in gone}
        card = files.get("README.md", b"")
        if card != found.files.get("README.md", b""):
            errors = card_errors(card.decode())
            if (link := re.search(rb'^license_link: "?(LICENSE[.md]*)', card, re.M)) and link[1].decode() not in files:
                errors.append("license_link names a file that is not there")
            if errors:
                raise _Refusal(400, f"Invalid metadata in README.md: {errors[0]}")
        name = found.commit(files)
        return {"commitOid": name, "commitUrl": f"{self.hub.endpoint}/datasets/{repo}/commit/{name}"}

    def tag(self, repo, revision):
        found, name = self.writable(repo), json.loads(self.body)["tag"]
        if name in found.tags:
            raise _Refusal(409, "Tag reference exists already")
        found.tags[name] = found.resolve(revision)
        return {}

    def info(self, repo, revision=None):
        found = self.readable(repo)
        commit = found.resolve(revision)
        siblings = [{"rfilename": path} for path in found.commits[commit]]
        gated = "manual" if found.gated else False
        return {"id": repo, "sha": commit, "private": found.private, "gated": gated, "siblings": siblings}

    def files_at(self, repo, revision):
        found = self.readable(repo)
        return found.commits[found.resolve(revision)]

    def tree(self, repo, revision, folder=""):
        prefix = folder.rstrip("/") + "/" if folder else ""
        inside = [e for e in _entries(self.files_at(repo, revision)) if e["path"].startswith(prefix)]
        if not inside:
            raise _Refusal(404, f"{folder} does not exist", "EntryNotFound")
        recursive = parse_qs(self.url.query).get("recursive", [""])[0].lower() == "true"
        return [entry for entry in inside if recursive or "/" not in entry["path"].removeprefix(prefix)]

    def paths_info(self, repo, revision):
        paths = parse_qs(self.body.decode()).get("paths", [])
        return [entry for entry in _entries(self.files_at(repo, revision)) if entry["path"] in paths]

    def download(self, repo, revision, path):
        found = self.readable(repo)
        if found.gated and self.token not in (OWNER, READER):  # a gated repository's listing is open
            raise _Refusal(403 if self.token else 401, f"Access to {repo} is restricted", "GatedRepo")
        commit = found.resolve(revision)
        if path not in found.commits[commit]:
            raise _Refusal(404, "Entry not found", "EntryNotFound")
        content = found.commits[commit][path]
        etag = sha256(content) if path.endswith(_LARGE) else git_sha1(content)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{etag}"'}
        if self.hub.xet and path.endswith(_LARGE):
            route = f"{self.hub.endpoint}/api/datasets/{repo}/xet-read-token/{commit}"
            headers |= {"X-Xet-Hash": self.hub.xet_hashes.get(etag, etag), "X-Xet-Refresh-Route": route}
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
            headers["Content-Range"] = f"bytes {start}-{end}/{len(content)}"
            return 206, content[start : end + 1], headers
        return 200, content, headers

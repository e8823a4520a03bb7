"""Helpers that read folders and stand-in repositories, and make damaged datasets."""

import hashlib
import io
import tarfile

from msgspec.structs import replace

from build_c.manifests.dataset import open_dataset


def files_in(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def shards_of(files):
    return {path: content for path, content in files.items() if path.startswith("data/")}


def digest_of(folder):
    return open_dataset(folder).manifest.digest


def fetched(hub):
    """The shards that were asked for, once for each request."""
    paths = [path for method, path in hub.requests if method == "GET" and path.endswith(".tar")]
    return sorted(path[path.index("data/") :] for path in paths)


def flip_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def forged(folder, path, change):
    """The files with `change(member, content)` applied to one shard, and hashes to match."""
    files, packed = files_in(folder), io.BytesIO()
    with tarfile.open(folder / path) as source, tarfile.open(fileobj=packed, mode="w") as target:
        for member in source:
            content = change(member, source.extractfile(member).read())
            member.size = len(content)
            target.addfile(member, io.BytesIO(content))
    content, manifest = packed.getvalue(), open_dataset(folder).manifest
    hashes = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    shards = tuple(replace(shard, **hashes) if shard.path == path else shard for shard in manifest.shards)
    return files | {path: content, "manifest.json": replace(manifest, shards=shards).sealed().encode()}

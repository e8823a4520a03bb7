"""Checking and reading one stored shard."""

import hashlib
import itertools
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from build_c.errors import BuildCError
from build_c.manifests.manifest import Shard

MAX_MEMBER_BYTES = 1_000_000_000
_MEMBER_KIND = re.compile(r"[\w-]+(\.[\w-]+)*")


class Span(NamedTuple):
    offset: int
    size: int


class StoredSample(NamedTuple):
    """`members` is keyed by what follows `<key>.` in a member's name: `jpg`, `cls`, `json`, `00.jpg`."""

    key: str
    members: dict[str, bytes]

    @property
    def label(self) -> int | None:
        return int(self.members["cls"]) if "cls" in self.members else None


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def damage(path: Path, shard: Shard) -> str | None:
    """How the file at `path` differs from the shard it should be, or None if it is that shard."""
    if not path.is_file():
        return "missing"
    size = path.stat().st_size
    if size != shard.size:
        return f"{'cut' if size < shard.size else 'changed'}: {size:,} bytes instead of {shard.size:,}"
    found = file_sha256(path)
    return None if found == shard.sha256 else f"changed: SHA-256 {found} instead of {shard.sha256}"


def index_shard(root: Path, shard: Shard) -> list[tuple[str, dict[str, Span]]]:
    """Verify a shard, then list each sample's key and where its members lie."""
    require_whole(root / shard.path, shard)
    return list_members(root / shard.path, shard)


def require_whole(path: Path, shard: Shard) -> None:
    if problem := damage(path, shard):
        raise BuildCError(f"{path} is {problem}. Build or pull it again to repair it.")


def list_members(path: Path, shard: Shard) -> list[tuple[str, dict[str, Span]]]:
    try:
        with tarfile.open(path, "r:", encoding="utf-8") as archive:
            members = [_checked(member, path) for member in archive]
    except tarfile.TarError as error:
        raise BuildCError(f"{path} is not a readable tar file: {error}.") from error
    samples = [
        (key, {kind: span for _, kind, span in group})
        for key, group in itertools.groupby(members, key=lambda member: member[0])
    ]
    if len(samples) != shard.samples:
        raise BuildCError(f"{path} holds {len(samples):,} samples, but the manifest says {shard.samples:,}.")
    return samples


def read_shard(root: Path, shard: Shard) -> Iterator[StoredSample]:
    """A shard's samples, verified before the first one is yielded."""
    index = index_shard(root, shard)
    with (root / shard.path).open("rb") as file:
        for key, spans in index:
            members = {}
            for kind, span in spans.items():
                file.seek(span.offset)
                members[kind] = file.read(span.size)
            yield StoredSample(key, members)


def first_member(path: Path, kind: str) -> bytes:
    """A member of a shard's first sample, without reading or verifying the rest."""
    with tarfile.open(path, "r:", encoding="utf-8") as archive, path.open("rb") as file:
        for member in archive:
            _, found, span = _checked(member, path)
            if found == kind:
                file.seek(span.offset)
                return file.read(span.size)
    raise BuildCError(f"{path} holds no {kind} member.")


def _checked(member: tarfile.TarInfo, path: Path) -> tuple[str, str, Span]:
    # A key ends at the first dot, so it can hold no `..`; the rest rules out absolute and Windows paths.
    key, _, kind = member.name.partition(".")
    plain = all(key.split("/")) and _MEMBER_KIND.fullmatch(kind) and not set(key) & {"\\", ":"}
    if not (member.isfile() and plain):
        raise BuildCError(f"{path} holds the unsafe member {member.name!r}.")
    if member.size > MAX_MEMBER_BYTES:
        raise BuildCError(f"{member.name!r} in {path} is over the limit of 1 GB for an archive member.")
    return key, kind, Span(member.offset_data, member.size)

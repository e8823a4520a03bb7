"""The manifest: what a dataset holds and how to build it again."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from build_c.corruptions.catalogue import SEQUENCE_RECIPE, frame_count
from build_c.corruptions.variants import CLEAN, Variant
from build_c.errors import BuildCError

FORMAT_VERSION = 1
DATA_VERSION = 1  # changes only when output bytes change; the older one must stay buildable
MANIFEST_NAME = "manifest.json"
MAX_MANIFEST_BYTES = 256_000_000  # about a million shards

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_+-]{0,200}\Z")]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
PixelDigest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]  # XXH3-128


class Frozen(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every stored record."""


class Settings(Frozen, frozen=True):
    """All that decides a shard's bytes, besides the source and the variant.

    `recipe` is None in a packed set, whose images are stored as they came, under the name `format` gives.
    `resize` names how a source image is prepared. `subset` holds the keys that `--subset` chose.
    """

    suite: Name
    recipe: Name | None
    resize: Name | None
    split: Literal["test", "train"] | None
    seed: int
    format: Literal["jpeg", "png"]
    shard_size: Positive
    limit: Positive | None = None
    subset: tuple[str, ...] | None = None

    @property
    def extension(self) -> str:
        return "jpg" if self.format == "jpeg" else "png"

    def image_members(self, variant: Variant) -> tuple[str, ...]:
        """What follows `<key>.` in the names of a sample's images: one, or one per frame."""
        if self.recipe != SEQUENCE_RECIPE or variant == CLEAN:
            return (self.extension,)
        return tuple(f"{frame:02}.{self.extension}" for frame in range(frame_count(variant.corruption)))


class Skipped(Frozen, frozen=True):
    key: str
    reason: str


class Block(Frozen, frozen=True):
    """The samples that shard number `index` holds in every variant, with a digest of their prepared pixels."""

    index: Count
    samples: Positive
    pixels: PixelDigest


class Source(Frozen, frozen=True):
    """The images that went in.

    `listing` is a digest of their keys, labels and annotations, and `pixels` one of their prepared pixels.
    `partial` says that they are not the suite's whole standard set. `annotated` samples have a `json` member.
    """

    samples: Positive
    listing: Sha256
    pixels: PixelDigest
    partial: bool
    annotated: bool
    blocks: tuple[Block, ...]
    skipped: tuple[Skipped, ...] = ()


class Shard(Frozen, frozen=True):
    path: Annotated[str, Meta(pattern=r"\Adata/[a-z0-9][a-z0-9_+-]{0,200}/[0-5]/[0-9]{5,9}\.tar\Z")]
    samples: Positive
    size: Positive
    sha256: Sha256
    pixels: PixelDigest  # before encoding

    @property
    def variant(self) -> Variant:
        _, corruption, severity, _ = self.path.split("/")
        return Variant(corruption, int(severity))

    @property
    def block(self) -> int:
        return int(self.path.rpartition("/")[2].removesuffix(".tar"))


class About(Frozen, frozen=True):
    """Words for the card. They are outside the digest, so that better wording makes no new dataset."""

    title: str
    terms: str
    citations: tuple[str, ...]
    from_imagenet: bool = False


class Manifest(Frozen, frozen=True, kw_only=True):
    """`classes` is empty when samples have no label. `class_subset` lists the labels that compete, if not all.

    `annotation_header` is what a COCO file holds besides images and annotations.
    """

    format_version: int = FORMAT_VERSION
    data_version: Positive = DATA_VERSION
    digest: str = ""
    settings: Settings
    about: About
    libraries: dict[str, str] = {}
    source: Source
    classes: tuple[str, ...] = ()
    class_subset: tuple[Count, ...] | None = None
    annotation_header: dict[str, Any] | None = None
    shards: tuple[Shard, ...]

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(dict.fromkeys(shard.variant for shard in self.shards))

    def content_digest(self) -> str:
        content = msgspec.to_builtins(self)
        for field in ("digest", "about", "libraries"):
            del content[field]
        return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    def sealed(self) -> "Manifest":
        return msgspec.structs.replace(self, digest=self.content_digest())

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def shard_path(variant: Variant, block: int) -> str:
    return f"data/{variant.corruption}/{variant.severity}/{block:05}.tar"


class _Versioned(Struct):
    format_version: int


def read_manifest(path: Path, *, check_digest: bool = True) -> Manifest:
    """Read a manifest that may come from anyone: its shard paths cannot leave the dataset's folder."""
    with path.open("rb") as file:
        too_large = path.stat().st_size > MAX_MANIFEST_BYTES
        content = b"" if too_large else file.read(path.stat().st_size)
    if too_large:
        raise BuildCError(f"{path} is over the limit of {MAX_MANIFEST_BYTES // 10**6} MB for a manifest.")
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version != FORMAT_VERSION:
            raise BuildCError(
                f"{path} has format_version {version}, but this build-c reads {FORMAT_VERSION}; "
                "upgrade build-c to open a newer one."
            )
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BuildCError(f"{path} is damaged or not a build-c manifest: {error}.") from error
    if check_digest and manifest.digest != manifest.content_digest():
        raise BuildCError(f"{path} was edited: its content does not match its digest.")
    _check_complete(manifest, path)
    return manifest


def _check_complete(manifest: Manifest, path: Path) -> None:
    blocks, variants = manifest.source.blocks, manifest.variants
    expected = ((shard_path(variant, block.index), block.samples) for variant in variants for block in blocks)
    if (
        variants[:1] != (CLEAN,)
        or sum(block.samples for block in blocks) != manifest.source.samples
        or len({shard.path for shard in manifest.shards}) != len(manifest.shards)
        or len(manifest.shards) != len(variants) * len(blocks)
        or any((shard.path, shard.samples) != pair for shard, pair in zip(manifest.shards, expected, strict=True))
    ):
        raise BuildCError(f"{path} was edited: its shards do not hold every sample once in every variant.")

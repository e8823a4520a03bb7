"""The manifest: what a dataset holds and how to build it again.

It grows by fields that have a default and are left out while they have it. So a manifest that uses none of them is
what the first release wrote, with the same digest, and its `format_version` is the lowest that has all its fields.
"""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from build_c.errors import BuildCError
from build_c.manifests.kinds import Kind, kind_of
from build_c.variants import CLEAN, SEVERITIES, Variant

FORMAT_VERSION = 3  # the newest that this release reads
MANIFEST_NAME = "manifest.json"
MAX_MANIFEST_BYTES = 256_000_000  # about a million shards

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_+-]{0,200}\Z")]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
PixelDigest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]  # XXH3-128
Member = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\Z", max_length=100)]  # after `<key>.`
Format = Literal["jpeg", "png"]
Strength = int | float | str | bool
Values = Strength | tuple[Strength, ...]  # one for all severities, or one for each
Strengths = dict[str, Values]  # by parameter

_LATER_FIELDS = {"archives": 3}  # the format that brought each

# Format 1 had no field for the length of a sequence, and one recipe of them: these, or else 31.
_FORMAT_1_FRAMES = {"imagenet-p": {"translate": 41}}


class Frozen(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every stored record."""


class Growing(Frozen, frozen=True, omit_defaults=True):
    """A record whose fields with defaults came with format 2, or later."""

    @property
    def format_needed(self) -> int:
        used = [each.name for each in msgspec.structs.fields(self) if not each.required and getattr(self, each.name)]
        return max((_LATER_FIELDS.get(name, 2) for name in used), default=1)


class Plugin(Frozen, frozen=True):
    """A user's file of corruptions, with their strengths. Reading a manifest never opens it."""

    name: str
    sha256: Sha256
    corruptions: dict[Name, Strengths]

    def makes(self, variant: Variant) -> bool:
        return any(part in self.corruptions for part in variant.parts)


class Settings(Growing, frozen=True):
    """All that decides a shard's bytes, besides the source and the variant.

    `recipe` is None in a packed set, whose images are stored as they came, under the name `format` gives.
    `resize` names how a source image is prepared. `subset` holds the keys that `--subset` chose.

    `released` images are a benchmark's published files, and `recipe` only says what they are files of.
    `strengths` is the whole of a recipe that a user altered. `outside_files` holds the hashes of weights and the like.
    The corruptions in `machine_dependent` may give other bytes elsewhere. `frames` gives each sequence's length.
    `reading` holds the user's answers where the source could be read in two ways, by option.
    """

    suite: Name
    recipe: Name | None
    resize: Name | None
    split: Literal["test", "train"] | None
    seed: int
    format: Format
    shard_size: Positive
    limit: Positive | None
    subset: tuple[str, ...] | None
    released: bool = False
    strengths: dict[Name, Strengths] = {}
    plugins: tuple[Plugin, ...] = ()
    outside_files: dict[str, Sha256] = {}
    machine_dependent: tuple[Name, ...] = ()
    frames: dict[Name, Annotated[int, Meta(ge=2, le=100)]] = {}
    reading: dict[Name, str] = {}

    @property
    def format_needed(self) -> int:
        """In format 2, a corruption had one severity or five."""
        tables = [*self.strengths.values(), *(each for plugin in self.plugins for each in plugin.corruptions.values())]
        lists = [values for table in tables for values in table.values() if isinstance(values, tuple)]
        return 3 if any(len(values) not in (1, len(SEVERITIES)) for values in lists) else super().format_needed

    @property
    def kind(self) -> Kind:
        return kind_of(has_recipe=self.recipe is not None, released=self.released)

    @property
    def extension(self) -> str:
        return "jpg" if self.format == "jpeg" else "png"

    @property
    def has_sequences(self) -> bool:
        return bool(self.frames) or self.recipe in _FORMAT_1_FRAMES

    def image_members(self, variant: Variant) -> tuple[str, ...]:
        """What follows `<key>.` in the names of a sample's images: one, or one per frame."""
        if not self.has_sequences or variant == CLEAN:
            return (self.extension,)
        count = (self.frames or _FORMAT_1_FRAMES[str(self.recipe)]).get(variant.corruption, 31)
        return tuple(f"{frame:02}.{self.extension}" for frame in range(count))

    def is_portable(self, variant: Variant) -> bool:
        """Whether every machine gives this variant's bytes."""
        return not any(part in self.machine_dependent for part in variant.parts)


class Skipped(Frozen, frozen=True):
    key: str
    reason: str


class Block(Frozen, frozen=True):
    """The samples that shard number `index` holds in every variant, with a digest of their prepared pixels."""

    index: Count
    samples: Positive
    pixels: PixelDigest


class Source(Growing, frozen=True):
    """The images that went in.

    `listing` is a digest of their keys, labels and annotations, and `pixels` one of their prepared pixels.
    `partial` says that they are not the suite's whole standard set. `annotated` samples have a `json` member.
    `extras` are the other members that every variant carries, such as `mask.png`. `edition` names which of a
    set's several versions this is.
    """

    samples: Positive
    listing: Sha256
    pixels: PixelDigest
    partial: bool
    annotated: bool
    blocks: tuple[Block, ...]
    skipped: tuple[Skipped, ...]
    extras: tuple[Member, ...] = ()
    edition: str = ""


class Shard(Frozen, frozen=True):
    path: Annotated[str, Meta(pattern=r"\Adata/[a-z0-9][a-z0-9_+-]{0,200}/[1-9]?[0-9]/[0-9]{5,9}\.tar\Z")]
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


class Archive(Frozen, frozen=True):
    """A download that has a published hash. `found` is its own, as `md5:…` or `sha256:…`."""

    name: str
    found: str
    matches: bool


class About(Growing, frozen=True):
    """Words for the card. They are outside the digest, so that better wording makes no new dataset.

    So are the `archives` that a release was packed from: unpacked, they give the same dataset.
    """

    title: str
    terms: str
    citations: tuple[str, ...]
    from_imagenet: bool
    license: str = ""
    authors: tuple[str, ...] = ()
    description: str = ""
    archives: tuple[Archive, ...] = ()


class Manifest(Frozen, frozen=True, kw_only=True):
    """`classes` is empty when samples have no label. `class_subset` lists the labels that compete, if not all.

    `annotation_header` is what a COCO file holds besides images and annotations.
    """

    format_version: int = 1
    data_version: Positive = 1  # the recipe's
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
        content["format_version"] = _format_for(self.settings, self.source)  # so that `about` has no say in it
        return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    def sealed(self) -> "Manifest":
        version = _format_for(self.settings, self.source, self.about)
        return msgspec.structs.replace(self, format_version=version, digest=self.content_digest())

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def _format_for(*records: Growing) -> int:
    return max(record.format_needed for record in records)


def shard_path(variant: Variant, block: int) -> str:
    return f"data/{variant.corruption}/{variant.severity}/{block:05}.tar"


class DamagedManifest(BuildCError):
    """As opposed to one that is only newer than this release."""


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
        if not 1 <= version <= FORMAT_VERSION:
            raise BuildCError(
                f"{path} has format_version {version}, but this build-c reads up to {FORMAT_VERSION}; "
                "it needs a newer build-c, so upgrade build-c to open it."
            )
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedManifest(f"{path} is damaged or not a build-c manifest: {error}.") from error
    if check_digest and manifest.digest != manifest.content_digest():
        raise DamagedManifest(f"{path} was edited: its content does not match its digest.")
    _check_complete(manifest, path)
    return manifest


def _check_complete(manifest: Manifest, path: Path) -> None:
    blocks, variants = manifest.source.blocks, manifest.variants
    expected = ((shard_path(variant, block.index), block.samples) for variant in variants for block in blocks)
    if (
        not variants
        or (variants[0] != CLEAN and (CLEAN in variants or manifest.settings.kind.needs_clean))
        or sum(block.samples for block in blocks) != manifest.source.samples
        or len({shard.path for shard in manifest.shards}) != len(manifest.shards)
        or len(manifest.shards) != len(variants) * len(blocks)
        or any((shard.path, shard.samples) != pair for shard, pair in zip(manifest.shards, expected, strict=True))
    ):
        raise DamagedManifest(f"{path} was edited: its shards do not hold every sample once in every variant.")

"""The manifest: what a dataset holds, and how to build it again.

A new field has a default, and is not stored while it has that value. So a manifest that uses no new field keeps its
digest, and its `format_version` is the lowest that has all the fields it uses.
"""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from build_c.errors import BuildCError, UsageError
from build_c.variants import CLEAN, SEVERITIES, WHOLE_STREAM, Variant

FORMAT_VERSION = 4  # the newest that this release reads
MANIFEST_NAME = "manifest.json"
MAX_MANIFEST_BYTES = 256_000_000  # about a million shards
DEFAULT_LAYOUT = "webdataset"
RAW_PNG = "raw-png"  # the value of --format for PNG without compression
COPY_LAYOUTS = ("tree", "parquet", "arrays")  # a source's own

_NAME = r"[a-z0-9][a-z0-9_+-]{0,200}"
_VARIANT = rf"{_NAME}/[1-9]?[0-9]"
_TAR_PATH = re.compile(rf"data/{_VARIANT}/[0-9]{{5,9}}\.tar")

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(pattern=rf"\A{_NAME}\Z")]
VariantName = Annotated[str, Meta(pattern=rf"\A{_VARIANT}\Z")]
MemberName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\Z", max_length=100)]  # after `<key>.`
DataPath = Annotated[str, Meta(pattern=r"\A(data|index)(/[A-Za-z0-9_][A-Za-z0-9_.+-]*)+\Z")]  # inside the folder
# Any relative path that cannot leave its folder.
FilePath = Annotated[str, Meta(pattern=r"(?s)\A(?!(.*/)?\.{0,2}(/|\Z))[^\\\0]+\Z")]
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Xxh128 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Format = Literal["jpeg", "png"]
ParameterValue = int | float | str | bool
ParameterValues = ParameterValue | tuple[ParameterValue, ...]  # one for all severities, or one for each
Parameters = dict[str, ParameterValues]  # by name

_FORMAT_OF_FIELD = {  # the other fields with defaults came with format 2
    "archives": 3,
    "layout": 4,
    "compressed": 4,
    "images": 4,
    "quality": 4,
    "copy": 4,
    "levels": 4,
    "calibration": 4,
    "stream": 4,
    "originals": 4,
}

_FORMAT_4_READING = {"range", "background", "split"}  # an earlier release would ignore these keys of `reading`

# Format 1 did not store the length of a sequence. It had one recipe with sequences: 31 frames each, except for these.
_FORMAT_1_FRAMES = {"imagenet-p": {"translate": 41}}


@dataclass(frozen=True)
class DatasetKind:
    """Where a dataset's images come from, and what follows from that."""

    computed: bool  # build-c makes the images; otherwise `pack` stores them as they are
    has_corruptions: bool  # it has a recipe, and its images have the size that a model sees
    needs_clean: bool  # it always holds the clean images
    images: str  # its name in a results file
    described: str  # the same in words
    origin: str = ""  # its line in `info`
    has_samples: bool = True  # build-c can read its images and labels back
    is_stream: bool = False  # it is one long sequence, to be read in order

    def require_variants(self) -> None:
        """Refuse a dataset that does not hold the same samples under each corruption."""
        self.require_samples()
        if self.is_stream:
            raise UsageError(
                "A stream is one long sequence, with no variants to choose from. Read it in order: with "
                "`build-c eval`, with `build_c.batches`, or with any WebDataset loader from its data/ folder."
            )

    def require_samples(self) -> None:
        if not self.has_samples:
            raise UsageError(
                "The copies that `build-c corrupt` makes are read by the source's own harness. Point that at "
                "data/<corruption>/<severity>, and give its results to `build-c score --metric`."
            )


BUILT = DatasetKind(
    computed=True,
    has_corruptions=True,
    needs_clean=True,
    images="rebuild",
    described="a rebuild",
    origin="a seeded rebuild, not released files",
)
COPY = replace(BUILT, origin="a seeded copy of the source, in which only the images differ", has_samples=False)
STREAM = replace(BUILT, origin="a seeded rebuild, not the hosted stream", needs_clean=False, is_stream=True)
PACKED = DatasetKind(
    computed=False, has_corruptions=False, needs_clean=True, images="released", described="the released files"
)
RELEASED = DatasetKind(
    computed=False,
    has_corruptions=True,
    needs_clean=False,
    images="released",
    described="the released files",
    origin="the released files; their layout, counts and labels were checked",
)


def kind_of(*, has_recipe: bool, released: bool, is_stream: bool = False) -> DatasetKind:
    """Return a dataset's kind, from the facts that manifests and results store."""
    if is_stream:
        return STREAM
    if released:
        return RELEASED
    return BUILT if has_recipe else PACKED


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of every stored record."""


class ExtendedRecord(Record, frozen=True, omit_defaults=True):
    """A record that has gained fields since format 1. Those have defaults."""

    @property
    def format_needed(self) -> int:
        """The lowest `format_version` that has all the fields in use."""
        used = [each.name for each in msgspec.structs.fields(self) if not each.required and getattr(self, each.name)]
        return max((_FORMAT_OF_FIELD.get(name, 2) for name in used), default=1)


class Plugin(Record, frozen=True):
    """A user's file of corruptions, with their parameters. Reading a manifest never opens that file."""

    name: str
    sha256: Sha256
    corruptions: dict[Name, Parameters]

    def makes(self, variant: Variant) -> bool:
        return any(part in self.corruptions for part in variant.parts)


class StreamSettings(Record, frozen=True):
    """Which stream a dataset is, apart from its seed."""

    difficulty: Name
    speed: Positive  # the images in each step

    def __str__(self) -> str:
        return f"{self.difficulty} at speed {self.speed}"


class Settings(ExtendedRecord, frozen=True):
    """Everything that decides a shard's bytes, apart from the source and the variant."""

    suite: Name
    recipe: Name | None  # None in a packed test set, whose files are stored as they came
    resize: Name | None  # the name of the preprocessing
    split: Literal["test", "train"] | None
    seed: int
    format: Format
    shard_size: Positive
    limit: Positive | None
    subset: tuple[str, ...] | None  # the keys that --subset chose
    released: bool = False  # the images are a benchmark's published files, and `recipe` only names their corruptions
    parameters: dict[Name, Parameters] = field(default={}, name="strengths")  # all of them, if a user changed any
    plugins: tuple[Plugin, ...] = ()
    assets: dict[str, Sha256] = field(default={}, name="outside_files")  # such as a network's weights
    machine_dependent: tuple[Name, ...] = ()  # corruptions that may give other bytes on another machine
    frames: dict[Name, Annotated[int, Meta(ge=2, le=100)]] = {}  # the length of each sequence
    reading: dict[Name, str] = {}  # the options that say how to read an ambiguous source
    layout: Name | None = None  # None for DEFAULT_LAYOUT
    compressed: bool = False  # whether the PNG files that build-c writes are
    images: tuple[str, ...] = ()  # in a copy: the patterns, columns or arrays that are corrupted
    quality: Annotated[int, Meta(ge=1, le=100)] | None = None  # in a copy: that of its JPEG files
    levels: dict[Name, tuple[float, ...]] = {}  # the level of each severity, where a recipe file chose them
    stream: StreamSettings | None = None  # in a stream, `limit` counts its images, and not the source's

    @property
    def format_needed(self) -> int:
        tables = [*self.parameters.values(), *(each for plugin in self.plugins for each in plugin.corruptions.values())]
        lengths = {len(values) for table in tables for values in table.values() if isinstance(values, tuple)}
        if self.reading.keys() & _FORMAT_4_READING:
            return max(4, super().format_needed)
        if lengths - {1, len(SEVERITIES)}:  # in format 2, a corruption had one severity or five
            return max(3, super().format_needed)
        return super().format_needed

    @property
    def kind(self) -> DatasetKind:
        if self.layout in COPY_LAYOUTS:
            return COPY
        return kind_of(has_recipe=self.recipe is not None, released=self.released, is_stream=self.stream is not None)

    @property
    def encoder(self) -> str:
        """The value of --format that gives these files."""
        return RAW_PNG if self.format == "png" and not self.compressed else self.format

    @property
    def extension(self) -> str:
        return "jpg" if self.format == "jpeg" else "png"

    @property
    def has_sequences(self) -> bool:
        return bool(self.frames) or self.recipe in _FORMAT_1_FRAMES

    def image_members(self, variant: Variant) -> tuple[str, ...]:
        """Return the names of a sample's image members: one, or one for each frame of a sequence."""
        if not self.has_sequences or variant == CLEAN:
            return (self.extension,)
        count = (self.frames or _FORMAT_1_FRAMES[str(self.recipe)]).get(variant.corruption, 31)
        return tuple(f"{frame:02}.{self.extension}" for frame in range(count))

    def is_portable(self, variant: Variant) -> bool:
        """Return whether every machine gives this variant the same bytes."""
        return not any(part in self.machine_dependent for part in variant.parts)


class Skipped(Record, frozen=True):
    """A sample that --skip-bad left out."""

    key: str
    reason: str


class Block(Record, frozen=True):
    """The samples that one shard of every variant holds."""

    index: Count
    samples: Positive
    pixels: Xxh128  # of the preprocessed source images


class Config(Record, frozen=True):
    """A set of files, as the `datasets` library loads it."""

    name: str
    splits: dict[str, tuple[str, ...]]  # the patterns of each one's files
    features: Any  # as the source's card declares them, or None
    options: dict[str, Any]  # what else that card says of it


class Copy(Record, frozen=True):
    """What a copy of a source has besides its files. Its samples are the source's files."""

    images: Count  # that each variant corrupts
    empty_folders: tuple[FilePath, ...]
    configs: tuple[Config, ...]
    has_card: bool  # whether its README.md tells `datasets` how to load it


class Source(ExtendedRecord, frozen=True):
    """The samples that a dataset was made from."""

    samples: Positive
    listing: Sha256  # of their keys, labels and annotations
    pixels: Xxh128  # of the blocks' digests
    partial: bool  # they are not the suite's whole standard set
    annotated: bool  # they have a `json` member
    blocks: tuple[Block, ...]
    skipped: tuple[Skipped, ...]
    extras: tuple[MemberName, ...] = ()  # other members that every variant copies, such as `mask.png`
    edition: str = ""  # the version of a set that has several
    copy: Copy | None = None
    originals: Count = 0  # in a stream: the source images that its `samples` are drawn from, and that `listing` covers

    @property
    def listed(self) -> int:
        """The number of samples in the source."""
        return self.originals or self.samples

    @property
    def images(self) -> int:
        """The number of images, or of sequences, in each variant."""
        return self.copy.images if self.copy else self.samples


class Shard(Record, frozen=True, omit_defaults=True):
    """One block in one variant, as a file. In a copy, that file is an index of the block's other files."""

    path: DataPath
    samples: Positive
    size: Positive
    sha256: Sha256
    pixels: Xxh128  # before encoding
    place: tuple[VariantName, Count] | None = None  # its variant and block, unless it has the default path
    other_files: Count = 0
    other_bytes: Count = 0
    content: Sha256 | None = None  # of the other files. In the digest, it replaces the sizes and `sha256`

    def __post_init__(self) -> None:
        if self.place is None and not _TAR_PATH.fullmatch(self.path):
            raise ValueError(f"the shard {self.path} has no variant and block")

    @property
    def variant(self) -> Variant:
        corruption, severity = self.place[0].split("/") if self.place else self.path.split("/")[1:3]
        return Variant(corruption, int(severity))

    @property
    def total_size(self) -> int:
        return self.size + self.other_bytes

    @property
    def identity(self) -> str:
        """The hash that every build of this shard has."""
        return self.content or self.sha256

    @property
    def block(self) -> int:
        return self.place[1] if self.place else int(self.path.rpartition("/")[2].removesuffix(".tar"))


def default_shard_path(variant: Variant, block: int, extension: str = "tar") -> str:
    return f"data/{variant}/{block:05}.{extension}"


class Archive(Record, frozen=True):
    """A download that has a published hash."""

    name: str
    found: str  # its own hash, as `md5:…` or `sha256:…`
    matches: bool


class About(ExtendedRecord, frozen=True):
    """Text for the card. It is outside the digest, so that new wording does not make a new dataset."""

    title: str
    terms: str
    citations: tuple[str, ...]
    from_imagenet: bool
    license: str = ""
    authors: tuple[str, ...] = ()
    description: str = ""
    archives: tuple[Archive, ...] = ()  # what a release was packed from; unpacked, they give the same dataset
    calibration: str = ""  # how the severities were set


class Manifest(Record, frozen=True, kw_only=True):
    """The content of `manifest.json`."""

    format_version: int = 1
    data_version: Positive = 1  # the recipe's
    digest: str = ""
    settings: Settings
    about: About
    libraries: dict[str, str] = {}
    source: Source
    classes: tuple[str, ...] = ()  # empty if the samples have no class
    class_subset: tuple[Count, ...] | None = None  # the only classes that a model may predict
    annotation_header: dict[str, Any] | None = None  # what a COCO file holds besides images and annotations
    shards: tuple[Shard, ...]  # variant by variant, each in the order of the blocks

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(dict.fromkeys(shard.variant for shard in self.shards))

    def content_digest(self) -> str:
        """Compute the digest. `about` has no effect on it, not even through `format_version`."""
        content = msgspec.to_builtins(self)
        for name in ("digest", "about", "libraries"):
            del content[name]
        for shard in content["shards"]:
            for name in ("size", "sha256", "other_bytes") if "content" in shard else ():
                shard.pop(name, None)
        content["format_version"] = max(self.settings.format_needed, self.source.format_needed)
        return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()

    def sealed(self) -> "Manifest":
        """Return a copy with the right `format_version` and `digest`."""
        version = max(record.format_needed for record in (self.settings, self.source, self.about))
        return msgspec.structs.replace(self, format_version=version, digest=self.content_digest())

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


class _Versioned(Struct):
    format_version: int


def read_manifest(path: Path, *, check_digest: bool = True) -> Manifest:
    """Read and check a manifest, which may come from anyone."""
    size = path.stat().st_size
    if size > MAX_MANIFEST_BYTES:
        raise BuildCError(f"{path} is over the limit of {MAX_MANIFEST_BYTES // 10**6} MB for a manifest.")
    with path.open("rb") as file:
        content = file.read(size)  # a device has no size, and may have no end
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise BuildCError(
                f"{path} has format_version {version}, but this build-c reads up to {FORMAT_VERSION}; "
                "upgrade build-c to open it."
            )
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BuildCError(f"{path} is damaged or not a build-c manifest: {error}.") from error
    if check_digest and manifest.digest != manifest.content_digest():
        raise BuildCError(f"{path} was edited: its content does not match its digest.")
    if not _is_complete(manifest):
        raise BuildCError(f"{path} was edited: its shards do not hold every sample once in every variant.")
    return manifest


def _is_complete(manifest: Manifest) -> bool:
    blocks, variants, shards = manifest.source.blocks, manifest.variants, manifest.shards
    if not variants or len(shards) != len(variants) * len(blocks):
        return False
    if variants[0] != CLEAN and (CLEAN in variants or manifest.settings.kind.needs_clean):
        return False
    if manifest.settings.stream and not _is_unbroken_stream(manifest):
        return False
    expected = [(variant, block.index, block.samples) for variant in variants for block in blocks]
    return (
        [(shard.variant, shard.block, shard.samples) for shard in shards] == expected
        and len({shard.path for shard in shards}) == len(shards)
        and sum(block.samples for block in blocks) == manifest.source.samples
    )


def _is_unbroken_stream(manifest: Manifest) -> bool:
    """A reader finds an image's shard by dividing its position by `shard_size`."""
    size, source = manifest.settings.shard_size, manifest.source
    return (
        manifest.variants == (WHOLE_STREAM,)
        and manifest.settings.limit in (None, source.samples)
        and all(
            (block.index, block.samples) == (number, min(size, source.samples - number * size))
            for number, block in enumerate(source.blocks)
        )
    )

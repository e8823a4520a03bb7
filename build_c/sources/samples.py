"""What a source reader takes (`SourceOptions`) and what it returns (a `Listing` of samples)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from build_c.variants import Variant


class Location(Protocol):
    """Where the bytes of an image or another file are. It can be pickled, and holds no pixels and no open file."""

    @property
    def path(self) -> str:
        """The absolute path of the file to read, which every worker must be able to see."""

    def describe(self) -> str:
        """Return the name that the user knows, for messages."""

    def read(self) -> bytes: ...


NamedFiles = tuple[tuple[str, Location], ...]


class Sample(NamedTuple):
    """One item of a dataset.

    Attributes:
        key: Its unique name.
        images: The images to corrupt, each with a name such as that of its column. There may be several, or none.
        label: Its class number, if it has one.
        annotation: JSON that every variant gets unchanged, such as COCO's boxes.
        extras: Files that every variant gets unchanged, each with its kind, such as `mask.png` or `txt`.
    """

    key: str
    images: NamedFiles
    label: int | None = None
    annotation: bytes | None = None
    extras: NamedFiles = ()

    @classmethod
    def single(
        cls,
        key: str,
        image: Location,
        label: int | None = None,
        annotation: bytes | None = None,
        extras: NamedFiles = (),
    ) -> "Sample":
        """Make a sample that has one image."""
        return cls(key, (("image", image),), label, annotation, extras)

    @property
    def image(self) -> Location:
        """The image of a sample that has exactly one."""
        [(_, location)] = self.images
        return location

    def with_image(self, image: Location) -> "Sample":
        """Return a copy that has this as its only image."""
        return self._replace(images=(("image", image),))

    def unchanged_members(self) -> dict[str, bytes]:
        """Read the shard members that are the same in every variant, by their kind."""
        members = {} if self.label is None else {"cls": str(self.label).encode()}
        if self.annotation is not None:
            members["json"] = self.annotation
        return members | {kind: location.read() for kind, location in self.extras}


def encode_annotation(value: object) -> bytes:
    """Encode a sample's annotation as JSON. Equal values give equal bytes."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


@dataclass(frozen=True)
class SourceOptions:
    """The user's options for reading a source.

    Attributes:
        title: The suite's name, for messages.
        source: A path or a Hub address. None means the suite's default.
        clean: The original images of a released benchmark.
        reading: The options that decide between two readings, such as `label_column`. The manifest records them.
        variants: The variants to list, for a released benchmark.
        rebuilding: Whether an existing manifest will check the result.
        made_by: The version of build-c that wrote that manifest.
    """

    title: str
    source: str | None
    split: str | None = None
    labels: Path | None = None
    annotations: Path | None = None
    masks: Path | None = None
    clean: str | None = None
    reading: Mapping[str, str] = field(default_factory=dict)
    variants: tuple[Variant, ...] = ()
    rebuilding: bool = False
    made_by: str = ""


class ReleasedFiles(Protocol):
    """The files of a published benchmark, in which every variant exists already. It can be pickled."""

    @property
    def variants(self) -> tuple[Variant, ...]: ...

    @property
    def clean_is_source(self) -> bool:
        """Whether the clean images come from `--clean`, and so still need preprocessing."""

    @property
    def archives(self) -> tuple[str, ...]:
        """The paths of the archives that the variants are read from."""

    def locate(self, variant: Variant, sample: Sample) -> Location: ...

    def checked_bytes(self, location: Location) -> bytes:
        """Read an image file. Raise `UnreadableImage` if it is clearly cut or has another format."""


@dataclass(frozen=True)
class Listing:
    """The samples of a source, in any order, and what is known about the whole set.

    Attributes:
        classes: The class names, in the order of their labels.
        class_subset: The labels that a model may predict, if not all.
        annotation_header: What a COCO file holds besides images and annotations.
        edition: The version of the dataset, if it has several.
        partial: Whether the source lacks images that it should have.
        spatial: "boxes", "masks" or other "annotations" of positions, if the samples have them.
        warnings: Reasons why the labels may not be the numbers that a model was trained with.
        unusable: Why a sample cannot be used, by its key, if that is known without decoding it.
        released: Where the variants of a published benchmark are.
    """

    samples: list[Sample]
    classes: tuple[str, ...] = ()
    class_subset: tuple[int, ...] | None = None
    annotation_header: dict[str, Any] | None = None
    edition: str = ""
    partial: bool = False
    spatial: str = ""
    warnings: tuple[str, ...] = ()
    unusable: Mapping[str, str] = field(default_factory=dict)
    released: ReleasedFiles | None = None

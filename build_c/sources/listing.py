"""What a source reader is asked for, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from build_c.variants import Variant


class Location(Protocol):
    """Where one image lies. It is small, can be pickled, and holds no pixels and no open file."""

    @property
    def path(self) -> str:
        """The absolute path of the file to read, which every worker must be able to see."""

    def describe(self) -> str:
        """The image's name as its owner knows it, for messages."""

    def read(self) -> bytes: ...


class Sample(NamedTuple):
    """`annotation` and `extras` are carried unchanged into every variant, as `<key>.json` and `<key>.<kind>`."""

    key: str
    images: tuple[tuple[str, Location], ...]
    label: int | None = None
    annotation: bytes | None = None
    extras: tuple[tuple[str, Location], ...] = ()

    @classmethod
    def single(
        cls,
        key: str,
        image: Location,
        label: int | None = None,
        annotation: bytes | None = None,
        extras: tuple[tuple[str, Location], ...] = (),
    ) -> "Sample":
        return cls(key, (("image", image),), label, annotation, extras)

    @property
    def image(self) -> Location:
        [(_, location)] = self.images
        return location

    @property
    def location(self) -> Location:  # SHIM
        return self.image

    def with_image(self, image: Location) -> "Sample":
        return self._replace(images=(("image", image),))

    def carried(self) -> dict[str, bytes]:  # SHIM
        return self.unchanged_members()

    def unchanged_members(self) -> dict[str, bytes]:
        """The members that are the same in every variant."""
        members = {} if self.label is None else {"cls": str(self.label).encode()}
        if self.annotation is not None:
            members["json"] = self.annotation
        return members | {kind: location.read() for kind, location in self.extras}


class ReleasedFiles(Protocol):
    """A benchmark as it was published, in which every variant is a file already. It is small, and can be pickled."""

    @property
    def variants(self) -> tuple[Variant, ...]: ...

    @property
    def clean_is_source(self) -> bool:
        """Whether its clean images are the source's originals, which are still to be prepared."""

    @property
    def archives(self) -> tuple[str, ...]:
        """The paths of the archives that its variants were read from."""

    def locate(self, variant: Variant, sample: Sample) -> Location: ...

    def checked_bytes(self, location: Location) -> bytes:
        """An image file's bytes, unless it is plainly cut or of another format."""


@dataclass(frozen=True)
class SourceRequest:
    """The user's options. `title` stands for the suite in messages; no `source` means the rules' default.

    `reading` holds answers where a source can be read in two ways. A manifest records them.
    Of a release, only these `variants` are listed. When `rebuilding`, a manifest will check the reading;
    `made_by` is the version of build-c that wrote it.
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


@dataclass(frozen=True)
class Listing:
    """Samples with unique keys, in any order. The next four fields go into the manifest under the same names.

    A listing is `partial` if the source lacks images that it should have. `spatial` is "boxes" or "masks" where
    samples carry any. `doubts` are the warnings that the labels may not be the numbers that a model was trained with.
    """

    samples: list[Sample]
    classes: tuple[str, ...] = ()
    class_subset: tuple[int, ...] | None = None
    annotation_header: dict[str, Any] | None = None
    edition: str = ""
    partial: bool = False
    spatial: str = ""
    doubts: tuple[str, ...] = ()
    released: ReleasedFiles | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.doubts

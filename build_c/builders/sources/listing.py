"""What a source reader is asked for, and what it answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol


class Location(Protocol):
    """Where one image lies. It is small, can be pickled, and holds no pixels and no open file."""

    @property
    def path(self) -> str:
        """The absolute path of the file to read, which every worker must be able to see."""

    def describe(self) -> str:
        """The image's name as its owner knows it, for messages."""


class Sample(NamedTuple):
    key: str
    label: int | None
    location: Location
    annotation: bytes | None = None  # stored as the member `<key>.json`


@dataclass(frozen=True)
class SourceRequest:
    """`suite` is a build command's name or a packed set's; no `source` means its dataset on the Hub."""

    suite: str
    source: str | None
    split: str | None = None
    labels: Path | None = None
    annotations: Path | None = None


@dataclass(frozen=True)
class Listing:
    """Samples with unique keys, in any order. The other fields go into the manifest under the same names."""

    samples: list[Sample]
    classes: tuple[str, ...] = ()
    class_subset: tuple[int, ...] | None = None
    annotation_header: dict[str, Any] | None = None

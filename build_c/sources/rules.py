"""What a suite declares about its source."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from build_c.sources.containers.locations import Found, Spool
from build_c.sources.containers.splits import Preference
from build_c.sources.containers.surroundings import Surroundings
from build_c.sources.containers.tree import Tree
from build_c.sources.listing import Listing, SourceRequest


class OpenedSource(NamedTuple):
    """A source's images, before they have keys. `tree` holds all files of their split.

    Images `in_rows` have an order. Such rows may come with `classes`, the names for their numbered labels, and with
    `other_labels`, the class names that other splits' rows have.
    """

    request: SourceRequest
    images: list[Found]
    tree: Tree
    surroundings: Surroundings
    scratch: Path
    in_rows: bool = False
    classes: tuple[str, ...] = ()
    other_labels: frozenset[int | str] = frozenset()


class Release(Protocol):
    """The layout of a published benchmark."""

    def listing(self, request: SourceRequest, scratch: Path) -> Listing: ...

    def recognises(self, path: str) -> bool:
        """Whether a file's path, which may run on into an archive, is that of a corrupted image or array."""


@dataclass(frozen=True)
class SourceRules:
    """`labelling` gives the images their keys and labels. `options` are the build's options that it reads.
    Further ones, the `choices`, decide between two readings, and a manifest records them.

    `default` is where the images are without `--source`, and `download` what to ask for if nowhere.
    `own_form` finds images in a form that only this set has. `bundled` images need no source.
    `files_only` refuses arrays. Only `upright` images are turned by EXIF, which the published generators ignore.
    A `release` lists its download itself.
    """

    list_samples: Callable[[OpenedSource], Listing]
    splits: Preference = ("test", "val", "train")
    options: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    default: str | None = None
    download: str = "an archive of the images"
    own_form: Callable[[Tree, SourceRequest, Spool], list[Found]] | None = None
    bundled: Callable[[], list[Found]] | None = None
    files_only: bool = False
    upright: bool = False
    release: Release | None = None
    own_format: Callable[[Tree, SourceRequest, Spool], list[Found]] | None = None

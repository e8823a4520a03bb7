"""What a source has besides the files that hold its images. Labels may depend on it, and the user is told of it."""

from dataclasses import dataclass, field

from build_c.sources.locations import Stored

CLASS_LIST = "classnames.txt"
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass
class Outline:
    """`folders` are all that were entered, the empty ones too. `other_splits` has each one's class folders.

    `side_files` describe the images, and `other_tables` those of other splits. `outer_list` is a list of classes
    that lies beside the source rather than in it.
    """

    folders: set[str] = field(default_factory=set)
    other_splits: dict[str, set[str]] = field(default_factory=dict)
    side_files: dict[str, Stored] = field(default_factory=dict)
    other_tables: list[Stored] = field(default_factory=list)
    outer_list: Stored | None = None
    passed_over: list[str] = field(default_factory=list)


def is_class_list(name: str) -> bool:
    return name.rpartition("/")[2].lower() == CLASS_LIST


def is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].lower() in METADATA


def is_side_file(name: str) -> bool:
    return is_class_list(name) or is_metadata(name)

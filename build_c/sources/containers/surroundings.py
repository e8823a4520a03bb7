"""What a source has besides the files that hold its images. Labels may depend on it, and the user is told of it."""

from dataclasses import dataclass, field

from build_c.console import warn
from build_c.sources.containers.locations import Stored

CLASS_LIST = "classnames.txt"
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


@dataclass
class Surroundings:
    """`folders` are all that were entered, the empty ones too; `outputs` are those that build-c wrote.

    Of the other splits it has each folder's class folders, the names of `other_files`, the metadata (`other_tables`)
    and the parquet files at hand (`other_rows`), but nothing of `unseen_splits`. `side_files` describe the images.
    `outer_list` is a list of classes that only lies beside a source file.
    """

    folders: set[str] = field(default_factory=set)
    outputs: list[str] = field(default_factory=list)
    other_splits: dict[str, set[str]] = field(default_factory=dict)
    other_files: list[str] = field(default_factory=list)
    other_tables: list[Stored] = field(default_factory=list)
    other_rows: list[Stored] = field(default_factory=list)
    side_files: dict[str, Stored] = field(default_factory=dict)
    outer_list: Stored | None = None
    unseen_splits: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def doubt(self, sentence: str) -> None:
        """Warn that the labels may not be the numbers that a model was trained with."""
        warn(sentence)
        self.doubts.append(sentence)


def is_class_list(name: str) -> bool:
    return name.rpartition("/")[2].lower() == CLASS_LIST


def is_metadata(name: str) -> bool:
    return name.rpartition("/")[2].lower() in METADATA


def is_side_file(name: str) -> bool:
    return is_class_list(name) or is_metadata(name)

"""What the data of earlier releases needs, so that it still opens."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from build_c.tables import Column

# The columns that each `results_version` added, with the cells that older files would have had.
_ADDED_RESULTS_COLUMNS = {
    2: {
        "precision": "",
        "per_class": "0",
        "released": "no",
        "altered": "no",
        "plugins": "",
        "edition": "",
        "data_version": "1",
    },
    3: {
        "mask_values": "",
        "prompts": "",
        "outputs": "",
        "protocol": "",
        "rounds": "0",
        "batch_size": "0",
        "sequence_digest": "",
        "matching_archives": "",
        "differing_archives": "",
        "doubts": "",
    },
    4: {"normalize": "", "input_size": "", "mode": "", "title": "", "stream": ""},
}


def upgrade_results(cells: dict[str, str], version: int) -> dict[str, str]:
    """Bring the run metadata of a results file, as cells by column, from `version` to the current one."""
    for added_in, defaults in _ADDED_RESULTS_COLUMNS.items():
        if version < added_in:
            cells = cells | defaults
    return cells


def check_predictions_are_whole(file_metadata: dict[str, Any]) -> None:
    """Raise `ValueError` for a half-finished predictions file, which only release 0.1 wrote."""
    if file_metadata.get("shards_left"):
        raise ValueError("The predictions are unfinished.")


def misread_source_hint(built_by: str) -> str:
    """Return a sentence to add when a source does not match a manifest that the release `built_by` wrote."""
    if built_by.startswith("0.1."):
        return " If the source is unchanged, it now reads differently, because build-c 0.1 misread some sources."
    return ""


def recorded_extras(extras: tuple[tuple[str, Any], ...], recorded: Collection[str]) -> tuple[tuple[str, Any], ...]:
    """Keep only a sample's extras that a manifest records. Release 0.1 left a WebDataset's other members out."""
    return tuple(extra for extra in extras if extra[0] in recorded)


def read_old_checkpoints(work: Path) -> tuple[bytes, list[bytes]] | None:
    """Return the inputs and the task results, as JSON, that `eval` of 0.2 or 0.3 kept beside its predictions."""
    results = [path.read_bytes() for path in work.glob("receipts/*.json")]
    if results and (work / "job.json").is_file():
        return (work / "job.json").read_bytes(), results
    return None


# Where boxes fit an image both with and without its EXIF rotation, release 0.1 did not ask for `--exif`.
COCO_APPLIES_EXIF = False


def coco_paths_found(image_of_path: dict[str, str], made_by: str) -> list[str]:
    """Return the annotations' paths whose image the release `made_by` found.

    Releases 0.1 and 0.2 left an image out unless its path ended with the annotations' path, or the other way round.
    """
    alike = [
        path for path, name in image_of_path.items() if f"/{name}".endswith(f"/{path}") or path.endswith(f"/{name}")
    ]
    return alike if alike and made_by.startswith(("0.1.", "0.2.")) else list(image_of_path)


def name_column_guesses(images_named: dict[int, int]) -> list[Callable[[Column], object]]:
    """Return the filters by which 0.2 and 0.3 guessed the image column of a table of labels, without recording it.

    `images_named` has the number of images that each column names.
    """
    most = max(images_named.values())
    return [lambda column: images_named[column.number] == most, lambda column: not column.counts_rows()]


def class_column_guesses(is_split: Callable[[str], object]) -> list[Callable[[Column], object]]:
    """Return the filters by which 0.2 and 0.3 guessed the class column of a table of labels, without recording it."""
    return [lambda column: not column.counts_rows() and not all(map(is_split, column.cells))]


def made_guesses(made_by: str) -> bool:
    """Return whether the release `made_by` made guesses that its manifests do not record.

    It read the line `a.jpg cat 3` as the class `cat 3`, gave an array of images the labels of another split, took
    an array of values up to 16 for 8-bit images, took a shard's `left.jpg` rather than its `right.png`, and passed
    over a label in a shard's JSON that is not a number.
    """
    return made_by.startswith(("0.1.", "0.2.", "0.3."))

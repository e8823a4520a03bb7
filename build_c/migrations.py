"""What the data of earlier releases needs, so that it still opens."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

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
        return " If the source is unchanged, it is now read differently: build-c 0.1 misread some sources."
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

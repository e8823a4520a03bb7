"""What the data of earlier releases needs, so that it still opens."""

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

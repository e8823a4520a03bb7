"""The dataset card and the files beside it, made from a manifest."""

import itertools
import json
from pathlib import Path

from build_c.cards.contact_sheet import PREVIEW_NAME, dataset_sheet
from build_c.cards.metadata import timm_info
from build_c.cards.text import render_card
from build_c.console import log, warn
from build_c.files import write_atomic
from build_c.manifests.dataset import Dataset

CARD_NAME = "README.md"
INFO_NAME = "_info.json"
CARD_FILES = (CARD_NAME, INFO_NAME, PREVIEW_NAME)


def refresh_card(dataset: Dataset, earlier: Dataset | None) -> None:
    """Write those of the card's files that are missing, damaged or out of date.

    `earlier` is what the folder held before this job. An edited card stays in place if the dataset is unchanged.
    Otherwise it is renamed, so the user's text is never lost.
    """
    card_path, card = dataset.root / CARD_NAME, render_card(dataset).encode()
    files = {CARD_NAME: card}
    if not dataset.is_manifest_only:
        if preview := dataset_sheet(dataset):
            files[PREVIEW_NAME] = preview
        if "timm" in dataset.layout.libraries:
            files[INFO_NAME] = json.dumps(timm_info(dataset)).encode()
    if earlier:
        earlier_card = render_card(earlier).encode()
        if _is_edited(card_path, earlier_card):
            if earlier_card == card:
                log.info(f"Keeping {CARD_NAME}, because it may be edited. Delete it to get a new one.")
                del files[CARD_NAME]
            elif card_path.read_bytes() != card:
                warn(f"The changed dataset has a new card. The earlier one is kept as {_back_up(card_path)}.")
    for name, content in files.items():
        path = dataset.root / name
        if not path.is_file() or path.read_bytes() != content:
            if path.exists() and dataset == earlier:
                log.info(f"Repairing {name}.")
            write_atomic(path, content)


def _is_edited(path: Path, generated: bytes) -> bool:
    """Return whether a person changed the card. One that is only cut short, or is not text, counts as damaged."""
    content = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    is_cut_or_unchanged = generated.startswith(content) and not content.endswith(b"\n\n")
    if is_cut_or_unchanged or b"\0" in content:
        return False
    return content.startswith((b"---", b"#")) or "\ufffd" not in content.decode(errors="replace")


def _back_up(card: Path) -> Path:
    candidates = (card.with_name(f"README.edited{number or ''}.md") for number in itertools.count())
    return card.rename(next(path for path in candidates if not path.exists()))

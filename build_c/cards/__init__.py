"""The dataset card and its pictures, made from a manifest."""

import itertools
import json
from pathlib import Path

from build_c.cards.card import render_card
from build_c.cards.contact_sheet import PREVIEW_NAME, dataset_sheet
from build_c.cards.front_matter import timm_info
from build_c.console import log
from build_c.files import write_whole
from build_c.manifests.dataset import Dataset

CARD_FILES = ("README.md", "_info.json", PREVIEW_NAME)
_CARD_NAME, _INFO_NAME, _ = CARD_FILES


def refresh_card(dataset: Dataset, earlier: Dataset | None) -> None:
    """Describe the variants that this copy holds, writing only what is missing, damaged or out of date.

    `earlier` is what the folder held before. A card that someone edited stays, or is set aside if it no longer fits.
    """
    root, card = dataset.root, render_card(dataset).encode()
    contents = {_CARD_NAME: card}
    if not dataset.is_manifest_only:
        contents |= {_INFO_NAME: json.dumps(timm_info(dataset)).encode(), PREVIEW_NAME: dataset_sheet(dataset)}
    if earlier and _is_edited(root / _CARD_NAME, before := render_card(earlier).encode()):
        if before == card:
            log.info(f"Leaving {_CARD_NAME} as it is, since it may be edited; delete it to have it written anew.")
            del contents[_CARD_NAME]
        elif (root / _CARD_NAME).read_bytes() != card:
            names = (f"README.edited{number or ''}.md" for number in itertools.count())
            kept = (root / _CARD_NAME).rename(next(root / name for name in names if not (root / name).exists()))
            log.info(f"The card is written anew for the changed dataset; the earlier one is kept as {kept}.")
    for name, content in contents.items():
        if not (root / name).is_file() or (root / name).read_bytes() != content:
            if (root / name).exists() and dataset == earlier:
                log.info(f"Repairing {name}.")
            write_whole(root / name, content)


def _is_edited(path: Path, ours: bytes) -> bool:
    """Any other text is a person's. Ours cut short, or bytes that are no text, are damage."""
    content = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else b""
    if b"\0" in content or (ours.startswith(content) and not content.endswith(b"\n\n")):
        return False
    return content.startswith((b"---", b"#")) or "\ufffd" not in content.decode(errors="replace")

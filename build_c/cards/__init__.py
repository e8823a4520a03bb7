"""The dataset card and its pictures, made from a manifest."""

import json

from build_c.cards.card import render_card
from build_c.cards.contact_sheet import PREVIEW_NAME, dataset_sheet
from build_c.cards.front_matter import timm_info
from build_c.files import write_whole
from build_c.manifests.dataset import Dataset

CARD_FILES = ("README.md", "_info.json", PREVIEW_NAME)


def write_card(dataset: Dataset) -> None:
    """Describe the variants that this copy holds."""
    contents = (
        render_card(dataset).encode(),
        json.dumps(timm_info(dataset)).encode(),
        dataset_sheet(dataset),
    )
    for name, content in zip(CARD_FILES, contents, strict=True):
        write_whole(dataset.root / name, content)

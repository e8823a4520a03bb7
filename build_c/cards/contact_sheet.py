"""Labelled pictures of one image under many corruptions."""

import io
import math
import statistics
from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont

from build_c.manifests.dataset import Dataset
from build_c.manifests.pixels import member_image
from build_c.manifests.shards import first_member
from build_c.variants import Variant

PREVIEW_NAME = "preview.jpg"
_STORED_TILE = 112
_GAP = 4
_CAPTION = 20
_MARGIN = 12


def thumbnail(image: Image.Image, side: int) -> Image.Image:
    # A small image is enlarged in whole pixels, which shows it as it is.
    method = Image.Resampling.NEAREST if max(image.size) < side else Image.Resampling.LANCZOS
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, method, reducing_gap=None if scale > 1 else 3).convert("RGB")


def contact_sheet(tiles: Mapping[Variant, Image.Image]) -> Image.Image:
    """A panel for each corruption with its severities side by side. The tiles are of one size."""
    panels: dict[str, list[tuple[int, Image.Image]]] = {}
    for variant, tile in tiles.items():
        panels.setdefault(variant.corruption, []).append((variant.severity, tile))
    usual = statistics.mode(len(row) for row in reversed(panels.values()))
    spans = [math.ceil(len(row) / usual) for row in panels.values()]
    columns = min(sum(spans), max(*spans, {1: 7, 2: 4, 3: 3}.get(usual, 2)))
    places, place = [], 0
    for span in spans:
        if place % columns + span > columns:  # it starts a new line
            place += columns - place % columns
        places.append(place)
        place += span
    tile_width = max(96, *(tile.width for tile in tiles.values()))
    font = ImageFont.load_default(14)
    panel_width = max(usual * (tile_width + _GAP), *(int(font.getlength(name)) for name in panels)) + _MARGIN
    panel_height = _CAPTION + max(tile.height for tile in tiles.values()) + _MARGIN
    size = columns * panel_width + _MARGIN, math.ceil(place / columns) * panel_height + _MARGIN
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    for place, (name, row) in zip(places, panels.items(), strict=True):
        left = _MARGIN + place % columns * panel_width
        top = _MARGIN + place // columns * panel_height
        draw.text((left, top), name, "black", font)
        for column, (severity, tile) in enumerate(row):
            x, y = left + column * (tile_width + _GAP), top + _CAPTION
            sheet.paste(tile, (x, y))
            if severity:
                draw.rectangle((x, y, x + 7 + 8 * len(str(severity)), y + 17), "white")
                draw.text((x + 3, y), str(severity), "black", font)
    return sheet


def dataset_sheet(dataset: Dataset) -> bytes:
    """The first sample as stored in each variant, as a JPEG. A sequence shows its last frame."""
    tiles = {}
    for variant in dataset.variants:
        member = dataset.manifest.settings.image_members(variant)[-1]
        path = dataset.root / dataset.shards_by_variant[variant][0].path
        tiles[variant] = thumbnail(member_image(str(path), first_member(path, member)), _STORED_TILE)
    file = io.BytesIO()
    contact_sheet(tiles).save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()

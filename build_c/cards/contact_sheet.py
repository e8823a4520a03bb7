"""Labelled pictures of one image under many corruptions."""

import io
import math
import statistics
from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont

from build_c.manifests.dataset import Dataset
from build_c.manifests.images import decode_member
from build_c.variants import CLEAN, VariantOrStep

PREVIEW_NAME = "preview.jpg"
_COLUMNS = {1: 7, 2: 4, 3: 3}  # by the number of tiles in a cell

# Sizes in pixels
_PREVIEW_TILE = 112
_GAP = 4
_CAPTION = 20
_MARGIN = 12


def thumbnail(image: Image.Image, side: int) -> Image.Image:
    """Resize an image so that its longer side is `side`. A small one is enlarged without smoothing."""
    method = Image.Resampling.NEAREST if max(image.size) < side else Image.Resampling.LANCZOS
    scale = side / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, method, reducing_gap=None if scale > 1 else 3).convert("RGB")


def contact_sheet(tiles: Mapping[VariantOrStep, Image.Image]) -> Image.Image:
    """Draw one panel for each corruption, with its severities side by side. All tiles must have the same size."""
    panels: dict[str, list[tuple[float, Image.Image]]] = {}
    for variant, tile in tiles.items():
        panels.setdefault(variant.corruption, []).append((variant.severity, tile))
    # A grid cell fits the most common number of severities. A longer panel spans several cells.
    tiles_per_cell = statistics.mode(len(panel) for panel in reversed(panels.values()))
    spans = [math.ceil(len(panel) / tiles_per_cell) for panel in panels.values()]
    columns = min(sum(spans), max(*spans, _COLUMNS.get(tiles_per_cell, 2)))
    cells = _place_panels(spans, columns)
    tile_width = max(96, *(tile.width for tile in tiles.values()))
    font = ImageFont.load_default(14)
    cell_width = max(tiles_per_cell * (tile_width + _GAP), *(int(font.getlength(name)) for name in panels)) + _MARGIN
    cell_height = _CAPTION + max(tile.height for tile in tiles.values()) + _MARGIN
    rows = cells[-1][0] + 1
    sheet = Image.new("RGB", (columns * cell_width + _MARGIN, rows * cell_height + _MARGIN), "white")
    draw = ImageDraw.Draw(sheet)
    for (row, column), (name, panel) in zip(cells, panels.items(), strict=True):
        left, top = _MARGIN + column * cell_width, _MARGIN + row * cell_height
        draw.text((left, top), name, "black", font)
        for index, (severity, tile) in enumerate(panel):
            x, y = left + index * (tile_width + _GAP), top + _CAPTION
            sheet.paste(tile, (x, y))
            if name != CLEAN.corruption:
                draw.rectangle((x, y, x + 7 + 8 * len(f"{severity:g}"), y + 17), "white")
                draw.text((x + 3, y), f"{severity:g}", "black", font)
    return sheet


def _place_panels(spans: list[int], columns: int) -> list[tuple[int, int]]:
    """Return the row and column of each panel. One that does not fit in a row starts the next."""
    cells, row, column = [], 0, 0
    for span in spans:
        if column + span > columns:
            row, column = row + 1, 0
        cells.append((row, column))
        column += span
    return cells


def dataset_sheet(dataset: Dataset) -> bytes | None:
    """Return a JPEG of the first sample in each variant, or None if that sample has no image.

    Of several images, such as the frames of a sequence, it shows the last.
    """
    extension, extras = dataset.manifest.settings.extension, dataset.manifest.source.extras
    tiles = {}
    for variant in dataset.variants:
        key, members = dataset.first_sample(variant)
        images = [name for name in members if name.rpartition(".")[2] == extension and name not in extras]
        if not images:
            return None
        image = decode_member(f"{key}.{images[-1]} in {variant}", members[images[-1]])
        tiles[variant] = thumbnail(image, _PREVIEW_TILE)
    file = io.BytesIO()
    contact_sheet(tiles).save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()

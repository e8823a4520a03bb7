"""Labelled pictures of one image under many corruptions."""

import io
import math
import statistics
from collections.abc import Mapping
from itertools import islice

from PIL import Image, ImageDraw, ImageFont

from build_c.manifests.dataset import Dataset
from build_c.manifests.images import decode_member
from build_c.manifests.layouts import StoredSample, read_serial_info
from build_c.variants import CLEAN, VariantOrStep

PREVIEW_NAME = "preview.jpg"
_COLUMNS = {1: 7, 2: 4, 3: 3}  # by the number of tiles in a cell
_STREAM_TILES, _STREAM_COLUMNS = 25, 5

# Sizes in pixels
_PREVIEW_TILE = 112
_STREAM_TILE = 168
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
    tile_height = max(tile.height for tile in tiles.values())
    drop = _CAPTION if tile_height < 3 * _CAPTION else 0  # the severity would hide much of a low tile
    cell_height = _CAPTION + drop + tile_height + _MARGIN
    rows = cells[-1][0] + 1
    sheet = Image.new("RGB", (columns * cell_width + _MARGIN, rows * cell_height + _MARGIN), "white")
    draw = ImageDraw.Draw(sheet)
    for (row, column), (name, panel) in zip(cells, panels.items(), strict=True):
        left, top = _MARGIN + column * cell_width, _MARGIN + row * cell_height
        draw.text((left, top), name, "black", font)
        for index, (severity, tile) in enumerate(panel):
            x, y = left + index * (tile_width + _GAP), top + _CAPTION
            sheet.paste(tile, (x, y + drop))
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
    """Return a JPEG that shows some of a dataset's samples, or None if they have no image."""
    sheet = _stream_sheet(dataset) if dataset.manifest.settings.stream else _variants_sheet(dataset)
    if sheet is None:
        return None
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=90, subsampling=0)
    return file.getvalue()


def _variants_sheet(dataset: Dataset) -> Image.Image | None:
    """Draw the first sample in each variant. Of several images, such as the frames of a sequence, show the last."""
    extension, extras = dataset.manifest.settings.extension, dataset.manifest.source.extras
    tiles = {}
    for variant in dataset.variants:
        key, members = dataset.first_sample(variant)
        images = [name for name in members if name.rpartition(".")[2] == extension and name not in extras]
        if not images:
            return None
        image = decode_member(f"{key}.{images[-1]} in {variant}", members[images[-1]])
        tiles[variant] = thumbnail(image, _PREVIEW_TILE)
    return contact_sheet(tiles)


def _stream_sheet(dataset: Dataset) -> Image.Image:
    """Draw samples at even distances along the first shard, each under its two corruptions."""
    shard, font = dataset.shards[0], ImageFont.load_default(14)
    path, distance = dataset.root / shard.path, math.ceil(shard.samples / _STREAM_TILES)
    places = list(islice(dataset.layout.index(path), 0, None, distance))
    width, height = _STREAM_TILE + _MARGIN, 2 * _CAPTION + _STREAM_TILE + _MARGIN
    columns, rows = min(len(places), _STREAM_COLUMNS), math.ceil(len(places) / _STREAM_COLUMNS)
    sheet = Image.new("RGB", (columns * width + _MARGIN, rows * height + _MARGIN), "white")
    for number, (key, location) in enumerate(places):
        sample = StoredSample(key, dataset.layout.read(path, location))
        left, top = _MARGIN + number % columns * width, _MARGIN + number // columns * height
        caption = "\n".join(f"{name} {severity:g}" for name, severity in read_serial_info(sample)[1])
        ImageDraw.Draw(sheet).text((left, top), caption, "black", font)
        image = decode_member(f"{key} in {shard.path}", sample.members.get("jpg", b""))
        sheet.paste(thumbnail(image, _STREAM_TILE), (left, top + 2 * _CAPTION))
    return sheet

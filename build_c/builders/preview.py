"""`preview`: one image under every corruption and severity, as a labelled sheet or an animation."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from build_c.cards.contact_sheet import contact_sheet, thumbnail
from build_c.errors import UsageError
from build_c.files import write_atomic
from build_c.options import Options
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.imagenet import IMAGENET, IMAGENET_P
from build_c.recipes.preprocessing import ImageSizeError, preprocess
from build_c.recipes.recipe import KernelError, Pixels, Recipe
from build_c.recipes.recipe_files import load_recipe
from build_c.recipes.selection import select_levels
from build_c.sources.imagenet import demo_images
from build_c.sources.images import decode
from build_c.sources.locations import DiskFile, UnreadableImage
from build_c.sources.survey import survey_images
from build_c.variants import Step

_FORMATS = {".png": "PNG", ".gif": "GIF", ".webp": "WEBP", ".jpg": "JPEG", ".jpeg": "JPEG"}
_FRAME_MILLISECONDS = 80


def draw_preview(out: Path, options: Options) -> None:
    """Write the picture that the options of `build_c.preview` describe."""
    file_format = _FORMATS.get(out.suffix.lower())
    if file_format is None:
        raise UsageError(f"--out must end in one of {', '.join(_FORMATS)}; got {out}.")
    default_recipe = IMAGENET_P if file_format == "GIF" else IMAGENET
    recipe = load_recipe(options.get("recipe") or default_recipe, options.get("plugin", ()))
    variants = select_levels(recipe, options.get("corruptions"), options.get("severities"))
    path = options.get("image") or Path(demo_images()[0].location.path)
    image = _read_image(path, recipe, options)
    if out.exists() and out.samefile(path):
        raise UsageError(f"--out {out} is the image itself; choose another name.")

    is_crowded = bool(recipe.frames) and len(variants) > 6
    side = 112 if is_crowded or max(image.shape[:2]) < 224 else 224
    results = Corruptor(recipe, variants, options.get("seed", 0)).apply_all(image, path.stem)
    tiles = {}
    try:
        for variant, pixels in zip(variants, results, strict=True):
            frames = list(pixels) if pixels.ndim == 4 else [pixels]
            tiles[variant] = [thumbnail(Image.fromarray(frame), side) for frame in frames]
    except KernelError as error:
        raise KernelError(f"{error.message} The image was {path}.") from error.__cause__
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(out, _encode_sheets(tiles, file_format))


def _read_image(path: Path, recipe: Recipe, options: Options) -> Pixels:
    if path.is_dir():
        raise UsageError(f"{path} is a folder, but preview takes one image file.")
    if not path.is_file():
        raise UsageError(f"There is no image file {path}.")
    file = DiskFile(str(path))
    reading = {name: options[name] for name in ("range", "background") if name in options}
    reading, unusable = survey_images([file], reading, skip_bad=True)
    try:
        image = decode(unusable.get(file, file), grey=False, upright=True, reading=reading)
        image = preprocess(image, recipe.preprocessing)
    except UnreadableImage as error:
        raise UsageError(f"Cannot use {path}: {error.reason}.") from None
    except ImageSizeError as error:
        raise UsageError(f"Cannot use {path}: {error}.") from None
    return np.asarray(image.convert("L") if recipe.grey else image)


def _encode_sheets(tiles: dict[Step, list[Image.Image]], file_format: str) -> bytes:
    """Make a sheet for each frame. A short sequence stays on its last frame, and a JPEG shows only the last sheet."""
    length = max(map(len, tiles.values()))
    first, *rest = (
        contact_sheet({variant: frames[min(number, len(frames) - 1)] for variant, frames in tiles.items()})
        for number in range(length - 1 if file_format == "JPEG" else 0, length)
    )
    file = io.BytesIO()
    first.save(
        file, file_format, quality=90, save_all=bool(rest), append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    return file.getvalue()

"""One image under every corruption and severity, as a labelled sheet or an animation."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from build_c import checks
from build_c.cards.contact_sheet import contact_sheet, thumbnail
from build_c.errors import UsageError
from build_c.files import write_whole
from build_c.recipes.corruptor import Corruptor
from build_c.recipes.imagenet import IMAGENET, IMAGENET_P
from build_c.recipes.preprocessing import ImageSizeError, preprocess
from build_c.recipes.recipe import KernelError
from build_c.recipes.recipe_files import load_recipe
from build_c.recipes.selection import select_variants
from build_c.sources.containers.locations import UnreadableImage
from build_c.sources.datasets.demo import demo_images
from build_c.sources.formats.images import decode_file
from build_c.variants import Names, Severities

_FORMATS = {".png": "PNG", ".gif": "GIF", ".webp": "WEBP", ".jpg": "JPEG", ".jpeg": "JPEG"}
_FRAME_MILLISECONDS = 80


def draw_preview(
    path: Path | None,
    out: Path,
    recipe_name: str | None,
    plugins: Sequence[Path],
    corruptions: Names,
    severities: Severities,
    seed: int,
) -> None:
    file_format = _FORMATS.get(out.suffix.lower())
    if file_format is None:
        raise UsageError(f"--out must end in one of {', '.join(_FORMATS)}; got {out}.")
    recipe = load_recipe(recipe_name or (IMAGENET_P if file_format == "GIF" else IMAGENET), plugins)
    variants = select_variants(recipe, corruptions, severities)
    path = path or Path(demo_images()[0].location.path)
    if not path.is_file():
        raise UsageError(f"There is no image file {path}.")
    if out.exists() and out.samefile(path):
        raise UsageError(f"--out {out} is the image itself; choose another name.")
    try:
        image = preprocess(decode_file(path, upright=True), recipe.preparation)
    except (UnreadableImage, ImageSizeError) as error:
        raise UsageError(f"Cannot use {path}: {getattr(error, 'reason', error)}.") from None
    pixels = np.asarray(image.convert("L") if recipe.grey else image)

    results = Corruptor(recipe, variants, checks.whole_number("The seed", seed, 0)).render(pixels, path.stem)
    crowded = bool(recipe.frames) and len(variants) > 6
    side = 112 if crowded or max(image.size) < 224 else 224
    try:
        runs = [
            [thumbnail(Image.fromarray(frame), side) for frame in (result if result.ndim == 4 else [result])]
            for result in results
        ]
    except KernelError as error:
        raise KernelError(f"{error} The image was {path}.") from error.__cause__
    longest = max(map(len, runs))
    # A shorter run waits on its last frame. A JPEG cannot move, so it shows the last ones.
    first, *rest = (
        contact_sheet({variant: run[min(i, len(run) - 1)] for variant, run in zip(variants, runs, strict=True)})
        for i in range(longest - 1 if file_format == "JPEG" else 0, longest)
    )
    file = io.BytesIO()
    first.save(
        file, file_format, quality=90, save_all=bool(rest), append_images=rest, duration=_FRAME_MILLISECONDS, loop=0
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, file.getvalue())

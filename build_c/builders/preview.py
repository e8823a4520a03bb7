"""One image under every corruption and severity, as a labelled sheet or an animation."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from build_c.builders.prepare import resized
from build_c.builders.sources.demo import demo_images
from build_c.builders.sources.images import decode_file
from build_c.cards.contact_sheet import contact_sheet, thumbnail
from build_c.corruptions.catalogue import SEQUENCE_RECIPE
from build_c.corruptions.render import Renderer
from build_c.corruptions.variants import Names, Severities, checked_seed, choose
from build_c.errors import UsageError
from build_c.files import write_whole

_FORMATS = {".png": "PNG", ".gif": "GIF", ".webp": "WEBP", ".jpg": "JPEG", ".jpeg": "JPEG"}
_FRAME_MILLISECONDS = 80


def draw_preview(
    path: Path | None, out: Path, recipe: str | None, corruptions: Names, severities: Severities, seed: int
) -> None:
    file_format = _FORMATS.get(out.suffix.lower())
    if file_format is None:
        raise UsageError(f"--out must end in one of {', '.join(_FORMATS)}; got {out}.")
    recipe = recipe.lower() if recipe else SEQUENCE_RECIPE if file_format == "GIF" else "imagenet"
    variants = choose(recipe, corruptions, severities)
    path = path or Path(demo_images()[0].location.path)
    if not path.is_file():
        raise UsageError(f"There is no image file {path}.")
    if out.exists() and out.samefile(path):
        raise UsageError(f"--out {out} is the image itself; choose another name.")
    image = resized(decode_file(path, upright=True), recipe, str(path))
    pixels = np.asarray(image.convert("L") if recipe == "mnist" else image)

    results = Renderer(recipe, variants, checked_seed(seed)).render(pixels, path.stem)
    crowded = recipe == SEQUENCE_RECIPE and len(variants) > 6
    side = 112 if crowded or max(image.size) < 224 else 224
    runs = [
        [thumbnail(Image.fromarray(frame), side) for frame in (result if result.ndim == 4 else [result])]
        for result in results
    ]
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

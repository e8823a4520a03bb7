"""The report's pictures of the corruptions.

A report is mailed around, so it shows no image of the dataset unless the user gives one. `examples.zip` has a
public-domain photograph under each built-in recipe, since computing it here would load Numba.
"""

import io
from base64 import b64encode
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from zipfile import ZipFile

from PIL import Image

from build_c.errors import UsageError
from build_c.scores.model_score import ModelScore
from build_c.variants import CLEAN, Variant, by_corruption

ARCHIVE = Path(__file__).with_name("examples.zip")  # its files are called RECIPE/CORRUPTION/SEVERITY.webp
_MAX_SIDE = 2400


class Example(NamedTuple):
    variant: Variant
    address: str


def examples_for(score: ModelScore) -> list[Example]:
    """Return the clean picture, and each counted corruption at the stored severity that is nearest to the score's."""
    examples = []
    with ZipFile(ARCHIVE) as archive:
        paths = map(Path, archive.namelist())
        stored = {
            Variant(each.parent.name, int(each.stem)): each for each in paths if each.parts[0] == score.recipe.name
        }
        choices = by_corruption(stored)
        for name, variants in by_corruption([CLEAN, *score.counted]).items():
            if name in choices:
                wanted = fmean(variant.severity for variant in variants)
                variant = min(choices[name], key=lambda each: abs(each.severity - wanted))
                examples.append(Example(variant, _address(archive.read(stored[variant].as_posix()))))
    return examples if len(examples) > 1 else []


def own_picture(path: Path) -> str:
    """Encode the file of `--picture` anew, which leaves its metadata behind."""
    try:
        with Image.open(path, formats=("JPEG", "PNG", "WEBP", "GIF")) as opened:
            picture = opened.convert("RGBA")
    except (OSError, Image.DecompressionBombError) as error:
        raise UsageError(f"--picture takes a JPEG, PNG, WebP or GIF file, and cannot read {path}: {error}.") from None
    picture.thumbnail((_MAX_SIDE, _MAX_SIDE))
    content = io.BytesIO()
    picture.save(content, "WEBP", quality=85)
    return _address(content.getvalue())


def _address(content: bytes) -> str:
    return f"data:image/webp;base64,{b64encode(content).decode()}"

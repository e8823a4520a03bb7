"""`python -m tests.scores.examples` draws the report's pictures. Run it after you add a corruption or a recipe."""

import io
from zipfile import ZipFile, ZipInfo

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from skimage.data import chelsea

import build_c
from build_c.recipes.recipe import ON_REQUEST
from build_c.recipes.registry import BUILT_IN
from build_c.scores.examples import ARCHIVE

SIDE = 112


def clean_picture(recipe):
    if recipe.grey:
        digit = Image.new("L", (28, 28))
        ImageDraw.Draw(digit).text((14, 14), "3", 255, anchor="mm", font_size=26, stroke_width=0.5)
        return np.asarray(digit)
    side = recipe.preprocessing.side if recipe.preprocessing else 224
    return np.asarray(ImageOps.fit(Image.fromarray(chelsea()), (side, side), Image.LANCZOS))


def encoded(pixels):
    picture, content = Image.fromarray(pixels), io.BytesIO()
    is_small = picture.width < SIDE
    picture.thumbnail((SIDE, SIDE), Image.LANCZOS)
    picture.save(content, "WEBP", quality=90 if is_small else 70, lossless=picture.mode == "L", method=6)
    return content.getvalue()


if __name__ == "__main__":
    with ZipFile(ARCHIVE, "w") as archive:
        for recipe in (each for each in BUILT_IN if not each.frames):
            clean = clean_picture(recipe)
            archive.writestr(ZipInfo(f"{recipe.name}/clean/0.webp"), encoded(clean))
            for corruption in (each for each in recipe.corruptions if each.group != ON_REQUEST and not each.assets):
                for severity in corruption.default_severities[2::2] or corruption.default_severities[-1:]:
                    pixels = build_c.corrupt(clean, corruption.name, severity, recipe=recipe.name, key="example")
                    archive.writestr(ZipInfo(f"{recipe.name}/{corruption.name}/{severity}.webp"), encoded(pixels))

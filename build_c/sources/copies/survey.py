"""Look at a copy's images before the long work: count them, and stop at one that could not be written back."""

import io
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from PIL import Image

from build_c.console import progress_bar, warn
from build_c.errors import UsageError
from build_c.manifests.content import content_digest
from build_c.manifests.images import raster_formats
from build_c.sources.archives import reporting_damage
from build_c.sources.copies.arrays import Array, ArrayFile, is_npz, is_numpy, read_arrays
from build_c.sources.copies.files import CopiedFile, ImageFile, InMemory, open_file
from build_c.sources.copies.selection import Selection
from build_c.sources.folders import Files
from build_c.sources.locations import SourceFile
from build_c.sources.pixels import PixelFormat, pixel_format, read_values
from build_c.sources.samples import Location
from build_c.sources.survey import Extent, check_range

_MOST_MEASURED = 256  # deep images


def is_grey(image: Image.Image) -> bool:
    palette = image.getpalette() if image.mode in ("P", "PA") else None
    return palette[::3] == palette[1::3] == palette[2::3] if palette else image.mode in ("1", "L", "LA")


def image_problem(image: Image.Image | None, found: PixelFormat) -> str:
    """Say why an image cannot be written back as it came, if it cannot. Manifests record these words."""
    if found.is_animated:
        return "several frames"
    if image and image.format == "AVIF":
        return "the format AVIF, which cannot be written without loss"
    if image and image.format == "GIF" and (not is_grey(image) or found.has_alpha):
        return "the format GIF, whose 256 colours are too few for a corruption"
    if image and image.format == "BMP" and found.has_alpha:
        return "transparency, which cannot be written as BMP"
    return found.problem


class _Survey:
    """Looks at each image's header, to stop before the long work."""

    def __init__(self, has_range: bool, skip_bad: bool, on_image: Callable[[], object]) -> None:
        self._has_range, self._skip_bad, self._on_image = has_range, skip_bad, on_image
        self._extents: dict[Location, Extent] = {}
        self._palettes = 0

    def add(self, location: SourceFile | InMemory) -> int:
        """Return the image's number of pixels. One that is damaged has none: the task that meets it will name it."""
        self._on_image()
        image, problem = None, ""
        file = io.BytesIO(location.content) if isinstance(location, InMemory) else open_file(location)
        with file, warnings.catch_warnings(action="ignore"), suppress(Exception):  # decoders raise many kinds
            found = pixel_format(file)
            with suppress(Exception):  # Pillow cannot open every TIFF
                image = Image.open(file, formats=raster_formats())
            problem = image_problem(image, found)
            if found.is_deep and self._is_measuring:
                self._extents[InMemory(b"", location.describe())] = Extent.of(read_values(location.read()))
        if problem and not self._skip_bad:
            raise UsageError(
                f"Cannot corrupt {location.describe()}: it has {problem}. Convert it, or add --skip-bad to copy such "
                "images unchanged."
            )
        if image and image.mode in ("P", "1") and not problem:
            self._palettes += 1
        return image.width * image.height if image else 0

    def add_array(self, array: Array) -> int:
        for number, values in enumerate(array.images() if array.dtype != "uint8" and self._is_measuring else ()):
            self._extents[InMemory(b"", f"image {number} of {array.where}")] = Extent.of(values.ravel())
            if not self._is_measuring:
                break
        return math.prod(array.shape) // (3 if 3 in array.image_shape else 1)

    def finish(self) -> None:
        check_range(self._extents)
        if count := self._palettes:
            warn(f"{count:,} image(s) have a palette or 1 bit, too few for a corruption, and become grey or RGB.")

    @property
    def _is_measuring(self) -> bool:
        return not self._has_range and len(self._extents) < _MOST_MEASURED


def _refuse_unclear_shapes(files: Files, selection: Selection) -> None:
    """Only an array of labels shows whether the first dimension counts images."""
    arrays = [
        (array, array.member in selection.members.get(name, ()))
        for name in filter(is_numpy, files if selection.members else ())
        for array in read_arrays(name, files[name])
    ]
    labelled = {array.shape[0] for array, is_selected in arrays if len(array.shape) == 1 and not is_selected}
    for array in (array for array, is_selected in arrays if is_selected and len(array.image_shape) == 2):
        if len(array.shape) == 2 and (array.shape[0] in labelled or len(selection.members) == 1):
            raise UsageError(f"{array.where} has the shape {array.shape}. Reshape its images to N×height×width.")
        if len(array.shape) == 3 and array.shape[0] == 3 and 3 not in labelled:
            raise UsageError(
                f"{array.where} has the shape {array.shape}. Reshape it to 1×3×height×width if it is one image in "
                "colour, or to 3×height×width×1 if it is three grey ones."
            )


def survey_files(files: Files, selection: Selection, *, has_range: bool, skip_bad: bool) -> list[CopiedFile]:
    """Return each file as its kind, with the number of its images."""
    _refuse_unclear_shapes(files, selection)
    copied: dict[str, CopiedFile] = {}
    with progress_bar("Checking the images", len(selection.image_files & files.keys()), "img", delay=2) as bar:
        survey = _Survey(has_range, skip_bad, bar.update)
        for name, file in files.items():
            if name in selection.image_files:
                copied[name] = ImageFile(name, file, pixels=survey.add(file))
            elif name in selection.members:
                members, images, pixels = selection.members[name], 0, 0
                for array in read_arrays(name, file):
                    if array.member in members:
                        images, pixels = images + array.image_count, pixels + survey.add_array(array)
                copied[name] = ArrayFile(name, file, images, pixels, members=tuple(members))
            else:
                copied[name] = CopiedFile(name, file)
        if selection.columns:
            from build_c.sources.copies.parquet import ParquetFile, read_tables

            tables = [ParquetFile(name, files[name], columns=tuple(each)) for name, each in selection.columns.items()]
            copied |= {table.name: table for table in read_tables(tables, survey.add)}
    survey.finish()
    for name in selection.columns.keys() | (filter(is_npz, files) if selection.members else ()):
        with open_file(files[name]) as opened, reporting_damage(name):
            copied[name] = replace(copied[name], digest=content_digest(opened, name))
    return list(copied.values())

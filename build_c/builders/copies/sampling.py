"""A sample of the images that `build-c corrupt` would corrupt, for `calibrate`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from build_c.builders.copies.pictures import Picture, array_picture, read_picture
from build_c.builders.spec import COPY_QUALITY, BuildSpec
from build_c.checks import FULL_RANGE
from build_c.sources.copies.arrays import ArrayFile, read_arrays
from build_c.sources.copies.files import CopiedFile, ImageFile
from build_c.sources.copies.listing import list_copy
from build_c.sources.copies.subsets import fair_rows
from build_c.sources.locations import UnreadableImage


def sample_pictures(spec: BuildSpec, count: int, scratch: Path) -> list[Picture]:
    """Decode a sample of at most `count` images, which the spec's seed chooses."""
    settings = spec.settings
    listing = list_copy(spec.source, settings.images, None, scratch, skip_bad=spec.skip_bad)
    chosen, pictures = set(fair_rows(listing.copy.images, count, settings.seed)), []
    value_range, quality = settings.reading.get("range", FULL_RANGE), settings.quality or COPY_QUALITY
    for number, read in enumerate(read for file in listing.files for read in _readers(file, value_range, quality)):
        try:
            pictures += [read()] if number in chosen else []
        except UnreadableImage:
            if not spec.skip_bad:
                raise
    return pictures


def _readers(file: CopiedFile, value_range: str, quality: int) -> Iterator[Callable[[], Picture]]:
    """Yield a function for each image of a file, which decodes it."""
    if isinstance(file, ImageFile):
        yield partial(read_picture, file.location, value_range, quality)
    elif isinstance(file, ArrayFile):
        for array in read_arrays(file.name, file.location):
            for values in array.images() if array.member in file.members else ():
                yield partial(array_picture, values, value_range, array.where)
    elif file.images:
        from build_c.sources.copies.parquet import ParquetFile, table_images  # pyarrow is slow to load

        assert isinstance(file, ParquetFile)
        for cell in table_images(file.name, file.location, file.columns):
            yield partial(read_picture, cell, value_range, quality)

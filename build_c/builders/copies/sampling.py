"""A sample of the images that `build-c corrupt` would corrupt, for `calibrate`."""

from collections.abc import Iterator
from pathlib import Path

from build_c.builders.copies.pictures import Picture, array_picture, read_picture
from build_c.builders.spec import COPY_QUALITY, BuildSpec
from build_c.sources.copies.arrays import ArrayFile, read_arrays
from build_c.sources.copies.files import CopiedFile, ImageFile
from build_c.sources.copies.listing import list_copy
from build_c.sources.copies.subsets import fair_rows
from build_c.sources.pixels import FULL_RANGE


def sample_pictures(spec: BuildSpec, count: int, scratch: Path) -> list[Picture]:
    """Decode a sample of at most `count` images, which the spec's seed chooses."""
    settings = spec.settings
    listing = list_copy(spec.source, settings.images, None, scratch)
    numbers, pictures, start = fair_rows(listing.copy.images, count, settings.seed), list[Picture](), 0
    for file in listing.files:
        if wanted := {number - start for number in numbers if start <= number < start + file.images}:
            pictures += _pictures(
                file, wanted, settings.reading.get("range", FULL_RANGE), settings.quality or COPY_QUALITY
            )
        start += file.images
    return pictures


def _pictures(file: CopiedFile, wanted: set[int], value_range: str, quality: int) -> Iterator[Picture]:
    if isinstance(file, ImageFile):
        yield read_picture(file.location, value_range, quality)
    elif isinstance(file, ArrayFile):
        arrays = (array for array in read_arrays(file.name, file.location) if array.member in file.members)
        rows = enumerate((values, array.where) for array in arrays for values in array.images())
        yield from (array_picture(values, value_range, where) for number, (values, where) in rows if number in wanted)
    else:
        from build_c.sources.copies.parquet import ParquetFile, table_images  # pyarrow is slow to load

        assert isinstance(file, ParquetFile)
        cells = enumerate(table_images(file.name, file.location, file.columns))
        yield from (read_picture(cell, value_range, quality) for number, cell in cells if number in wanted)

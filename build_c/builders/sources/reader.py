"""Recognising a source and listing its samples."""

from pathlib import Path

from build_c.builders.sources.classes import class_names, class_numbers
from build_c.builders.sources.demo import demo_images
from build_c.builders.sources.keys import keys_for
from build_c.builders.sources.listing import Listing, Sample, SourceRequest
from build_c.builders.sources.locations import File, Found
from build_c.errors import UsageError


def read_source(request: SourceRequest, scratch: Path) -> Listing:
    if request.suite == "demo":
        found = demo_images()
    else:
        root = Path(request.source or "").absolute()
        paths = sorted(root.glob("*/*.*")) if request.source else []
        found = [Found(path.name, File(str(path)), path.parent.name) for path in paths]
    if not found:
        raise UsageError(f"There are no images in class folders under {request.source}.")
    folders = tuple(sorted({str(image.label) for image in found}))
    own = request.suite == "folder"
    numbers = {name: number for number, name in enumerate(folders)} if own else class_numbers("imagenet")
    keys = keys_for([f"{image.label}/{image.name}" for image in found])
    samples = [Sample(key, numbers[str(i.label)], i.location) for key, i in zip(keys, found, strict=True)]
    return Listing(samples, folders if own else class_names("imagenet"))

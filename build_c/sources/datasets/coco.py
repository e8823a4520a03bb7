"""COCO: the images that an annotation file lists, each with its own annotations."""

from collections import defaultdict
from typing import Any

import msgspec

from build_c.console import say
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Annotated, File, Found
from build_c.sources.containers.tree import base_name, relative
from build_c.sources.formats.images import header_of
from build_c.sources.formats.json_files import canonical, read_json
from build_c.sources.keys import keys_for, normalised, without_extension
from build_c.sources.labels.orientation import exif_answer, refuse_undecided
from build_c.sources.listing import Listing, Sample
from build_c.sources.notices import passing_over
from build_c.sources.rules import OpenedSource


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: int
    height: int


class _Annotation(msgspec.Struct):
    image_id: int | str


class _Needed(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] = []


def coco_listing(opened: OpenedSource) -> Listing:
    path, images = opened.request.annotations, opened.contents.images
    if path is None or not path.is_file():
        raise UsageError(f"There is no file {path}." if path else "coco needs --annotations.")
    header = read_json(File(str(path)), dict[str, Any], "a COCO annotation file")
    try:
        needed = msgspec.convert(header, _Needed)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a COCO annotation file: {error}.") from error
    if len({image.id for image in needed.images}) < len(needed.images):
        raise UsageError(f"{path} gives two images the same id.")
    annotations = defaultdict(list)
    for annotation in header.pop("annotations", []):
        annotations[annotation["image_id"]].append(annotation)
    files = defaultdict(list)
    for found in images:
        files[_stem(found.name)].append(found)

    names = [relative(normalised(image.file_name).replace("\\", "/")) for image in needed.images]
    turn = exif_answer(opened.request)
    turn = False if turn is None and opened.request.rebuilding else turn  # as the first release did, unasked
    samples, missing, listed = [], [], {}
    for key, name, image, record in zip(keys_for(names), names, needed.images, header.pop("images"), strict=True):
        if file := _find(name, files[_stem(name)]):
            own = canonical({"image": record, "annotations": annotations[image.id]})
            listed[file.name] = Annotated(file.location, (image.width, image.height), turn)
            samples.append(Sample(key, None, listed[file.name], own))
        else:
            missing.append(name)
    if not samples:
        raise UsageError(f"The source holds none of the images that {path} lists ({some_of(missing, 3)}).")
    if turn is None:
        refuse_undecided([(each, header_of(each.image)) for each in listed.values()], "boxes")
    if missing:
        say(f"Warning: the set is partial; the source lacks {len(missing):,} image(s) of {path}: {some_of(missing)}.")
    passing_over([image.name for image in images if image.name not in listed], f"image(s) that {path} does not list")
    if strays := sorted(map(str, annotations.keys() - {image.id for image in needed.images})):
        passing_over(strays, f"image id(s) that have annotations in {path}, but no entry")
    return Listing(samples, annotation_header=header, partial=bool(missing), spatial="boxes")


def _stem(name: str) -> str:
    return without_extension(base_name(normalised(name)))


def _find(name: str, namesakes: list[Found]) -> Found | None:
    matching = [image for image in namesakes if normalised(image.name) == name]
    matching = matching or [image for image in namesakes if f"/{normalised(image.name)}".endswith(f"/{name}")]
    matching = matching or [image for image in namesakes if f"/{name}".endswith(f"/{normalised(image.name)}")]
    if len(matching) > 1:
        raise UsageError(f"{name} could be {matching[0].name} or {matching[1].name}; pass only its folder.")
    return matching[0] if matching else None

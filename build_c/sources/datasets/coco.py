"""COCO: the images that an annotation file lists, each with its own annotations."""

from collections import defaultdict
from typing import Any

import msgspec

from build_c.console import warn
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Annotated, File, Found
from build_c.sources.containers.tree import base_name, relative
from build_c.sources.formats.images import header_of
from build_c.sources.formats.json_files import canonical, read_json
from build_c.sources.keys import keys_for, normalised
from build_c.sources.labels.image_names import ImageNames
from build_c.sources.labels.orientation import exif_answer, refuse_undecided
from build_c.sources.listing import Listing, Sample, SourceRequest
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
    path, images = opened.request.annotations, opened.images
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
    names = [relative(normalised(image.file_name).replace("\\", "/")) for image in needed.images]
    files = _files(names, images, opened.request)
    turn = exif_answer(opened.request)
    turn = False if turn is None and opened.request.rebuilding else turn  # as the first release did, unasked
    samples, missing, listed = [], [], {}
    for key, name, image, record in zip(keys_for(names), names, needed.images, header.pop("images"), strict=True):
        if file := files.get(name):
            own = canonical({"image": record, "annotations": annotations[image.id]})
            listed[file.name] = Annotated(file.location, (image.width, image.height), turn)
            samples.append(Sample.single(key, listed[file.name], None, own))
        else:
            missing.append(name)
    if not samples:
        raise UsageError(f"The source holds none of the images that {path} lists ({some_of(missing, 3)}).")
    if turn is None:
        refuse_undecided([(each, header_of(each.image)) for each in listed.values()], "boxes")
    if missing:
        warn(f"The set is partial; the source lacks {len(missing):,} image(s) of {path}: {some_of(missing)}.")
    passing_over([image.name for image in images if image.name not in listed], f"image(s) that {path} does not list")
    if strays := sorted(map(str, annotations.keys() - {image.id for image in needed.images})):
        passing_over(strays, f"image id(s) that have annotations in {path}, but no entry")
    return Listing(samples, annotation_header=header, partial=bool(missing), spatial="boxes")


def _files(paths: list[str], images: list[Found], request: SourceRequest) -> dict[str, Found]:
    """The image that each path means. A labelling tool writes its own folders, and then the file's name decides."""
    namesakes = defaultdict(list)
    for image in images:
        namesakes[base_name(normalised(image.name))].append(image)
    fitting = {path: _ending_alike(path, namesakes[base_name(path)]) for path in paths}
    taken = {image.name for some in fitting.values() for image in some}
    if not (taken and request.made_by.startswith(("0.1.", "0.2."))):  # whose datasets lack the others
        names = ImageNames(images if len(taken) < len(paths) else [])
        for path in (path for path in paths if not fitting[path]):
            alike = (images[index] for index in names.find(path))
            fitting[path] = [
                image for image in alike if image in namesakes[base_name(path)] and image.name not in taken
            ]
    owners: dict[str, str] = {}
    for path, some in fitting.items():
        if len(some) > 1:
            raise UsageError(f"{path} could be {some[0].name} or {some[1].name}; pass only its folder as --source.")
        if some and owners.setdefault(some[0].name, path) != path and not request.rebuilding:
            raise UsageError(
                f"{some[0].name} could be the annotations' {owners[some[0].name]} or their {path}; "
                "put the images in the folders that the annotations give, and pass the one above them as --source."
            )
    return {path: some[0] for path, some in fitting.items() if some}


def _ending_alike(path: str, namesakes: list[Found]) -> list[Found]:
    """Those at this path; or else those whose own path ends with it, or is an end of it."""
    own = {f"/{normalised(image.name)}": image for image in namesakes}
    if f"/{path}" in own:
        return [own[f"/{path}"]]
    longer = [image for name, image in own.items() if name.endswith(f"/{path}")]
    return longer or [image for name, image in own.items() if f"/{path}".endswith(name)]

"""List the images of a COCO annotation file, each with its own annotations."""

from collections import defaultdict
from typing import Any

import msgspec

from build_c import migrations
from build_c.console import warn
from build_c.errors import UsageError, some_of
from build_c.sources.filenames import USE_CORRUPT, base_name, log_skipped, normalised, relative
from build_c.sources.images import AnnotatedImage, check_rotation_is_known, exif_choice, read_header
from build_c.sources.keys import make_keys
from build_c.sources.locations import DiskFile, SourceImage, read_json
from build_c.sources.names import NameIndex
from build_c.sources.reader import OpenedSource
from build_c.sources.samples import Listing, Sample, SourceOptions, encode_annotation


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: int
    height: int


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str


class _CocoFile(msgspec.Struct):
    """The fields that are needed here. All others are copied unread."""

    images: list[_CocoImage]
    annotations: list[_CocoAnnotation] = []


def list_coco(source: OpenedSource) -> Listing:
    options, path = source.options, source.options.annotations
    if path is None:
        raise UsageError("coco needs --annotations.")
    if path.is_dir() or path.suffix.lower() == ".xml":
        raise UsageError(f"--annotations takes one COCO JSON file, but {path} is a folder or XML. {USE_CORRUPT}")
    if not path.is_file():
        raise UsageError(f"There is no file {path} for --annotations.")
    header = read_json(DiskFile(str(path)), dict[str, Any], "a COCO annotation file")
    try:
        entries = msgspec.convert(header, _CocoFile).images
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a COCO annotation file: {error}.") from error
    ids = {entry.id for entry in entries}
    if len(ids) < len(entries):
        raise UsageError(f"{path} gives two images the same id.")
    records, annotations = header.pop("images"), defaultdict(list)
    for annotation in header.pop("annotations", []):
        annotations[annotation["image_id"]].append(annotation)

    names = [relative(normalised(entry.file_name).replace("\\", "/")) for entry in entries]
    images = _match_images(names, source.images, options)
    apply_exif = exif_choice(options)
    if apply_exif is None and options.rebuilding:
        apply_exif = migrations.COCO_APPLIES_EXIF
    samples, locations = [], []
    for key, name, entry, record in zip(make_keys(names), names, entries, records, strict=True):
        if name in images:
            locations.append(AnnotatedImage(images[name].location, (entry.width, entry.height), apply_exif))
            annotation = encode_annotation({"image": record, "annotations": annotations[entry.id]})
            samples.append(Sample.single(key, locations[-1], annotation=annotation))

    missing = [name for name in names if name not in images]
    if not samples:
        raise UsageError(f"The source holds none of the images that {path} lists ({some_of(missing, 3)}).")
    if apply_exif is None:
        check_rotation_is_known([(location, read_header(location.file)) for location in locations], "boxes")
    if missing:
        warn(f"The set is partial, since the source lacks {len(missing):,} image(s) of {path}: {some_of(missing)}.")
    used = {image.name for image in images.values()}
    log_skipped([image.name for image in source.images if image.name not in used], f"image(s) that {path} lacks")
    log_skipped(sorted(map(str, annotations.keys() - ids)), f"image id(s) that have annotations in {path} but no entry")
    return Listing(samples, annotation_header=header, partial=bool(missing), spatial="boxes")


def _match_images(paths: list[str], images: list[SourceImage], options: SourceOptions) -> dict[str, SourceImage]:
    """Return the image that each path means. Its folders may be a labelling tool's, but its file name must be exact."""
    index = NameIndex([normalised(image.name) for image in images])
    claims: dict[int, dict[str, tuple[int, int]]] = defaultdict(dict)
    for path in paths:
        positions, closeness = index.match(path)
        positions = [position for position in positions if base_name(index.names[position]) == base_name(path)]
        if len(positions) > 1:
            first, second = (images[position].name for position in positions[:2])
            raise UsageError(f"{path} could be {first} or {second}. Pass only its folder as --source.")
        if positions:
            claims[positions[0]][path] = closeness

    matched: dict[str, int] = {}
    for position, claim in claims.items():
        best = [path for path, closeness in claim.items() if closeness == max(claim.values())]
        if len(best) > 1 and not options.rebuilding:
            raise UsageError(
                f"In the annotations, {images[position].name} could be {best[0]} or {best[1]}. Put the images in the "
                "folders that the annotations give, and pass the folder above those as --source."
            )
        matched |= dict.fromkeys(best, position)
    known = migrations.coco_paths_found({path: index.names[at] for path, at in matched.items()}, options.made_by)
    return {path: images[matched[path]] for path in known}

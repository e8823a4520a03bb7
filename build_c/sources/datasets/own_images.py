"""Anyone's images: labelled, and keyed `<class>/<name>`, where a table, the source or their folders give classes."""

from collections.abc import Sequence
from typing import NamedTuple

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Annotated, Found, holds_pixels
from build_c.sources.containers.splits import names_a_split, splits_among
from build_c.sources.containers.surroundings import CLASS_LIST, is_class_list
from build_c.sources.keys import keys_for, normalised, without_extension, without_wordnet_suffix
from build_c.sources.labels.class_list import declared_classes
from build_c.sources.labels.label_tables import Labelled, from_labels, from_metadata
from build_c.sources.labels.masks import fitted, is_mask_member, refuse_masks_as_images, with_masks
from build_c.sources.labels.orientation import exif_answer
from build_c.sources.labels.own_classes import by_name, by_number, folders_without_images
from build_c.sources.listing import Listing, Sample
from build_c.sources.mask_names import CITYSCAPES_IMAGE, holds_the_images
from build_c.sources.notices import passing_over
from build_c.sources.rules import OpenedSource


class _Named(NamedTuple):
    names: list[str]
    labels: Sequence[int | None]
    classes: tuple[str, ...] = ()


def own_listing(opened: OpenedSource) -> Listing:
    request, images = opened.request, opened.images
    if request.masks:
        images = with_masks(images, request.masks, opened.scratch)
    table = _table(opened, images)
    stated = table.images if table else [image for image in images if image.label is not None]
    if stated and not table:
        passing_over([image.name for image in images if image.label is None], "image(s) that have no label")
    images = stated or images
    masked = any(is_mask_member(kind) for image in images for kind, _ in image.extras)
    names, labels, classes = _as_stated(opened, images, table) if stated else _by_folder(opened, images, masked)

    bare = [without_wordnet_suffix(name, validation_only=True) for name in names]
    keys, turn = keys_for(bare if len(set(bare)) == len(bare) else names), exif_answer(request)
    samples = []
    for key, label, image in zip(keys, labels, images, strict=True):
        stays_unturned = turn is False and not holds_pixels(image.location)
        location = Annotated(image.location, None, False) if stays_unturned else image.location
        samples.append(Sample.single(key, location, label, extras=image.extras))
    return Listing(
        fitted(samples, images, turn) if masked else samples,
        # A name that is not UTF-8 cannot be stored as it is.
        tuple(name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in classes),
        partial=bool(table and table.lacks_images),
        spatial="masks" if masked else "",
    )


def _table(opened: OpenedSource, images: list[Found]) -> Labelled | None:
    """What `--labels` says, or else the source's metadata."""
    path, asked, surroundings = opened.request.labels, opened.request.reading.get("label_column"), opened.surroundings
    table = from_labels(path, images, asked) if path else from_metadata(opened, images)
    if not table and asked is not None and not opened.in_rows:
        raise UsageError("--label-column needs a table: pass it with --labels.")
    has_list = any(map(is_class_list, surroundings.side_files)) or surroundings.outer_list
    if path and not has_list and (beside := path.with_name(CLASS_LIST)).is_file():
        surroundings.doubt(f"{beside} is passed over, as a list of classes counts only in the source.")
    return table


def _as_stated(opened: OpenedSource, images: list[Found], table: Labelled | None) -> _Named:
    names, every_label, titles = [image.name for image in images], set(opened.other_labels), {}
    if table:
        names = _without_wrappers([normalised(name) for name in names], keep_lone_folder=False)[1]
        every_label, titles = table.classes, table.titles
    numbers = [image.label for image in images if isinstance(image.label, int)]
    are_numbers = len(numbers) == len(images)
    is_overruled = table and (opened.classes or (titles and are_numbers))
    declared = () if is_overruled else declared_classes(opened, numbered=are_numbers)
    if are_numbers:
        class_folders = {} if titles else _class_folders(numbers, names)
        others = (label for label in every_label if isinstance(label, int))
        classes = by_number({*numbers, *others}, declared, titles or class_folders)
        folders = [(class_folders or classes)[number] for number in numbers]
    else:
        folders = [str(image.label).replace("/", "_") for image in images]
        every_name = {str(label).replace("/", "_") for label in every_label}
        classes, places = by_name(set(folders), every_name, declared, opened.surroundings)
        numbers = [places[folder] for folder in folders]
    names = [f"{folder}/{name.removeprefix(f'{folder}/')}" for folder, name in zip(folders, names, strict=True)]
    return _Named(names, numbers, classes)


def _class_folders(numbers: list[int], names: list[str]) -> dict[int, str]:
    """Each number's folder, if each has one to itself. It stays in the keys under its own name."""
    pairs = {(number, name.partition("/")[0]) for number, name in zip(numbers, names, strict=True)}
    is_one_to_one = len(pairs) == len(set(numbers)) == len({folder for _, folder in pairs})
    return dict(pairs) if is_one_to_one and all("/" in name for name in names) else {}


def _by_folder(opened: OpenedSource, images: list[Found], masked: bool) -> _Named:
    surroundings, declared = opened.surroundings, declared_classes(opened, numbered=False)
    if not opened.in_rows:
        refuse_masks_as_images(images, declared)
    root, names = _without_wrappers([normalised(image.name) for image in images], keep_lone_folder=not masked)
    lone = names[0].partition("/")[0]
    other_splits = [name.rpartition("/")[2] for name in surroundings.other_splits if not name.startswith("../")]
    no_class = holds_the_images(lone) or lone in splits_among([lone, *other_splits])
    if no_class and lone not in declared and all(name.startswith(f"{lone}/") for name in names):
        names = [name.partition("/")[2] for name in names]
    if masked and all(without_extension(name).lower().endswith(CITYSCAPES_IMAGE) for name in names):
        return _Named(names, [None] * len(names))  # its folders are cities
    if loose := [name for name in names if "/" not in name]:
        if len(loose) < len(names):
            log.info(
                f"No image gets a label, because {len(loose):,} lie outside the class folders: {some_of(loose, 3)}."
            )
        return _Named(names, [None] * len(names))
    folders = [name.partition("/")[0] for name in names]
    present = set(folders)
    splits = sorted(present.intersection(splits_among([*present, *other_splits])))
    split = splits[0] if len(splits) < len(present) and splits else next(filter(names_a_split, splits), None)
    if split and len(present) > 1 and any(name.rpartition("/")[0] == root[:-1] for name in surroundings.other_splits):
        raise UsageError(
            f"{split}/ looks like a split, but {some_of(sorted(present - {split}), 3)} beside it hold(s) images too; "
            f"pass the folder that holds the classes, such as its {root}{split}, unpacked, as --source."
        )
    others = folders_without_images(opened, root, present, are_listed=bool(declared))
    classes, places = by_name(present, others, declared, surroundings)
    return _Named(names, [places[folder] for folder in folders], classes)


def _without_wrappers(names: list[str], *, keep_lone_folder: bool) -> tuple[str, list[str]]:
    """The folders that everything lies in, and the names without them. A lone folder of images may be a class."""
    root = ""
    while "/" in names[0]:
        top = names[0].partition("/")[0]
        if not all(name.startswith(f"{top}/") for name in names):
            break
        inner = [name.partition("/")[2] for name in names]
        if names_a_split(top):
            log.info(f"Taking the images in {top}/.")
        elif keep_lone_folder and top != "images" and not all("/" in name for name in inner):
            break
        root, names = f"{root}{top}/", inner
    return root, names

"""Anyone's images: labelled, and keyed `<class>/<name>`, where a table, the source or their folders give classes."""

from collections.abc import Sequence
from typing import NamedTuple

from build_c.console import say
from build_c.errors import UsageError, some_of
from build_c.sources.containers.locations import Annotated, Found
from build_c.sources.containers.splits import names_a_split, splits_among
from build_c.sources.containers.surroundings import CLASS_LIST, is_class_list
from build_c.sources.keys import keys_for, normalised, without_extension
from build_c.sources.labels.class_list import declared_classes
from build_c.sources.labels.label_tables import Labelled, from_labels, from_metadata
from build_c.sources.labels.masks import fitted, is_mask_member, refuse_masks_as_images, with_masks
from build_c.sources.labels.orientation import exif_answer
from build_c.sources.labels.own_classes import by_name, by_number, folders_without_images
from build_c.sources.labels.wordnet_labels import without_wordnet_suffix
from build_c.sources.listing import Listing, Sample
from build_c.sources.mask_names import CITYSCAPES_IMAGE, holds_the_images
from build_c.sources.notices import TwoReadings, passing_over
from build_c.sources.rules import OpenedSource


class _Named(NamedTuple):
    names: list[str]
    labels: Sequence[int | None]
    classes: tuple[str, ...] = ()


def own_listing(opened: OpenedSource) -> Listing:
    request, surroundings, images = opened.request, opened.surroundings, opened.images
    if request.masks:
        images = with_masks(images, request.masks, opened.scratch)
    asked = request.reading.get("label_column")
    table = from_labels(request.labels, images, asked) if request.labels else from_metadata(opened, images)
    if not table and asked is not None and not opened.in_rows:
        raise UsageError("--label-column needs a table: pass it with --labels.")
    has_list = any(map(is_class_list, surroundings.side_files)) or surroundings.outer_list
    if request.labels and not has_list and (beside := request.labels.with_name(CLASS_LIST)).is_file():
        surroundings.doubt(f"{beside} is passed over, as a list of classes counts only in the source.")
    stated = table.images if table else [image for image in images if image.label is not None]
    if stated and not table and len(stated) < len(images):
        passing_over([image.name for image in images if image.label is None], "image(s) that have no label")
    images = stated or images
    masked = any(is_mask_member(kind) for image in images for kind, _ in image.extras)
    named = _as_stated(opened, images, table) if stated else _by_folder(opened, images, masked)

    names = [without_wordnet_suffix(name, validation_only=True) for name in named.names]
    if len(set(names)) < len(names):
        names = named.names
    turn = exif_answer(request)
    samples = [
        Sample(key, label, Annotated(i.location, None, False) if _unturned(i, turn) else i.location, None, i.extras)
        for key, label, i in zip(keys_for(names), named.labels, images, strict=True)
    ]
    # A name that is not UTF-8 cannot be stored as it is.
    classes = tuple(name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in named.classes)
    return Listing(
        fitted(samples, images, turn) if masked else samples,
        classes,
        partial=bool(table and table.lacks_images),
        spatial="masks" if masked else "",
    )


def _unturned(image: Found, turn: bool | None) -> bool:
    return turn is False and not getattr(image.location, "shape", None)


def _top_folder(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _as_stated(opened: OpenedSource, images: list[Found], table: Labelled | None) -> _Named:
    surroundings, names = opened.surroundings, [image.name for image in images]
    if table:
        names = _without_wrappers([normalised(name) for name in names], keep_lone_folder=False)[1]
    numbers = [image.label for image in images if isinstance(image.label, int)]
    stated = table.classes if table else opened.other_labels
    if len(numbers) == len(images):
        declared = () if table and (table.titles or opened.classes) else declared_classes(opened, numbered=True)
        pairs = {(number, _top_folder(name)) for number, name in zip(numbers, names, strict=True)}
        in_folders = len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs if folder})
        titles = table.titles if table and table.titles else dict(pairs) if in_folders else {}
        classes = by_number({*numbers, *(n for n in stated if isinstance(n, int))}, declared, titles)
        # Class folders stay in the key under their own names.
        folders = [titles[n] if in_folders and not (table and table.titles) else classes[n] for n in numbers]
    else:
        folders = [str(image.label).replace("/", "_") for image in images]
        others = {str(label).replace("/", "_") for label in stated}
        declared = () if table and opened.classes else declared_classes(opened, numbered=False)
        classes, places = by_name(set(folders), others, declared, surroundings)
        numbers = [places[folder] for folder in folders]
    names = [n if n.startswith(f"{folder}/") else f"{folder}/{n}" for folder, n in zip(folders, names, strict=True)]
    return _Named(names, numbers, classes)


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
            say(f"No image gets a label, because {len(loose):,} lie outside the class folders: {some_of(loose, 3)}.")
        return _Named(names, [None] * len(names))
    folders = [name.partition("/")[0] for name in names]
    present = set(folders)
    splits = sorted(present.intersection(splits_among([*present, *other_splits])))
    split = splits[0] if len(splits) < len(present) and splits else next(filter(names_a_split, splits), None)
    if split and len(present) > 1 and any(name.rpartition("/")[0] == root[:-1] for name in surroundings.other_splits):
        raise TwoReadings(
            f"{split}/ looks like a split, but {some_of(sorted(present - {split}), 3)} beside it hold(s) images too; "
            f"pass the folder that holds the classes, such as {root}{split}, as --source.",
        )
    others = folders_without_images(opened, root, present)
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
            say(f"Taking the images in {top}/.")
        elif keep_lone_folder and top != "images" and not all("/" in name for name in inner):
            break
        root, names = f"{root}{top}/", inner
    return root, names

"""List a user's own images. If a table, the source or its folders give classes, keys are `<class>/<name>`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from build_c.console import log
from build_c.errors import UsageError, some_of
from build_c.sources.filenames import (
    CLASS_LIST,
    USE_CORRUPT,
    base_name,
    folder_of,
    is_archive,
    is_class_list,
    is_images_folder,
    is_label_array,
    is_parquet,
    log_skipped,
    normalised,
    without_extension,
)
from build_c.sources.images import AnnotatedImage, exif_choice
from build_c.sources.keys import make_keys, without_wordnet_suffix
from build_c.sources.label_tables import TableLabels, other_splits_have_metadata_labels, read_labels, read_metadata
from build_c.sources.locations import SourceImage, holds_pixels
from build_c.sources.masks import CITYSCAPES_IMAGE, add_masks, check_masks, check_no_masks_among, is_mask_member
from build_c.sources.numbering import (
    NOT_A_CLASS,
    absent_class_folders,
    as_folder,
    check_single_classes,
    classes_of_names,
    classes_of_numbers,
    declared_classes,
)
from build_c.sources.reader import OpenedSource
from build_c.sources.samples import Listing, Location, Sample
from build_c.sources.splits import split_folders, split_named

_POSITIONS = re.compile(
    rb'(\A|[<"])(bbox|boxes|bboxes|bndbox|keypoints|polygons?|mask|seg|segmentation|depth|disparity)[.">]'
)


class _Labelling(NamedTuple):
    """For each image, the name that becomes its key, and its label."""

    names: list[str]
    labels: Sequence[int | None]
    classes: tuple[str, ...] = ()


def list_custom(source: OpenedSource) -> Listing:
    options, images = source.options, source.images
    _log_annotation_files(source)
    if options.masks:
        images = add_masks(images, options.masks, source.scratch)
    try:
        table = _read_table(source, images)
    except UsageError as error:
        advice = " Only one split is read, and --split chooses it." if _other_splits(source) else ""
        raise UsageError(error.message + advice) from None
    all_images = len(images)
    if table:
        images = table.images
    elif labelled := [image for image in images if image.label is not None]:
        log_skipped([image.name for image in images if image.label is None], "image(s) that have no label")
        images = labelled
    if len(images) < all_images and {image.label for image in images} == {1}:
        _check_two_classes_are_not_one(source)
    has_masks = any(is_mask_member(kind) for image in images for kind, _ in image.extras)
    if images[0].label is None:
        names, labels, classes = _label_by_folder(source, images, has_masks)
    else:
        names, labels, classes = _label_as_given(source, images, table)
    if not (has_masks or options.rebuilding or "split" in options.reading):
        _check_labels_are_not_hidden(source, labels, classes, are_folders=images[0].label is None)

    short_names = [without_wordnet_suffix(name, validation_only=True) for name in names]
    keys = make_keys(short_names if len(set(short_names)) == len(names) else names)
    apply_exif = exif_choice(options)
    samples = []
    for key, label, image in zip(keys, labels, images, strict=True):
        location: Location = image.location
        if apply_exif is False and not holds_pixels(location):
            location = AnnotatedImage(image.location, None, apply_exif=False)
        samples.append(Sample.single(key, location, label, extras=image.extras))
    samples, unusable = check_masks(samples, images, apply_exif) if has_masks else (samples, {})
    return Listing(
        samples,
        # A folder's name that is not UTF-8 cannot be stored as it is.
        tuple(name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in classes),
        partial=bool(table and table.lacks_images),
        spatial="masks" if has_masks else "annotations" if any(map(_has_positions, images[:100])) else "",
        unusable=unusable,
    )


def _has_positions(image: SourceImage) -> bool:
    """Return whether a shard's other members say where things are in the image."""
    names = [kind.encode() for kind, _ in image.extras]
    texts = [file.read() for kind, file in image.extras if kind.endswith(("json", "xml"))]
    return any(map(_POSITIONS.search, names + texts))


def _check_two_classes_are_not_one(source: OpenedSource) -> None:
    """Two classes are often written as 1 and −1, or as 1 and nothing."""
    if not (source.options.rebuilding or declared_classes(source, labels_are_numbers=True)):
        raise UsageError(
            "Some images have the label 1, and all others have −1 or none. If those are a class, give them the "
            f"label 0. To leave them out, list the classes in a {CLASS_LIST} in the source."
        )


def _other_splits(source: OpenedSource) -> list[str]:
    """Return the folders and files of the splits that the source has, and that are not read."""
    tree = source.tree
    return [f"{name}/" for name in tree.other_splits if not name.startswith("../")] + tree.skipped_splits


def _check_labels_are_not_hidden(
    source: OpenedSource, labels: Sequence[int | None], classes: Sequence[str], *, are_folders: bool
) -> None:
    """Stop if the split that is read by default has no labels, or one label for all, and another may have real ones."""
    tree, others = source.tree, _other_splits(source)
    if not others or len(set(labels)) > 1:
        return
    other_classes = {name for split, names in tree.other_splits.items() if f"{split}/" in others for name in names}
    other_classes = {name for name in other_classes if not (NOT_A_CLASS.fullmatch(name) or is_images_folder(name))}
    if labels[0] is not None:  # such as `test/unknown/`, or a column of zeros
        is_other_folder = other_classes and classes[labels[0]] not in other_classes and not source.options.labels
        is_hidden = bool(is_other_folder) or (len(labels) > 1 and not (are_folders or source.options.labels))
    elif tree.unopened_splits:
        is_hidden = True
    elif all(map(is_parquet, tree.files)):
        from build_c.sources.parquet import has_labels  # pyarrow is slow to load

        is_hidden = any(map(has_labels, (*tree.files.values(), *tree.other_parquet)))
    else:
        has_label_files = any(is_archive(name) or is_label_array(name) for name in tree.skipped_splits)
        is_hidden = bool(other_classes) or has_label_files or other_splits_have_metadata_labels(source)
    if is_hidden:
        raise UsageError(
            f"The split that is read by default {'has no labels' if labels[0] is None else 'has one label for all'}, "
            f"but the source also has {some_of(others)}. Choose one with --split, such as --split=val."
        )


def _log_annotation_files(source: OpenedSource) -> None:
    """VOC and YOLO have a file of labels for each image, which this dataset will lack."""
    stems = {without_extension(base_name(image.name)) for image in source.images}
    files = [name for name in source.tree.skipped if without_extension(base_name(name)) in stems]
    if 2 * len(files) >= len(stems):
        log.info(f"Files such as {files[0]} seem to annotate the images, and are left out. {USE_CORRUPT}")


def _read_table(source: OpenedSource, images: list[SourceImage]) -> TableLabels | None:
    """Read `--labels`, or else the source's metadata."""
    options, tree = source.options, source.tree
    if not options.labels:
        table = read_metadata(source, images)
        if not table and "label_column" in options.reading and not source.in_rows:
            raise UsageError("--label-column needs a table. Pass it with --labels.")
        return table
    if options.labels.is_dir() or options.labels.suffix.lower() == ".xml":
        raise UsageError(f"--labels takes one table, but {options.labels} is a folder or XML. {USE_CORRUPT}")
    table = read_labels(options.labels, images, options)
    has_class_list = any(map(is_class_list, tree.side_files)) or tree.outer_class_list
    if not has_class_list and (beside := options.labels.with_name(CLASS_LIST)).is_file():
        source.stop_about_labels(f"{beside} counts only inside the source. Move it there, or remove it.")
    return table


def _label_as_given(source: OpenedSource, images: list[SourceImage], table: TableLabels | None) -> _Labelling:
    """Use the labels that the images have from a table, a shard, a parquet file or an array."""
    names = [image.name for image in images]
    if table:
        _, names = _strip_common_folders([normalised(name) for name in names], keep_class_folder=False)
    all_labels = table.classes if table else source.other_labels
    class_names = table.class_names if table else {}
    numbers = [image.label for image in images if isinstance(image.label, int)]
    are_numbers = len(numbers) == len(images)
    # A table replaces the labels of a parquet file, and so its class names too.
    is_overruled = table and (source.classes or (class_names and are_numbers))
    declared = () if is_overruled else declared_classes(source, labels_are_numbers=are_numbers)

    if are_numbers:
        class_folders = {} if class_names else _class_folders(numbers, names)
        all_numbers = {*numbers, *(label for label in all_labels if isinstance(label, int))}
        classes = classes_of_numbers(all_numbers, declared, class_names or class_folders)
        folders = [(class_folders or classes)[number] for number in numbers]
    else:
        if not source.options.rebuilding:
            check_single_classes({*map(str, all_labels), *(str(image.label) for image in images)}, declared)
        folders = [as_folder(str(image.label)) for image in images]
        absent = {as_folder(str(label)) for label in all_labels}
        classes, number_of = classes_of_names(source, set(folders), absent, declared)
        numbers = [number_of[folder] for folder in folders]
    names = [f"{folder}/{name.removeprefix(f'{folder}/')}" for folder, name in zip(folders, names, strict=True)]
    return _Labelling(names, numbers, classes)


def _class_folders(numbers: list[int], names: list[str]) -> dict[int, str]:
    """Return each label's folder, if each has one of its own. The keys then keep those folders."""
    pairs = {(number, name.partition("/")[0]) for number, name in zip(numbers, names, strict=True)}
    is_one_to_one = len(pairs) == len(set(numbers)) == len({folder for _, folder in pairs})
    return dict(pairs) if is_one_to_one and all("/" in name for name in names) else {}


def _label_by_folder(source: OpenedSource, images: list[SourceImage], has_masks: bool) -> _Labelling:
    """Take the top folders as classes. If any image is outside them, none gets a label."""
    declared = declared_classes(source, labels_are_numbers=False)
    if not source.in_rows:
        check_no_masks_among(images, declared)
    root, names = _strip_common_folders([normalised(image.name) for image in images], keep_class_folder=not has_masks)
    other_splits = [base_name(name) for name in source.tree.other_splits if not name.startswith("../")]

    first, chosen_split = names[0].partition("/")[0], source.options.reading.get("split")
    is_not_a_class = is_images_folder(first) or first in (*split_folders([first, *other_splits]), chosen_split)
    if is_not_a_class and first not in declared and all(name.startswith(f"{first}/") for name in names):
        names = [name.partition("/")[2] for name in names]

    if has_masks and all(without_extension(name).lower().endswith(CITYSCAPES_IMAGE) for name in names):
        return _Labelling(names, [None] * len(names))  # Cityscapes' folders are cities
    if outside := [name for name in names if "/" not in name]:
        folder_count = len({name.partition("/")[0] for name in names if "/" in name})
        if 2 * len(outside) < len(names) and folder_count > 1 and not (has_masks or source.options.rebuilding):
            raise UsageError(
                f"{len(outside):,} image(s) are not in a class folder: {some_of(outside, 3)}. Move them, or give the "
                f"classes with --labels. {USE_CORRUPT}"
            )
        if len(outside) < len(names):
            log.info(f"No image gets a label, since {len(outside):,} are not in a class folder: {some_of(outside, 3)}.")
        return _Labelling(names, [None] * len(names))

    folders = [name.partition("/")[0] for name in names]
    present = set(folders)
    if any(folder_of(name) == root[:-1] for name in source.tree.other_splits):
        _check_no_split_among(present, other_splits, root)
    absent = absent_class_folders(source, root, present, has_class_list=bool(declared))
    classes, number_of = classes_of_names(source, present, absent, declared)
    return _Labelling(names, [number_of[folder] for folder in folders], classes)


def _check_no_split_among(folders: set[str], other_splits: list[str], root: str) -> None:
    """Stop if the chosen split would become a class, as `test` in `train/`, `test/` and `extra/`."""
    splits = sorted(folders.intersection(split_folders([*folders, *other_splits])))
    if len(splits) == len(folders):  # classes such as `driving_test` and `driving_training`
        splits = [name for name in splits if split_named(name)]
    if splits and len(folders) > 1:
        raise UsageError(
            f"{splits[0]}/ looks like a split, but there are also images beside it, in "
            f"{some_of(sorted(folders - {splits[0]}), 3)}. Give --source the unpacked folder that holds the classes, "
            f"such as its {root}{splits[0]}."
        )


def _strip_common_folders(names: list[str], *, keep_class_folder: bool) -> tuple[str, list[str]]:
    """Return the folders that all names start with, and the names without them.

    With `keep_class_folder`, a folder that holds images directly stays, since it may be the only class.
    """
    root = ""
    while "/" in names[0]:
        top = names[0].partition("/")[0]
        if not all(name.startswith(f"{top}/") for name in names):
            break
        inner = [name.partition("/")[2] for name in names]
        if split_named(top):
            log.info(f"Taking the images in {top}/.")
        elif keep_class_folder and top != "images" and not all("/" in name for name in inner):
            break
        root, names = f"{root}{top}/", inner
    return root, names

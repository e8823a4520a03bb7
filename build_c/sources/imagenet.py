"""List ImageNet and the sets that share its classes. Keys are `<WordNet id>/<name>`, whatever the source's form."""

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import distribution
from pathlib import Path

from build_c.console import log, warn
from build_c.errors import UsageError, one_of, some_of, unknown_name
from build_c.sources.classes import class_names
from build_c.sources.filenames import base_name, folder_of, log_skipped, stem_of
from build_c.sources.folders import find_file
from build_c.sources.keys import make_keys, without_wordnet_suffix
from build_c.sources.label_tables import read_metadata
from build_c.sources.locations import DiskFile, SourceImage, as_path
from build_c.sources.names import NameIndex
from build_c.sources.numbering import declared_classes, is_number, listed_classes
from build_c.sources.reader import USE_FOLDER, OpenedSource
from build_c.sources.samples import Listing, Sample
from build_c.sources.splits import split_named
from build_c.sources.wordnet_labels import read_wordnet_labels
from build_c.tables import read_rows

_WORDNET_ID = re.compile(r"n[0-9]{8}", re.IGNORECASE)
_PASS_LABELS = "Pass --labels with LOC_val_solution.csv, a list of WordNet ids or the devkit"
_PASS_DOWNLOAD = "Pass the whole download as --source"
_V2_EDITIONS = ("matched-frequency", "threshold-0.7", "top-images")
_DEMO_PHOTOGRAPHS = {
    "chelsea.png": "n02123045",  # tabby cat
    "coffee.png": "n07920052",  # espresso
    "rocket.jpg": "n03773504",  # missile
    "astronaut.png": "n04266014",  # space shuttle, of which a model stands behind her
}


def demo_images() -> list[SourceImage]:
    """Return the public-domain photographs in scikit-image's wheel, each with the nearest ImageNet class."""
    wheel = distribution("scikit-image")
    return [
        SourceImage(name, DiskFile(str(wheel.locate_file(f"skimage/data/{name}"))), wordnet_id)
        for name, wordnet_id in _DEMO_PHOTOGRAPHS.items()
    ]


def list_imagenet(source: OpenedSource) -> Listing:
    """List a set in which any of ImageNet's 1,000 classes may be predicted."""
    _use_metadata(source)
    classes = class_names("imagenet")
    images = _with_wordnet_ids(source, _numbering(source, classes), source.options.labels, _PASS_LABELS)
    return _listing(source, images, classes)


def list_some_classes(source: OpenedSource, *, class_list: str) -> Listing:
    """List a set such as ImageNet-R. Its numbered labels may count among its own classes or among ImageNet's."""
    _use_metadata(source)
    classes, own = class_names("imagenet"), class_names(class_list)
    declared, numbers = declared_classes(source, labels_are_numbers=True), _numbered_labels(source.images)
    among_own = len(declared) == len(own) if declared else all(number < len(own) for number in numbers)
    if among_own and numbers and not source.classes:
        log.info(f"Taking the labels as numbers among the set's own {len(own)} classes.")
    images = _with_wordnet_ids(source, _numbering(source, own if among_own else classes), None, _PASS_DOWNLOAD)
    return _listing(source, images, classes, class_subset=own)


def list_tiny_imagenet(source: OpenedSource) -> Listing:
    """The classes are those of `wnids.txt`, or else those that the source names or has a folder for."""
    tree, labels = source.tree, source.options.labels
    if annotations := find_file(tree.files, "val_annotations.txt"):
        labels = labels or as_path(annotations, source.scratch)
    else:
        _use_metadata(source)
    classes: tuple[str, ...] = ()
    if wnids := find_file(tree.files, "wnids.txt") or tree.side_files.get("../wnids.txt"):
        cells = {cell.lower() for row in read_rows(as_path(wnids, source.scratch)) for cell in row.cells}
        classes = tuple(sorted(filter(_WORDNET_ID.fullmatch, cells)))
    numbering = _numbering(source, classes)
    if numbering is not classes and (wrong := sorted(set(numbering) - set(class_names("imagenet")))):
        raise UsageError(f"This copy has wrong class ids, such as {wrong[0]}. Pass tiny-imagenet-200.zip as --source.")
    images = _with_wordnet_ids(source, numbering, labels, _PASS_DOWNLOAD)

    if not classes:
        folders = set(map(base_name, tree.folders)).union(*tree.other_splits.values())
        found = {str(image.label) for image in images} | set(map(str.lower, filter(_WORDNET_ID.fullmatch, folders)))
        if labels:
            found |= {wordnet_id for _, wordnet_id in read_wordnet_labels(labels, [], source.scratch)}
        classes = tuple(sorted(numbering or found))
        if len(classes) < 200:
            source.stop_about_labels(
                f"The source has only {len(classes)} of the 200 classes. Put their list, wnids.txt, into it."
            )
    return _listing(source, images, classes)


def list_imagenet_v2(source: OpenedSource) -> Listing:
    """List one of ImageNetV2's three versions. Its folders are ImageNet's class numbers."""
    edition, source.images = _select_edition(source)
    for position, image in enumerate(source.images):
        folder = base_name(folder_of(image.name))
        if image.label is None and is_number(folder):
            source.images[position] = image._replace(label=int(folder))
    _use_metadata(source)
    classes = class_names("imagenet")
    images = _with_wordnet_ids(source, _numbering(source, classes), None, _PASS_DOWNLOAD)
    return replace(_listing(source, images, classes), edition=edition)


def _select_edition(source: OpenedSource) -> tuple[str, list[SourceImage]]:
    """Return the version that `--edition` or the paths name, and its images."""
    typed = source.options.reading.get("edition")
    if typed is not None and not _edition_in(typed):
        raise unknown_name("--edition", typed, _V2_EDITIONS)
    of_source = _edition_in(source.options.source or "")
    editions = [_edition_in(image.location.describe()) or of_source for image in source.images]
    found = sorted(set(editions) - {""})
    if not found:
        if typed is None:
            warn(f"The paths do not say which version this is. Record it with --edition: {one_of(_V2_EDITIONS)}.")
        return _edition_in(typed or ""), source.images
    if typed is None and len(found) > 1:
        raise UsageError(f"The source holds the versions {some_of(found)}. Choose one with --edition.")
    edition = _edition_in(typed or found[0])
    if edition not in found:
        raise UsageError(f"--edition says {edition}, but the source's paths say {some_of(found)}.")
    pairs = list(zip(source.images, editions, strict=True))
    log_skipped([image.name for image, own in pairs if own != edition], f"image(s) that are not of {edition}")
    return edition, [image for image, own in pairs if own == edition]


def _edition_in(text: str) -> str:
    """Return the version that is named last in a path, with any punctuation."""
    text = re.sub(r"[^a-z0-9/]", "", text.lower())
    place, edition = max((text.rfind(re.sub(r"\W", "", name)), name) for name in _V2_EDITIONS)
    return edition if place >= 0 else ""


def _use_metadata(source: OpenedSource) -> None:
    """Take the labels from metadata files, if nothing else gives any."""
    has_labels = any(image.label is not None or _split_at_class(image.name)[0] for image in source.images)
    if not has_labels and not source.options.labels and (table := read_metadata(source, source.images)):
        source.images = table.images


def _numbered_labels(images: Sequence[SourceImage]) -> set[int]:
    """Return the labels that must be looked up, because their image is not in a WordNet id's folder."""
    return {image.label for image in images if isinstance(image.label, int) and not _split_at_class(image.name)[0]}


def _numbering(source: OpenedSource, usual: tuple[str, ...]) -> tuple[str, ...]:
    """Return the WordNet ids that the source's class numbers stand for: those that it declares, or the `usual` ones."""
    if not _numbered_labels(source.images):
        return _as_wordnet_ids(source.classes) or usual

    def may_be_usual(names: tuple[str, ...]) -> bool:
        starts_with_background = len(names) > len(usual) and "background" in names[0].lower()
        return not usual or (len(names) >= len(usual) and not starts_with_background)

    declared = source.classes
    if not _as_wordnet_ids(declared) and not (declared and may_be_usual(declared)):
        declared = listed_classes(source, labels_are_numbers=True) or declared
    if ids := _as_wordnet_ids(declared):
        return ids
    if declared and not may_be_usual(declared):
        raise UsageError(
            f"The source has {len(declared):,} classes, so its labels are not {source.options.title}'s "
            f"{len(usual):,} indices. List their WordNet ids in a classnames.txt. {USE_FOLDER}"
        )
    return usual


def _as_wordnet_ids(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the id that each name starts with, or nothing if any has none."""
    return tuple(name[:9].lower() for name in names) if all(map(_WORDNET_ID.match, names)) else ()


def _split_at_class(path: str) -> tuple[str, str]:
    """Return the WordNet id of an image's folder, which is empty if there is none, and its name in that folder."""
    *folders, name = path.split("/")
    for depth, folder in enumerate(folders):
        if _WORDNET_ID.fullmatch(folder):
            below = [part for part in folders[depth + 1 :] if part != "images"]  # as in Tiny ImageNet's train
            return folder.lower(), "/".join([*below, name])
    return "", name


def _with_wordnet_ids(
    source: OpenedSource, numbering: tuple[str, ...], labels: Path | None, advice: str
) -> list[SourceImage]:
    """Return the images with WordNet ids as labels, and with the names that they have within their class.

    An id may come from a folder or the source's own label, from `labels`, and from the file name. All must agree.
    """
    listed = _match_labels(source, labels) if labels else {}
    images = []
    for position, image in enumerate(source.images):
        wordnet_id, name = _split_at_class(image.name)
        if not wordnet_id and isinstance(image.label, int):
            if not 0 <= image.label < len(numbering):
                raise UsageError(f"{image.location.describe()} has the label {image.label}, which is not a class.")
            wordnet_id = numbering[image.label]
        wordnet_id = wordnet_id or str(image.label or "")
        short_name = without_wordnet_suffix(name)
        in_name = _WORDNET_ID.findall(name)[-1].lower() if short_name != name else ""
        for other, origin in ((listed.get(position, ""), labels), (in_name, "its name")):
            if wordnet_id and other and wordnet_id != other:
                raise UsageError(f"{image.location.describe()} is in class {wordnet_id}, but {origin} says {other}.")
            wordnet_id = wordnet_id or other
        if not wordnet_id:
            raise _no_label(image, labels, advice)
        images.append(SourceImage(short_name, image.location, wordnet_id))
    source.log_unused_extras()
    return images


def _match_labels(source: OpenedSource, path: Path) -> dict[int, str]:
    """Return the WordNet id that `--labels` gives to each image, by position. Only the file's own name counts."""
    names = [stem_of(without_wordnet_suffix(base_name(image.name))) for image in source.images]
    index = NameIndex(names)
    labels: dict[int, str] = {}
    unmatched = []
    for name, wordnet_id in read_wordnet_labels(path, names, source.scratch):
        positions = index.find(name)
        if not positions:
            unmatched.append(name)
        for position in positions:
            if labels.setdefault(position, wordnet_id) != wordnet_id:
                raise UsageError(f"{path} gives {name} two classes, {labels[position]} and {wordnet_id}.")
    log_skipped(unmatched, "label(s) that have no image")
    return labels


def _no_label(image: SourceImage, labels: Path | None, advice: str) -> UsageError:
    if labels:
        return UsageError(f"{labels} has no label for {image.location.describe()}.")
    folder = base_name(folder_of(image.name))
    if folder and not split_named(folder) and folder != "images":
        return UsageError(f"The folder {folder!r} is not a WordNet id such as n01440764. {USE_FOLDER}")
    return UsageError(f"{image.location.describe()} is not in a class folder. {advice}. {USE_FOLDER}")


def _listing(
    source: OpenedSource, images: list[SourceImage], classes: tuple[str, ...], class_subset: Sequence[str] = ()
) -> Listing:
    ids = [str(image.label) for image in images]
    if unknown := sorted(set(ids) - set(class_subset or classes)):
        raise UsageError(f"{source.options.title} has no class {some_of(unknown)}. {USE_FOLDER}")
    numbers = {name: number for number, name in enumerate(classes)}
    keys = make_keys([f"{image.label}/{image.name}" for image in images])
    rows = zip(keys, images, ids, strict=True)
    samples = [Sample.single(key, image.location, numbers[wordnet_id]) for key, image, wordnet_id in rows]
    return Listing(samples, classes, tuple(sorted(numbers[name] for name in class_subset)) or None)

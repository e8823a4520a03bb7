"""ImageNet and its relatives: the key is `<WordNet id>/<name>`, whatever form the images came in."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from build_c.console import log, warn
from build_c.errors import UsageError, one_of, some_of, unknown_name
from build_c.sources.containers.locations import Found, as_path
from build_c.sources.containers.splits import names_a_split
from build_c.sources.containers.tree import base_name, named
from build_c.sources.keys import keys_for, without_wordnet_suffix
from build_c.sources.labels.class_list import declared_classes
from build_c.sources.labels.label_tables import from_metadata
from build_c.sources.labels.own_classes import NUMBER
from build_c.sources.labels.standard_classes import class_names
from build_c.sources.labels.wordnet_labels import WORDNET_ID, image_id, read_labels
from build_c.sources.listing import Listing, Sample
from build_c.sources.notices import passing_over, passing_over_extras
from build_c.sources.rules import OpenedSource
from build_c.tables import read_rows

_OWN = "for your own classes, use `build-c folder`"
_WITH_LABELS = "pass --labels with LOC_val_solution.csv, a list of WordNet ids or the devkit"
_WHOLE = "pass the whole download"
_EDITIONS = ("matched-frequency", "threshold-0.7", "top-images")


def wordnet_listing(opened: OpenedSource) -> Listing:
    """All of ImageNet's classes compete."""
    opened, classes = _with_metadata(opened), class_names("imagenet")
    images = _identified(opened, _numbering(opened, classes), opened.request.labels, _WITH_LABELS)
    return _listing(opened, images, classes)


def some_classes_listing(opened: OpenedSource, *, class_list: str) -> Listing:
    """Only the classes of `class_list` compete. A copy's labels may be numbered among those, or among ImageNet's."""
    opened, classes, own = _with_metadata(opened), class_names("imagenet"), class_names(class_list)
    declared, numbers = declared_classes(opened, numbered=True), _numbers(opened.images)
    among_own = len(declared) == len(own) if declared else all(number < len(own) for number in numbers)
    if among_own and numbers and not opened.classes:
        log.info(f"Taking the labels as numbers among the set's own {len(own)} classes.")
    images = _identified(opened, _numbering(opened, own if among_own else classes), None, _WHOLE)
    return _listing(opened, images, classes, own)


def tiny_listing(opened: OpenedSource) -> Listing:
    """The classes are those of `wnids.txt`, or else those that the source names or has a folder for."""
    surroundings, labels = opened.surroundings, opened.request.labels
    ids, annotations = named(opened.tree, "wnids.txt"), named(opened.tree, "val_annotations.txt")
    opened = opened if annotations else _with_metadata(opened)
    ids = ids or surroundings.side_files.get("../wnids.txt")
    cells = (cell.lower() for row in (read_rows(as_path(ids, opened.scratch)) if ids else ()) for cell in row.cells)
    classes = tuple(sorted(set(filter(WORDNET_ID.fullmatch, cells))))
    numbering = _numbering(opened, classes)
    if numbering is not classes and (wrong := sorted(set(numbering) - set(class_names("imagenet")))):
        raise UsageError(f"This copy has wrong class ids, such as {wrong[0]}; pass tiny-imagenet-200.zip.")
    labels = labels or (as_path(annotations, opened.scratch) if annotations else None)
    images = _identified(opened, numbering, labels, _WHOLE)
    if not classes:
        folders = set(map(base_name, surroundings.folders)).union(*surroundings.other_splits.values())
        found = {wordnet_id for wordnet_id, _ in images} | set(map(str.lower, filter(WORDNET_ID.fullmatch, folders)))
        listed = read_labels(labels, [], opened.scratch).values() if labels else ()
        classes = tuple(sorted(numbering or found.union(listed)))
        if len(classes) < 200:
            surroundings.doubt(
                f"With no wnids.txt, labels are numbered among the {len(classes)} classes found, not 200."
            )
    return _listing(opened, images, classes)


def v2_listing(opened: OpenedSource) -> Listing:
    """ImageNetV2, whose folders are ImageNet's indices, in one of its three versions."""
    edition, images = _one_edition(opened)
    folders = (base_name(image.name.rpartition("/")[0]) for image in images)
    images = [
        image._replace(label=int(folder)) if image.label is None and NUMBER.fullmatch(folder) else image
        for image, folder in zip(images, folders, strict=True)
    ]
    opened, classes = _with_metadata(opened._replace(images=images)), class_names("imagenet")
    listing = _listing(opened, _identified(opened, _numbering(opened, classes), None, _WHOLE), classes)
    return replace(listing, edition=edition)


def _edition_in(text: str) -> str:
    """The one that is named last."""
    squashed = re.sub(r"[^a-z0-9/]", "", text.lower())
    places = {name: squashed.rfind(re.sub(r"\W", "", name)) for name in _EDITIONS}
    return max(places, key=places.__getitem__) if max(places.values()) >= 0 else ""


def _one_edition(opened: OpenedSource) -> tuple[str, list[Found]]:
    images, typed = opened.images, opened.request.reading.get("edition")
    if typed is not None and not _edition_in(typed):
        raise unknown_name("--edition", typed, _EDITIONS)
    source = _edition_in(opened.request.source or "")
    editions = [_edition_in(image.location.describe()) or source for image in images]
    found = sorted(set(editions) - {""})
    if typed is None and len(found) > 1:
        raise UsageError(
            f"The source holds the versions {some_of(found)}; choose with --edition, or pass only one of them."
        )
    edition = _edition_in(typed or "".join(found))
    if found and edition not in found:
        raise UsageError(f"--edition says {edition}, but the source's names say {some_of(found)}.")
    if not edition:
        warn(f"Nothing says which version this is; record it with --edition {one_of(_EDITIONS)}.")
    kept = [not found or each == edition for each in editions]
    passing_over([i.name for i, keep in zip(images, kept, strict=True) if not keep], f"image(s) not of {edition}")
    return edition, [image for image, keep in zip(images, kept, strict=True) if keep]


def _with_metadata(opened: OpenedSource) -> OpenedSource:
    """Metadata counts where nothing else gives labels."""
    images = opened.images
    if opened.request.labels or any(image.label is not None or _in_folder(image.name)[0] for image in images):
        return opened
    labelled = from_metadata(opened, images)
    return opened._replace(images=labelled.images) if labelled else opened


def _numbers(images: Sequence[Found]) -> set[int]:
    """The labels that have to be looked up, as no folder gives their image a WordNet id."""
    return {image.label for image in images if isinstance(image.label, int) and not _in_folder(image.name)[0]}


def _numbering(opened: OpenedSource, usual: tuple[str, ...]) -> tuple[str, ...]:
    """The WordNet ids that the source's class numbers stand for."""
    numbers = _numbers(opened.images)
    declared = declared_classes(opened, numbered=True) if numbers else opened.classes
    ids = tuple(name[:9].lower() for name in declared if WORDNET_ID.match(name))
    if declared and len(ids) == len(declared):
        return ids
    shifted = len(declared) > len(usual) and "background" in declared[0].lower()
    if numbers and usual and declared and (len(declared) < len(usual) or shifted):
        if opened.classes and declared_classes(unnamed := opened._replace(classes=()), numbered=True):
            return _numbering(unnamed, usual)  # the list that the message asks for
        raise UsageError(
            f"The source has {len(declared):,} classes, so its labels are not {opened.request.title}'s {len(usual):,} "
            f"indices. List their WordNet ids in classnames.txt; {_OWN}."
        )
    return usual


def _in_folder(path: str) -> tuple[str, str]:
    """The WordNet id of the image's folder, if it has one, and its name below that."""
    *folders, name = path.split("/")
    for depth, folder in enumerate(folders):
        if WORDNET_ID.fullmatch(folder):
            below = [part for part in folders[depth + 1 :] if part != "images"]  # Tiny ImageNet's train
            return folder.lower(), "/".join([*below, name])
    return "", name


def _identified(
    opened: OpenedSource, numbering: tuple[str, ...], labels: Path | None, remedy: str
) -> list[tuple[str, Found]]:
    """Each image's WordNet id, and the image under its name in that class. All that state an id must agree."""
    images = opened.images
    table = read_labels(labels, [image.name for image in images], opened.scratch) if labels else {}
    if table:
        passing_over(sorted(table.keys() - {image_id(image.name) for image in images}), "label(s) that have no image")
    identified = []
    for image in images:
        own, name = _in_folder(image.name)
        if not own and isinstance(image.label, int):
            if not 0 <= image.label < len(numbering):
                raise UsageError(f"{image.location.describe()} has the label {image.label}, which is no class's.")
            own = numbering[image.label]
        own = own or str(image.label or "")
        bare = without_wordnet_suffix(name)
        suffix = WORDNET_ID.findall(name)[-1].lower() if bare != name else ""
        for other, says in ((table.get(image_id(name)), f"{labels} says"), (suffix, "its name says")):
            if own and other and own != other:
                raise UsageError(f"{image.location.describe()} is in class {own}, but {says} {other}.")
            own = own or other or ""
        if not own:
            raise _unlabelled(image, labels, remedy)
        identified.append((own, image._replace(name=bare)))
    passing_over_extras(images)
    return identified


def _unlabelled(image: Found, labels: Path | None, remedy: str) -> UsageError:
    if labels:
        return UsageError(f"{labels} has no label for {image.location.describe()}.")
    folder = base_name(image.name.rpartition("/")[0])
    if folder and not names_a_split(folder) and folder != "images":
        return UsageError(f"The folder {folder!r} is not a WordNet id such as n01440764; {_OWN}.")
    return UsageError(f"{image.location.describe()} is in no class folder: {remedy}; {_OWN}.")


def _listing(
    opened: OpenedSource, images: list[tuple[str, Found]], classes: tuple[str, ...], competing: Sequence[str] = ()
) -> Listing:
    if strange := sorted({wordnet_id for wordnet_id, _ in images} - set(competing or classes)):
        raise UsageError(f"{opened.request.title} has no class {some_of(strange)}; {_OWN}.")
    numbers = {name: number for number, name in enumerate(classes)}
    keys = keys_for([f"{wordnet_id}/{image.name}" for wordnet_id, image in images])
    samples = [Sample.single(key, at.location, numbers[own]) for key, (own, at) in zip(keys, images, strict=True)]
    return Listing(samples, classes, tuple(sorted(numbers[name] for name in competing)) or None)

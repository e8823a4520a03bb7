"""Giving images the keys and labels of their suite, the same whatever form they came in."""

import re
from pathlib import Path

from build_c.console import say
from build_c.errors import UsageError, some_of
from build_c.sources.classes import class_names, class_numbers
from build_c.sources.keys import keys_for, normalised, without_extension
from build_c.sources.labels import WORDNET_ID, as_path, image_id, read_labels
from build_c.sources.listing import Listing, Sample
from build_c.sources.locations import Found
from build_c.sources.rules import OpenedSource
from build_c.sources.splits import names_a_split
from build_c.sources.tree import base_name, named
from build_c.sources.unpacking import Contents
from build_c.tables import read_rows

_OWN = "for your own classes, use `build-c folder`"
_NUMBER = re.compile(r"[0-9]{1,18}")


def wordnet_listing(
    opened: OpenedSource, *, tiny: bool = False, class_list: str | None = None, numbered_folders: bool = False
) -> Listing:
    """ImageNet and its relatives: the key is `<WordNet id>/<name>`. Only the classes of `class_list` compete."""
    request, source, tree, scratch = opened
    title, images = request.title, source.images
    classes = () if tiny else class_names("imagenet")
    if tiny and (ids := named(tree, "wnids.txt")):
        classes = tuple(sorted({row.cells[0] for row in read_rows(as_path(ids, scratch))}))
    numbered = source.classes if source.classes and all(map(WORDNET_ID.fullmatch, source.classes)) else classes
    if class_list and len(source.classes) == 200 and numbered is classes:
        numbered = class_names(class_list)
    if tiny and numbered is source.classes and (wrong := sorted(set(numbered) - set(class_names("imagenet")))):
        raise UsageError(f"This copy has wrong class ids, such as {wrong[0]}; pass tiny-imagenet-200.zip.")
    labels_file = request.labels
    if tiny and not labels_file and (annotations := named(tree, "val_annotations.txt")):
        labels_file = as_path(annotations, scratch)
    table = read_labels(labels_file, [image.name for image in images], scratch) if labels_file else {}

    names, wordnet_ids = [], []
    for image in images:
        own, name = _wordnet_id_and_name(image, numbered, numbered_folders)
        listed = table.get(image_id(name)) if table else None
        if own and listed and own != listed:
            raise UsageError(f"{image.location.describe()} is in class {own}, but {labels_file} says {listed}.")
        if not (wordnet_id := own or listed):
            raise _unlabelled(image, labels_file, not (tiny or class_list or numbered_folders))
        names.append(f"{wordnet_id}/{name}")
        wordnet_ids.append(wordnet_id)

    classes = classes or tuple(sorted(numbered or set(wordnet_ids)))
    allowed = class_names(class_list) if class_list else classes
    if strange := sorted(set(wordnet_ids) - set(allowed)):
        raise UsageError(f"{title} has no class {some_of(strange)}; {_OWN}.")
    numbers = {name: number for number, name in enumerate(classes)}
    subset = None if allowed is classes else tuple(sorted(numbers[name] for name in allowed))
    return Listing(_samples(keys_for(names), [numbers[name] for name in wordnet_ids], images), classes, subset)


def _wordnet_id_and_name(image: Found, numbered: tuple[str, ...], numbered_folders: bool) -> tuple[str, str]:
    *folders, name = image.name.split("/")
    for depth, folder in enumerate(folders):
        if WORDNET_ID.fullmatch(folder):
            below = [part for part in folders[depth + 1 :] if part != "images"]  # Tiny ImageNet's train
            return folder.lower(), "/".join([*below, name])
    label = image.label
    if label is None and numbered_folders and folders and _NUMBER.fullmatch(folders[-1]):
        label = int(folders[-1])
    if isinstance(label, int) and not 0 <= label < len(numbered):
        raise UsageError(f"{image.location.describe()} has the label {label}, which stands for no WordNet id.")
    return numbered[label] if isinstance(label, int) else label or "", name


def _unlabelled(image: Found, labels_file: Path | None, takes_labels: bool) -> UsageError:
    if labels_file:
        return UsageError(f"{labels_file} has no label for {image.location.describe()}.")
    folder = base_name(image.name.rpartition("/")[0])
    if folder and not names_a_split(folder) and folder != "images":
        return UsageError(f"The folder {folder!r} is not a WordNet id such as n01440764; {_OWN}.")
    remedy = "pass --labels with LOC_val_solution.csv, a list of WordNet ids or the devkit"
    remedy = remedy if takes_labels else "pass the whole download"
    return UsageError(f"{image.location.describe()} is in no class folder: {remedy}; {_OWN}.")


def indexed_listing(opened: OpenedSource, *, class_list: str) -> Listing:
    """CIFAR and MNIST: the key is the image's place in the split."""
    source = opened.contents
    images = source.images if source.in_rows else sorted(source.images, key=lambda image: image.name)
    indices = list(range(len(images)))
    if not source.in_rows:
        stems = (without_extension(base_name(image.name)) for image in images)
        numbers = [int(match[1]) for stem in stems if (match := re.fullmatch(r"\D*([0-9]{1,18})", stem))]
        if len(set(numbers)) == len(images):
            indices = numbers
        else:
            say("The file names do not give each image's place in the split, so keys follow the names' order.")
    if source.classes and len(source.classes) != len(class_names(class_list)):
        raise UsageError(f"The source has {len(source.classes):,} classes, so it is not {class_list}; {_OWN}.")
    labels = [_standard_label(image, class_list, source.classes) for image in images]
    return Listing(_samples([f"{index:05}" for index in indices], labels, images), class_names(class_list))


def _standard_label(image: Found, class_list: str, declared: tuple[str, ...]) -> int:
    label = base_name(image.name.rpartition("/")[0]) if image.label is None else image.label
    numbers = class_numbers(class_list)
    if isinstance(label, int) and 0 <= label < len(declared) and declared[label] in numbers:
        label = declared[label]
    if label == "":
        raise UsageError(f"{image.location.describe()} has no label; for unlabelled images, use `build-c folder`.")
    number = int(label) if _NUMBER.fullmatch(str(label)) else numbers.get(str(label).lower(), len(numbers))
    if number >= len(numbers):
        raise UsageError(f"{class_list} has no class {label!r}, as {image.location.describe()} has; {_OWN}.")
    return number


def own_listing(opened: OpenedSource) -> Listing:
    """Anyone's images: labelled, and keyed `<class>/<name>`, if every one has a label or a folder."""
    source = opened.contents
    images = source.images
    if all(image.label is not None for image in images):
        classes, folders = _stated_classes(source)
        names = [
            image.name if image.name.startswith(f"{folder}/") else f"{folder}/{image.name}"
            for folder, image in zip(folders, images, strict=True)
        ]
    else:
        names = _without_wrappers([normalised(image.name) for image in images])
        if loose := [name for name in names if "/" not in name]:
            if len(loose) < len(names):
                say(f"No image gets a label, because some lie outside the class folders: {some_of(loose, 3)}.")
            return Listing([Sample(key, None, i.location) for key, i in zip(keys_for(names), images, strict=True)])
        folders = [name.partition("/")[0] for name in names]
        classes = _in_class_order(set(folders))
    numbers = {name: number for number, name in enumerate(classes)}
    # A name that is not UTF-8 cannot be stored as it is.
    classes = tuple(name.encode(errors="surrogateescape").decode(errors="backslashreplace") for name in classes)
    return Listing(_samples(keys_for(names), [numbers[folder] for folder in folders], images), classes)


def _stated_classes(source: Contents) -> tuple[tuple[str, ...], list[str]]:
    """The classes, and each image's, where the source has a label for every image."""
    names: dict[object, str] = dict(enumerate(normalised(name).replace("/", "_") for name in source.classes))
    if not names:  # WebDataset keys may have the class in front
        pairs = {(image.label, image.name.partition("/")[0] if "/" in image.name else "") for image in source.images}
        if len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs if folder}):
            names = dict(sorted(pairs))
    folders = [names.get(image.label) or str(image.label).replace("/", "_") for image in source.images]
    declared = tuple(dict.fromkeys(names.values()))
    return declared if set(folders) <= set(declared) else _in_class_order(set(folders)), folders


def _in_class_order(names: set[str]) -> tuple[str, ...]:
    numeric = all(map(_NUMBER.fullmatch, names))
    return tuple(sorted(sorted(names), key=int) if numeric else sorted(names))


def _without_wrappers(names: list[str]) -> list[str]:
    """Drop the folders that everything lies in, except a lone class folder."""
    while "/" in names[0]:
        top = names[0].partition("/")[0]
        if not all(name.startswith(f"{top}/") for name in names):
            break
        inner = [name.partition("/")[2] for name in names]
        if names_a_split(top):
            say(f"Taking the images in {top}/.")
        elif top != "images" and not all("/" in name for name in inner):
            break
        names = inner
    return names


def _samples(keys: list[str], labels: list[int], images: list[Found]) -> list[Sample]:
    return [Sample(key, label, image.location) for key, label, image in zip(keys, labels, images, strict=True)]

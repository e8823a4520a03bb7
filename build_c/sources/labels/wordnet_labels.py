"""`--labels`: the WordNet id of each image of a flat folder, from a table, a list or ImageNet's devkit."""

import io
import re
from pathlib import Path

from build_c.errors import BuildCError, UsageError
from build_c.sources.containers.folders import all_files
from build_c.sources.containers.locations import File, Stored, as_path
from build_c.sources.containers.tree import base_name, is_archive, named, stem_of
from build_c.sources.keys import normalised, without_wordnet_suffix
from build_c.sources.labels.standard_classes import class_names
from build_c.tables import read_rows

WORDNET_ID = re.compile(r"n[0-9]{8}", re.IGNORECASE)
_ID_IN_ROW = re.compile(r"(?<![^\s,;|])n[0-9]{8}(?![^\s,;|])", re.IGNORECASE)
_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"


def image_id(name: str) -> str:
    """An image's name without folder, extension or letter case, any of which a list may have or lack."""
    return stem_of(without_wordnet_suffix(base_name(normalised(name).replace("\\", "/")))).lower()


def read_labels(path: Path, images: list[str], scratch: Path) -> dict[str, str]:
    """WordNet ids by `image_id`. A bare list is in the order of the validation images' numbers."""
    if path.is_dir() or (path.is_file() and is_archive(path.name)):
        devkit = all_files(path, scratch)
        truth, meta = named(devkit, _GROUND_TRUTH), named(devkit, "meta.mat")
        if not truth or not meta:
            raise UsageError(f"{path} is not ImageNet's devkit, which holds meta.mat and {_GROUND_TRUTH}.")
        return _by_position(_devkit_ids(as_path(truth, scratch), meta), images)
    if path.name == _GROUND_TRUTH and (meta_path := path.with_name("meta.mat")).is_file():
        return _by_position(_devkit_ids(path, File(str(meta_path))), images)
    entries = _entries(path)
    if not any(name for _, name, _ in entries):
        ids = [wordnet_id for _, _, wordnet_id in entries]
        if tuple(ids) == class_names("imagenet"):
            raise UsageError(f"{path} lists ImageNet's 1,000 classes, not the class of each image.")
        return _by_position(ids, images)
    table: dict[str, str] = {}
    for line, name, wordnet_id in entries:
        if not name:
            raise UsageError(f"{path}, line {line}, names no image.")
        if table.setdefault(image_id(name), wordnet_id) != wordnet_id:
            raise UsageError(f"{path}, line {line}, gives {name} a second class.")
    return table


def _entries(path: Path) -> list[tuple[int, str, str]]:
    """Each row's line, image name and WordNet id. Titles and headers come before the first."""
    entries = []
    for row in read_rows(path):
        text = "\t".join(row.cells)
        if match := _ID_IN_ROW.search(text):
            cells = (cell.strip(" ,;|") for cell in (text[: match.start()] + text[match.end() :]).split("\t"))
            names = [cell for cell in cells if cell]
            name = next((name for name in names if not name.isdecimal()), names[0] if names else "")
            entries.append((row.line, name, match[0].lower()))
        elif re.fullmatch(r"[nN][0-9]+", text) or (entries and not text.startswith("#")):
            raise UsageError(f"{path}, line {row.line}, has no WordNet id such as n01440764: {text[:60]!r}.")
    if not entries:
        raise UsageError(
            f"{path} holds no WordNet ids such as n01440764. Class numbers differ between lists: for the "
            "devkit's, pass the whole devkit, whose meta.mat explains them."
        )
    return entries


def _by_position(ids: list[str], images: list[str]) -> dict[str, str]:
    if len(ids) == len(images):
        return dict(zip(sorted(map(image_id, images)), ids, strict=True))
    return {f"ilsvrc2012_val_{number:08}": wordnet_id for number, wordnet_id in enumerate(ids, 1)}


def _devkit_ids(truth: Path, meta: Stored) -> list[str]:
    from scipy.io import loadmat

    content = meta.read()
    try:
        synsets = loadmat(io.BytesIO(content), squeeze_me=True)["synsets"]
        ids = {str(int(synset["ILSVRC2012_ID"])): str(synset["WNID"]) for synset in synsets}
    except Exception as error:  # a damaged file raises many kinds
        raise BuildCError(f"{meta.describe()} is damaged, or is not the 2012 devkit's.") from error
    rows = read_rows(truth)
    if wrong := next((row for row in rows if row.cells[0] not in ids), None):
        raise UsageError(f"{_GROUND_TRUTH}, line {wrong.line}, holds no class number of the devkit.")
    return [ids[row.cells[0]] for row in rows]

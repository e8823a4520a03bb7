"""Read `--labels` for ImageNet: the WordNet id of each image, from a table, a plain list or the 2012 devkit."""

import io
import re
from pathlib import Path

from build_c.errors import BuildCError, UsageError
from build_c.sources.classes import class_names
from build_c.sources.filenames import is_archive
from build_c.sources.folders import all_files, find_file
from build_c.sources.locations import DiskFile, SourceFile, as_path
from build_c.tables import read_rows

_ID_IN_ROW = re.compile(r"(?<![^\s,;|])n[0-9]{8}(?![^\s,;|])", re.IGNORECASE)
_NUMBERS = re.compile(r"[0-9nN\s]*")  # a row number or boxes, which name the image only if nothing else does
_GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"


def read_wordnet_labels(path: Path, image_names: list[str], scratch: Path) -> list[tuple[str, str]]:
    """Return pairs of an image's name and its WordNet id. A plain list of ids follows the sorted `image_names`."""
    if path.is_dir() or (path.is_file() and is_archive(path.name)):
        devkit = all_files(path, scratch)
        ground_truth, meta = find_file(devkit, _GROUND_TRUTH), find_file(devkit, "meta.mat")
        if not ground_truth or not meta:
            raise UsageError(f"{path} is not ImageNet's devkit, which holds meta.mat and {_GROUND_TRUTH}.")
        return _by_position(_read_devkit(as_path(ground_truth, scratch), meta), image_names)
    if path.name == _GROUND_TRUTH and (meta_path := path.with_name("meta.mat")).is_file():
        return _by_position(_read_devkit(path, DiskFile(str(meta_path))), image_names)

    rows = _read_table(path)
    if not any(name for _, name, _ in rows):
        ids = [wordnet_id for _, _, wordnet_id in rows]
        if tuple(ids) == class_names("imagenet"):
            raise UsageError(f"{path} lists ImageNet's 1,000 classes, not the class of each image.")
        return _by_position(ids, image_names)
    for line, name, _ in rows:
        if not name:
            raise UsageError(f"{path}, line {line}, names no image.")
    return [(name, wordnet_id) for _, name, wordnet_id in rows]


def _read_table(path: Path) -> list[tuple[int, str, str]]:
    """Return each row's line, image name and WordNet id. Rows above the first id are a title or a header."""
    rows = []
    for row in read_rows(path):
        text = "\t".join(row.cells)
        if match := _ID_IN_ROW.search(text):
            cells = (cell.strip(" ,;|") for cell in (text[: match.start()] + text[match.end() :]).split("\t"))
            names = sorted(filter(None, cells), key=lambda cell: bool(_NUMBERS.fullmatch(cell)))
            rows.append((row.line, names[0] if names else "", match[0].lower()))
        elif re.fullmatch(r"[nN][0-9]+", text) or (rows and not text.startswith("#")):
            raise UsageError(f"{path}, line {row.line}, has no WordNet id such as n01440764: {text[:60]!r}.")
    if not rows:
        raise UsageError(
            f"{path} holds no WordNet ids such as n01440764. Class numbers differ between lists. To use the devkit's, "
            "give --labels the whole devkit, whose meta.mat explains them."
        )
    return rows


def _by_position(ids: list[str], image_names: list[str]) -> list[tuple[str, str]]:
    """If the source has another number of images, the list is that of the whole validation set."""
    if len(ids) == len(image_names):
        return list(zip(sorted(image_names, key=str.lower), ids, strict=True))
    return [(f"ILSVRC2012_val_{number:08}", wordnet_id) for number, wordnet_id in enumerate(ids, 1)]


def _read_devkit(ground_truth: Path, meta: SourceFile) -> list[str]:
    from scipy.io import loadmat  # slow to load

    content = meta.read()
    try:
        synsets = loadmat(io.BytesIO(content), squeeze_me=True)["synsets"]
        ids = {str(int(synset["ILSVRC2012_ID"])): str(synset["WNID"]) for synset in synsets}
    except Exception as error:  # a damaged file raises many kinds
        raise BuildCError(f"{meta.describe()} is damaged, or is not from the 2012 devkit.") from error
    rows = read_rows(ground_truth)
    if wrong := next((row for row in rows if row.cells[0] not in ids), None):
        raise UsageError(f"{_GROUND_TRUTH}, line {wrong.line}, holds no class number of the devkit.")
    return [ids[row.cells[0]] for row in rows]

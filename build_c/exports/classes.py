"""Keeping labels right in a tree of files, whose readers number the class folders that they find."""

import json
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from build_c.console import log
from build_c.errors import some_of
from build_c.exports.writing import file_name, is_file_name, write_new
from build_c.manifests.manifest import Manifest
from build_c.sources.keys import escape
from build_c.suites.layouts import ImageFolders

LABELS_NAME = "labels.json"


def keep_labels(
    layout: ImageFolders, manifest: Manifest, labels: Mapping[str, int], trees: Sequence[Path], out: Path
) -> None:
    """Add to `trees` the empty folders that a loader needs, and write the labels down where folders cannot tell them.

    `labels` are by the files' relative names.
    """
    folders = {
        label: str(label) if layout.numbered else file_name(escape(manifest.classes[label]))
        for label in manifest.class_subset or range(len(manifest.classes))
    }
    names, used = list(folders.values()), set(labels.values())
    in_folders = all(map(is_file_name, names)) and all(
        name.startswith(f"{folders.get(label, '')}/") for name, label in labels.items()
    )
    if in_folders and layout.numbered:  # each folder's name is its label
        return
    # A class after the last one that has an image moves no label.
    last = max(used)
    gaps = [name for label, name in folders.items() if label < last and label not in used]
    if not in_folders or names != sorted(set(names)) or (gaps and not layout.empty_folders):
        content = {"classes": manifest.classes, "labels": dict(sorted(labels.items()))}
        write_new(out / LABELS_NAME, json.dumps(content).encode())
        log.info(f"Numbering the folders in sorted order would not give this dataset's labels; read {LABELS_NAME}.")
    elif gaps:
        for tree, name in product(trees, gaps):
            (tree / name).mkdir(exist_ok=True)
        log.info(
            f"{len(gaps):,} classes with no image ({some_of(gaps, 3)}) have an empty folder in each variant. Keep "
            "them, or a loader that numbers the folders gives wrong labels; torchvision's needs allow_empty=True. "
            f"--no-empty-folders writes {LABELS_NAME} in their place."
        )

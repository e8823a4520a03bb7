"""Keeping labels right in a tree of files, whose readers number the class folders that they find."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from build_c.console import say
from build_c.errors import some_of
from build_c.exports.writing import file_name, is_file_name, write_new
from build_c.manifests.manifest import Manifest
from build_c.sources.keys import escape

LABELS_NAME = "labels.json"


def keep_labels(
    manifest: Manifest, labels: Mapping[str, int], trees: Sequence[Path], out: Path, *, numbered: bool
) -> None:
    """Give every class its folder in each of `trees`, and write the labels down where folders cannot tell them.

    `labels` are by the files' relative names.
    """
    names = {
        label: str(label) if numbered else file_name(escape(manifest.classes[label]))
        for label in manifest.class_subset or range(len(manifest.classes))
    }
    folders = list(names.values())
    in_folders = all(map(is_file_name, folders)) and all(
        name.startswith(f"{names.get(label, '')}/") for name, label in labels.items()
    )
    if in_folders and (empty := sorted(set(folders) - {names[label] for label in labels.values()})):
        for tree in trees:
            for name in empty:
                (tree / name).mkdir(exist_ok=True)
        say(
            f"{len(empty):,} of {len(folders):,} classes have no image ({some_of(empty, 3)}). Keep their empty "
            "folders, or a loader that numbers the folders gives wrong labels; torchvision's needs allow_empty=True."
        )
    if not in_folders or (folders != sorted(set(folders)) and not numbered):
        content = {"classes": manifest.classes, "labels": dict(sorted(labels.items()))}
        write_new(out / LABELS_NAME, json.dumps(content).encode())
        say(f"Numbering the folders in sorted order would not give this dataset's labels; read {LABELS_NAME}.")

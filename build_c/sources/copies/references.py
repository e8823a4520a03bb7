"""Find files that name the source's own location. Through them, a harness would read the clean images."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import yaml

from build_c.errors import UsageError, some_of
from build_c.sources.copies.files import open_file
from build_c.sources.filenames import is_image
from build_c.sources.locations import SourceFile

_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 22, 4096
_PICKLES = (".pkl", ".pickle")
_SLASH = r"[/\\]+"  # also as JSON escapes it


def refuse_own_location(files: Mapping[str, SourceFile], root: Path | None, top_names: set[str]) -> None:
    """Stop if one of these files names the folder `root`, which holds the files and folders `top_names`."""
    find, found = _finder(root, top_names) if root else lambda _: None, {}
    for name, location in files.items():
        if not is_image(name) and not name.lower().endswith(".md"):
            for text in text_chunks(name, location):
                if where := _yolo_root(name, text) or find(text):
                    found[name] = where
                    break
    if found:
        name, where = next(iter(found.items()))
        others = f" So do {some_of(list(found)[1:], 3)}." if len(found) > 1 else ""
        change = "Delete its `path:` line, and write" if where.startswith("path:") else "Write"
        raise UsageError(
            f"{name} names the source's own location ({where!r}), so a harness would read the clean images from "
            f"every copy.{others} {change} its paths relative to the dataset's folder, or move it out of the source."
        )


def _finder(root: Path, top_names: set[str]) -> Callable[[str], str | None]:
    """Return a function that finds the folder's absolute path in a text, or its name before one of its own entries."""
    names = {root.name, root.resolve().name}
    folders = {
        root,
        root.resolve(),
        *(path.resolve() for name in top_names if (path := root / name).is_symlink() and path.is_dir()),
    }
    folders |= {"~" / folder.relative_to(Path.home()) for folder in folders if Path.home() in folder.parents}
    paths = [_SLASH.join(map(re.escape, folder.as_posix().split("/"))) for folder in folders]
    absolute = re.compile(rf"(?<![\w.-])(?:{'|'.join(paths)})(?![\w-]|\.\w)")
    relative = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, names))}){_SLASH}([^/\\\s\"',<>]+)")

    def find(text: str) -> str | None:
        if not any(folder.name in text for folder in folders):  # much faster than the patterns
            return None
        if match := absolute.search(text):
            return match[0]
        for match in relative.finditer(text) if names.isdisjoint(top_names) else ():
            before = text[max(0, match.start() - 200) : match.start()]
            if match[1] in top_names and not re.search(r"https?:[^\s\"']*\Z", before):
                return match[0]
        return None

    return find


def _yolo_root(name: str, text: str) -> str | None:
    """Ultralytics looks for a `path` in its own folder of datasets. Only without one does it look beside the file."""
    if name.lower().endswith((".yaml", ".yml")):
        with suppress(yaml.YAMLError, ValueError):
            data = yaml.safe_load(text)
            if (
                isinstance(data, dict)
                and data.get("path") not in (None, "", ".", "./")
                and not {"val", "train", "test"}.isdisjoint(data)
            ):
                return f"path: {data['path']}"
    return None


def text_chunks(name: str, location: SourceFile) -> Iterator[str]:
    """Yield the text of a text file or a pickle, in overlapping pieces. Yield nothing for other binary files."""
    with open_file(location) as file:
        chunk = file.read(_OVERLAP_BYTES)
        encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(chunk[:2], "utf-8")
        if b"\0" in chunk and encoding == "utf-8" and not name.lower().endswith(_PICKLES):
            return
        while chunk:
            more = file.read(_CHUNK_BYTES)
            yield (chunk + more).decode(encoding, "replace")
            chunk = more[-_OVERLAP_BYTES:] if len(more) == _CHUNK_BYTES else b""

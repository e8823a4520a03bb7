"""Find files through which a harness would read the clean images: paths to them, and caches of their pixels."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import yaml

from build_c.errors import UsageError, some_of
from build_c.sources.copies.arrays import read_arrays
from build_c.sources.copies.files import file_size, open_file
from build_c.sources.filenames import base_name, folder_of, is_image, is_parquet, without_extension
from build_c.sources.folders import Files
from build_c.sources.locations import SourceFile

_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 22, 4096
_BINARY_WITH_TEXT = (".pkl", ".pickle", ".arrow", ".db", ".sqlite")
_ABSOLUTE_PATH = re.compile(r"/(?<![\w.:/<-]/)[^\x00-\x1f\ufffd\"'<>,;]+")
_MOST_FOLDERS = 16  # of images, to look for inside a folder that a file names
_SLASH = r"[/\\]+"  # also as JSON escapes it


def refuse_cached_pixels(files: Files, images: Collection[str], arrays: Collection[str]) -> None:
    """Stop at one of these `arrays` that holds an image's pixels, as Ultralytics' `cache="disk"` writes them."""
    for name in sorted({f"{without_extension(image)}.npy" for image in images}.intersection(arrays)):
        if any(array.dtype == "uint8" and len(array.shape) == 3 for array in read_arrays(name, files[name])):
            raise UsageError(
                f"{name} looks like a cache of the image beside it, so a harness would read the clean pixels from "
                "every copy. Delete such files. If they are labels, add '!**/*.npy' to --images."
            )


def refuse_own_location(files: Files, images: Collection[str], root: Path | None) -> None:
    """Stop if a file names the source's folder `root`, or another place that has the image files `images`."""
    finders, found = [_copy_finder(files, images)] if images else [], {}
    if root:
        finders.append(_root_finder(root, {name.partition("/")[0] for name in files}))
    for name, location in files.items():
        may_have_paths = bool(images) if is_parquet(name) else not (is_image(name) or name.lower().endswith(".md"))
        if may_have_paths and name not in images:
            for text in text_chunks(name, location):
                if where := _yolo_root(name, text) or next(filter(None, (find(text) for find in finders)), None):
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


def _copy_finder(files: Files, images: Collection[str]) -> Callable[[str], str | None]:
    """Return a function that finds an absolute path to one of the images, or to a folder above it.

    The source may be a copy of that folder, or link to it. A file of the same name and size counts as the image.
    """
    by_name, first_in_folder = defaultdict(list), dict[str, str]()
    for name in sorted(images):
        by_name[base_name(name)].append(name)
        first_in_folder.setdefault(folder_of(name), name)
    examples = list(first_in_folder.values())[:_MOST_FOLDERS]
    endings = {name.split("/", depth)[-1] for name in examples for depth in range(name.count("/") + 1)}

    def is_an_image(path: str) -> bool:
        sizes = (file_size(files[name]) for name in by_name.get(base_name(path), ()))
        return os.path.isfile(path) and Path(path).stat().st_size in sizes  # noqa: PTH113 (it takes any text)

    @lru_cache(maxsize=1024)
    def leads_to_an_image(path: str) -> bool:
        if os.path.isdir(path):  # noqa: PTH112
            return any(is_an_image(f"{path}/{ending}") for ending in endings)
        return base_name(path) in by_name and is_an_image(path)

    def find(text: str) -> str | None:
        fields = _ABSOLUTE_PATH.findall(text.replace("\\/", "/"))
        paths = (path for field in fields for path in (field.strip(), *field.split()) if path.startswith("/"))
        return next(filter(leads_to_an_image, paths), None)

    return find


def _root_finder(root: Path, top_names: set[str]) -> Callable[[str], str | None]:
    """Return a function that finds the folder's absolute path in a text, or its name before one of its own entries."""
    names = {root.name, root.resolve().name}
    folders = {root, root.resolve()}
    folders |= {path.resolve() for name in top_names if (path := root / name).is_symlink() and path.is_dir()}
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
    """Ultralytics looks for a `path`, even `.`, from the current folder. Without one, it looks beside the file."""
    if name.lower().endswith((".yaml", ".yml")):
        with suppress(yaml.YAMLError, ValueError):
            data = yaml.safe_load(text)
            if isinstance(data, dict) and data.get("path") and not {"val", "train", "test"}.isdisjoint(data):
                return f"path: {data['path']}"
    return None


def text_chunks(name: str, location: SourceFile) -> Iterator[str]:
    """Yield the text of a text file, a table or a pickle, in pieces. Yield nothing for other binary files."""
    if is_parquet(name):
        from build_c.sources.copies.parquet import table_texts  # pyarrow is slow to load

        yield from table_texts(location)
        return
    with open_file(location) as file:
        chunk = file.read(_OVERLAP_BYTES)
        encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(chunk[:2], "utf-8")
        if b"\0" in chunk and encoding == "utf-8" and not name.lower().endswith(_BINARY_WITH_TEXT):
            return
        while chunk:
            more = file.read(_CHUNK_BYTES)
            yield (chunk + more).decode(encoding, "replace")
            chunk = more[-_OVERLAP_BYTES:] if len(more) == _CHUNK_BYTES else b""

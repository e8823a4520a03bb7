"""A folder, a zip or a tar as one thing: relative file names, and where each file's bytes lie."""

import gzip
import lzma
import os
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from build_c.console import progress_bar, say
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import CHECKSUMS_NAME, WORK_FOLDER
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.manifests.shards import MAX_MEMBER_BYTES
from build_c.sources.containers.locations import TOO_LARGE, File, Span, Spool, Stored, Zipped
from build_c.sources.containers.splits import (
    Preference,
    are_classes,
    class_folders,
    names_a_split,
    splits_among,
    unwanted_folders,
)
from build_c.sources.containers.surroundings import METADATA, Surroundings

Tree = dict[str, Stored]

ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_IMAGES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff",
    ".ppm", ".pgm", ".pbm", ".pnm", ".avif", ".jp2", ".heic", ".heif",
)  # fmt: skip
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}
_MAX_TAR_HEADER_BYTES = 1_000_000
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)


def is_image(name: str) -> bool:
    return name.lower().endswith(_IMAGES)


def base_name(name: str) -> str:
    return name.rpartition("/")[2]


def named(tree: Tree, file_name: str) -> Stored | None:
    """The file of this name that lies nearest the top."""
    names = [name for name in tree if name == file_name or name.endswith(f"/{file_name}")]
    return tree[min(names, key=len)] if names else None


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part.lower() in _SYSTEM_NAMES for part in name.split("/"))


def walk(root: Path, wanted: Preference, surroundings: Surroundings | None = None) -> Tree:
    """Follows links, except in circles. It never enters another split's folder, or what build-c wrote."""
    return _walk(str(root), "", (), wanted, surroundings or Surroundings())


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        return {os.fsencode(entry.name).decode(errors="surrogateescape"): entry for entry in scan}  # any locale


def _walk(folder: str, prefix: str, ancestors: tuple[str, ...], wanted: Preference, surroundings: Surroundings) -> Tree:
    if (real := os.path.realpath(folder)) in ancestors:
        return {}
    entries = _entries(folder)
    if prefix and (WORK_FOLDER in entries or {MANIFEST_NAME, CHECKSUMS_NAME} <= entries.keys()):
        surroundings.outputs.append(prefix)
        return {}
    if prefix:
        surroundings.folders.add(prefix[:-1])
    surroundings.passed_over += (prefix + name for name in entries if _is_hidden_image(name))
    tree: Tree = {}
    folders = []
    for name in sorted(name for name in entries if not is_hidden(name)):
        if (entry := entries[name]).is_dir():
            folders.append(name)
        elif entry.is_file() or entry.is_symlink():  # a broken link is reported when it is read
            tree[prefix + name] = File(entry.path)

    def enter(name: str) -> Tree:
        return _walk(entries[name].path, f"{prefix}{name}/", (*ancestors, real), wanted, surroundings)

    unwanted = unwanted_folders(folders, wanted)
    inside = {name: enter(name) for name in folders if name not in unwanted}
    with_images = [name for name in inside if unwanted and any(map(is_image, inside[name]))]
    splits = splits_among(folders) if unwanted else {}
    if unwanted and are_classes(with_images, {name: class_folders(entries[name].path, _subfolders) for name in splits}):
        surroundings.corrections += _dropped_class(unwanted)
        inside |= {name: enter(name) for name in unwanted}
    for name in folders:
        if name in inside:
            tree |= inside[name]
        else:
            note_split(entries[name].path, prefix + name, surroundings)
    return tree


def _subfolders(folder: str) -> set[str]:
    try:
        return {name for name, entry in _entries(folder).items() if not is_hidden(name) and entry.is_dir()}
    except PermissionError:
        say(f"Warning: {folder} cannot be listed, so classes that only it has get no number.")
        return set()


def note_split(folder: str, name: str, surroundings: Surroundings) -> None:
    """Take what labels depend on from another split's folder."""
    surroundings.other_splits[name] = class_folders(folder, _subfolders)
    surroundings.other_tables += (File(path) for file in METADATA if os.path.isfile(path := f"{folder}/{file}"))  # noqa: PTH113


def _dropped_class(folders: set[str]) -> list[str]:
    plain = sorted(filter(names_a_split, folders))
    return [f"it took the class {name} for another split, and left it out" for name in plain[:1]]


def without_other_splits(names: list[str], wanted: Preference, surroundings: Surroundings | None = None) -> list[str]:
    """What `walk` would have kept of these names."""
    surroundings = surroundings or Surroundings()
    pictured = {name.rpartition("/")[0] for name in names if is_image(name)}
    children, with_images = defaultdict(set), defaultdict(set)
    for folder in {name.rpartition("/")[0] for name in names} | surroundings.folders:
        parent = ""
        for part in folder.split("/") if folder else ():
            children[parent].add(part)
            if folder in pictured:
                with_images[parent].add(part)
            parent += f"{part}/"
    dropped: tuple[str, ...] = ()
    for parent, some in sorted(children.items()):
        if parent.startswith(dropped) or not (unwanted := unwanted_folders(some, wanted)):
            continue
        classes = {name: class_folders(parent + name, lambda at: children[f"{at}/"]) for name in splits_among(some)}
        if are_classes(with_images[parent], classes):
            surroundings.corrections += _dropped_class(unwanted)
            continue
        for name in sorted(unwanted):
            surroundings.other_splits[parent + name] = classes[name]
            dropped += (f"{parent}{name}/",)
    surroundings.folders -= {folder for folder in surroundings.folders if f"{folder}/".startswith(dropped)}
    return [name for name in names if not name.startswith(dropped)]


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, UnicodeError) as error:
        cause = str(error).partition("\n")[0].rstrip(":") or "it ends early"
        raise BuildCError(f"{name} is cut or damaged ({cause}).") from error


def unpack(path: str, spool: Spool, surroundings: Surroundings | None = None) -> Tree:
    """List an archive. Only what cannot be read in place is copied to the spool."""
    return dict(archive_members(path, spool, surroundings=surroundings))


def archive_members(
    path: str, spool: Spool, *, hard_links: bool = True, surroundings: Surroundings | None = None
) -> Iterator[tuple[str, Stored]]:
    """Each file as it is met. Without `hard_links`, which are then refused, no earlier one is remembered."""
    with reading(path):
        zipped = path.lower().endswith(".zip")
        for given, location in _zip_members(path) if zipped else _tar_members(path, spool, hard_links):
            name, is_folder = relative(given), given.endswith("/")
            if name and location and not is_hidden(name):
                yield name, location
            if surroundings and name:
                folder = name if is_folder else name.rpartition("/")[0]
                if folder and not is_hidden(folder):
                    surroundings.folders.add(folder)
                if _is_hidden_image(name) or not (location or is_folder or is_hidden(name)):
                    surroundings.passed_over.append(name)


def _is_hidden_image(name: str) -> bool:
    """`._a.jpg` is no image, but macOS's notes on one."""
    return is_image(name) and base_name(name).startswith(".") and not base_name(name).startswith("._")


def relative(name: str) -> str:
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))


def check_size(name: str, size: int, archive: str) -> None:
    if size > MAX_MEMBER_BYTES:
        raise BuildCError(f"{name} in {archive} is {TOO_LARGE}.")


def _zip_members(path: str) -> Iterator[tuple[str, Stored | None]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = _zip_name(member)
            if name.endswith("/"):
                yield name, None
                continue
            check_size(name, max(member.file_size, member.compress_size), path)
            if member.flag_bits & 1:
                raise UsageError(f"{path} has a password; unzip it and pass the folder.")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UsageError(f"{path} uses a rare compression method; unzip it and pass the folder.")
            sizes = member.compress_size, member.file_size
            deflated = member.compress_type == zipfile.ZIP_DEFLATED
            yield name, Zipped(path, member.header_offset, *sizes, deflated, member.CRC, name)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without setting the flag that says so."""
    name = member.filename.replace("\\", "/") if member.create_system == 0 else member.filename
    try:
        return name if member.flag_bits & 0x800 else name.encode("cp437").decode()
    except UnicodeError:
        return name


class _BoundedHeader(tarfile.TarInfo):
    """`tarfile` reads a long-name or PAX header whole, however large it claims to be."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in b"LKxgX" and self.size > _MAX_TAR_HEADER_BYTES:
            raise BuildCError(f"{archive.name!s} has a header that is over 1 MB.")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def _tar_members(path: str, spool: Spool, hard_links: bool) -> Iterator[tuple[str, Stored | None]]:
    held: dict[str, Stored] = {}
    with (
        Path(path).open("rb") as file,
        tarfile.open(path, fileobj=file, encoding="utf-8", tarinfo=_BoundedHeader) as archive,
        progress_bar(f"Reading {Path(path).name}", Path(path).stat().st_size, "B", delay=2) as bar,
    ):
        stream: IO[bytes] = archive.fileobj  # type: ignore[assignment]
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            bar.update(max(0, file.tell() - bar.n))
            name = member.name
            check_size(name, member.size, path)
            location: Stored | None = None
            if member.islnk() and member.linkname in held:
                location = held[member.linkname]
            elif (member.issym() and is_image(name)) or (member.islnk() and not hard_links):
                raise UsageError(f"{name} in {path} is only a link; make the archive with `tar -h --hard-dereference`.")
            elif member.isfile() and stream is file and not member.issparse():
                location = Span(path, member.offset_data, member.size, name, path)
            elif member.isfile() and (content := archive.extractfile(member)):
                location = spool.add(content.read(), name, path)
            if hard_links and location:
                held[name] = location
            yield f"{name}/" if member.isdir() else name, location
        # `tarfile` takes a cut or garbled header for the end, which would lose the rest without a word.
        if stream is file:
            file.seek(archive.offset)
        if stream.read(512) != bytes(512):
            raise tarfile.ReadError("it has no end mark")
        while stream is not file and stream.read(1 << 20):  # the checksum comes last
            pass

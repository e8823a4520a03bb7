"""The folder of paintings that `stylize` draws from."""

import hashlib
import io
import os
import unicodedata
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from build_c.console import log, progress_bar, warn
from build_c.corruptions.stylize import Pixels
from build_c.cropping import central
from build_c.errors import BuildCError, UsageError, some_of
from build_c.files import SYSTEM_FILES
from build_c.recipes.recipe import Loaded, OutsideFile

if TYPE_CHECKING:
    from build_c.corruptions.stream import Draws

SIDE = 224
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_MOST_DRAWS = 100
_WHERE = (
    "Give --styles a folder of images. Stylized ImageNet's paintings are train.zip of "
    "https://www.kaggle.com/c/painter-by-numbers/data, unpacked."
)


@dataclass(frozen=True)
class PaintingFolder:
    """Each process lists the folder for itself, so that no task carries the names. `listing` is their digest."""

    folder: Path
    listing: str

    def draw(self, draws: "Draws") -> Pixels:
        """Uniformly among those that decode. To find the others beforehand would take as long as the build."""
        names = _names(self)
        for _ in range(_MOST_DRAWS):
            path = self.folder / names[draws.integer(0, len(names))]
            content = path.read_bytes()
            try:
                return prepared_painting(content)
            except MemoryError:
                raise
            except Exception:  # decoders raise many kinds
                _warn_of(path)
        raise BuildCError(f"The paintings in {self.folder} cannot be decoded. {_WHERE}")


def prepared_painting(content: bytes) -> Pixels:
    with warnings.catch_warnings(action="ignore"):  # about size and metadata
        image = Image.open(io.BytesIO(content), formats=_FORMATS).convert("RGB")
    side = min(image.size)
    return np.asarray(central(image, side, side).resize((SIDE, SIDE), Image.Resampling.LANCZOS))


def find_paintings(folder: Path | None) -> Loaded:
    """Their one hash is that of their contents' hashes, in the order of their names."""
    if folder is None:
        raise UsageError(f"stylize needs paintings. {_WHERE}")
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. {_WHERE}")
    names, others = _walk(folder)
    if not names:
        raise UsageError(f"There is no image in {folder}. {_WHERE}")
    if others:
        log.info(f"Passing over {len(others):,} file(s) among the paintings: {some_of(others)}.")
    hashes = []
    with (
        progress_bar("Hashing the paintings", len(names), "file", delay=2) as bar,
        warnings.catch_warnings(action="ignore"),
        ThreadPool(8) as pool,
    ):
        for digest in pool.imap(lambda name: _hash_of_image(folder / name), names, chunksize=16):
            hashes.append(digest)
            bar.update()
    if wrong := [name for name, digest in zip(names, hashes, strict=True) if not digest]:
        raise UsageError(f"These paintings in {folder} are not images; remove them: {some_of(wrong, 20)}. {_WHERE}")
    paintings = PaintingFolder(folder.absolute(), _listing(folder, names))
    return Loaded(paintings, {"paintings": hashlib.sha256(b"".join(hashes)).hexdigest()})


def _walk(folder: Path) -> tuple[list[str], list[str]]:
    """The images and the other files, hidden ones aside, in an order that no file system changes."""
    found = []
    for root, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if _is_visible(name) and not _leads_back(Path(root, name))]
        prefix = Path(root).relative_to(folder).as_posix() + "/"
        found += [prefix.removeprefix("./") + name for name in files if _is_visible(name)]
    found.sort(key=lambda name: (unicodedata.normalize("NFC", name), name))
    images = {name: None for name in found if name.lower().endswith(_SUFFIXES)}
    return list(images), [name for name in found if name not in images]


def _raise(error: OSError) -> None:
    raise error


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FILES


def _leads_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.absolute().parents)


def _hash_of_image(path: Path) -> bytes:
    """Empty for a file that does not even start as an image."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        try:
            with suppress(Image.DecompressionBombError):
                Image.open(file, formats=_FORMATS)
        except Exception:  # decoders raise many kinds
            return b""
    return digest


def _listing(folder: Path, names: list[str]) -> str:
    lines = "\0".join(f"{name}/{(folder / name).stat().st_size}" for name in names)
    return hashlib.sha256(lines.encode(errors="surrogatepass")).hexdigest()


@lru_cache(maxsize=1)
def _names(paintings: PaintingFolder) -> list[str]:
    names = _walk(paintings.folder)[0] if paintings.folder.is_dir() else []
    if _listing(paintings.folder, names) != paintings.listing:
        raise BuildCError(f"A worker does not find in {paintings.folder} the paintings that this build started with.")
    return names


@lru_cache(maxsize=1024)
def _warn_of(path: Path) -> None:
    warn(f"The painting {path} is damaged or too large to decode; another is drawn in its place.")


PAINTINGS = OutsideFile("styles", "paintings", find_paintings, "DIR", "The paintings, for --corruptions stylize.")

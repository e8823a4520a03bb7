"""The `stylize` corruption of Stylized ImageNet (Geirhos et al. 2019), and its two assets: paintings and weights.

Both assets are too large to send with every task. So a task carries only a folder and its hashes, and each process
reads the folder for itself.
"""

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
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from build_c.console import log, progress_bar, warn
from build_c.corruptions.stylize import DECODER, ENCODER, Tensors, state_dict_shapes, torch_on_one_thread
from build_c.errors import BuildCError, UsageError, some_of
from build_c.files import SYSTEM_FILES
from build_c.recipes.assets import Asset, LoadedAsset
from build_c.recipes.preprocessing import centre_crop
from build_c.recipes.recipe import ON_REQUEST, Corruption, Pixels

if TYPE_CHECKING:
    from build_c.corruptions.stream import Rng

_CITATION = """@inproceedings{geirhos2019texture,
  title     = {{ImageNet}-trained {CNNs} are biased towards texture; increasing shape bias improves accuracy and
               robustness},
  author    = {Geirhos, Robert and Rubisch, Patricia and Michaelis, Claudio and Bethge, Matthias and
               Wichmann, Felix A. and Brendel, Wieland},
  booktitle = {International Conference on Learning Representations},
  year      = {2019}
}"""

_PAINTING_SIDE = 224
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
_MAX_ATTEMPTS = 100
_PAINTINGS_HELP = (
    "--styles must be a folder of images. For Stylized ImageNet's paintings, unpack train.zip from "
    "https://www.kaggle.com/c/painter-by-numbers/data."
)

_WEIGHT_SHAPES = {
    "vgg_normalised.pth": state_dict_shapes(ENCODER, 3),
    "decoder.pth": state_dict_shapes(DECODER, ENCODER[-1].channels),
}
_MAX_WEIGHT_BYTES = 1_000_000_000
_WEIGHTS_URL = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"
_WEIGHTS_HELP = (
    "--style-weights must be a folder with vgg_normalised.pth and decoder.pth. To download them:\n"
    f'  `curl -fL --create-dirs -o "weights/#1.pth" "{_WEIGHTS_URL}/{{vgg_normalised,decoder}}.pth"`'
)


@dataclass(frozen=True)
class PaintingFolder:
    """A folder of paintings. `listing` is a hash of their names and sizes."""

    folder: Path
    listing: str

    def choose(self, rng: "Rng") -> Pixels:
        """Return a random painting. A damaged one is skipped here, because decoding them all first takes too long."""
        names = _painting_names(self)
        for _ in range(_MAX_ATTEMPTS):
            path = self.folder / names[rng.integer(0, len(names))]
            content = path.read_bytes()
            try:
                return decode_painting(content)
            except MemoryError:
                raise
            except Exception:  # decoders raise many types
                _warn_once(path)
        raise BuildCError(f"The paintings in {self.folder} cannot be decoded. {_PAINTINGS_HELP}")


def decode_painting(content: bytes) -> Pixels:
    """Decode a painting, crop its central square, and resize that to 224×224."""
    with warnings.catch_warnings(action="ignore"):  # about size and metadata
        image = Image.open(io.BytesIO(content), formats=_FORMATS).convert("RGB")
    square = centre_crop(image, min(image.size), min(image.size))
    return np.asarray(square.resize((_PAINTING_SIDE, _PAINTING_SIDE), Image.Resampling.LANCZOS))


def load_paintings(folder: Path | None) -> LoadedAsset:
    """List and hash the paintings. The recorded hash is the hash of all their hashes, in the order of their names."""
    if folder is None:
        raise UsageError(f"stylize needs paintings. {_PAINTINGS_HELP}")
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}. {_PAINTINGS_HELP}")
    names, others = _list_files(folder)
    if not names:
        raise UsageError(f"There is no image in {folder}. {_PAINTINGS_HELP}")
    if others:
        log.info(f"Skipping {len(others):,} file(s) among the paintings: {some_of(others)}.")
    hashes = []
    with (
        progress_bar("Hashing the paintings", len(names), "file", delay=2) as bar,
        warnings.catch_warnings(action="ignore"),
        ThreadPool(8) as pool,
    ):
        for digest in pool.imap(lambda name: _hash_image(folder / name), names, chunksize=16):
            hashes.append(digest)
            bar.update()
    if wrong := [name for name, digest in zip(names, hashes, strict=True) if not digest]:
        raise UsageError(f"These files in {folder} are not images; remove them: {some_of(wrong, 20)}.")
    paintings = PaintingFolder(folder.absolute(), _hash_listing(folder, names))
    return LoadedAsset(paintings, {"paintings": hashlib.sha256(b"".join(hashes)).hexdigest()})


def _list_files(folder: Path) -> tuple[list[str], list[str]]:
    """Return the images and the other visible files, in an order that is the same on every file system."""
    found = []
    for root, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if _is_visible(name) and not _is_link_loop(Path(root, name))]
        prefix = Path(root).relative_to(folder).as_posix() + "/"
        found += [prefix.removeprefix("./") + name for name in files if _is_visible(name)]
    found.sort(key=lambda name: (unicodedata.normalize("NFC", name), name))
    images = [name for name in found if name.lower().endswith(_SUFFIXES)]
    others = [name for name in found if not name.lower().endswith(_SUFFIXES)]
    return images, others


def _raise(error: OSError) -> None:
    raise error


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_FILES


def _is_link_loop(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.absolute().parents)


def _hash_image(path: Path) -> bytes:
    """Return the SHA-256 of a file, or empty bytes if it has no image header."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        try:
            with suppress(Image.DecompressionBombError):
                Image.open(file, formats=_FORMATS)
        except Exception:  # decoders raise many types
            return b""
    return digest


def _hash_listing(folder: Path, names: list[str]) -> str:
    lines = "\0".join(f"{name}/{(folder / name).stat().st_size}" for name in names)
    return hashlib.sha256(lines.encode(errors="surrogatepass")).hexdigest()


@lru_cache(maxsize=1)
def _painting_names(paintings: PaintingFolder) -> list[str]:
    names = _list_files(paintings.folder)[0] if paintings.folder.is_dir() else []
    if _hash_listing(paintings.folder, names) != paintings.listing:
        raise BuildCError(f"A worker finds other paintings in {paintings.folder} than this build started with.")
    return names


@lru_cache(maxsize=1024)
def _warn_once(path: Path) -> None:
    warn(f"The painting {path} is damaged or too large to decode, so another one is used.")


@dataclass(frozen=True)
class WeightFiles:
    """A folder with the weights of the encoder and the decoder, and the SHA-256 of both files."""

    folder: Path
    hashes: tuple[str, ...]

    def tensors(self) -> tuple[Tensors, Tensors]:
        return _read_both_networks(self)


def load_weights(folder: Path | None) -> LoadedAsset:
    """Hash and check the two weight files."""
    if folder is None:
        raise UsageError(f"stylize needs --styles and --style-weights. {_WEIGHTS_HELP}")
    hashes = {name: hashlib.sha256(_read_weight_file(folder / name)).hexdigest() for name in _WEIGHT_SHAPES}
    files = WeightFiles(folder.absolute(), tuple(hashes.values()))
    files.tensors()  # so that a wrong file is refused before any work
    return LoadedAsset(files, hashes)


def _read_weight_file(path: Path) -> bytes:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. {_WEIGHTS_HELP}")
    if path.stat().st_size > _MAX_WEIGHT_BYTES:
        raise UsageError(f"{path} is over the limit of {_MAX_WEIGHT_BYTES // 10**6:,} MB for weights. {_WEIGHTS_HELP}")
    return path.read_bytes()


@lru_cache(maxsize=1)
def _read_both_networks(files: WeightFiles) -> tuple[Tensors, Tensors]:
    encoder, decoder = (
        _read_state_dict(files.folder / name, sha256) for name, sha256 in zip(_WEIGHT_SHAPES, files.hashes, strict=True)
    )
    return encoder, decoder


def _read_state_dict(path: Path, sha256: str) -> Tensors:
    content = _read_weight_file(path)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise BuildCError(f"{path} is not the file that this build started with.")
    with torch_on_one_thread() as torch:
        if torch.__version__ < "2.6":  # torch compares this string as a version number
            raise UsageError("stylize needs torch 2.6 or later. In earlier versions, a weight file can run code.")
        try:
            with warnings.catch_warnings(action="ignore"):  # about the old file format
                state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except Exception as error:  # unpickling raises many types
            raise UsageError(
                f"{path} is not a state dict that loads without running code ({type(error).__name__}). {_WEIGHTS_HELP}"
            ) from None
        return {key: _check_tensor(torch, path, state, key, shape) for key, shape in _WEIGHT_SHAPES[path.name].items()}


def _check_tensor(torch: Any, path: Path, state: object, key: str, shape: tuple[int, ...]) -> Any:
    tensor: Any = state.get(key) if isinstance(state, dict) else None
    if not torch.is_tensor(tensor):
        problem = f"it has no tensor {key}"
    elif tuple(tensor.shape) != shape:
        problem = f"its {key} has shape {tuple(tensor.shape)}, not {shape}"
    elif not tensor.is_floating_point() or not tensor.isfinite().all():
        problem = f"its {key} has values that are not finite floating-point numbers"
    else:
        return tensor.float()
    raise UsageError(f"{path} is not AdaIN's {path.name}: {problem}. {_WEIGHTS_HELP}")


STYLIZE = Corruption(
    "stylize",
    "stylize:stylize",
    group=ON_REQUEST,
    severities=(1,),
    assets=(Asset("style_weights", "weights", load_weights), Asset("styles", "paintings", load_paintings)),
    portable=False,
    lossless=True,
    own_paper=("Stylized ImageNet", _CITATION),
)

"""The two files of weights that `stylize` needs."""

import hashlib
import io
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from build_c.corruptions.stylize import DECODER, ENCODER, Tensors, shapes, torch_on_one_thread
from build_c.errors import BuildCError, UsageError
from build_c.recipes.recipe import Loaded, OutsideFile

_SHAPES = {"vgg_normalised.pth": shapes(ENCODER, 3), "decoder.pth": shapes(DECODER, ENCODER[-1].channels)}
_MAX_BYTES = 1_000_000_000
_DOWNLOADS = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0"
_WHERE = (
    "--style-weights is a folder with vgg_normalised.pth and decoder.pth. These need no conversion:\n"
    f'  curl -fL --create-dirs -o "weights/#1.pth" "{_DOWNLOADS}/{{vgg_normalised,decoder}}.pth"'
)


@dataclass(frozen=True)
class WeightFiles:
    """Each process reads the files for itself, so that no task carries them."""

    folder: Path
    hashes: tuple[str, ...]

    def tensors(self) -> tuple[Tensors, Tensors]:
        return _tensors(self)


def find_weights(folder: Path | None) -> Loaded:
    if folder is None:
        raise UsageError(f"stylize needs --styles and --style-weights. {_WHERE}")
    hashes = {name: hashlib.sha256(_content(folder / name)).hexdigest() for name in _SHAPES}
    files = WeightFiles(folder.absolute(), tuple(hashes.values()))
    files.tensors()  # a wrong file is refused before any work
    return Loaded(files, hashes)


def _content(path: Path) -> bytes:
    if not path.is_file():
        raise UsageError(f"There is no file {path}. {_WHERE}")
    if path.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {_MAX_BYTES // 10**6:,} MB for weights. {_WHERE}")
    return path.read_bytes()


@lru_cache(maxsize=1)
def _tensors(files: WeightFiles) -> tuple[Tensors, Tensors]:
    encoder, decoder = (_read(files.folder / name, sha256) for name, sha256 in zip(_SHAPES, files.hashes, strict=True))
    return encoder, decoder


def _read(path: Path, sha256: str) -> Tensors:
    content = _content(path)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise BuildCError(f"{path} is not the file that this build started with.")
    with torch_on_one_thread() as torch:
        if torch.__version__ < "2.6":  # it compares as a version
            raise UsageError("stylize needs torch 2.6 or later: before that, a file of weights could run code.")
        try:
            with warnings.catch_warnings(action="ignore"):  # about the age of the format
                state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        except Exception as error:  # unpickling raises many kinds
            raise UsageError(
                f"{path} is not a state dict that loads without running code ({type(error).__name__}). {_WHERE}"
            ) from None
        return {key: _checked(torch, path, state, key, shape) for key, shape in _SHAPES[path.name].items()}


def _checked(torch: Any, path: Path, state: object, key: str, shape: tuple[int, ...]) -> Any:
    tensor: Any = state.get(key) if isinstance(state, dict) else None
    if not torch.is_tensor(tensor):
        problem = f"it has no tensor {key}"
    elif tuple(tensor.shape) != shape:
        problem = f"its {key} has shape {tuple(tensor.shape)}, not {shape}"
    elif not tensor.is_floating_point() or not tensor.isfinite().all():
        problem = f"its {key} is not all finite floating-point numbers"
    else:
        return tensor.float()
    raise UsageError(f"{path} is not AdaIN's {path.name}: {problem}. {_WHERE}")


STYLE_WEIGHTS = OutsideFile(
    "style_weights", "weights", find_weights, "DIR", "The folder of vgg_normalised.pth and decoder.pth."
)

"""Frozen corruption benchmarks for image models. The public API is these names and two modules' own."""

from importlib import import_module
from typing import TYPE_CHECKING

from build_c.errors import BuildCError

if TYPE_CHECKING:
    from build_c.api.batching import batches
    from build_c.api.corrupting import corrupt
    from build_c.api.evaluating import evaluate
    from build_c.api.generating import generate
    from build_c.api.loading import load
    from build_c.api.transform import Corrupt
    from build_c.builders.build import build
    from build_c.manifests.verification import verify
    from build_c.recipes.plugins import corruption

    __version__: str

__all__ = [
    "BuildCError",
    "Corrupt",
    "batches",
    "build",
    "corrupt",
    "corruption",
    "evaluate",
    "generate",
    "load",
    "verify",
]

_HOMES = {
    "Corrupt": "api.transform",
    "batches": "api.batching",
    "build": "builders.build",
    "corrupt": "api.corrupting",
    "corruption": "recipes.plugins",
    "evaluate": "api.evaluating",
    "generate": "api.generating",
    "load": "api.loading",
    "verify": "manifests.verification",
}


def __getattr__(name: str) -> object:
    # On demand, so that reading a dataset never loads Numba.
    if name == "__version__":
        return import_module("importlib.metadata").version("build-c")
    if name in ("imagecorruptions", "robustbench"):
        return import_module(f"build_c.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'build_c' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"build_c.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

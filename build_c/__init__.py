"""Frozen corruption benchmarks for image models. These four functions are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from build_c.builders.build import build
    from build_c.corruptions.corrupt import corrupt
    from build_c.hub.loading import load
    from build_c.manifests.verification import verify

__all__ = ["build", "corrupt", "load", "verify"]

_HOMES = {
    "build": "builders.build",
    "corrupt": "corruptions.corrupt",
    "load": "hub.loading",
    "verify": "manifests.verification",
}


def __getattr__(name: str) -> object:
    # On demand, so that reading a dataset never loads Numba.
    if name not in _HOMES:
        raise AttributeError(f"module 'build_c' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"build_c.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

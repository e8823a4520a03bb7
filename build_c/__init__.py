"""Frozen corruption benchmarks for image models. `__init__.pyi` lists the public names."""

import lazy_loader

# Each name is imported at its first use, so that reading a dataset never loads Numba.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("build-c")
    globals()[name] = _import_name(name)
    return globals()[name]

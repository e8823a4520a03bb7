"""The logger, warnings and progress bars. The command line prints all three to stderr."""

import logging
import sys
import warnings
from pathlib import Path
from typing import NoReturn

from tqdm import tqdm

from build_c.errors import BuildCWarning

log = logging.getLogger("build_c")


def warn(message: str) -> None:
    """Issue a `BuildCWarning` that points to the caller's own line, outside this package."""
    package, frame, level = str(Path(__file__).parent), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(BuildCWarning(message), stacklevel=level)


def progress_bar(description: str, total: int, unit: str, *, delay: float = 0) -> "tqdm[NoReturn]":
    """Make a bar that appears after `delay` seconds. In a log file it is redrawn rarely."""
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        delay=delay,
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        dynamic_ncols=True,
    )


def format_size(size: float) -> str:
    return f"{tqdm.format_sizeof(size, 'B')}"

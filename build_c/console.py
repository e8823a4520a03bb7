"""Messages and progress, on stderr so that stdout stays free for results."""

import sys
from typing import NoReturn

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, total: int, unit: str, *, delay: float = 0) -> "tqdm[NoReturn]":
    """A bar with rate and time left, shown after `delay` seconds. In a log file it is redrawn rarely."""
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

"""Plain text for a terminal. `compare` prints it without loading pandas."""

import math
from collections.abc import Iterable, Sequence

from tabulate import tabulate

WARNING, NOT_STANDARD, ASSUMED, NO_PROTOCOL, BASELINE = "!", "†", "‡", "§", "*"  # the marks after a model's name


def count_of(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def interval_text(ends: Sequence[float] | None, digits: int = 1) -> str:
    low, high = ends or (math.nan, math.nan)
    return "" if math.isnan(low) else f"{low:z.{digits}f} to {high:z.{digits}f}"


def aligned(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    """Align a table of texts: the first column to the left, and the rest to the right."""
    if not (rows := list(rows)):
        return ""
    alignment = ["left"] + ["right"] * (len(rows[0]) - 1)
    return str(tabulate(rows, header, "plain", colalign=alignment, disable_numparse=True, preserve_whitespace=True))


def join_lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def join_blocks(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))

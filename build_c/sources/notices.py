"""How a reader names what it passes over."""

from collections.abc import Sequence

from build_c.console import log
from build_c.errors import some_of
from build_c.sources.containers.locations import Found


def passing_over(names: Sequence[str], what: str) -> None:
    if names:
        log.info(f"Passing over {len(names):,} {what}: {some_of(names)}.")


def passing_over_extras(images: Sequence[Found]) -> None:
    kinds = sorted({kind for image in images for kind, _ in image.extras})
    passing_over(kinds, "kind(s) of member that the benchmark does not have")

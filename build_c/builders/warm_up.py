"""What comes before the first image: the self-check, and compiling the kernels that it finds missing."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from build_c.builders.renderer import Renderer
from build_c.builders.self_check import Part, plan_self_check, self_check
from build_c.builders.workers import local_workers
from build_c.console import log, warn
from build_c.corruptions.compiler import before_compiling
from build_c.errors import some_of
from build_c.files import temporary_folder
from build_c.variants import Variant

_MAX_COMPILERS = 8  # with this many, the slowest corruption decides the time
_RETRY_SECONDS = 0.02


class _NotCompiled(Exception):
    """A kernel is missing, and it is for another process to compile it."""


def warm_up(renderer: Renderer, variants: Sequence[Variant], *, decoding: bool = False, workers: int = 1) -> list[str]:
    """Load the kernels into this process, and return the result of the self-check. The `workers` compile at once."""
    try:
        with _before_compiling(_stop):
            deviations = self_check(renderer, variants, decoding=decoding)
    except _NotCompiled:
        _announce()
        _, parts = plan_self_check(renderer, variants, decoding=decoding)
        if (count := min(workers, len(parts), _MAX_COMPILERS)) > 1:
            _compile(parts, count)
        deviations = self_check(renderer, variants, decoding=decoding)
    if deviations:
        warn(f"This machine gives other bytes than the reference in: {some_of(deviations, 10)}.")
    return deviations


@cache
def _announce() -> None:
    log.info("Compiling the kernels for this machine. It takes some seconds, and later runs reuse them.")


def _stop(_name: str) -> None:
    raise _NotCompiled


@contextmanager
def _before_compiling(function: Callable[[str], None]) -> Iterator[None]:
    token = before_compiling.set(function)
    try:
        yield
    finally:
        before_compiling.reset(token)


def _compile(parts: Sequence[Part], count: int) -> None:
    """Fill the cache on disk. The recipes end with the corruptions that take longest, so those start first."""
    waiting, started = [parts[0], *reversed(parts[1:])], list[Part]()
    with temporary_folder() as folder, local_workers(count) as workers, workers.task_group(folder) as group:
        while waiting or group.running:
            while waiting and len(group.running) < count:
                started.append(waiting.pop(0))
                group.submit(partial(_compile_part, started[-1]))
            for number, is_done in group.finished(timeout=1):
                if not is_done:
                    waiting.insert(count - 1, started[number])  # soon, or it might be left to run alone at the end


def _compile_part(part: Part, folder: Path, _number: int) -> bool:
    """In a worker: run a part. Give up, and return False, at a kernel that another worker is compiling."""
    gc.disable()  # this process ends soon, and collecting Numba's objects is slow

    def claim(name: str) -> None:
        try:
            (folder / name).touch(exist_ok=False)
        except FileExistsError:
            raise _NotCompiled from None
        claims.callback((folder / name).unlink, missing_ok=True)

    try:
        with ExitStack() as claims, _before_compiling(claim):
            part()
    except _NotCompiled:
        time.sleep(_RETRY_SECONDS)
        return False
    return True

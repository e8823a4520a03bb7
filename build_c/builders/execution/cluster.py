"""Running the tasks on a Dask cluster that shares a file system with this process."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path

from build_c.builders.execution.maker import Maker
from build_c.builders.execution.receipts import Receipt
from build_c.builders.execution.self_check import self_check
from build_c.builders.execution.task import Task, run_task
from build_c.builders.execution.workers import Workers
from build_c.console import log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.variants import Variant

_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class WorkerRequirements:
    """What a worker must have. `probe` is a file just made in the output folder, and so tells builds apart."""

    maker: Maker = field(compare=False)
    variants: tuple[Variant, ...]
    self_check: tuple[str, ...]
    source_files: tuple[str, ...]
    probe: Path
    version: str = field(default_factory=lambda: metadata.version("build-c"))

    def run(self, task: Task, number: int, scratch: Path) -> Receipt:
        # Workers may join after the start, as they do under SLURM.
        if lack := unmet(self):
            raise BuildCError(f"A worker that joined during the build {lack}.")
        return run_task(task, number, scratch)


@cache
def unmet(needs: WorkerRequirements) -> str | None:
    if needs.version != (own := metadata.version("build-c")):  # the tasks name its kernels
        return f"has build-c {own} instead of {needs.version}"
    for path in needs.source_files:
        if not os.access(path, os.R_OK):
            return f"cannot see the source ({path})"
    if not os.access(needs.probe, os.W_OK):
        return f"cannot see or write the output folder ({needs.probe.parent.parent})"
    if differing := set(self_check(needs.maker, needs.variants)) ^ set(needs.self_check):
        return f"would give other bytes than this machine ({some_of(sorted(differing))})"
    return None


def new_probe(work: Path) -> Path:
    probe = work / f"probe-{uuid.uuid4().hex}"
    probe.touch()
    return probe


@contextmanager
def cluster_workers(address: str, needs: WorkerRequirements) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UsageError("--scheduler needs Dask: install build-c with its [dask] extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BuildCError(f"No Dask scheduler answers at {address} ({error}).") from None
    with client:
        if not client.nthreads():
            log.info(f"Waiting for a worker to join {address}.")
            client.wait_for_workers(1)
        try:
            answers = client.run(unmet, needs, on_error="return")
        except Exception as error:  # whatever the cluster raises when it cannot load build-c
            raise BuildCError(f"The cluster cannot run build-c ({error}); install it on every node.") from None
        problems = [
            f"{worker} {answer if isinstance(answer, str) else f'cannot run build-c ({answer})'}"
            for worker, answer in answers.items()
            if answer
        ]
        if problems:
            raise BuildCError(f"Nothing was started: worker {some_of(problems, 3)}.")
        try:
            yield Workers(client.get_executor(pure=False), sum(client.nthreads().values()), needs.run)
        except KilledWorker:
            raise BuildCError(
                "One task kept killing its worker, perhaps for lack of memory. Run the same command again to resume."
            ) from None

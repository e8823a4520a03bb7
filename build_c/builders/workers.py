"""Workers: a local pool or a Dask cluster. They only decide where a task runs."""

import ctypes
import logging
import multiprocessing
import os
import pickle
import platform
import shutil
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import loky
import numpy as np

from build_c.builders.renderer import Renderer
from build_c.builders.self_check import self_check
from build_c.console import log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.files import temporary_folder
from build_c.variants import Variant

_CONNECT_SECONDS = 15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 31 * 2**20  # glibc keeps no block of 32 MiB or more

TaskFunction = Callable[[Path, int], Any]  # it gets its group's folder, and its own number in the group


@dataclass(frozen=True)
class WorkerRequirements:
    """What every worker of a cluster must have."""

    renderer: Renderer = field(compare=False)
    variants: tuple[Variant, ...]
    deviations: tuple[str, ...]  # the result of the self-check in the main process
    source_files: tuple[str, ...]  # some that it must be able to read
    probe: Path | None  # a file that was just made in the output folder; None if they need no such folder
    version: str = field(default_factory=lambda: metadata.version("build-c"))


@dataclass(frozen=True)
class Workers:
    """An executor and the number of tasks that it runs at once."""

    executor: futures.Executor
    count: int
    requirements: WorkerRequirements | None = None  # on a cluster
    crash: tuple[type[Exception], ...] = (futures.BrokenExecutor,)  # what a task raises if its worker died

    @contextmanager
    def task_group(self, parent: Path) -> Iterator["TaskGroup"]:
        """Yield a group with a new folder under `parent`. Leaving stops the tasks that are still running."""
        group = TaskGroup(self, parent / uuid.uuid4().hex)
        folder = group.folder
        folder.mkdir()
        try:
            yield group
        except self.crash:
            raise BuildCError(
                "A worker process died, perhaps for lack of memory, or because a plugin exited. "
                "Run the same command again to resume, with fewer workers if it happens again."
            ) from None
        finally:
            for future in group.running.values():
                future.cancel()
            with suppress(OSError):  # renamed first, so that all tasks lose their files in one step and stop
                folder = folder.rename(folder.with_suffix(".stopped"))
            shutil.rmtree(folder, ignore_errors=True)


class TaskGroup:
    """Tasks that share a temporary folder. They are numbered from 0 as they are submitted."""

    def __init__(self, workers: Workers, folder: Path) -> None:
        self.folder = folder
        self.running: dict[int, futures.Future[Any]] = {}  # by number, until the result is taken
        self._workers, self._submitted = workers, 0

    def submit(self, function: TaskFunction) -> None:
        number, workers = self._submitted, self._workers
        self.running[number] = workers.executor.submit(_run, function, self.folder, number, workers.requirements)
        self._submitted += 1

    def result(self, number: int) -> Any:
        """Wait for one task, and return its result."""
        return self.running.pop(number).result()

    def finished(self, timeout: float) -> Iterator[tuple[int, Any]]:
        """Wait for any task. Yield the number and result of each that has ended, and only then raise a failure."""
        done = futures.wait(self.running.values(), timeout, futures.FIRST_COMPLETED).done
        numbers = [number for number, future in self.running.items() if future in done] if done else []
        for number in sorted(numbers, key=lambda number: self.running[number].exception() is not None):
            yield number, self.result(number)


def _run(function: TaskFunction, folder: Path, number: int, requirements: WorkerRequirements | None) -> Any:
    if requirements and (problem := _unmet(requirements)):  # workers may join later, as they do under SLURM
        raise BuildCError(f"A worker that joined during the build {problem}.")
    _keep_freed_memory(on_cluster=requirements is not None)
    if requirements and not requirements.probe:
        with temporary_folder() as own_folder:
            return function(own_folder, number)
    return function(folder, number)


@cache
def _keep_freed_memory(*, on_cluster: bool) -> None:
    """Keep glibc from returning each freed image to the system, which nearly doubles the time of a build.

    It keeps blocks up to the largest that was ever freed. But Dask fixes that limit low, so there it must be set.
    """
    if not on_cluster:
        np.empty(_KEPT_BYTES, np.uint8)
    elif platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _KEPT_BYTES)


@contextmanager
def local_workers(count: int, *, in_processes: bool = False) -> Iterator[Workers]:
    """Start a local pool. A single worker is a thread, unless it must run `in_processes`."""
    lifeline, parents_end = multiprocessing.Pipe(duplex=False)
    start_method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    executor: futures.Executor
    if count == 1 and not in_processes:
        executor = futures.ThreadPoolExecutor(1)
    elif start_method == "fork":
        executor = futures.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(lifeline, parents_end))
    else:  # unlike the standard library's workers, loky's do not run the caller's script again
        executor = loky.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(lifeline, None))
    try:
        yield Workers(executor, count)
    finally:
        executor.shutdown()
        parents_end.close()
        lifeline.close()


def _follow_parent(lifeline: Connection, inherited_end: Connection | None) -> None:
    """Make a worker leave Ctrl-C to its parent, and exit when the parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if inherited_end:
        inherited_end.close()

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def cluster_workers(address: str, requirements: WorkerRequirements) -> Iterator[Workers]:
    """Connect to a Dask cluster, and check its workers."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError:
        raise UsageError("--scheduler needs Dask: install build-c with its [dask] extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BuildCError(f"No Dask scheduler answers at {address} ({error}).") from None
    with _without_dasks_tracebacks(), client:
        try:
            _check_cluster(client, address, requirements)
            count = sum(client.nthreads().values())
            yield Workers(client.get_executor(pure=False), count, requirements, (KilledWorker,))
        except Exception as error:
            if client.status == "running" and not isinstance(error, futures.CancelledError | CommClosedError):
                raise
            raise BuildCError(
                f"The scheduler at {address} has stopped, or cannot be reached. Run the same command again to resume."
            ) from None


@contextmanager
def _without_dasks_tracebacks() -> Iterator[None]:
    """Dask's client logs a long traceback when it loses its scheduler. Our own error says that in a sentence."""
    loggers = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched")]

    def has_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    for logger in loggers:
        logger.addFilter(has_no_traceback)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(has_no_traceback)


def _check_cluster(client: Any, address: str, requirements: WorkerRequirements) -> None:
    try:
        client.run_on_scheduler(bool, requirements)  # it unpickles every task, although it runs none
    except (ImportError, AttributeError, pickle.UnpicklingError) as error:
        raise BuildCError(f"The scheduler at {address} cannot load build-c ({error}); install it there too.") from None
    if not client.nthreads():
        log.info(f"Waiting for a worker to join {address}.")
        client.wait_for_workers(1)
    try:
        replies = client.run(_unmet, requirements, on_error="return")
    except Exception as error:  # whatever the cluster raises when it cannot load build-c
        raise BuildCError(f"The cluster cannot run build-c ({error}); install it on every node.") from None
    problems = [
        f"{worker} {reply if isinstance(reply, str) else f'cannot run build-c ({reply})'}"
        for worker, reply in replies.items()
        if reply
    ]
    if problems:
        raise BuildCError(f"Nothing was started: worker {some_of(problems, 3)}.")


@cache
def _unmet(requirements: WorkerRequirements) -> str | None:
    """Describe what this worker lacks, or return None."""
    version = metadata.version("build-c")
    if version != requirements.version:
        return f"has build-c {version} instead of {requirements.version}"
    for path in requirements.source_files:
        if not os.access(path, os.R_OK):
            return f"cannot see the source ({path})"
    if requirements.probe and not os.access(requirements.probe, os.W_OK):
        return f"cannot see or write the output folder ({requirements.probe.parent})"
    if differing := set(self_check(requirements.renderer, requirements.variants)) ^ set(requirements.deviations):
        return f"would give other bytes than this machine ({some_of(sorted(differing))})"
    return None

"""Where tasks run, and the one loop that runs them with a progress bar."""

import multiprocessing
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_EXCEPTION,
    BrokenExecutor,
    Executor,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from build_c.builders.journal import Receipt
from build_c.builders.task import Task, run_task
from build_c.console import progress_bar
from build_c.errors import BuildCError


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    runner: Callable[[Task, int, Path], Receipt] = run_task

    def run(self, description: str, tasks: Sequence[Task], work: Path) -> list[Receipt]:
        """Run all the tasks. The first failure, or an interruption, stops the others."""
        scratch = work / "scratch" / uuid.uuid4().hex
        scratch.mkdir(parents=True)
        futures = {}
        try:
            for number, task in enumerate(tasks):
                futures[self.executor.submit(self.runner, task, number, scratch)] = number
            receipts, finished_steps = [], 0
            total = sum(task.steps for task in tasks)
            with progress_bar(description, total, "img", delay=0 if tasks and tasks[0].variants else 2) as bar:
                while futures:
                    for future in wait(futures, timeout=0.25, return_when=FIRST_EXCEPTION).done:
                        receipts.append(future.result())
                        finished_steps += tasks[futures.pop(future)].steps
                    bar.update(max(0, finished_steps + _running_steps(scratch, set(futures.values())) - bar.n))
            return receipts
        finally:
            for future in futures:
                future.cancel()
            # Renamed first, so that all running tasks lose their folder in one step and stop.
            with suppress(OSError):
                scratch = scratch.rename(scratch.with_suffix(".stopped"))
            shutil.rmtree(scratch, ignore_errors=True)


def _running_steps(scratch: Path, unfinished: set[int]) -> int:
    steps: dict[int, int] = {}
    for folder in scratch.iterdir():
        number = int(folder.name.partition("-")[0])
        with suppress(FileNotFoundError):
            steps[number] = max(steps.get(number, 0), (folder / "progress").stat().st_size)
    return sum(count for number, count in steps.items() if number in unfinished)


@contextmanager
def local_workers(count: int) -> Iterator[Workers]:
    executor = ProcessPoolExecutor(count, initializer=_follow_parent) if count > 1 else ThreadPoolExecutor(1)
    try:
        yield Workers(executor, count)
    except BrokenExecutor:
        raise BuildCError(
            "A worker process died, perhaps for lack of memory. "
            "Run the same command again to resume, with fewer --workers if it recurs."
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it however it dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()

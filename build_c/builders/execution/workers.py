"""Where tasks run, and the one loop that runs them with a progress bar."""

import multiprocessing
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import loky

from build_c.builders.execution.receipts import Receipt
from build_c.builders.execution.task import Task, run_task
from build_c.console import progress_bar
from build_c.errors import BuildCError


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: int
    runner: Callable[[Task, int, Path], Receipt] = run_task

    def run(self, description: str, tasks: Sequence[Task], work: Path) -> list[Receipt]:
        """Run all the tasks, with a progress bar."""
        receipts, total = list[Receipt](), sum(task.steps for task in tasks)
        with (
            self.started(tasks, work / "scratch") as running,
            progress_bar(description, total, "img", delay=0 if tasks and tasks[0].receipts else 2) as bar,
        ):
            while running.futures:
                receipts += (receipt for _, receipt in running.finished(timeout=0.25))
                bar.update(max(0, running.steps() - bar.n))
        return receipts

    @contextmanager
    def started(self, tasks: Sequence[Task], folder: Path) -> Iterator["Running"]:
        """The tasks work under `folder`. Leaving stops whichever are still running."""
        running = Running(tasks, folder / uuid.uuid4().hex)
        scratch = running.scratch
        scratch.mkdir(parents=True)
        try:
            for number, task in enumerate(tasks):
                running.futures[self.executor.submit(self.runner, task, number, scratch)] = number
            yield running
        finally:
            for future in running.futures:
                future.cancel()
            # Renamed first, so that all running tasks lose their folder in one step and stop.
            with suppress(OSError):
                scratch = scratch.rename(scratch.with_suffix(".stopped"))
            shutil.rmtree(scratch, ignore_errors=True)


@dataclass
class Running:
    """`futures` are the unfinished tasks', with their numbers. Each has a folder in `scratch` while it runs."""

    tasks: Sequence[Task]
    scratch: Path
    futures: dict[Future[Receipt], int] = field(default_factory=dict)
    finished_steps: int = 0

    def finished(self, timeout: float) -> list[tuple[Task, Receipt]]:
        """The tasks that have ended since the last call, with their receipts. A task's failure is raised."""
        receipts = []
        for future in wait(self.futures, timeout=timeout, return_when=FIRST_COMPLETED).done:
            task = self.tasks[self.futures.pop(future)]
            receipts.append((task, future.result()))
            self.finished_steps += task.steps
        return receipts

    def steps(self) -> int:
        return self.finished_steps + _running_steps(self.scratch, set(self.futures.values()))


def _running_steps(scratch: Path, unfinished: set[int]) -> int:
    steps: dict[int, int] = {}
    for folder in scratch.iterdir():
        number = int(folder.name.partition("-")[0])
        with suppress(FileNotFoundError):
            steps[number] = max(steps.get(number, 0), (folder / "progress").stat().st_size)
    return sum(count for number, count in steps.items() if number in unfinished)


@contextmanager
def local_workers(count: int, *, apart: bool = False) -> Iterator[Workers]:
    """A single worker is a thread, unless it must be `apart` from this process."""
    lifeline, parents_end = multiprocessing.Pipe(duplex=False)
    executor: Executor
    if count == 1 and not apart:
        executor = ThreadPoolExecutor(1)
    elif (multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]) == "fork":
        executor = ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(lifeline, parents_end))
    else:  # unlike the standard library's, loky's workers do not run the caller's script again
        executor = loky.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(lifeline, None))
    try:
        yield Workers(executor, count)
    except BrokenExecutor:
        raise BuildCError(
            "A worker process died, perhaps for lack of memory, or because a plugin exited. "
            "Run the same command again to resume, with fewer --workers if it recurs."
        ) from None
    finally:
        executor.shutdown()
        parents_end.close()
        lifeline.close()


def _follow_parent(lifeline: Connection, inherited_end: Connection | None) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it however it dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if inherited_end:
        inherited_end.close()

    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()

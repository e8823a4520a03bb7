"""Running a build as a user would, with its time and memory."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
ONE_THREAD = {**os.environ, **dict.fromkeys(_THREAD_VARIABLES, "1")}


class Run(NamedTuple):
    seconds: float
    main_megabytes: float
    worker_megabytes: float
    stored_megabytes: float


def timed_build(*arguments: object, **environment: str) -> Run:
    """The whole command, start-up included, into a folder that is then removed."""
    scratch = Path(tempfile.mkdtemp())
    command = [sys.executable, "-m", "build_c", *map(str, arguments), "--out", str(scratch / "out")]
    main = worker = 0
    try:
        with (scratch / "log").open("w") as log:
            started = time.perf_counter()
            process = psutil.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
            while process.returncode is None:
                with suppress(psutil.Error):
                    main = max(main, process.memory_info().rss)
                    worker = max([worker, *(child.memory_info().rss for child in process.children(True))])
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=0.2)
            seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit((scratch / "log").read_text())
        stored = sum(path.stat().st_size for path in scratch.rglob("*.tar"))
        return Run(seconds, main / 1e6, worker / 1e6, stored / 1e6)
    finally:
        shutil.rmtree(scratch)


def print_table(header: list[str], rows: list[list[object]]) -> None:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)

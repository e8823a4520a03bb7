"""Running a build as a user would, with its time and memory."""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
ONE_THREAD = {**os.environ, **dict.fromkeys(_THREAD_VARIABLES, "1")}


class Run(NamedTuple):
    seconds: float
    main_megabytes: float
    stored_megabytes: float


def photographs(folder: str) -> list[Path]:
    photos = sorted(path for path in Path(folder).rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        raise argparse.ArgumentTypeError(f"{folder} holds no JPEG file")
    return photos


def linked_source(photos: list[Path], count: int, scratch: Path) -> Path:
    """`count` images in one class folder, the photographs repeated as often as it takes."""
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "n01440764"
    folder.mkdir()
    for number, path in zip(range(count), itertools.cycle(photos)):
        (folder / f"{number}{path.suffix}").symlink_to(path.absolute())
    return folder.parent


def timed_build(*arguments: object, **environment: str) -> Run:
    """The whole command, start-up included, into a folder that is then removed."""
    scratch = Path(tempfile.mkdtemp())
    command = [sys.executable, "-m", "build_c", *map(str, arguments), "--out", str(scratch / "out")]
    main = 0
    try:
        with (scratch / "log").open("w") as log, ThreadPoolExecutor(1) as pool:
            started = time.perf_counter()
            process = subprocess.Popen(command, cwd=scratch, env=os.environ | environment, stdout=log, stderr=log)
            watched = psutil.Process(process.pid)
            exit_code = pool.submit(process.wait)  # a wait with a timeout would poll, and notice the end late
            while not wait([exit_code], timeout=0.2).done:
                with suppress(psutil.Error):
                    main = max(main, watched.memory_info().rss)
            seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit((scratch / "log").read_text())
        stored = sum(path.stat().st_size for path in scratch.rglob("*.tar"))
        return Run(seconds, main / 1e6, stored / 1e6)
    finally:
        shutil.rmtree(scratch)


def print_table(header: list[str], rows: list[list[object]]) -> None:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)

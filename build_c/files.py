"""Atomic writes, the lock that lets one job at a time write to a place, and temporary folders."""

import errno
import hashlib
import os
import platform
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from build_c.errors import BuildCError

SYSTEM_FILES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"})  # a folder with only these is empty


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Put `path` into any `OSError`. A failed write otherwise names no file, or only a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomic(path: Path, content: bytes) -> None:
    """Write a file under a temporary name and rename it, so that `path` never holds half of it."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    with errors_naming(path):
        try:
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_file(root: Path, path: str) -> None:
    """Remove a file in a folder of `root`, and the folders that this leaves empty. `path` may come from anyone."""
    parts = Path(path).parts
    if len(parts) < 2 or ".." in parts or Path(path).anchor:
        return
    (root / path).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()


@contextmanager
def locked(lock_file: Path, what: Path | str, seconds: float = 1) -> Iterator[None]:
    """Hold a lock on `what`, or fail if another job does. The system frees the lock when its owner dies."""
    from filelock import FileLock, Timeout  # slow to import

    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=seconds)  # time for the workers of a killed job to notice and exit
    except Timeout:
        raise BuildCError(f"{what} is in use by another build-c; wait for it or choose another --out.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # before the release, or another job could lock a file that is about to go
            lock_file.unlink()
        lock.release()
        if os.name == "nt":  # it cannot delete an open file
            with suppress(OSError):
                lock_file.unlink()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Make a locked folder in the system's temporary folder. First delete those that killed jobs left unlocked."""
    parent = Path(tempfile.gettempdir())
    prefix = f"build-c-{platform.node()}-"  # another machine's locks may not show here
    for old in parent.glob(f"{prefix}{'?' * 32}"):
        with suppress(OSError, BuildCError), locked(Path(f"{old}.lock"), old, seconds=0):
            shutil.rmtree(old)
    folder = parent / f"{prefix}{uuid.uuid4().hex}"
    try:
        with locked(Path(f"{folder}.lock"), folder):
            folder.mkdir(0o700)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and str(error.filename).startswith(str(folder)):
            raise BuildCError(f"The temporary folder {parent} is full. Set TMPDIR to one with more room.") from error
        raise

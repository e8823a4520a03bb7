"""One writer at a time in a dataset's folder."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from build_c.errors import BuildCError, UsageError
from build_c.files import SYSTEM_FILES
from build_c.manifests.dataset import UNFINISHED_MARKER, WORK_FOLDER
from build_c.manifests.manifest import MANIFEST_NAME


@contextmanager
def claimed(root: Path) -> Iterator[Path]:
    """Lock `root` for writing and yield its work folder. A folder that holds something else is refused.

    The system frees the lock when its owner dies. The work folder is removed on leaving unless it holds the
    marker of an unfinished job, and folders made here are removed if nothing was put in them.
    """
    _refuse_foreign(root)
    made = [folder for folder in (root, *root.parents) if not folder.exists()]
    work = root / WORK_FOLDER
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock")
    try:
        lock.acquire(timeout=1)  # time for a killed build's workers to notice and go
    except Timeout:
        raise BuildCError(f"{root} is in use by another build-c; wait for it or choose another --out.") from None
    try:
        yield work
    finally:
        finished = not (root / UNFINISHED_MARKER).exists()
        if finished:
            shutil.rmtree(work, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            if finished and work.exists():  # Windows and NFS keep an open lock file
                (work / "lock").unlink(missing_ok=True)
                work.rmdir()
            for folder in made:
                folder.rmdir()


def _refuse_foreign(root: Path) -> None:
    if root.exists() and not root.is_dir():
        raise UsageError(f"--out {root} is a file, not a folder.")
    names = {path.name for path in root.iterdir()} - SYSTEM_FILES if root.exists() else set()
    if names - {WORK_FOLDER} and MANIFEST_NAME not in names and not (root / UNFINISHED_MARKER).exists():
        raise UsageError(f"{root} already holds something else; choose an empty or new folder for --out.")

"""Comparing a folder with its manifest."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from build_c.console import progress_bar
from build_c.errors import BuildCError, UsageError
from build_c.files import SYSTEM_FILES
from build_c.manifests.dataset import CHECKSUMS_NAME, UNFINISHED_MARKER, Dataset, open_dataset
from build_c.manifests.differences import differences
from build_c.manifests.manifest import MANIFEST_NAME, Manifest, Shard
from build_c.manifests.shards import damage


@dataclass(frozen=True)
class Verification:
    """True when the dataset is whole. Each of `problems` is a line that names a file."""

    problems: tuple[str, ...]
    digest: str | None = None
    shards: int = 0

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(dir: str | PathLike[str]) -> Verification:
    """Check every byte of the dataset in `dir`, naming each missing, changed, cut or stray shard."""
    try:
        dataset = open_dataset(dir, check_digest=False)
    except UsageError:
        raise
    except BuildCError as error:
        return Verification((str(error),))
    problems = record_problems(dataset)
    if (dataset.root / UNFINISHED_MARKER).exists():
        problems.append(f"{dataset.root} is unfinished; run the command that started it again to resume.")
    damaged = damaged_shards(dataset.root, dataset.shards)
    problems += [f"{shard.path}: {problem}" for shard, problem in damaged.items()]
    problems += [f"{path}: stray, not part of this dataset" for path in stray_files(dataset)]
    return Verification(tuple(problems), dataset.manifest.digest, len(dataset.shards))


def compared(result: Verification, folder: Path, other: Manifest) -> Verification:
    """`result`, with the causes by which the dataset differs from another build as further problems."""
    if result.digest is None:
        return result
    causes = differences(open_dataset(folder, check_digest=False).manifest, other)
    return replace(result, problems=(*result.problems, *(f"differs from the other: {cause}" for cause in causes)))


def damaged_shards(root: Path, shards: Sequence[Shard]) -> dict[Shard, str]:
    """The shards that are not on disk as recorded, each with what is wrong."""
    damaged = {}
    pool = ThreadPoolExecutor(8)
    try:
        with progress_bar("Checking", sum(shard.size for shard in shards), "B", delay=2) as bar:
            results = pool.map(lambda shard: damage(root / shard.path, shard), shards)
            for shard, problem in zip(shards, results, strict=True):
                bar.update(shard.size)
                if problem:
                    damaged[shard] = problem
    finally:
        pool.shutdown(cancel_futures=True)
    return damaged


def stray_files(dataset: Dataset) -> list[str]:
    """Files under `data/`, and tar files beside it, that a reader's glob could take for shards."""
    known = {shard.path for shard in dataset.shards}
    candidates = (*dataset.root.glob("data/**/*"), *dataset.root.glob("*.tar"))
    found = (
        path.relative_to(dataset.root).as_posix()
        for path in candidates
        if not path.is_dir() and path.name not in SYSTEM_FILES
    )
    return sorted(path for path in found if path not in known)


def record_problems(dataset: Dataset) -> list[str]:
    """What is wrong with the manifest or SHA256SUMS."""
    if dataset.manifest.digest != dataset.manifest.content_digest():
        return [f"{MANIFEST_NAME}: edited, its content does not match its digest"]
    checksums = dataset.root / CHECKSUMS_NAME
    if not checksums.is_file():
        return [f"{CHECKSUMS_NAME}: missing"]
    expected = dataset.checksums((dataset.root / MANIFEST_NAME).read_bytes()).splitlines()
    found = checksums.read_bytes().splitlines()
    if found[:-1] != expected[:-1]:
        return [f"{CHECKSUMS_NAME}: changed, it does not list this dataset's shards"]
    if found != expected:
        return [f"{MANIFEST_NAME}: edited, it does not match {CHECKSUMS_NAME}"]
    return []

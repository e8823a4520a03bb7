"""What all releases share: finding the files of a download, checking its hashes, and the images of `--clean`."""

import hashlib
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from build_c.console import log, warn
from build_c.errors import UsageError, some_of
from build_c.manifests.manifest import Archive
from build_c.sources.filenames import base_name, is_archive, is_hidden, log_skipped
from build_c.sources.folders import source_path, walk
from build_c.sources.locations import DiskFile
from build_c.sources.reader import SourceRules, read_source
from build_c.sources.samples import Listing, Sample, SourceOptions

_SAMPLED_NAMES = 12
_SAMPLED_BYTES = 20_000_000


@dataclass
class SkippedFiles:
    """Counts the files that are not part of a release. There may be millions, so it keeps only a few names."""

    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, name: str) -> None:
        self.count += 1
        if len(self.examples) < 3:
            self.examples.append(name)

    def log(self) -> None:
        if self.count:
            log.info(f"Skipping {self.count:,} file(s) that are not of this release, such as {some_of(self.examples)}.")


def download_path(options: SourceOptions) -> Path:
    if options.source is None:
        raise UsageError(f"{options.title} needs --source: your download, as archives or unpacked.")
    return source_path(options.source, "the download")


def files_under(path: Path, enter: Callable[[str], bool] = lambda _: True) -> Iterator[DiskFile]:
    """Yield the files one by one, in a fixed order. `enter` says whether to look into a folder."""
    if not path.is_dir():
        yield DiskFile(str(path))
        return
    for folder in walk(str(path)):
        yield from map(DiskFile, folder.files.values())
        for name, subfolder in list(folder.subfolders.items()):
            if not enter(as_posix(subfolder)):
                del folder.subfolders[name]


def as_posix(path: str) -> str:
    return path.replace(os.sep, "/")


def squashed(name: str) -> str:
    """Keep only letters and digits, so that `CIFAR-10-C` and `cifar10_c` are equal."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def first_names(path: Path) -> Iterator[str]:
    """Yield a few paths from each part of a source and from its archives. This is quick for a source of any size."""
    parts = [path]
    if path.is_dir():
        with os.scandir(path) as entries:
            parts = [Path(entry.path) for entry in islice(entries, 2 * _SAMPLED_NAMES) if not is_hidden(entry.name)]
    for part in parts:
        for name in _first_files(part, depth=7):
            yield as_posix(name)
            if is_archive(name):
                yield from (f"{as_posix(name)}/{member}" for member in _first_members(name))


def _first_files(path: Path, depth: int) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    elif depth:
        with suppress(OSError), os.scandir(path) as scan:
            entries = [entry for entry in islice(scan, _SAMPLED_NAMES) if not is_hidden(entry.name)]
            yield from [entry.path for entry in entries if not entry.is_dir()][:3]
            for folder in [entry.path for entry in entries if entry.is_dir()][:2]:  # one may hold the clean images
                yield from _first_files(Path(folder), depth - 1)


def _first_members(path: str) -> list[str]:
    names: list[str] = []
    with suppress(Exception):  # whatever is wrong with an archive is named when it is read
        if path.lower().endswith(".zip"):
            with zipfile.ZipFile(path) as zipped:
                return [name for name in zipped.namelist() if not name.endswith("/")][:_SAMPLED_NAMES]
        with tarfile.open(path) as tar:
            while len(names) < _SAMPLED_NAMES and tar.offset < _SAMPLED_BYTES and (member := tar.next()):
                if member.isfile():
                    names.append(member.name)
    return names


def checked_archives(paths: Iterable[str], published: Mapping[str, str]) -> tuple[Archive, ...]:
    """Compare archives with their `published` hashes, such as `{"blur.tar": "md5:…"}`.

    A browser's `blur (1).tar` counts too. A mismatch may only mean another copy, so it gives a warning.
    """
    names = {
        path: name
        for path in paths
        for name in published
        if squashed(Path(path).name).startswith(squashed(Path(name).stem))
    }
    if not names:
        return ()
    log.info(f"Comparing {some_of([Path(path).name for path in names])} with the published hashes.")
    with ThreadPoolExecutor() as pool:
        hashes = list(pool.map(_hash_like, names, [published[name] for name in names.values()]))
    archives = []
    for (path, name), found in zip(names.items(), hashes, strict=True):
        archives.append(Archive(name, found, found == published[name]))
        if found == published[name]:
            log.info(f"{path} matches its published hash.")
        else:
            warn(
                f"{path} does not match its published hash: it has {found}, not {published[name]}. "
                "It may be another copy of the release, or damaged."
            )
    return tuple(archives)


def _hash_like(path: str, example: str) -> str:
    algorithm = example.partition(":")[0]
    with Path(path).open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return f"{algorithm}:{digest.hexdigest()}"


def read_clean(rules: SourceRules, options: SourceOptions, scratch: Path) -> Listing | None:
    """List the original images, if `--clean` is given."""
    if options.clean is not None:
        return read_source(rules, SourceOptions("--clean", options.clean, options.split, options.labels), scratch)
    if options.labels:
        raise UsageError("--labels is for the images of --clean. A release has its own labels.")
    return None


def with_clean_images(samples: list[Sample], clean: Listing) -> list[Sample]:
    """Return the release's samples, each with its original image. Keys and labels must agree."""
    originals = {sample.key: sample for sample in clean.samples}
    keys_by_file = {base_name(key): key for key in originals}
    absent, relabelled = [], []
    for sample in samples:
        if original := originals.get(sample.key):
            if original.label != sample.label:
                relabelled.append(f"{sample.key} is class {original.label}, not {sample.label}")
        elif other_key := keys_by_file.get(base_name(sample.key)):
            relabelled.append(f"{sample.key} is {other_key}")
        else:
            absent.append(sample.key)
    if relabelled:
        raise UsageError(
            f"--clean gives {len(relabelled):,} image(s) another label than the release: {some_of(relabelled, 3)}. "
            "It must be the original set, in its original order."
        )
    if absent:
        raise UsageError(f"--clean lacks {len(absent):,} of the release's images: {some_of(absent, 3)}.")
    log_skipped(sorted(originals.keys() - {sample.key for sample in samples}), "clean image(s) that this copy lacks")
    return [sample.with_image(originals[sample.key].image) for sample in samples]

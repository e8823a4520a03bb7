"""Comparing a download's archives with the hashes that were published for them."""

import hashlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from build_c.console import log, warn
from build_c.errors import some_of
from build_c.manifests.manifest import Archive


def checked_archives(paths: Iterable[str], published: Mapping[str, str]) -> tuple[Archive, ...]:
    """Those that are named as in `published`, or as a browser renames them: `CIFAR-10-C (1).tar`.

    A mismatch may only mean another copy, so it is named and not refused.
    """
    from build_c.sources.released.download import squashed

    names = {path: name for path in paths for name in published if squashed(Path(path).name).startswith(_stem(name))}
    if not names:
        return ()
    log.info(f"Comparing the published hashes with {some_of([Path(path).name for path in names])}.")

    def checked(path: str) -> Archive:
        expected = published[names[path]]
        algorithm = expected.partition(":")[0]
        with Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
        found = f"{algorithm}:{digest.hexdigest()}"
        if found == expected:
            log.info(f"{path} matches its published hash.")
        else:
            warn(
                f"{path} does not match its published hash: it has {found}, not {expected}. "
                "It may be another copy of the release, or damaged."
            )
        return Archive(names[path], found, found == expected)

    with ThreadPoolExecutor() as pool:
        return tuple(pool.map(checked, names))


def _stem(name: str) -> str:
    from build_c.sources.released.download import squashed

    return squashed(Path(name).stem)

"""Copying a published dataset, or some of its variants, into a folder."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from build_c.cards import refresh_card
from build_c.console import log
from build_c.errors import BuildCError, UsageError
from build_c.files import write_whole
from build_c.hub.download import download_shards, require_shards
from build_c.hub.repository import parse_repository, resolve
from build_c.manifests.dataset import CHECKSUMS_NAME, UNFINISHED_MARKER, Dataset, open_dataset
from build_c.manifests.lock import claimed
from build_c.manifests.manifest import MANIFEST_NAME, Manifest
from build_c.manifests.verification import damaged_shards
from build_c.recipes.catalogue import known_recipe
from build_c.recipes.variant_choice import choose_among
from build_c.variants import Names, Severities, Variant, parse_severities


@dataclass(frozen=True)
class Pulled:
    """`variants` are all that the folder now holds; `shards` and `bytes` count what this pull fetched."""

    repo: str
    commit: str
    digest: str
    variants: list[str]
    shards: int
    bytes: int


def fetch_manifest(repo: str, revision: str | None = None) -> Manifest:
    return resolve(*parse_repository(repo, revision)).manifest


def pull(
    repo: str,
    out: Path,
    *,
    revision: str | None = None,
    corruptions: Names = None,
    severities: Severities = None,
    digest: str | None = None,
) -> Pulled:
    """Add the chosen variants to `out`, and repair those it already holds."""
    pinned = None if digest is None else _parse_digest(digest)
    parse_severities(severities)  # a wrong call should not wait for the network
    snapshot = resolve(*parse_repository(repo, revision))
    manifest, root = snapshot.manifest, out.expanduser()
    if pinned and not manifest.digest.startswith(pinned):
        raise BuildCError(
            f"{snapshot.repo} has the digest {manifest.digest} at this revision, not {pinned}; "
            "an earlier build is at --revision digest-<its whole digest>."
        )
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    wanted = choose_among(recipe, manifest.variants, corruptions, severities)
    whole = Dataset(root, manifest, manifest.variants)
    with claimed(root) as work:
        resuming = _is_resuming(root, manifest)
        earlier = _earlier_copy(whole)
        held = earlier.variants if earlier else ()
        kept = {*wanted, *held, *(variant for variant in whole.variants if _is_on_disk(whole, variant))}
        dataset = Dataset(root, manifest, tuple(variant for variant in whole.variants if variant in kept))
        for abandoned in work.glob("incoming-*"):
            shutil.rmtree(abandoned)
        needed = list(damaged_shards(root, dataset.shards))
        require_shards(snapshot, needed, root)
        write_whole(root / UNFINISHED_MARKER, json.dumps({"pull": manifest.digest}).encode())
        download_shards(snapshot, needed, root, work)
        if resuming:
            _drop_unfinished_variants(dataset)
        refresh_card(dataset, earlier)
        dataset.write_manifest()
        (root / UNFINISHED_MARKER).unlink()
    variants, size = list(map(str, dataset.variants)), sum(shard.size for shard in needed)
    return Pulled(snapshot.repo, snapshot.commit, manifest.digest, variants, len(needed), size)


def _parse_digest(text: str) -> str:
    match = re.fullmatch(r"(?:sha256:|digest-|manifest-)?([0-9a-f]{12,64})", text.strip().lower())
    if not match:
        raise UsageError(f"--digest takes a dataset's digest, or its first 12 or more digits; got {text!r}.")
    return match[1]


def _is_resuming(root: Path, manifest: Manifest) -> bool:
    marker = root / UNFINISHED_MARKER
    if not marker.exists():
        return False
    with suppress(ValueError):
        if json.loads(marker.read_bytes()) == {"pull": manifest.digest}:
            return True
    raise UsageError(f"{root} holds another, unfinished job; finish that one or choose another --out.")


def _earlier_copy(whole: Dataset) -> Dataset | None:
    """What an earlier pull or build of the same dataset left in the folder."""
    root = whole.root
    if not (root / MANIFEST_NAME).exists():
        return None
    try:
        present = open_dataset(root)
    except BuildCError:
        checksums, fingerprint = root / CHECKSUMS_NAME, hashlib.sha256(whole.manifest.encode()).hexdigest()
        if not (checksums.is_file() and fingerprint.encode() in checksums.read_bytes()):
            raise
        # It is this dataset, with a damaged manifest or selection that will be written anew.
        return replace(whole, variants=tuple(each for each in whole.variants if (root / "data" / str(each)).is_dir()))
    if present.manifest.digest != whole.manifest.digest:
        raise UsageError(
            f"{root} holds a different dataset (digest {present.manifest.digest[:12]}, "
            f"not {whole.manifest.digest[:12]}); choose another --out."
        )
    return present


def _is_on_disk(dataset: Dataset, variant: Variant) -> bool:
    return all((dataset.root / shard.path).is_file() for shard in dataset.shards_by_variant[variant])


def _drop_unfinished_variants(dataset: Dataset) -> None:
    """An interrupted pull may have begun variants that are no longer wanted; they would be stray shards."""
    for variant, shards in dataset.shards_by_variant.items():
        folder = dataset.root / "data" / str(variant)
        if variant not in dataset.variants and folder.is_dir():
            log.info(f"Removing the part of {variant} that an interrupted pull fetched.")
            for shard in shards:
                (dataset.root / shard.path).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()

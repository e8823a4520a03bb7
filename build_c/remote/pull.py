"""Copying a published dataset, or some of its variants, into a folder."""

import hashlib
import json
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from build_c.addresses import parse_remote
from build_c.cards import refresh_card
from build_c.console import log
from build_c.errors import BuildCError, UsageError
from build_c.files import remove_file, write_atomic
from build_c.manifests.dataset import CHECKSUMS_NAME, UNFINISHED_MARKER, Dataset, lock_dataset, open_dataset
from build_c.manifests.manifest import MANIFEST_NAME
from build_c.manifests.shards import find_damage
from build_c.recipes.registry import known_recipe
from build_c.recipes.selection import filter_variants
from build_c.remote.downloads import DOWNLOAD_PREFIX, Downloads
from build_c.remote.lookup import find_store
from build_c.remote.publication import edits_in
from build_c.variants import MAX_SEVERITY, Names, Severities, Variant, parse_severities


@dataclass(frozen=True)
class PullResult:
    """What a pull did.

    Attributes:
        repo: The repository, as ORG/NAME, or the bucket's address.
        commit: The commit that was read. None for a bucket.
        digest: The dataset's digest.
        variants: All variants that the folder now holds.
        shards: The number of shards that this pull downloaded.
        bytes: Their total size.
    """

    repo: str
    commit: str | None
    digest: str
    variants: list[str]
    shards: int
    bytes: int


def pull(
    repo: str,
    out: Path,
    *,
    revision: str | None = None,
    corruptions: Names = None,
    severities: Severities = None,
    digest: str | None = None,
) -> PullResult:
    """Add the selected variants to `out`, and repair the ones that it already holds."""
    address = parse_remote(repo, revision)
    expected_digest = None if digest is None else _parse_digest(digest)
    parse_severities(severities, MAX_SEVERITY)  # a wrong call should not wait for the network
    store = find_store(address)
    downloads = Downloads(store, address.revision)
    published, root = downloads.snapshot.dataset, out.expanduser()
    manifest = published.manifest
    if expected_digest and not manifest.digest.startswith(expected_digest):
        raise BuildCError(
            f"{store.name} has the digest {manifest.digest} at this revision, not {expected_digest}. "
            "For an earlier build, give its tag as --revision. The tag is 'digest-' and the whole digest."
        )
    if published.is_manifest_only:
        published.require_shards()
    recipe = known_recipe(manifest.settings.recipe, manifest.data_version)
    selected = filter_variants(recipe, published.variants, corruptions, severities)
    whole = Dataset(root, manifest, manifest.variants)
    remote_edits = edits_in(downloads.head)
    marker = json.dumps({"pull": manifest.digest}).encode()
    with lock_dataset(root) as work:
        resuming = (root / UNFINISHED_MARKER).exists()
        if resuming and (root / UNFINISHED_MARKER).read_bytes() != marker:
            raise UsageError(f"{root} holds another job that is unfinished. Finish it, or choose another --out.")
        earlier = _earlier_copy(whole)
        kept = {*selected, *(earlier.variants if earlier else ()), *_variants_on_disk(whole)}
        dataset = Dataset(root, manifest, tuple(variant for variant in whole.variants if variant in kept))
        for abandoned in work.glob(f"{DOWNLOAD_PREFIX}*"):
            shutil.rmtree(abandoned)
        needed = list(find_damage([dataset.reader(shard) for shard in dataset.shards]))
        downloads.check(needed, room=root)
        write_atomic(root / UNFINISHED_MARKER, marker)
        downloads.download(dataset, needed, scratch=work)
        if resuming:
            _remove_unfinished_variants(dataset)
        refresh_card(dataset, earlier, store.name, remote_edits)
        dataset.write_manifest()
        (root / UNFINISHED_MARKER).unlink()
    variants, size = list(map(str, dataset.variants)), sum(shard.total_size for shard in needed)
    return PullResult(store.name, downloads.snapshot.commit, manifest.digest, variants, len(needed), size)


def _parse_digest(text: str) -> str:
    match = re.fullmatch(r"(?:sha256:|digest-|manifest-)?([0-9a-f]{12,64})", text.strip().lower())
    if not match:
        raise UsageError(f"--digest takes a dataset's digest, or its first 12 or more digits; got {text!r}.")
    return match[1]


def _earlier_copy(whole: Dataset) -> Dataset | None:
    """Return what an earlier pull or build of the same dataset left in the folder. Refuse any other dataset."""
    root = whole.root
    if not (root / MANIFEST_NAME).exists():
        return None
    try:
        earlier = open_dataset(root)
    except BuildCError:
        checksums, manifest_hash = root / CHECKSUMS_NAME, hashlib.sha256(whole.manifest.encode()).hexdigest()
        if not (checksums.is_file() and manifest_hash.encode() in checksums.read_bytes()):
            raise
        # It is the same dataset. Its manifest or selection is damaged, and will be written again.
        return replace(whole, variants=tuple(_variants_on_disk(whole)))
    if earlier.manifest.digest != whole.manifest.digest:
        raise UsageError(
            f"{root} holds a different dataset (digest {earlier.manifest.digest[:12]}, "
            f"not {whole.manifest.digest[:12]}). Choose another --out."
        )
    return earlier


def _variants_on_disk(dataset: Dataset) -> list[Variant]:
    return [
        variant
        for variant, shards in dataset.shards_by_variant.items()
        if all((dataset.root / shard.path).is_file() for shard in shards)
    ]


def _remove_unfinished_variants(dataset: Dataset) -> None:
    """Remove the variants that an interrupted pull began and this one did not select. `verify` would report them."""
    for variant, shards in dataset.shards_by_variant.items():
        begun = [shard.path for shard in shards if (dataset.root / shard.path).is_file()]
        if begun and variant not in dataset.variants:
            log.info(f"Removing the part of {variant} that an interrupted pull downloaded.")
            for path in begun:
                for each in (*(file.path for file in dataset.layout.other_files(dataset.root / path)), path):
                    remove_file(dataset.root, each)

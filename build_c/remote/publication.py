"""What a push publishes: the files, their tag, and how they compare with a commit."""

from dataclasses import dataclass
from pathlib import Path

from build_c.cards import CARD_FILES, CARD_NAME, INFO_NAME
from build_c.cards.contact_sheet import PREVIEW_NAME
from build_c.cards.metadata import LICENSE_NAME, license_metadata
from build_c.cards.text import render_card
from build_c.errors import BuildCError, UsageError
from build_c.manifests.dataset import CHECKSUMS_NAME, SELECTION_NAME, Dataset
from build_c.manifests.manifest import MANIFEST_NAME, About, Manifest, Shard
from build_c.remote.hub import Snapshot

MAX_FILES = 100_000  # the Hub's limits for a repository
MAX_FILES_IN_A_FOLDER = 10_000
METADATA_FILES = (MANIFEST_NAME, SELECTION_NAME, CHECKSUMS_NAME, *CARD_FILES)


@dataclass(frozen=True)
class Publication:
    """The files of one push. `metadata` holds the card, the manifest and the other small files of the last commit."""

    root: Path
    manifest: Manifest
    shards: tuple[Shard, ...]
    metadata: dict[str, bytes]

    @property
    def tag(self) -> str:
        return tag_name(self.manifest, with_shards=bool(self.shards))

    @property
    def file_sizes(self) -> dict[str, int]:
        metadata_sizes = {name: len(content) for name, content in self.metadata.items()}
        return {shard.path: shard.size for shard in self.shards} | metadata_sizes

    def shards_missing_from(self, snapshot: Snapshot) -> list[Shard]:
        """Return the shards that a commit lacks, or holds with another hash."""
        return [shard for shard in self.shards if not self._has_shard(snapshot, shard)]

    def same_data_as(self, snapshot: Snapshot) -> bool:
        """Return whether a commit holds all of this build and no other. Its card may differ."""
        return (
            MANIFEST_NAME in snapshot.files
            and set(snapshot.data_paths) == {shard.path for shard in self.shards}
            and not self.shards_missing_from(snapshot)
            and snapshot.manifest.digest == self.manifest.digest
        )

    def is_published_in(self, snapshot: Snapshot) -> bool:
        """Return whether a commit has the same data, and also the same title, licence, authors and description."""
        return self.same_data_as(snapshot) and snapshot.manifest.about == self.manifest.about

    def _has_shard(self, snapshot: Snapshot, shard: Shard) -> bool:
        file = snapshot.files.get(shard.path)
        if file and file.lfs:  # no need to read the local file
            return file.lfs.sha256 == shard.sha256
        return snapshot.has(shard.path, self.root / shard.path)


def prepare_publication(dataset: Dataset, repo: str, *, manifest_only: bool) -> Publication:
    """Collect the files to push. The card is written from the manifest, with examples that name `repo`."""
    manifest, root = dataset.manifest, dataset.root
    card = render_card(Dataset(root, manifest, manifest.variants), repo=repo, manifest_only=manifest_only)
    metadata, manifest_bytes = {CARD_NAME: card.encode()}, manifest.encode()
    if "license_link" in license_metadata(manifest.about.license):
        metadata[LICENSE_NAME] = _license_text(manifest.about)
    if manifest_only:
        return Publication(root, manifest, (), metadata | {MANIFEST_NAME: manifest_bytes})
    if dataset.is_partial_copy:
        raise UsageError(
            f"{root} is a partial copy, but a digest names a whole dataset. "
            "Pull or reproduce the rest first, or push with --manifest-only."
        )
    for name in (INFO_NAME, PREVIEW_NAME):
        # The manifest has no hash for these, so a symbolic link could publish any file on this machine.
        if (root / name).is_file() and not (root / name).is_symlink():
            metadata[name] = (root / name).read_bytes()
    metadata |= {CHECKSUMS_NAME: dataset.checksums(manifest_bytes), MANIFEST_NAME: manifest_bytes}
    if len(manifest.shards) + len(metadata) >= MAX_FILES or len(manifest.source.blocks) > MAX_FILES_IN_A_FOLDER:
        raise BuildCError(
            f"{len(manifest.shards):,} shards are too many for the Hub, which takes {MAX_FILES:,} files, and "
            f"{MAX_FILES_IN_A_FOLDER:,} in one folder. Build with a larger --shard-size."
        )
    return Publication(root, manifest, manifest.shards, metadata)


def tag_name(manifest: Manifest, *, with_shards: bool) -> str:
    """Return a build's tag. It has a prefix because the Hub would take a bare digest for a commit id."""
    return f"{'digest' if with_shards else 'manifest'}-{manifest.digest}"


def our_metadata_files(snapshot: Snapshot) -> list[str]:
    """List the small files that a push wrote, the manifest first. A licence file that someone edited is not ours."""
    names = [name for name in METADATA_FILES if name in snapshot.files]
    if MANIFEST_NAME in names and snapshot.has(LICENSE_NAME, _license_text(snapshot.manifest.about)):
        names.append(LICENSE_NAME)
    return names


def _license_text(about: About) -> bytes:
    return "\n\n".join(filter(None, (about.license, about.terms))).encode() + b"\n"

"""What a push publishes: the files, their tag, and whether a commit already holds them."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub.hf_api import RepoFile

from build_c.cards import CARD_FILES
from build_c.cards.about import license_metadata
from build_c.cards.card import render_card
from build_c.errors import BuildCError, UsageError
from build_c.hub.repository import Snapshot, holds
from build_c.manifests.dataset import CHECKSUMS_NAME, SELECTION_NAME, Dataset
from build_c.manifests.manifest import MANIFEST_NAME, About, Manifest, Shard

MAX_FILES, MAX_FILES_IN_A_FOLDER = 100_000, 10_000  # the Hub's limits
CARD_NAME, *_CARD_COMPANIONS = CARD_FILES
DESCRIPTIONS = (*CARD_FILES, CHECKSUMS_NAME, SELECTION_NAME, MANIFEST_NAME)
LICENSE_NAME = "LICENSE"


@dataclass(frozen=True)
class Release:
    """`descriptions` are the small files of the last commit, the manifest among them."""

    root: Path
    manifest: Manifest
    shards: tuple[Shard, ...]
    descriptions: dict[str, bytes]

    @property
    def tag(self) -> str:
        return tag_name(self.manifest, with_shards=bool(self.shards))

    @property
    def sizes(self) -> dict[str, int]:
        small = {name: len(content) for name, content in self.descriptions.items()}
        return {shard.path: shard.size for shard in self.shards} | small

    def absent_from(self, snapshot: Snapshot) -> list[Shard]:
        """The shards that a commit lacks, or holds with another hash."""
        return [shard for shard in self.shards if not self._is_in(snapshot.files.get(shard.path), shard)]

    def is_whole_in(self, snapshot: Snapshot) -> bool:
        """Whether a commit holds this build and no other. Its card may have been edited since."""
        stored = {path for path in snapshot.files if path.startswith("data/")}
        return (
            MANIFEST_NAME in snapshot.files
            and stored == {shard.path for shard in self.shards}
            and not self.absent_from(snapshot)
            and snapshot.manifest.digest == self.manifest.digest
        )

    def is_current_in(self, snapshot: Snapshot) -> bool:
        """Whether it also has this copy's title, licence, authors and description, which lie outside the digest."""
        return self.is_whole_in(snapshot) and snapshot.manifest.about == self.manifest.about

    def _is_in(self, file: RepoFile | None, shard: Shard) -> bool:
        return file.lfs.sha256 == shard.sha256 if file and file.lfs else holds(file, self.root / shard.path)


def tag_name(manifest: Manifest, *, with_shards: bool) -> str:
    """A bare digest would pass for a commit's id. Images that follow a manifest get their own tag."""
    return f"{'digest' if with_shards else 'manifest'}-{manifest.digest}"


def license_file(about: About) -> bytes:
    return "\n\n".join(filter(None, (about.license, about.terms))).encode() + b"\n"


def descriptions_in(snapshot: Snapshot) -> list[str]:
    """Those that a push wrote, the manifest first. A licence file that someone wrote or edited is not among them."""
    names = [name for name in reversed(DESCRIPTIONS) if name in snapshot.files]
    if MANIFEST_NAME in names and holds(snapshot.files.get(LICENSE_NAME), license_file(snapshot.manifest.about)):
        names.append(LICENSE_NAME)
    return names


def prepare_release(dataset: Dataset, repo: str, *, manifest_only: bool) -> Release:
    manifest, root = dataset.manifest, dataset.root
    card = render_card(Dataset(root, manifest, manifest.variants), repo=repo, manifest_only=manifest_only)
    descriptions, encoded = {CARD_NAME: card.encode()}, manifest.encode()
    if license_metadata(manifest.about.license).get("license_link") == LICENSE_NAME:
        descriptions[LICENSE_NAME] = license_file(manifest.about)
    if manifest_only:
        return Release(root, manifest, (), descriptions | {MANIFEST_NAME: encoded})
    if dataset.is_partial_copy:
        raise UsageError(
            f"{root} is a partial copy, and a digest names a whole dataset; "
            "pull or reproduce the rest first, or push with --manifest-only."
        )
    for name in _CARD_COMPANIONS:
        # Unlike shards these have no recorded hash, so a link could publish any file on this machine.
        if (root / name).is_file() and not (root / name).is_symlink():
            descriptions[name] = (root / name).read_bytes()
    descriptions |= {CHECKSUMS_NAME: dataset.checksums(encoded), MANIFEST_NAME: encoded}
    if len(manifest.shards) + len(descriptions) >= MAX_FILES or len(manifest.source.blocks) > MAX_FILES_IN_A_FOLDER:
        raise BuildCError(
            f"{len(manifest.shards):,} shards are over the Hub's limit of {MAX_FILES:,} files, "
            f"{MAX_FILES_IN_A_FOLDER:,} in a folder; build with a larger --shard-size."
        )
    return Release(root, manifest, manifest.shards, descriptions)

"""The dataset card and the files beside it: made from a manifest, with the user's edits kept."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import yaml

from build_c.cards import sync
from build_c.cards.contact_sheet import PREVIEW_NAME, dataset_sheet
from build_c.cards.croissant import CROISSANT_NAME, read_croissant, render_croissant, unanswered
from build_c.cards.edits import Edit, Edits, short_hash
from build_c.cards.gate import holds_imagenet
from build_c.cards.layouts import INFO_NAME, layout_card
from build_c.cards.metadata import LICENSE_NAME, default_fields, license_text
from build_c.cards.readme import CARD_NAME, add_gate_fields, read_card, render_card
from build_c.console import log, warn
from build_c.errors import BuildCError
from build_c.files import write_atomic
from build_c.manifests.dataset import Dataset
from build_c.manifests.manifest import Manifest
from build_c.tables import decode_text

__all__ = ["CARD_NAME", "INFO_NAME", "Edits", "holds_imagenet"]

EDITABLE_FILES = (CARD_NAME, CROISSANT_NAME, LICENSE_NAME)
CARD_FILES = (CARD_NAME, CROISSANT_NAME, INFO_NAME, PREVIEW_NAME)


def card_files(
    dataset: Dataset, address: str | None, edits: Edits, *, preview: bytes | None = None
) -> dict[str, bytes]:
    """Return the card and the files beside it, by name. No shard is read.

    `address` is where they go: ORG/NAME, a bucket's URL, or None for a local folder.
    """
    about, card_edit = dataset.manifest.about, edits.get(CARD_NAME, Edit())
    defaults = default_fields(dataset.manifest)
    fields = defaults | card_edit.fields
    if about.license and fields["license"] != defaults["license"]:
        warn(f"The card keeps your `license: {fields['license']}`, but the manifest's licence is {about.license}.")
    license = about.license if fields["license"] in ("other", defaults["license"]) else fields["license"]
    files = {
        CARD_NAME: render_card(dataset, address, card_edit, has_preview=bool(preview)).encode(),
        CROISSANT_NAME: render_croissant(dataset, address, edits.get(CROISSANT_NAME, Edit()), license),
        **layout_card(dataset, address).files(),
    }
    if preview:
        files[PREVIEW_NAME] = preview
    if LICENSE_NAME in edits:
        files[LICENSE_NAME] = edits[LICENSE_NAME].content
    elif address and fields.get("license_link") == LICENSE_NAME:  # the Hub needs it
        files[LICENSE_NAME] = license_text(about)
    for name, edit in edits.items():
        if edit.backup:
            backup = _beside(name, f"edited-{short_hash(edit.backup)}")
            warn(f"build-c must rewrite a part of {name} that was changed. The earlier file is kept as {backup}.")
            files[backup] = edit.backup
    return files


def read_edits(files: Mapping[str, bytes], manifest: Manifest | None, place: object = None) -> Edits:
    """Find the user's edits in those of `EDITABLE_FILES` that a place holds. `manifest` is the one beside them."""
    edits = {}
    for name, content in files.items():
        if name == LICENSE_NAME:
            if not manifest or content.split() != license_text(manifest.about).split():
                edits[name] = Edit(content=content)
        elif name in EDITABLE_FILES:
            text = _text(content)
            try:
                if text is None:
                    edits[name] = Edit(backup=content)
                else:
                    edits[name] = read_card(text, manifest) if name == CARD_NAME else read_croissant(text)
            except (yaml.YAMLError, msgspec.DecodeError, ValueError, TypeError) as error:
                raise BuildCError(
                    f"{name} in {place or 'the repository'} cannot be read, so its edits cannot be kept. "
                    f"Mend it, or delete it to get a new one. The cause: {' '.join(str(error).split())}"
                ) from None
    return edits


def with_gate_terms(card: bytes | None) -> bytes:
    """Return a card whose gate asks for ImageNet's terms. The user's own wording stays. `card` has been read before."""
    return add_gate_fields(_text(card or b"") or "").encode()


def refresh_card(
    dataset: Dataset, earlier: Dataset | None, address: str | None = None, remote: Edits | None = None
) -> None:
    """Bring the card's files in the dataset's folder up to date, and keep the user's edits.

    `earlier` is what the folder held before this job. A pull gives the edits at its address too.
    """
    root, preview = dataset.root, None if dataset.is_manifest_only else dataset_sheet(dataset)
    found, files = _read_folder(root), card_files(dataset, None, {}, preview=preview)
    # A file that is as we would write it, or is only cut short, need not be parsed.
    changed = {name: content for name, content in found.items() if not files.get(name, b"").startswith(content)}
    edits = {name: Edit() for name in found.keys() - changed.keys() if found[name] == files.get(name)}
    edits |= read_edits(changed, earlier.manifest if earlier else dataset.manifest, root)
    for name in set(EDITABLE_FILES) - edits.keys():
        sync.forget(root, name)
    conflicts: list[str] = []
    if address and remote:
        edits, conflicts = sync.merge_edits(remote, edits, sync.last_synced(root, address))
    if any(edit != Edit() for edit in edits.values()):
        files = card_files(dataset, None, edits, preview=preview)
    for name, content in files.items():
        path = root / name
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, content)
    if LICENSE_NAME in changed and LICENSE_NAME not in files:  # ours, from a download. It would go out of date.
        (root / LICENSE_NAME).unlink()
    if address and remote:
        if conflicts:
            _save_remote_versions(dataset, remote, conflicts)
            warn(_conflict_message(root, address, conflicts))
        sync.remember(root, address, remote)


def edits_to_push(dataset: Dataset, address: str, remote: Edits, *, dry_run: bool = False) -> Edits:
    """Return the edits that `address` should have after a push. Stop if a file has different ones on both sides."""
    root, local = dataset.root, _edits_to_share(dataset)
    edits, conflicts = sync.merge_edits(local, remote, sync.last_synced(root, address))
    for name in local.keys() & remote.keys() - set(conflicts):
        if (root / _beside(name, "remote")).exists() and local[name].fingerprint != remote[name].fingerprint:
            conflicts.append(name)  # an earlier conflict that is still open
    if conflicts and dry_run:
        raise BuildCError(f"A push would stop: {' and '.join(conflicts)} has other edits in {root} than in {address}.")
    if conflicts:
        _save_remote_versions(dataset, remote, conflicts)
        sync.remember(root, address, {name: remote[name] for name in conflicts})
        raise BuildCError(f"Nothing was sent. {_conflict_message(root, address, conflicts)}")
    return edits


def record_push(dataset: Dataset, address: str, edits: Edits) -> None:
    """Remember which of the folder's edits `address` now has."""
    local = _edits_to_share(dataset)
    shared = {name: edit for name, edit in local.items() if edit.fingerprint == edits.get(name, Edit()).fingerprint}
    sync.remember(dataset.root, address, shared)


def log_unanswered(files: Mapping[str, bytes]) -> None:
    """Name the fields of a published `croissant.json` that are still empty."""
    if names := unanswered(files[CROISSANT_NAME]):
        log.info(f"Only you can fill in these fields of {CROISSANT_NAME}: {', '.join(names)}.")


def _edits_to_share(dataset: Dataset) -> Edits:
    files = _read_folder(dataset.root)
    for name in [name for name in files if (dataset.root / name).is_symlink()]:
        warn(f"{name} is not published, because it is a link, which could point to any file on this machine.")
        del files[name]
    return read_edits(files, dataset.manifest, dataset.root)


def _read_folder(root: Path) -> dict[str, bytes]:
    return {name: (root / name).read_bytes() for name in EDITABLE_FILES if (root / name).is_file()}


def _text(content: bytes) -> str | None:
    text = decode_text(content)
    return text and text.replace("\r\n", "\n").replace("\r", "\n")


def _save_remote_versions(dataset: Dataset, remote: Edits, names: list[str]) -> None:
    edits = {name: replace(remote[name], backup=b"") for name in names}
    files = card_files(dataset, None, edits)
    for name in names:
        write_atomic(dataset.root / _beside(name, "remote"), files[name])


def _conflict_message(root: Path, address: str, names: list[str]) -> str:
    copies = " and ".join(_beside(name, "remote") for name in names)
    return (
        f"{' and '.join(names)} has other edits in {root} than in {address}. The remote version is now in the folder "
        f"as {copies}. Copy what you want to keep from it into yours, and delete it. The next push then sends yours."
    )


def _beside(name: str, label: str) -> str:
    return f"{Path(name).stem}.{label}{Path(name).suffix}"

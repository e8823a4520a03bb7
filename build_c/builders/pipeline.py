"""The one path from a source to a dataset's folder, for a new build, a resumed one and a rebuild alike."""

import errno
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from build_c.builders.execution.computation import computing
from build_c.builders.execution.receipts import ReceiptFolder
from build_c.builders.planning.changes import plugins_gone
from build_c.builders.planning.draft import EarlierWork, ManifestDraft
from build_c.builders.planning.recovery import recover_manifest
from build_c.builders.planning.space import check_space
from build_c.builders.planning.spec import BuildSpec, Execution
from build_c.builders.storage.sinks import ShardFiles, Sink
from build_c.cards import refresh_card
from build_c.console import format_size, log
from build_c.errors import BuildCError, UsageError, some_of
from build_c.manifests.dataset import Dataset, open_dataset
from build_c.manifests.lock import claimed
from build_c.manifests.manifest import MANIFEST_NAME, DamagedManifest
from build_c.manifests.verification import damaged_shards, record_problems
from build_c.variants import Variant


def build_into(root: Path, spec: BuildSpec, execution: Execution, manifest_only: bool = False) -> Dataset:
    with claimed(root) as work:
        receipts, scratch = ReceiptFolder(work), work / "scratch"
        _drop_if_fruitless(root, receipts)
        if manifest_only and (root / "data").exists():
            raise UsageError(
                f"{root} holds shards; choose another --out, or publish its manifest with `push --manifest-only`."
            )
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        try:
            earlier = _earlier_work(root, spec, execution, receipts)
            return _build(ManifestDraft(spec, earlier, scratch), earlier, execution, receipts, manifest_only)
        except BaseException as error:
            with suppress(OSError):
                _drop_if_fruitless(root, receipts)
                if isinstance(error, BuildCError | OSError) and not isinstance(error, UsageError):
                    receipts.give_up()
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise BuildCError(
                    f"The disk or quota under {root} is full: {error.filename or 'a file'} could not be written. "
                    "Free some space, then run the same command again to resume."
                ) from error
            if not isinstance(error, Exception) and receipts.unfinished():
                log.info("Stopped. Finished shards are kept; run the same command again to resume.")
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _earlier_work(root: Path, spec: BuildSpec, execution: Execution, receipts: ReceiptFolder) -> EarlierWork:
    try:
        dataset = open_dataset(root) if (root / MANIFEST_NAME).exists() else None
    except DamagedManifest as damage:
        dataset = recover_manifest(root, spec, execution, damage)
    _forget_failed_plugins(EarlierWork(root, dataset, receipts.unfinished()), spec, receipts)
    unfinished = receipts.unfinished()
    return EarlierWork(root, dataset, unfinished, receipts.receipts() if unfinished else ())


def _forget_failed_plugins(earlier: EarlierWork, spec: BuildSpec, receipts: ReceiptFolder) -> None:
    """After a failure, a plugin that finished no variant may be mended or left out."""
    for plugin in plugins_gone(earlier.unfinished.settings, spec.settings) if earlier.unfinished else ():
        if not any(map(plugin.makes, earlier.variants)):
            _remove(earlier.place, receipts.forget(plugin), f"since {plugin.name} is edited or left out")


def _build(
    draft: ManifestDraft, earlier: EarlierWork, execution: Execution, receipts: ReceiptFolder, manifest_only: bool
) -> Dataset:
    root = earlier.place
    draft.check_archives()
    missing = draft.unknown() if manifest_only else _not_on_disk(root, draft)
    to_make = sum(map(len, missing.values()))
    kept = sum(map(len, draft.lacking(()).values())) - to_make
    with computing(draft, missing, execution, receipts.work) as computation:
        if tasks := computation.tasks(missing, Sink if manifest_only else partial(ShardFiles, root), receipts):
            size = None if manifest_only else check_space(root, draft, tasks)
            _announce(draft, to_make, kept, size, computation.workers.count)
            receipts.begin(draft.unfinished())
            draft.enter(computation.workers.run("Hashing" if manifest_only else "Building", tasks, receipts.work))
        else:
            log.info(f"Nothing to build: all {kept:,} shards are {'in the manifest' if manifest_only else 'in place'}.")

    dataset = Dataset(root, draft.manifest(computation.deviations), () if manifest_only else draft.variants)
    begun = {shard.variant for receipt in earlier.receipts for shard in receipt.shards}
    _remove(root, begun - set(draft.variants), "which this run leaves out")
    refresh_card(dataset, earlier.dataset)
    if dataset != earlier.dataset or record_problems(dataset):
        dataset.write_manifest()
    _end(root, receipts)
    return dataset


def _remove(root: Path, unfinished: set[Variant], reason: str) -> None:
    for variant in unfinished:
        shutil.rmtree(root / "data" / str(variant), ignore_errors=True)
        with suppress(OSError):  # it has other severities
            (root / "data" / variant.corruption).rmdir()
    if unfinished:
        log.info(f"Removed the unfinished {some_of(sorted(map(str, unfinished)))}, {reason}.")


def _not_on_disk(root: Path, draft: ManifestDraft) -> Mapping[int, Sequence[Variant]]:
    """Per block, the variants whose shard is not on disk as recorded."""
    recorded = [shard for index in draft.blocks for shard in draft.expected(index, draft.variants)]
    damaged = damaged_shards(root, recorded)
    if broken := [shard.path for shard in damaged if (root / shard.path).exists()]:
        log.info(f"Repairing {some_of(broken)}.")
    return draft.lacking(shard.path for shard in recorded if shard not in damaged)


def _announce(draft: ManifestDraft, shards: int, kept: int, size: int | None, workers: int) -> None:
    room = "storing none" if size is None else f"about {format_size(size)}"
    if kept:
        log.info(f"Kept {kept:,} of {kept + shards:,} shards from an earlier run.")
    log.info(
        f"Building {shards:,} shards ({len(draft.samples):,} images, {len(draft.variants)} variants), "
        f"{room}, with {workers} {'worker' if workers == 1 else 'workers'}."
    )


def _drop_if_fruitless(root: Path, receipts: ReceiptFolder) -> None:
    """A first build that finished nothing leaves nothing, so it cannot be in the way of another."""
    if receipts.unfinished() and receipts.is_empty() and not (root / MANIFEST_NAME).exists():
        shutil.rmtree(root / "data", ignore_errors=True)
        _end(root, receipts)


def _end(root: Path, receipts: ReceiptFolder) -> None:
    for leftover in root.glob(".*.part"):
        leftover.unlink()
    receipts.end()

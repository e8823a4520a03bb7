"""The one path from a source to a finished dataset, for a new build, a resumed one and a rebuild alike."""

import errno
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import loky

from build_c.builders import plan
from build_c.builders.cluster import Needs, cluster_workers, new_probe
from build_c.builders.journal import Job, Journal
from build_c.builders.ledger import Ledger
from build_c.builders.order import Order
from build_c.builders.self_check import self_check
from build_c.builders.sources.reader import read_source
from build_c.builders.space import check_space
from build_c.builders.task import Task
from build_c.builders.workers import Workers, local_workers
from build_c.cards import CARD_FILES, write_card
from build_c.console import format_size, say
from build_c.corruptions.assets import noise_matrix
from build_c.corruptions.variants import Variant
from build_c.errors import BuildCError, some_of
from build_c.manifests.dataset import Dataset
from build_c.manifests.lock import claimed
from build_c.manifests.manifest import DATA_VERSION, shard_path
from build_c.manifests.verification import damaged_shards, record_problems


def carry_out(order: Order) -> Dataset:
    with claimed(order.out) as work:
        journal = Journal(order.out)
        journal.drop_if_fruitless()
        shutil.rmtree(work / "scratch", ignore_errors=True)
        (work / "scratch").mkdir(exist_ok=True)
        try:
            return _carry_out(order, work, journal)
        except BaseException as error:
            with suppress(OSError):
                journal.drop_if_fruitless()
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise BuildCError(
                    f"The disk or quota under {order.out} is full. "
                    "Free some space, then run the same command again to resume."
                ) from error
            if not isinstance(error, Exception) and journal.job():
                say("Stopped. Finished shards are kept; run the same command again to resume.")
            raise
        finally:
            shutil.rmtree(work / "scratch", ignore_errors=True)


def _carry_out(order: Order, work: Path, journal: Journal) -> Dataset:
    root = order.out
    was_unfinished = journal.job() is not None
    ledger = Ledger(order, journal, read_source(order.source, work / "scratch"))
    missing, kept = _missing_variants(root, ledger)
    to_make = tuple(variant for variant in ledger.variants if any(variant in some for some in missing.values()))
    needs_matrix = any("pessimal_noise" in variant.corruption for variant in to_make)
    matrix = noise_matrix(order.noise_matrix) if needs_matrix else None
    # Before any worker starts, so that the kernels are compiled once.
    deviations = self_check(ledger.settings, to_make)
    if deviations:
        say(f"Warning: this machine gives other bytes than the reference in: {some_of(deviations, 10)}.")

    with _workers(order, ledger, to_make, deviations, work) as workers:
        reading = [Task(root, ledger.settings, i, ledger.blocks[i], skip_bad=True) for i in ledger.read_blocks]
        ledger.check_source(workers.run("Comparing the source", reading, work))
        tasks = [
            Task(root, ledger.settings, index, ledger.blocks[index], variants,
                 ledger.expected(index, variants), order.skip_bad, matrix)
            for index, variants in plan.share_out(ledger.blocks, missing, workers.count)
        ]  # fmt: skip
        if tasks:
            size = check_space(root, ledger.settings, tasks, ledger.samples)
            _announce(ledger, missing, kept, size, workers)
            journal.begin(_job(order, ledger))
            ledger.enter(workers.run("Building", tasks, work))

    dataset = ledger.dataset(deviations)
    if tasks or was_unfinished or not all((root / name).exists() for name in CARD_FILES):
        write_card(dataset)
    if tasks or was_unfinished or record_problems(dataset):
        dataset.write_manifest()
    if not tasks:
        say(f"Nothing to build: all {kept:,} shards are in place.")
    journal.end()
    return dataset


def _missing_variants(root: Path, ledger: Ledger) -> tuple[dict[int, list[Variant]], int]:
    """Per block, the variants whose shard is not on disk as recorded; and the number of shards that are."""
    wanted = {
        shard_path(variant, index): (index, variant)
        for index in ledger.blocks
        if not ledger.is_empty(index)
        for variant in ledger.variants
    }
    recorded = [ledger.shards[path] for path in wanted if path in ledger.shards]
    damaged = damaged_shards(root, recorded)
    if broken := [shard.path for shard in damaged if (root / shard.path).exists()]:
        say(f"Repairing {some_of(broken)}.")
    sound = {shard.path for shard in recorded if shard not in damaged}
    missing: dict[int, list[Variant]] = {}
    for path, (index, variant) in wanted.items():
        if path not in sound:
            missing.setdefault(index, []).append(variant)
    return missing, len(sound)


def _workers(
    order: Order, ledger: Ledger, variants: tuple[Variant, ...], deviations: Sequence[str], work: Path
) -> AbstractContextManager[Workers]:
    if order.scheduler is None:
        most_tasks = len(ledger.blocks) * max(1, len({variant.corruption for variant in variants}))
        return local_workers(min(order.workers or loky.cpu_count(), most_tasks))
    some_files = tuple({samples[0].location.path for samples in list(ledger.blocks.values())[:16]})
    needs = Needs(DATA_VERSION, ledger.settings, variants, tuple(deviations), some_files, new_probe(work))
    return cluster_workers(order.scheduler, needs)


def _job(order: Order, ledger: Ledger) -> Job:
    reproduces = order.reproduces.digest if order.reproduces else None
    listing = plan.listing_digest(ledger.samples)
    return Job(
        DATA_VERSION,
        ledger.settings,
        ledger.variants,
        len(ledger.samples),
        listing,
        ledger.listing.classes,
        reproduces,
    )


def _announce(ledger: Ledger, missing: dict[int, list[Variant]], kept: int, size: int, workers: Workers) -> None:
    shards = sum(map(len, missing.values()))
    if kept:
        say(f"Kept {kept:,} of {kept + shards:,} shards from an earlier run.")
    say(
        f"Building {shards:,} shards ({len(ledger.samples):,} images, {len(ledger.variants)} variants), "
        f"about {format_size(size)}, with {workers.count} worker{'s' * (workers.count > 1)}."
    )
